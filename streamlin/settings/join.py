"""How events wait for late labels."""

from typing import Annotated

from streamlin.settings.base import Options, option, seconds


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

    def __post_init__(self) -> None:
        seconds(self.pending_age, "pending_age")
