"""Reads a state of checkpoint format 1 as one of today's."""

from typing import Any

from streamlin.state.format1 import learners, scores, waiting


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """A published or saved model has no scores and no waiting events."""
    old = old | {"settings": waiting.without_default_limits(old["settings"])}
    state = learners.upgraded(old)
    state |= {name: old[name] for name in ("sources", "python_labels") if name in old}
    if "tallies" in old:
        state |= scores.upgraded(old) | waiting.upgraded(old)
    return state
