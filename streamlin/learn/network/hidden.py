"""The hidden layer: teams of leaky ReLU units, each with its own outputs and its own loss.

The layer's margin is the mean of the teams', which errs less than one team of their total size.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.features.inputs import LINEAR, PLAIN, Inputs, span
from streamlin.learn.losses import LOGISTIC, evaluate
from streamlin.learn.network.buffer import (
    CAPACITY,
    LEARNED,
    Buffer,
    age_of_rule,
    draw,
    oldest,
    position_of,
)
from streamlin.native.compile import as_int, clip, inline
from streamlin.native.lanes import multiply_add
from streamlin.native.memory import aligned_zeros
from streamlin.native.vectors import added_up, read, write, zeros

TEAM = 32
ROWS = 1 << 15
"""A slot gets a row of weights when it is first learned, while rows last. Row 0 is the bias's."""
KEPT_TERMS, MOST_TERMS = 1 << 20, 1 << 14
"""In the replay buffer, and in one event."""
LAST_ROW, NEXT_TERM, FIRST_WITH_TERMS = range(3)
"""The counters."""
MARGINS, GRADIENTS = range(2)
"""The rows of the working memory."""

LEAK, LARGEST_VALUE = 0.05, np.float32(10)
START_SIZES = (0.1, 1.0, 0.0, 0.0)
"""Of the random first weights, by section, for an event of one feature."""
RATE, USUAL_NORM, FIRST_SQUARES, OUTPUT_RATE, MEMORY = 0.15, 20.0, 0.02, 0.12, 0.9999
DECAY, DECAY_EVENTS, DROPOUT = 5.0, 100, 0.15
SMALL_ERROR = 0.3
"""A step with less error than this is taken only by chance, and is then larger to make up."""
YOUTH = 4096
"""When the rule is n events old, and n is above this, the replay steps shrink by YOUTH / n: a long
stream brings enough new events."""

NOISE_SIZE = 4096
# numpy promises that this generator's draws never change.
NOISE = np.random.RandomState(0).uniform(-1, 1, NOISE_SIZE + TEAM).astype(np.float32)
MASKS = ((2 * DROPOUT - 1 < NOISE) / (1 - DROPOUT)).astype(np.float32)


class Layer(NamedTuple):
    weights: np.ndarray
    """By team, row and unit."""
    outputs: np.ndarray
    """By team and class: a weight for each unit, then their sums of squared gradients."""
    biases: np.ndarray
    """The same for the outputs' biases."""
    sums: np.ndarray
    """Working memory: by team and unit, for the last event."""
    row_of: np.ndarray
    """By slot. 0 if it has none."""
    squares: np.ndarray
    """By team and row: the sum of squared gradients that a row's weights share."""
    rows: np.ndarray
    values: np.ndarray
    """These two are the terms of the buffer's events, in a ring; then the present one's."""
    spans: np.ndarray
    """By position in the buffer: how many terms came before an event's, and how many it has."""
    counters: np.ndarray
    work: np.ndarray

    @classmethod
    def empty(cls, teams: int, slots: int, columns: int) -> "Layer":
        layer = cls(
            row_of=np.zeros(slots, np.uint16),
            weights=aligned_zeros((teams, ROWS, TEAM), np.float32),
            squares=np.zeros((teams, ROWS), np.float32),
            outputs=np.zeros((teams, columns, 2, TEAM), np.float32),
            biases=np.zeros((teams, columns, 2)),
            rows=np.zeros(KEPT_TERMS + MOST_TERMS, np.uint16),
            values=np.zeros(KEPT_TERMS + MOST_TERMS, np.float32),
            spans=np.zeros((CAPACITY, 2), np.int64),
            counters=np.zeros(FIRST_WITH_TERMS + 1, np.int64),
            sums=np.zeros((teams, TEAM), np.float32),
            work=np.zeros((GRADIENTS + 1, columns)),
        )
        layer.weights[:, 0] = np.random.RandomState(1).uniform(-0.5, 0.5, (teams, TEAM))
        return layer


@inline
def _row_at(team: int, row: int) -> int:
    return (team * ROWS + as_int(row)) * TEAM


@inline
def _output_at(layer: Layer, team: int, column: int) -> int:
    return (team * layer.outputs.shape[1] + column) * 2 * TEAM


