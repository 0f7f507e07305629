"""How events wait for late labels."""

from typing import Annotated

from streamlin.settings.base import Options, option, seconds


class JoinOptions(Options, frozen=True, kw_only=True):
    """How long events wait for labels, and what it means when none comes."""

    pending_age: Annotated[str, option("How long an event waits for its label.")] = "7d"
    pending_limit: Annotated[
        int, option("Most events that wait for a label.", ge=1, le=20_000_000)
    ] = 1_000_000
    pending_megabytes: Annotated[
        int, option("Most memory for events that wait for a label.", ge=8, le=16_000)
    ] = 512
    expire_negative: Annotated[
        bool, option("Learn an event that waited --pending-age in vain as a negative.")
    ] = False

    def __post_init__(self) -> None:
        seconds(self.pending_age, "pending_age")
