"""How the models are scored, and how a threshold is chosen."""

import re
from typing import Annotated, NamedTuple

from streamlin.errors import UserError
from streamlin.settings.base import Names, Options, option, seconds

MAX_WINDOW_EVENTS = 10_000_000
MAX_FIELDS = 8


class ScoringOptions(Options, frozen=True, kw_only=True):
    """What is scored, and which events the rolling scores cover."""

    window: Annotated[
        int | str | None,
        option(
            "Labelled events in the rolling window, or a duration such as 5m. "
            "Default: 1000, and as many more as hold 50 of each label."
        ),
    ] = None
    segment: Annotated[Names, option("Also score the served model by this field's values.")] = ()
    compare: Annotated[
        Names, option("Also score another system, whose probability or decision is in this field.")
    ] = ()
    guard: Annotated[
        bool,
        option("If the served model turns worse than guessing, put it back and stop learning."),
    ] = False

    def __post_init__(self) -> None:
        counts_events = self.window is not None and not self.window_seconds
        if counts_events and not 1 <= int(self.window or 0) <= MAX_WINDOW_EVENTS:
            raise UserError(f"--window: give 1 to {MAX_WINDOW_EVENTS:,} events, or a duration")
        for flag, fields in (("--segment", self.segment), ("--compare", self.compare)):
            if len(fields) > MAX_FIELDS:
                raise UserError(f"{flag}: name at most {MAX_FIELDS} fields")

    @property
    def window_seconds(self) -> float:
        """The length of a time window; 0 for a window that counts events."""
        text = str(0 if self.window is None else self.window)
        return 0.0 if text.lstrip("-").isdecimal() else seconds(text, "window")


class ThresholdRule(NamedTuple):
    kind: str
    """`fixed`, or one that follows the stream: `best-f1`, `precision`, `recall` or `top`."""
    value: float
    """The fixed threshold, or the goal."""

    @classmethod
    def of(cls, threshold: float | str) -> "ThresholdRule":
        text = str(threshold).lower().replace(" ", "")
        if text == "best-f1":
            return cls(text, 1.0)
        match = re.fullmatch(r"(?:(precision|recall|top):)?(\d*\.?\d+(?:e-\d+)?)", text)
        if not match or not 0 < float(match[2]) < 1:
            raise UserError(
                f"--threshold: {threshold!r} is not a number between 0 and 1, best-f1, "
                f"or a goal between 0 and 1 such as precision:0.9, recall:0.8 or top:0.01"
            )
        return cls(match[1] or "fixed", float(match[2]))

    @property
    def name(self) -> str | None:
        """As users write it, if it follows the stream."""
        if self.kind == "fixed":
            return None
        return self.kind if self.kind == "best-f1" else f"{self.kind}:{self.value}"
