"""Settings, features and weights, from format 1."""

from typing import Any


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    return {name: old[name] for name in ("settings", "learners")}
