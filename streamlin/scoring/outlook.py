"""What a model has predicted, labelled or not, and the scores to expect from that.

The latest predictions are summed in a ring of slices, and the oldest slice leaves as a whole. A
`Tally` would not do: it needs labels, and the estimates need the probability of every class.
"""

from typing import Any

import numpy as np

from streamlin.events.limits import MAX_CLASSES
from streamlin.native.compile import inline, kernel
from streamlin.scoring.outcomes import BIN_PROBABILITIES, BINS, UNTRAINED_BIN
from streamlin.scoring.ratios import averages, class_scores, ratio
from streamlin.scoring.snapshot import Estimates, Outlook

ESTIMATED_EVENTS, ESTIMATED_OF_EACH_LABEL = 5000, 600
LATEST_EVENTS = 2000
"""The share predicted positive must show a change soon, so it rests on fewer than the estimates."""
SLICES, WIDTH = 10, 2 * BINS
RETIRED = SLICES
"""The row that sums every slice that has left the ring."""
MOST_EVENTS = 100_000
"""A slice ends after this many events, even if too few of them are likely to be positive."""
HEAD, EVENTS, POSITIVES = range(3)
"""The newest slice, its events, and how many of them are expected to be positive."""

HISTOGRAM_STEPS = 20
BIN_STEPS = (BIN_PROBABILITIES * HISTOGRAM_STEPS).astype(int).clip(0, HISTOGRAM_STEPS - 1)
PREDICTED, EXPECTED_HITS, EXPECTED, HISTOGRAM = (MAX_CLASSES * part for part in range(4))
PROBABILITY = HISTOGRAM + HISTOGRAM_STEPS
"""Where the sums of a multiclass task start. The first three have one for each class."""


@inline
def _next_slice(sums: np.ndarray, head: int) -> int:
    head = (head + 1) % SLICES
    oldest, retired = sums[head], sums[RETIRED]
    for cell in range(WIDTH):
        retired[cell] += oldest[cell]
        oldest[cell] = 0
    return head


@kernel
def _add_cells(
    cells: np.ndarray, least: tuple[int, int], sums: np.ndarray, newest: np.ndarray
) -> None:
    head, events, positives = int(newest[HEAD]), int(newest[EVENTS]), newest[POSITIVES]
    for cell in cells:
        if cell < 0:
            continue
        if events >= least[0] and (
            min(positives, events - positives) >= least[1] or events >= MOST_EVENTS
        ):
            head, events, positives = _next_slice(sums, head), 0, 0.0
        sums[np.uint32(head), np.uint32(cell)] += 1
        events, positives = events + 1, positives + BIN_PROBABILITIES[np.uint32(cell) % BINS]
    newest[HEAD], newest[EVENTS], newest[POSITIVES] = head, events, positives


@kernel
def _add_classes(
    classes: np.ndarray,
    probabilities: np.ndarray,
    arrives: np.ndarray,
    least: int,
    sums: np.ndarray,
    newest: np.ndarray,
) -> None:
    for step in range(len(classes)):
        if not (arrives[step] and classes[step] >= 0 and probabilities[step, 0] >= 0):
            continue
        if newest[EVENTS] >= least:
            newest[HEAD], newest[EVENTS] = _next_slice(sums, int(newest[HEAD])), 0
        newest[EVENTS] += 1
        row, chosen = sums[int(newest[HEAD])], int(classes[step])
        probability = probabilities[step, chosen]
        row[PREDICTED + chosen] += 1
        row[EXPECTED_HITS + chosen] += probability
        row[HISTOGRAM + min(int(probability * HISTOGRAM_STEPS), HISTOGRAM_STEPS - 1)] += 1
        row[PROBABILITY] += probability
        for column, share in enumerate(probabilities[step]):
            row[EXPECTED + column] += share


