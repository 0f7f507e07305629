"""Classes and models, from format 2."""

from typing import Any

from streamlin.learn.linear.state import GATHERED, LAST_GATHERED
from streamlin.native.lanes import LANES


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    learners = old["learners"]
    parts = {name: learners[name] for name in ("version", "columns")}
    parts |= {"classes": learners["labels"], "negative label": learners["labels"]["lead"]}
    for name, model in learners["models"].items():
        if "teams" in model:
            own = _network(model)
        else:
            own = _linear(model) if "race" in model else {"model": model}
        parts |= {f"{kind}:{name}": part for kind, part in own.items()}
    return parts


def _linear(old: dict[str, Any]) -> dict[str, Any]:
    """The blends start as the fresh margin, which is what format 2 served."""
    model = {name: old[name] for name in old.keys() & {"stamps", "race", "counters", "options"}}
    model["weights"] = [region[..., :LANES] for region in old["weights"]]
    training = {"options": old["options"]}
    squares = [region[..., LANES:] for region in old["weights"]]
    (model if "stamps" in old else training)["squares"] = squares
    if "links" in old:
        training["batch"] = [list(pair) for pair in zip(old["gathered"], old["links"], strict=True)]
        training["gathered"] = old["counters"][GATHERED : LAST_GATHERED + 1]
    return {"model": model, "training": training}


def _network(old: dict[str, Any]) -> dict[str, Any]:
    parts, layer = _linear(old["linear"]), old["teams"] | old["layer"]
    training = {"squares": layer.pop("squares")}
    model = {name: old[name] for name in ("row_of", "forest", "stack")}
    parts["model"] = model | {"layer": layer, "linear": parts["model"]}
    if events := old.get("events"):
        parts["replay buffer"] = events | {"buffer": events["buffer"] | old["buffer"]}
    return parts | {"network training": {"layer": training}}
