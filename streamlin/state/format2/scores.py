"""Counts, baselines and thresholds, from format 2."""

from typing import Any


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    parts = {name: old[name] for name in ("scores", "baselines") if name in old}
    return parts | {"thresholds": old.get("thresholds", {})}
