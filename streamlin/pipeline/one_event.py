"""Sets aside the roles of a JSON event of the usual kind, so that `Single` can take its features.

Any other event is left to the batch path, which reads every kind and names each fault.
"""

import functools
import re
from typing import Any

import msgspec

from streamlin.decode.batches import DELETED
from streamlin.events.cells import IS_TIME
from streamlin.names import folded
from streamlin.settings.events import EventOptions

PLAIN_ID = re.compile(r"(?=.*\d|.{5})[\w:-]+", re.ASCII)
"""It needs no respelling, and is no word for a missing value."""
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.ASCII)
NESTED = (dict, list)


class OneEventReader:
    def __init__(self, options: EventOptions) -> None:
        names = options.id, options.label, options.time, "x", options.weight, DELETED
        self._names = [name and folded(name) for name in names]
        self._is_usual = not (options.event_path or options.time_format) and not any(
            "." in name for name in self._names if name
        )
        self._special_keys = functools.lru_cache(64)(self._find_special_keys)
        self._decode = msgspec.json.Decoder(dict[str, Any]).decode

    def _find_special_keys(self, keys: tuple[str, ...]) -> list[str | None] | None:
        """Those of the id, the label, the time and `x`."""
        found = [[key for key in keys if name and folded(key) == name] for name in self._names]
        if not self._is_usual or any(found[4:]) or max(map(len, found)) > 1:
            return None
        return [own[0] if own else None for own in found[:4]]

    def read(self, body: bytes) -> tuple[str | None, dict[str, Any]] | None:
        """The event's id, and its features with its time."""
        try:
            event: dict[Any, Any] = self._decode(body)
        except (ValueError, RecursionError):
            return None
        if not (keys := self._special_keys(tuple(event))):
            return None
        own_id, label, time = [event.pop(key, None) for key in keys[:3]]
        has_fields_beside_x = len(event) > 1 and isinstance(event.get(keys[3]), NESTED)
        if has_fields_beside_x or isinstance(label, NESTED) or not _is_plain_id(own_id):
            return None
        if time is not None and not add_time(event, keys[2], time):
            return None
        return own_id if own_id is None else str(own_id), event


def _is_plain_id(own_id: Any) -> bool:
    if type(own_id) is str:
        return bool(PLAIN_ID.fullmatch(own_id))
    return own_id is None or type(own_id) is int


def add_time(event: dict[str, Any], name: Any, time: Any) -> bool:
    """Put a time into an event for `Single`. Return False if it may need respelling."""
    event[f"{IS_TIME:c}{name}"] = time
    if type(time) in (int, float):  # No date that is written as a number lies in these ranges.
        return 1e9 <= time < 1.9e9 or 1e12 <= time < 1.9e12
    return type(time) is str and bool(ISO_TIME.match(time))
