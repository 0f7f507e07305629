"""Where and how often checkpoints are written."""

from typing import Annotated

from streamlin.settings.base import Options, option


class StateOptions(Options, frozen=True, kw_only=True):
    state: Annotated[
        str | None, option("The folder for checkpoints. `run` defaults to ./streamlin-state.")
    ] = None
    checkpoint_seconds: Annotated[float, option("Seconds between checkpoints.", gt=0)] = 10.0
    history_share: Annotated[
        float, option("The share of the disk that snapshots may take; 0 keeps none.", ge=0, le=1)
    ] = 0.2
