"""The settings of the pipeline. They are saved in every checkpoint."""

from typing import Any

import msgspec

from streamlin.errors import UserError
from streamlin.settings.base import Given, build, flag_name, respelled
from streamlin.settings.events import EventOptions
from streamlin.settings.features import FeatureOptions
from streamlin.settings.join import JoinOptions
from streamlin.settings.models import BASELINES, MODELS, LearnerOptions, ModelOptions, RunOptions
from streamlin.settings.scoring import ScoringOptions

GROUPS = (EventOptions, FeatureOptions, LearnerOptions, RunOptions, ScoringOptions, JoinOptions)

ADJUSTABLE = frozenset(
    {"label", "id", "weight", "time", "event_path", "as_written", "threshold", "activation"}
    | {"dates", "time_format"}
    | {*ScoringOptions.__struct_fields__, *JoinOptions.__struct_fields__}
)
"""Settings that may differ from a checkpoint's, because no weight's meaning depends on them."""


class Settings(msgspec.Struct, frozen=True):
    """Everything that decides what the pipeline computes."""

    events: EventOptions
    features: FeatureOptions
    learner: LearnerOptions
    run: RunOptions
    scoring: ScoringOptions
    join: JoinOptions
    unopened: tuple[str, ...] = ()
    """Saved challengers that the caller did not name, whose pickles are therefore not loaded."""

    @classmethod
    def of(cls, given: Given) -> "Settings":
        settings = cls(*(build(group, given) for group in GROUPS))  # type: ignore[arg-type]
        for name in settings.run.model:
            if settings.model(name).threshold != 0.5 and settings.events.multiclass:
                raise UserError("--threshold needs a binary task, not --multiclass")
        if settings.join.expire_negative and settings.events.multiclass:
            raise UserError("--expire-negative needs a binary task, not --multiclass")
        return settings

    def flat(self) -> dict[str, Any]:
        """Every setting by name, as plain JSON types. `Settings.of` reads it back."""
        groups = msgspec.json.decode(
            msgspec.json.encode(msgspec.structs.astuple(self)[: len(GROUPS)])
        )
        return {name: value for group in groups for name, value in group.items()}

    def model(self, name: str) -> ModelOptions:
        """The settings of one model: the shared ones, then its preset, then its own table."""
        table = respelled(self.run.models.get(name, {}))
        if unknown := table.keys() - ModelOptions.__struct_fields__:
            raise UserError(f"[models.{name}]: {min(unknown)} is not a setting of one model")
        given = msgspec.structs.asdict(self.learner) | MODELS.get(name, {}) | table
        model = build(ModelOptions, given)
        if name in BASELINES or (model.loss is None) == (model.river is None):
            raise UserError(
                f"--model: {name!r} is not one of {', '.join(MODELS)}; for a model of your own, "
                f"set either loss or river in a [models.NAME] table of the config file"
            )
        return model

    def resumed(self, given: Given) -> "Settings":
        """These saved settings with the user's on top. A conflict is an error that names it."""
        settings = Settings.of({**self.flat(), **given})
        saved, wanted = self.flat(), settings.flat()
        conflicts = [
            f"{flag_name(name)} is {wanted[name]!r} but was saved as {saved[name]!r}"
            for name in saved
            if name not in ADJUSTABLE and _meaning(name, saved) != _meaning(name, wanted)
        ]
        if conflicts:
            raise UserError("; ".join(conflicts) + ": drop the setting or use another --state")
        unnamed = () if "model" in given else settings.run.model
        unopened = tuple(name for name in unnamed if settings.model(name).river)
        return msgspec.structs.replace(settings, unopened=unopened)


def _meaning(name: str, settings: dict[str, Any]) -> Any:
    """A setting without the differences of spelling that change nothing."""
    value = settings[name]
    if name in ("ignore", "categorical", "text"):
        return {field.lower() for field in value}
    if name == "positive":
        return "1" if value is None else str(value).lower()
    return value
