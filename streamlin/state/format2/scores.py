"""Counts, baselines and thresholds, from format 2."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from streamlin.learn.decisions import logit
from streamlin.scoring.fields.records import ALARM, FIELD, PROGRESS
from streamlin.scoring.outcomes import BIN_CENTRES, BINS, OUTCOME

ADDED = {"began_time", "waiting_before", "changes", "compared", "still", "longest_still"}
"""The columns of the watch on fields that format 2 lacked."""


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    thresholds = old.get("thresholds", {})
    if "scores" not in old:
        return {"thresholds": thresholds}
    scores = old["scores"]
    scorers = {name: {"tally": tally} for name, tally in scores["baselines"].items()}
    for name, model in scores["models"].items():
        # Format 1 saved no thresholds, as it had only fixed ones.
        cut = thresholds[name]["cut"] if name in thresholds else logit(old["settings"]["threshold"])
        scorers[name] = {"tally": model["tally"], "predictions": model["arrivals"], "top": None}
        scorers[name]["recent"] = _recent(model["labelled"], cut)
    counts = scores["totals"] | scores["rejected"]
    new = {
        "totals": {"counts": counts, "label_time": scores["label_time"]},
        "scorers": scorers,
        "drift": scores["drift"] | {"found": []},
        "fields": _watch(scores["fields"]),
    }
    return {"scores": scores | new, "baselines": old["baselines"], "thresholds": thresholds}


def _recent(old: dict[str, Any], cut: float) -> dict[str, Any]:
    """A window, from ten histograms of margins for each label. They kept neither the order within
    one nor the decisions, so the labels are mixed and today's threshold decides."""
    random = np.random.default_rng(0)
    slices = np.roll(old["sums"][:-1], -int(old["marks"][0]) - 1, 0)
    events = [random.permutation(np.arange(2 * BINS).repeat(one.astype(int))) for one in slices]
    labels, bins = np.divmod(np.concatenate(events), BINS)
    queue = np.zeros(len(labels), OUTCOME)
    queue["cell"] = (3 * labels + 1 + (BIN_CENTRES[bins] > cut)) * BINS + bins
    cells, counts = np.unique(queue["cell"], return_counts=True)
    return {"cells": cells, "counts": counts, "loss": 0.0, "slice_seconds": 0.0, "queue": queue}


def _watch(old: dict[str, Any]) -> dict[str, Any]:
    before = old["fields"].view(_former(FIELD))
    fields = np.zeros(len(before), FIELD)
    assign_fields_by_name(fields, before)
    marks = np.pad(old["marks"], (0, PROGRESS.itemsize // 8 - len(old["marks"])))
    return old | {"fields": fields.view(np.uint8), "marks": marks, "breaks": []}


def _former(record: np.dtype) -> np.dtype:
    kept = {name: record[name] for name in record.names or () if name not in ADDED}
    return np.dtype(
        [(name, _former(kind) if kind == ALARM else kind) for name, kind in kept.items()]
    )