class Predictions:
    def __init__(self, events: int, is_calibrated: bool) -> None:
        """Estimates need `is_calibrated`: probabilities that are meant to be right."""
        least = max(events, ESTIMATED_EVENTS), ESTIMATED_OF_EACH_LABEL
        self._least = tuple(-(-count // (SLICES - 1)) for count in least)
        self._is_calibrated = is_calibrated
        self._sums, self._newest = np.zeros((SLICES + 1, WIDTH)), np.zeros(3)
        self._before_run = np.zeros(WIDTH)

    def add_cells(self, cells: np.ndarray) -> None:
        """For a binary task: count in a histogram of margins for each decision."""
        _add_cells(cells, self._least, self._sums, self._newest)

    def add_classes(
        self, classes: np.ndarray, probabilities: np.ndarray, arrives: np.ndarray
    ) -> None:
        _add_classes(classes, probabilities, arrives, self._least[0], self._sums, self._newest)

    def latest(self) -> np.ndarray:
        """For a binary task: those histograms, over the fewest slices that hold LATEST_EVENTS."""
        sums = self._sums[(int(self._newest[HEAD]) - np.arange(SLICES)) % SLICES]
        slices = np.searchsorted(sums.sum(axis=1).cumsum(), LATEST_EVENTS) + 1
        return sums[:slices].sum(axis=0).reshape(2, BINS)

    def outlook(self, classes: list[str] | None) -> Outlook:
        ring = self._sums[:SLICES].sum(axis=0)
        return self._outlook(self.latest().ravel() if classes is None else ring, ring, classes)

    def lifetime_outlook(self, classes: list[str] | None, this_run: bool) -> Outlook:
        sums = self._sums.sum(axis=0) - self._before_run * this_run
        return self._outlook(sums, sums, classes)

    def _outlook(self, sums: np.ndarray, basis: np.ndarray, classes: list[str] | None) -> Outlook:
        if classes is None:
            both = sums.reshape(2, BINS).sum(axis=0)
            histogram, probability = np.bincount(BIN_STEPS, both), both @ BIN_PROBABILITIES
        else:
            histogram, probability = sums[HISTOGRAM:PROBABILITY], sums[PROBABILITY]
        events = int(histogram.sum())
        return Outlook(
            events=events,
            predicted_positive=ratio(float(sums[BINS:].sum()), events) if classes is None else None,
            mean_probability=ratio(float(probability), events),
            histogram=histogram.astype(int).tolist(),
            estimated=_estimates(basis, classes) if self._is_calibrated else Estimates(),
        )

    def freeze(self) -> dict[str, Any]:
        return {"sums": self._sums.copy(), "marks": self._newest.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self._sums[:], self._newest[:] = state["sums"], state["marks"]
        self._before_run = self._sums.sum(axis=0)


def _estimates(sums: np.ndarray, classes: list[str] | None) -> Estimates:
    """An event with a probability of p counts as p of a positive and 1 - p of a negative."""
    if classes is None:
        # An untrained model's 0.5 would count as half a positive, however rare they are.
        histograms = sums.reshape(2, BINS) * (np.arange(BINS) != UNTRAINED_BIN)
        predicted, positives = histograms.sum(axis=1), histograms @ BIN_PROBABILITIES
        hits = np.array([predicted[0] - positives[0], positives[1]])
        actual = np.array([predicted.sum() - positives.sum(), positives.sum()])
    else:
        starts = PREDICTED, EXPECTED_HITS, EXPECTED
        predicted, hits, actual = (sums[start:][: len(classes)] for start in starts)
    if not predicted.any():
        return Estimates()
    cells = np.transpose([hits, predicted - hits, np.zeros(len(hits)), actual - hits])
    # As in the measured scores, a class counts once it is predicted or likely to occur.
    counted = cells[1:] if classes is None else cells[predicted + actual >= 0.5]
    each = [class_scores(*row) for row in counted.tolist()]
    return Estimates(*averages(each, classes is not None), float(hits.sum() / predicted.sum()))