@inline
def gather(layer: Layer, inputs: Inputs, row: int, is_kept: bool) -> tuple[int, int, bool]:
    """Write the bias and the terms that have weights: next in the ring, or else after its end.
    Return where they start and end, and whether any term was left out."""
    first = layer.counters[NEXT_TERM] & (KEPT_TERMS - 1) if is_kept else KEPT_TERMS
    layer.rows[first], layer.values[first], end, seen = 0, 1, np.uint64(first + 1), 1
    for section in range(len(inputs.slots)):
        start, stop = span(inputs, row, section)
        for at in range(start, min(stop, start + np.uint64(MOST_TERMS - seen))):
            own, seen = layer.row_of[inputs.slots[section, at]], seen + 1
            if own:
                layer.values[end] = clip(np.float32(inputs.values[section, at]), LARGEST_VALUE)
                layer.rows[end], end = own, end + np.uint64(1)
    return first, as_int(end), as_int(end) - first < seen


@inline
def admit(layer: Layer, buffer: Buffer, inputs: Inputs, row: int) -> None:
    """Give the event's new slots rows of random weights, the smaller the more features it has."""
    sizes = inputs.starts[row + 1, PLAIN] + inputs.starts[row + 1, LINEAR]
    spread = math.sqrt(3 / (sizes - inputs.starts[row, PLAIN] - inputs.starts[row, LINEAR]))
    for section in range(len(inputs.slots)):
        start, stop = span(inputs, row, section)
        for slot in inputs.slots[section, start:stop]:
            if not layer.row_of[slot] and layer.counters[LAST_ROW] < ROWS - 1:
                layer.counters[LAST_ROW] += 1
                layer.row_of[slot] = own = layer.counters[LAST_ROW]
                for team in range(len(layer.weights)):
                    noise = read(NOISE, as_int(draw(buffer) * NOISE_SIZE), TEAM)
                    size = START_SIZES[section] * spread
                    write(layer.weights, _row_at(team, own), noise * size)


@inline
def _add_rows(layer: Layer, team: int, terms: tuple[int, int]) -> None:
    sums = zeros(TEAM)
    for at in range(np.uint64(terms[0]), np.uint64(terms[1])):
        weights = read(layer.weights, _row_at(team, layer.rows[at]), TEAM)
        sums = multiply_add(weights, layer.values[at], sums)
    write(layer.sums, team * TEAM, sums)


@inline
def _activate(layer: Layer, team: int, mask: Any, width: int) -> Any:
    """From a team's sums to its margins. Return its units' values and slopes."""
    sums = read(layer.sums, team * TEAM, TEAM)
    slopes = max(sums > 0, LEAK) * mask
    for column in range(width):
        products = sums * slopes * read(layer.outputs, _output_at(layer, team, column), TEAM)
        layer.work[MARGINS, column] = layer.biases[team, column, 0] + added_up(products)
    return sums * slopes, slopes


@inline
def predict(layer: Layer, terms: tuple[int, int], margins: np.ndarray, width: int) -> None:
    margins[:width] = 0
    for team in range(len(layer.weights)):
        _add_rows(layer, team, terms)
        _activate(layer, team, 1.0, width)
        for column in range(width):
            margins[column] += layer.work[MARGINS, column] / len(layer.weights)


@inline
def _step_outputs(layer: Layer, team: int, units: Any, scale: float, width: int) -> Any:
    """Return the gradient by the units' values."""
    by_units = zeros(TEAM)
    for column in range(width):
        gradient, at = layer.work[GRADIENTS, column] * scale, _output_at(layer, team, column)
        if abs(gradient) > 1e-5:
            weights, by_weights = read(layer.outputs, at, TEAM), units * gradient
            by_units += weights * gradient
            squares = read(layer.outputs, at + TEAM, TEAM) * MEMORY + by_weights * by_weights
            write(layer.outputs, at, weights - by_weights * OUTPUT_RATE / math.sqrt(1 + squares))
            write(layer.outputs, at + TEAM, squares + 1e-20)
            bias = layer.biases[team, column]
            bias[1] = bias[1] * MEMORY + gradient * gradient
            bias[0] -= OUTPUT_RATE * gradient / math.sqrt(1 + bias[1])
    return by_units


