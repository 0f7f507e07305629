"""The settings of the pipeline. They are saved in every checkpoint."""

import json
from typing import Any, NamedTuple

import msgspec

from streamlin.errors import UserError
from streamlin.names import FieldName
from streamlin.settings.base import Given, build, flag_name, respelled
from streamlin.settings.entities import EntityOptions
from streamlin.settings.events import EventOptions
from streamlin.settings.features import FeatureOptions
from streamlin.settings.join import DelayOptions, JoinOptions
from streamlin.settings.models import BASELINES, MODELS, LearnerOptions, ModelOptions, RunOptions
from streamlin.settings.scoring import ScoringOptions

GROUPS = (
    EventOptions,
    FeatureOptions,
    LearnerOptions,
    RunOptions,
    ScoringOptions,
    JoinOptions,
    EntityOptions,
)

FIXED = frozenset({"positive", "multiclass", *FeatureOptions.__struct_fields__} - {"ignore"})
FIXED_IN_A_MODEL = ("loss", "network", "bias", "river", "params")
"""The meaning of the weights depends on these, so a state keeps them for life."""
OF_THE_MODELS = (*LearnerOptions.__struct_fields__, "model", "models", "ignore", "entity")
"""The other settings that decide what the models predict. A rollback puts them back too."""


class Change(NamedTuple):
    subject: str
    old: Any
    new: Any
    is_refused: bool

    @property
    def alters_models(self) -> bool:
        others = (
            *ScoringOptions.__struct_fields__,
            *JoinOptions.__struct_fields__,
            "entity_megabytes",
        )
        return self.subject not in map(flag_name, others)

    def __str__(self) -> str:
        old, new = (json.dumps(value, ensure_ascii=False) for value in (self.old, self.new))
        return f"{self.subject} changes from {old} to {new}"


class Settings(msgspec.Struct, frozen=True):
    """Everything that decides what the pipeline computes."""

    events: EventOptions
    features: FeatureOptions
    learner: LearnerOptions
    run: RunOptions
    scoring: ScoringOptions
    join: JoinOptions
    entities: EntityOptions
    delay: DelayOptions
    unopened: tuple[str, ...] = ()
    """Saved challengers that the caller did not name, whose pickles are therefore not loaded."""

    @classmethod
    def of(cls, given: Given) -> "Settings":
        given = _with_compared_ignored(_with_unique_ids(given))
        groups = (build(group, given) for group in (*GROUPS, DelayOptions))
        settings = cls(*groups)  # type: ignore[arg-type]
        if settings.delay.seconds and not settings.events.time:
            raise UserError("--label-delay: a time needs --time; or give a number of events")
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
        if model.network and model.loss != "logistic":
            raise UserError(f'[models.{name}]: a network needs loss = "logistic"')
        if name in BASELINES or (model.loss is None) == (model.river is None):
            raise UserError(
                f"--model: {name!r} is not one of {', '.join(MODELS)}; for a model of your own, "
                f"set either loss or river in a [models.NAME] table of the config file"
            )
        return model

    def resumed(self, given: Given) -> "Settings":
        """These saved settings with the user's on top. A conflict is an error that names it."""
        settings = Settings.of({**self.flat(), "learn": True, **_with_unique_ids(given)})
        if conflicts := [change for change in self.changes(settings) if change.is_refused]:
            causes = (f"{c.subject} is {c.new!r} but was saved as {c.old!r}" for c in conflicts)
            raise UserError(
                "; ".join(dict.fromkeys(causes)) + ": that changes what the weights mean, so drop "
                "the setting or use another --state"
            )
        unnamed = () if "model" in given else settings.run.model
        unopened = tuple(name for name in unnamed if settings.model(name).river)
        return msgspec.structs.replace(settings, unopened=unopened)

    def changes(self, other: "Settings") -> list[Change]:
        """From these settings to the other. --no-learn holds for one run, and is no change."""
        old, new = self.flat(), other.flat()
        differing = [name for name in old if _meaning(name, old) != _meaning(name, new)]
        changes = [
            Change(flag_name(name), old[name], new[name], name in FIXED or name in FIXED_IN_A_MODEL)
            for name in differing
            if name not in ("models", "learn")
        ]
        for model in (name for name in other.run.model if name in self.run.model):
            before, after = (msgspec.structs.asdict(one.model(model)) for one in (self, other))
            changes += [
                Change(f"{name} of {model}", before[name], after[name], name in FIXED_IN_A_MODEL)
                for name in before
                if before[name] != after[name]
                and (old.get(name), new.get(name)) != (before[name], after[name])
            ]
        return changes


def _with_unique_ids(given: Given) -> Given:
    """A field that only happens to be called `id` may repeat, as a customer's does."""
    return {"unique_ids": True, **given} if "id" in given or given.get("id_from_key") else given


def _with_compared_ignored(given: Given) -> Given:
    """Another system's answer is never a feature, even after it is no longer compared."""
    ignore, compare = build(FeatureOptions, given).ignore, build(ScoringOptions, given).compare
    return {**given, "ignore": [*dict.fromkeys(ignore + compare)]} if compare else given


def _meaning(name: str, settings: dict[str, Any]) -> Any:
    """A setting without the differences of spelling that change nothing."""
    value = settings[name]
    if name in ("ignore", "categorical", "text", "entity"):
        return set(map(FieldName, value))
    if name == "positive":
        return "1" if value is None else str(value).lower()
    return value
