"""Waiting events and the clock, from format 1."""

from typing import Any

import numpy as np

from streamlin.events.clock import Clock


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "join": {
            "pending": old["pending"],
            "clock": _clock(old["now"]),
            "classes": len(old["learners"]["labels"]["classes"]) or 1,
        }
    }


def _clock(now: float) -> dict[str, Any]:
    """As after a single row, since the old clock may have followed a wild one."""
    clock = Clock()
    clock.read(np.array([now or np.nan]), np.zeros(1, bool))
    return clock.freeze()
