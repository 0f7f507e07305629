"""Waiting events and the clock, from format 1."""

from typing import Any


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "join": {
            "pending": old["pending"],
            "now": old["now"],
            "classes": len(old["learners"]["labels"]["classes"]) or 1,
        }
    }
