"""Dates, the directory and the scaler, from format 2."""

from typing import Any


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    features = old["learners"]["features"]
    return {
        "dates": old["learners"]["dates"],
        **{f"directory/{name}": features[name] for name in ("numbers", "categories", "products")},
        "scaler": features["scaler"] | {"records": features["scaler"]["records"][:, :27].copy()},
        "mixer": features["learned"],
    }
