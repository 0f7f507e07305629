"""State comes in named parts. Each says once where it goes, and the rest follows from that.

Every part is in every checkpoint. Whoever holds some state lists it in a method `parts()`.
"""

import enum
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol


class Fate(enum.Flag):
    """What becomes of a part, beside being saved."""

    SAVED = 0
    PUBLISHED = enum.auto()
    """Replicas get it, so it must hold no value of any event."""
    REWOUND = enum.auto()
    """`rollback --rewind` puts it back, since the input is read again."""
    _LEARNED = enum.auto()
    ROLLED_BACK = REWOUND | _LEARNED
    """Any `rollback` puts it back."""


class Saved(Protocol):
    def freeze(self) -> Any: ...

    def restore(self, state: Any) -> None: ...


class Part(NamedTuple):
    fate: Fate
    freeze: Callable[[], Any]
    """Gives arrays and plain values, which later work does not change. A part that keeps files
    beside the checkpoint gives a dict, with their names under `FILES`."""
    restore: Callable[[Any], None]
    """Is called once on a new object, and not at all if the state lacks the part."""
    extends: Callable[[Any, Any], bool] | None = None
    """For a part that only grows, as others refer to its items: whether the first of two frozen
    ones grew from the second. It may not, if a checkpoint was put back by hand."""

    @classmethod
    def of(cls, fate: Fate, holder: Saved) -> "Part":
        return cls(fate, holder.freeze, holder.restore)

    @classmethod
    def attribute(cls, fate: Fate, holder: object, name: str) -> "Part":
        """A plain value, which its holder replaces and never changes in place."""
        return cls(fate, lambda: getattr(holder, name), lambda saved: setattr(holder, name, saved))


Parts = dict[str, Part]
"""By name, in the order in which they are restored."""
FILES = "files"


def freeze(parts: Parts, fate: Fate = Fate.SAVED) -> dict[str, Any]:
    """The parts that have this fate."""
    return {name: part.freeze() for name, part in parts.items() if fate in part.fate}


def files(frozen: Mapping[str, Any]) -> set[str]:
    """Those that some frozen parts need."""
    return {name for one in frozen.values() if type(one) is dict for name in one.get(FILES, ())}


def restore(parts: Parts, frozen: Mapping[str, Any]) -> None:
    for name, part in parts.items():
        if name in frozen:
            part.restore(frozen[name])
