"""The commands' options as keyword arguments."""

import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from streamlin.decode.msgpack import plain
from streamlin.errors import UserError
from streamlin.settings.base import respelled
from streamlin.settings.entities import EntityOptions
from streamlin.settings.features import FeatureOptions
from streamlin.settings.models import LearnerOptions
from streamlin.settings.pipeline import Settings

NAME_LISTS = ("ignore", "categorical", "text", "cross", "entity")
DEFAULTS = {
    "positive": None,
    "multiclass": False,
    "dates": None,
    "time": None,
    **msgspec.structs.asdict(EntityOptions()),
    **msgspec.structs.asdict(FeatureOptions()),
    **msgspec.structs.asdict(LearnerOptions()),
    **dict.fromkeys([*NAME_LISTS, "class_weight"]),
}
del DEFAULTS["declared_categories"]  # Only files declare any. `load` adds them to `categorical`.


def without(defaults: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in defaults.items() if name not in names}


LINEAR_DEFAULTS = without(DEFAULTS, "units", "replay_steps")


def takes_options(defaults: dict[str, Any]) -> Callable[[Any], Any]:
    """Spell out **options in a signature, where river, scikit-learn and `help` look for them."""

    def spell_out(initialiser: Any) -> Any:
        own = list(inspect.signature(initialiser).parameters.values())[:-1]
        keyword = inspect.Parameter.KEYWORD_ONLY
        options = [inspect.Parameter(name, keyword, default=one) for name, one in defaults.items()]
        initialiser.__signature__ = inspect.Signature(own + options)
        return initialiser

    return spell_out


def set_options(estimator: Any, options: dict[str, Any], defaults: dict[str, Any]) -> None:
    """Make each option an attribute, with the very value that was given."""
    options = respelled(options)
    if unknown := options.keys() - defaults.keys():
        raise TypeError(f"{type(estimator).__name__} has no option {min(unknown)!r}")
    vars(estimator).update(defaults | options)


def settings_of(model: str, options: dict[str, Any]) -> Settings:
    given = {name: plain(value) for name, value in options.items() if value is not None}
    for name in given.keys() & NAME_LISTS:
        names = given[name] if isinstance(given[name], list) else [given[name]]
        given[name] = list(map(str, names))
    settings = Settings.of(given | {"model": [model]})
    if isinstance(settings.learner.threshold, str):
        raise UserError("threshold: give a number; a rule follows the scores of a command")
    return settings
