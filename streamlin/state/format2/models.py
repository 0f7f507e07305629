"""Classes and models, from format 2."""

from typing import Any


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    learners = old["learners"]
    parts = {name: learners[name] for name in ("version", "columns")}
    parts |= {"classes": learners["labels"], "negative label": learners["labels"]["lead"]}
    for name, model in learners["models"].items():
        parts[f"model:{name}"] = model
        if events := model.get("events"):
            buffer = events["buffer"] | {"counters": model["buffer"]["counters"]}
            parts[f"replay buffer:{name}"] = events | {"buffer": buffer}
    return parts
