"""How options are declared and checked."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from streamlin.errors import UserError

Given = Mapping[str, Any]
"""The options that the user set, by field name. What is absent takes its saved or default value."""

Names = tuple[str, ...]

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of options. Each field is a flag, a STREAMLIN_* variable and a config file key."""


Group = TypeVar("Group", bound=Options)


def option(description: str, *, flag: bool = True, **limits: Any) -> msgspec.Meta:
    """Describe a field. With `flag=False` only the environment and the config file can set it."""
    return msgspec.Meta(description=description, extra={"flag": flag}, **limits)


def flag_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def respelled(given: Given) -> dict[str, Any]:
    """Read option names as flags spell them: with dashes, and `no-scale` for `scale = false`."""
    options = {name.replace("-", "_"): value for name, value in given.items()}
    for name in ("scale", "learn"):
        if f"no_{name}" in options:
            options[name] = not options.pop(f"no_{name}")
    return options


def build(group: type[Group], given: Given) -> Group:
    """Check the given values that belong to `group`, and fill in the defaults."""
    values = {name: given[name] for name in group.__struct_fields__ if name in given}
    try:
        return msgspec.convert(values, group, strict=False)
    except msgspec.ValidationError as error:
        message = str(error)
        if missing := re.search(r"missing required field `(\w+)`", message):
            message = f"{flag_name(missing[1])} is required"
        elif located := re.fullmatch(r"(.*) - at `\$\.(\w+).*`", message):
            message = f"{flag_name(located[2])}: {located[1]}"
        raise UserError(message) from None


def seconds(duration: str, field: str) -> float:
    """Read a duration such as `90s`, `5m`, `1.5h` or `7d`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", duration)
    if not match or float(match[1]) == 0:
        raise UserError(f"{flag_name(field)}: {duration!r} is not a duration such as 90s, 5m or 7d")
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


def unix_time(text: str) -> float | None:
    """Read Unix seconds or milliseconds, or ISO 8601, which is in UTC unless it has a zone."""
    if re.fullmatch(r"\d{10}(\.\d+|\d{3})?", text):
        return float(text) / (1000 if text.isdecimal() and len(text) > 10 else 1)
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
