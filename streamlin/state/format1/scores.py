"""Counts, windows and baselines, from format 1.

There the baselines and then the models each had an array: the summed loss, a histogram of margins
for each label, and the confusion matrix. A window was a ring of outcomes, or 100 such arrays.
"""

import math
from typing import Any

import numpy as np

BASELINES = ("majority", "last-label")
BINS, LOSS_GRAIN, TIME_SLICES = 512, float(1 << 24), 100
BINARY_MODEL, BINARY_GUESS, MULTICLASS = (2, 3, BINS), (2, 3, 1), (256, 257, 1)
"""The shapes of format 2's tallies: by label, prediction and margin."""
OUTCOME = np.dtype([("cell", "<i4"), ("loss", "<u4")])
SLICE_ENTRY = np.dtype([("cell", "<i8"), ("count", "<i8"), ("loss", "<f8"), ("slice", "<f8")])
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
        arrivals, labelled = (
            {"sums": np.zeros((11, 2 * BINS)), "marks": np.zeros(3)} for _ in range(2)
        )
        labelled["sums"][0] = tallies["slices"][:, index, HISTOGRAMS:CONFUSION].sum(axis=0)
        models[name] = {"tally": tally, "arrivals": arrivals, "labelled": labelled}
    scores = {
        "totals": kinds | {"scored": int(tallies["totals"][0]), "since_label": 0},
        "label_time": old["now"],
        "rejected": old["rejected"],
        "baselines": baselines,
        "models": models,
        "served": settings["model"][0],
        "drift": _drift(old["drift"]),
        "fields": {
            "places": np.zeros(4096, np.int16),
            "fields": np.empty(0, np.uint8),
            "marks": np.zeros(4, np.int64),
        },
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
    """The old detector kept a sum of errors for each block. The new one merges older blocks in
    buckets that double in size, with four or five of each."""
    blocks, unfinished = old["history"].astype(np.int64), old["unfinished"]
    sizes: list[int] = []
    left, size = len(blocks), 1
    while left:
        count = min(left, 4 + left % 2)
        sizes, left, size = [size] * count + sizes, (left - count) // 2, 2 * size
    sums = np.diff(np.append(0, blocks.cumsum())[np.cumsum([0, *sizes])])
    marks = len(unfinished), unfinished.sum(), len(sizes), len(blocks), sums.sum(), blocks @ blocks
    return {
        "buckets": np.column_stack([sizes, sums]).astype(float),
        "marks": np.array([*marks, old["count"]], np.int64),
    }
