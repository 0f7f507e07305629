"""Counts, windows and baselines, from format 1.

There the baselines and then the models each had an array: the summed loss, a histogram of margins
for each label, and the confusion matrix. A window was a ring of outcomes, or 100 such arrays.
"""

import math
from typing import Any

import numpy as np

from streamlin.scoring.drift import BLOCK, Drift
from streamlin.scoring.fields.watch import FieldWatch
from streamlin.scoring.outcomes import (
    BINARY_GUESS,
    BINARY_MODEL,
    BINS,
    LOSS_GRAIN,
    MULTICLASS,
    OUTCOME,
)
from streamlin.scoring.recent import Recent
from streamlin.scoring.tallies import SLICE_ENTRY, TIME_SLICES
from streamlin.settings.models import BASELINES

LOSS, HISTOGRAMS, CONFUSION = 0, 1, 1 + 2 * BINS


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    settings, tallies, kinds = old["settings"], old["tallies"], old["kinds"]
    baselines, models = {}, {}
    for index, name in enumerate((*BASELINES, *settings["model"])):
        binary = BINARY_GUESS if name in BASELINES else BINARY_MODEL
        tally = _tally(tallies, index, MULTICLASS if settings["multiclass"] else binary)
        if name in BASELINES:
            baselines[name] = tally
            continue
        labelled = Recent().freeze()
        labelled["sums"][0] = tallies["slices"][:, index, HISTOGRAMS:CONFUSION].sum(axis=0)
        models[name] = {"tally": tally, "arrivals": Recent().freeze(), "labelled": labelled}
    scores = {
        "totals": kinds | {"scored": int(tallies["totals"][0]), "since_label": 0},
        "label_time": old["now"],
        "rejected": old["rejected"],
        "baselines": baselines,
        "models": models,
        "served": settings["model"][0],
        "drift": _drift(old["drift"]),
        "fields": FieldWatch(learns=True).freeze(),
        "segments": {},
    }
    return {"baselines": old["baselines"], "scores": scores}


def _tally(tallies: dict[str, Any], index: int, shape: tuple[int, int, int]) -> dict[str, Any]:
    lifetime, seconds = tallies["lifetime"][index], tallies["window"][0]
    cells, counts = _cells(lifetime, shape)
    return {
        "cells": cells,
        "counts": counts,
        "loss": float(lifetime[LOSS]) * LOSS_GRAIN,
        "slice_seconds": seconds / TIME_SLICES,
        "queue": (_slices if seconds else _ring)(tallies, index, shape),
    }


def _cells(old: np.ndarray, shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The cells that are in use, and their counts."""
    sides = math.isqrt(len(old) - CONFUSION)
    counts = old[CONFUSION:].reshape(sides, sides + 1, 1)
    if shape == BINARY_MODEL:
        # Which bins were predicted positive was not kept. No score depends on it: take the highest.
        histograms = old[HISTOGRAMS:CONFUSION].reshape(2, BINS)
        negative = np.diff(np.minimum(histograms.cumsum(axis=1), counts[:, 1]), prepend=0)
        counts = np.stack([0 * negative, negative, histograms - negative], axis=1)
    places = counts.nonzero()
    return np.ravel_multi_index(places, shape), counts[places].astype(np.int64)


def _ring(tallies: dict[str, Any], index: int, shape: tuple[int, int, int]) -> np.ndarray:
    ring = np.roll(tallies["ring"][:, index], -(tallies["totals"][1] % tallies["window"][1]))
    places = ring["label"], ring["prediction"] + 1, ring["bin"].clip(0)
    queue = np.empty(len(ring), OUTCOME)
    queue["cell"], queue["loss"] = np.ravel_multi_index(places, shape), ring["loss"]
    return queue


def _slices(tallies: dict[str, Any], index: int, shape: tuple[int, int, int]) -> np.ndarray:
    parts = []
    for part in np.argsort(tallies["slice_numbers"]):
        old = tallies["slices"][part, index]
        cells, counts = _cells(old, shape)
        entries = np.zeros(len(cells), SLICE_ENTRY)
        entries["cell"], entries["count"] = cells, counts
        entries["slice"], entries["loss"][:1] = (
            tallies["slice_numbers"][part],
            old[LOSS] * LOSS_GRAIN,
        )
        parts.append(entries)
    return np.concatenate(parts)


def _drift(old: dict[str, Any]) -> dict[str, Any]:
    """The old detector kept its errors since the last change, as a sum for each block."""
    errors = np.append(np.arange(BLOCK) < old["history"][:, None], old["unfinished"])
    drift = Drift(old["count"])
    drift.watch(
        errors.astype(float), np.zeros(len(errors), np.int32), np.zeros(len(errors), OUTCOME)
    )
    return drift.freeze()
