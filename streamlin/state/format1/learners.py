"""Settings, features and weights, from format 1."""

from typing import Any

import numpy as np

from streamlin.settings.base import respelled
from streamlin.state.format1 import labels

SET_BY_UPGRADE = ("keep_case", "max_weights")
"""The settings that keep each weight's meaning, and its slot, as they were."""
MEAN, SCALE, LIMIT, COUNT, VARIANCE = 0, 1, 2, 8, 9
"""Columns of the old statistics."""
SHAPING_OPTIONS = ("schedule", "learning_rate", "l1", "l2", "mini_batch")
MULTICLASS_WEIGHTS, WEIGHTS_OF_ALL_CLASSES = 1 << 18, 1 << 22
RECORD_COLUMNS, SAMPLE, COUNTERS, NOWHERE = 27, 64, 11, 1e300


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    settings, learners = old["settings"] | {"keep_case": True}, old["learners"]
    if learners["columns"] * MULTICLASS_WEIGHTS > WEIGHTS_OF_ALL_CLASSES:
        settings["max_weights"] = settings["max_weights"] or MULTICLASS_WEIGHTS
    if settings["window"] == 1000:  # The old default.
        settings["window"] = None
    if settings["multiclass"]:  # A threshold had no effect there, and is now refused.
        own = settings["models"].items()
        settings["models"] = {name: table | {"threshold": 0.5} for name, table in own}
        settings["threshold"] = 0.5
    features, tables = learners["features"], settings["models"]
    return {
        "settings": settings,
        "learners": {
            "labels": labels.upgraded(learners["labels"], settings["multiclass"]),
            "dates": {"day_first": [], "time_format": None},
            "features": {
                **{name: _table(features[name]) for name in ("numbers", "categories", "products")},
                "scaler": _scaler(features["statistics"]),
                "learned": features["learned"],
            },
            "columns": learners["columns"],
            "models": {
                name: _model(model, settings | respelled(tables.get(name, {})))
                for name, model in learners["models"].items()
            },
            "version": int(old["tallies"]["totals"][0]) if "tallies" in old else 0,
        },
    }


def _table(old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    nothing = dict.fromkeys(("votes", "shared_names", "shared_name_sizes"), np.empty(0, np.uint8))
    return {name: old[name] for name in ("keys", "name_offsets", "names")} | nothing


def _scaler(statistics: np.ndarray) -> dict[str, Any]:
    """Each number keeps its scale. None counts as an outlier until a new sample has been taken."""
    records = np.zeros((len(statistics), RECORD_COLUMNS))
    # By the names that format 2 has for its columns.
    records[:, [0, 3, 12]] = statistics[:, [MEAN]]  # centre, origin, mean
    records[:, [1, 4]] = statistics[:, [SCALE]]  # factor, origin_factor
    records[:, [2, 11, 13]] = statistics[:, [LIMIT, COUNT, VARIANCE]]
    records[:, 7] = statistics[:, COUNT] > 0  # stride
    records[:, [5, 6, 10]] = -NOWHERE, NOWHERE, NOWHERE  # floor, ceiling, reach
    records[:, [17, 25]] = 1  # room, gap
    return {"records": records, "samples": np.zeros((len(records), SAMPLE)), "events": 0}


def _model(old: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept empty arrays for the penalties and mini-batches that a model did not have."""
    unused = [
        name for name in ("stamps", "gathered", "links") if name in old and not len(old[name][0])
    ]
    model = {name: part for name, part in old.items() if name not in unused}
    if "counters" in model:
        model["counters"] = np.pad(old["counters"], (0, COUNTERS - len(old["counters"])))
        model["options"] = {name: options[name] for name in SHAPING_OPTIONS}
    return model
