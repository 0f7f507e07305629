"""Counts, baselines and thresholds, from format 2."""

from typing import Any

import numpy as np

from streamlin.learn.decisions import logit
from streamlin.scoring.fields.records import ALARM, FIELD, MARKS
from streamlin.scoring.outcomes import BIN_CENTRES, BINS, OUTCOME

ADDED = {"began_time", "waiting_before", "changes", "compared", "still", "longest_still"}
"""What the watch on fields did not keep."""


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    thresholds = old.get("thresholds", {})
    if "scores" not in old:
        return {"thresholds": thresholds}
    scores, models = old["scores"], {}
    for name, model in scores["models"].items():
        # Format 1 saved no thresholds, as it had only fixed ones.
        cut = thresholds[name]["cut"] if name in thresholds else logit(old["settings"]["threshold"])
        recent = _recent(model["labelled"], cut)
        models[name] = {"tally": model["tally"], "arrivals": model["arrivals"]}
        models[name] |= {"recent": recent, "top": None}
    added = {
        "models": models,
        "fields": _watch(scores["fields"]),
        "compared": {},
        "voids": {},
        "drift_marks": [],
    }
    return {"scores": scores | added, "baselines": old["baselines"], "thresholds": thresholds}


def _recent(old: dict[str, Any], cut: float) -> dict[str, Any]:
    """A window, from ten histograms of margins for each label. They kept neither the order within
    one nor the decisions, so the labels are mixed and today's threshold decides."""
    random, slices = (
        np.random.default_rng(0),
        np.roll(old["sums"][:-1], -int(old["marks"][0]) - 1, 0),
    )
    events = [random.permutation(np.arange(2 * BINS).repeat(one.astype(int))) for one in slices]
    labels, bins = np.divmod(np.concatenate(events), BINS)
    queue = np.zeros(len(labels), OUTCOME)
    queue["cell"] = (3 * labels + 1 + (BIN_CENTRES[bins] > cut)) * BINS + bins
    cells, counts = np.unique(queue["cell"], return_counts=True)
    return {"cells": cells, "counts": counts, "loss": 0.0, "slice_seconds": 0.0, "queue": queue}


def _watch(old: dict[str, Any]) -> dict[str, Any]:
    before = old["fields"].view(_former(FIELD))
    fields = np.zeros(len(before), FIELD)
    _copy(before, fields)
    marks = np.append(old["marks"], np.zeros(MARKS - len(old["marks"]), np.int64))
    return old | {"fields": fields.view(np.uint8), "marks": marks, "breaks": []}


def _former(record: np.dtype) -> np.dtype:
    kept = {name: record[name] for name in record.names or () if name not in ADDED}
    return np.dtype(
        [(name, _former(kind) if kind == ALARM else kind) for name, kind in kept.items()]
    )


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for name in source.dtype.names or ():
        if source.dtype[name].names:
            _copy(source[name], target[name])
        else:
            target[name] = source[name]
