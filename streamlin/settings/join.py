"""How events wait for late labels."""

from typing import Annotated

from streamlin.errors import UserError
from streamlin.settings.base import Options, option, seconds

LONGEST_DELAY_EVENTS = 1_000_000_000


class JoinOptions(Options, frozen=True, kw_only=True):
    """How long events wait for labels, and what it means when none comes."""

    pending_age: Annotated[str, option("How long an event waits for its label.")] = "7d"
    pending_limit: Annotated[
        int, option("Most events that wait for a label.", ge=1, le=1_000_000_000)
    ] = 100_000_000
    # Each file is mapped, and Linux allows a process 65,530 mappings.
    pending_megabytes: Annotated[
        int, option("Most disk for events that wait for a label.", ge=8, le=100_000)
    ] = 20_000
    expire_negative: Annotated[
        bool, option("No label means negative. Each event is then learned at --pending-age.")
    ] = False
    unique_ids: Annotated[
        bool, option("An id is one event. Default: if --id or --id-from-key is given.", flag=False)
    ] = False

    def __post_init__(self) -> None:
        seconds(self.pending_age, "pending_age")


class DelayOptions(Options, frozen=True, kw_only=True):
    """Labels that come late in a backtest. This holds for one run, and is not saved."""

    label_delay: Annotated[
        int | str,
        option("A row's own label becomes known so many events later, or after a time such as 7d."),
    ] = 0

    def __post_init__(self) -> None:
        if not self.seconds and not 0 <= self.events <= LONGEST_DELAY_EVENTS:
            raise UserError(f"--label-delay: give 0 to {LONGEST_DELAY_EVENTS:,} events, or a time")

    @property
    def seconds(self) -> float:
        text = str(self.label_delay)
        return 0.0 if text.lstrip("-").isdecimal() else seconds(text, "label_delay")

    @property
    def events(self) -> int:
        return 0 if self.seconds else int(self.label_delay)
