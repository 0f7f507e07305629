"""Reads a state of checkpoint format 1 as one of format 2.

The constants here are those of format 2, and must not follow today's. Only the waiting events are
written by today's join.
"""

from typing import Any

from streamlin.state.format1 import learners, scores, waiting

ADDED_SETTINGS: dict[str, Any] = {
    "dates": None,
    "time_format": None,
    "segment": [],
    "learn": True,
    "units": 64,
    "replay_steps": 12,
    "pending_limit": 100_000_000,
    "pending_megabytes": 20_000,
}


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """A published or saved model has no scores and no waiting events."""
    old = old | {"settings": ADDED_SETTINGS | waiting.without_default_limits(old["settings"])}
    state = learners.upgraded(old)
    state |= {name: old[name] for name in ("sources", "python_labels") if name in old}
    if "tallies" in old:
        state |= scores.upgraded(old) | waiting.upgraded(old)
    return state
