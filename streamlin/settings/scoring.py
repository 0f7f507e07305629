"""How the models are scored."""

from typing import Annotated

from streamlin.errors import UserError
from streamlin.settings.base import Options, option, seconds

MAX_WINDOW_EVENTS = 10_000_000


class ScoringOptions(Options, frozen=True, kw_only=True):
    """Which events the rolling scores cover."""

    window: Annotated[
        int | str, option("Labelled events in the rolling window, or a duration such as 5m.")
    ] = 1000

    def __post_init__(self) -> None:
        if not self.window_seconds and not 1 <= int(self.window) <= MAX_WINDOW_EVENTS:
            raise UserError(f"--window: give 1 to {MAX_WINDOW_EVENTS:,} events, or a duration")

    @property
    def window_seconds(self) -> float:
        """The length of a time window; 0 for a window that counts events."""
        text = str(self.window)
        return 0.0 if text.lstrip("-").isdecimal() else seconds(text, "window")
