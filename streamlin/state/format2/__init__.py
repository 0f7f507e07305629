"""Reads a state of checkpoint format 2 as one of today's. Each module gives some of its parts."""

from typing import Any

from streamlin.state.format2 import features, join, models, scores


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """A published or saved model has no scores and no waiting events."""
    settings = {name: value for name, value in old["settings"].items() if name != "as_written"}
    settings["unique_ids"] = settings["id"] != "id"
    parts = features.upgraded(old) | models.upgraded(old) | join.upgraded(old)
    others = {name: old[name] for name in ("sources", "python_labels") if name in old}
    return {"settings": settings, "parts": parts | scores.upgraded(old)} | others