@inline
def _step_rows(layer: Layer, team: int, terms: tuple[int, int], by_sums: Any, decay: float) -> None:
    """Each row also shrinks a little towards zero."""
    start, end, norm = np.uint64(terms[0]), np.uint64(terms[1]), np.float32(0)
    for at in range(start, end):
        norm += layer.values[at] * layer.values[at]
    rate, squares = np.float32(RATE * math.sqrt(USUAL_NORM / norm)), layer.squares[team]
    mean_square = added_up(by_sums * by_sums) / np.float32(TEAM) + np.float32(1e-20)
    for at in range(start, end):
        row, value = layer.rows[at], layer.values[at]
        squares[row] = squares[row] * np.float32(MEMORY) + value * value * mean_square
        size = value * rate / np.sqrt(np.float32(FIRST_SQUARES) + squares[row])
        kept = np.float32(1) - abs(size) * np.float32(decay)
        weights = read(layer.weights, _row_at(team, row), TEAM)
        write(layer.weights, _row_at(team, row), multiply_add(by_sums, -size, weights * kept))


@inline
def _step(layer: Layer, buffer: Buffer, event: int, classes: int, has_sums: bool) -> None:
    """Every team takes one step on an event of the buffer, with some of its units dropped."""
    position, width, work = position_of(event), max(classes, 1), layer.work
    start, label = layer.spans[position, 0] & (KEPT_TERMS - 1), as_int(buffer.labels[position])
    terms = start, start + layer.spans[position, 1]
    if terms[1] == start:  # A stand-in.
        return
    decay = DECAY / (DECAY_EVENTS + buffer.counters[LEARNED] - layer.counters[FIRST_WITH_TERMS])
    for team in range(len(layer.weights)):
        if not has_sums:
            _add_rows(layer, team, terms)
        mask = read(MASKS, as_int(draw(buffer) * NOISE_SIZE), TEAM)
        units, slopes = _activate(layer, team, mask, width)
        evaluate(LOGISTIC, work[MARGINS], label, work[GRADIENTS], classes)
        importance = buffer.importances[position]
        odds = min(abs(work[GRADIENTS, label if classes else 0]) * importance / SMALL_ERROR, 1.0)
        if draw(buffer) < odds:
            by_units = _step_outputs(layer, team, units, importance / odds, width)
            _step_rows(layer, team, terms, by_units * slopes, decay)


@inline
def keep(layer: Layer, buffer: Buffer, size: int) -> None:
    """Take the terms last gathered as those of the buffer's newest event."""
    counters, position = layer.counters, position_of(buffer.counters[LEARNED] - 1)
    layer.spans[position, 0], layer.spans[position, 1] = counters[NEXT_TERM], size
    counters[NEXT_TERM] += size
    if (counters[NEXT_TERM] & (KEPT_TERMS - 1)) + MOST_TERMS > KEPT_TERMS:
        counters[NEXT_TERM] = (counters[NEXT_TERM] | (KEPT_TERMS - 1)) + 1
    first = max(counters[FIRST_WITH_TERMS], oldest(buffer))
    while layer.spans[position_of(first), 0] <= counters[NEXT_TERM] - KEPT_TERMS:
        first += 1
    counters[FIRST_WITH_TERMS] = first


@inline
def learn(layer: Layer, buffer: Buffer, replay_steps: int, classes: int, has_sums: bool) -> None:
    """Step on the newest event, whose sums `predict` may have left; then on random ones of the
    buffer, the newer the likelier."""
    first, end = layer.counters[FIRST_WITH_TERMS], buffer.counters[LEARNED]
    steps = min(replay_steps * min(YOUTH / age_of_rule(buffer), 1.0), end - first)
    for done in range(1 + as_int(steps + draw(buffer))):
        age = as_int(draw(buffer) * draw(buffer) * (end - first)) if done else 0
        _step(layer, buffer, end - 1 - age, classes, has_sums and not done)


@inline
def forget(layer: Layer) -> None:
    """The outputs start again, and the steps are large again. The units may still be of use."""
    layer.outputs[:] = layer.biases[:] = 0
    layer.squares[:, : layer.counters[LAST_ROW] + 1] = 0
