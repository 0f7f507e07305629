"""What a prediction carries beside its class and its probability."""

from typing import Annotated

from streamlin.settings.base import Options, option

MAX_EXPLAINED_FEATURES = 100


class AuditOptions(Options, frozen=True, kw_only=True):
    explain: Annotated[
        int,
        option(
            "Each prediction names this many of its strongest features.",
            ge=0,
            le=MAX_EXPLAINED_FEATURES,
        ),
    ] = 0
    class_probabilities: Annotated[
        bool, option("In a multiclass task, each prediction gives every class's probability.")
    ] = False


NO_AUDIT = AuditOptions()
