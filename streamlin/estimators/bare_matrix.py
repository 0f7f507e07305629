"""With textbook settings a matrix already is the model's inputs, and need not be copied twice.

Its sums then go in the order of the columns, which changes their last digit at most.
"""

import numpy as np

from streamlin.estimators.tables import Table
from streamlin.events.examples import UNLABELLED
from streamlin.events.limits import LARGEST_WEIGHT
from streamlin.features.inputs import PLAIN, Inputs
from streamlin.features.mixing import LARGEST_INPUT
from streamlin.learn.learners import Learners
from streamlin.learn.linear.model import Linear

VALUES_AT_ONCE = 1 << 16


def first_bare_row(learners: Learners, table: Table, codes: np.ndarray) -> int:
    """From which row on `run_bare` may serve. Those before bring the features and the classes."""
    matrix, (model,), options = table.rows, learners.models.values(), learners.encoder.options
    if (
        (options.basis, options.scale, type(model)) != ("linear", False, Linear)
        or model.options.schedule == "adaptive"  # Its float32 sums would show their order.
        or not table.is_matrix
        or learners.entities
        or not (matrix.size > VALUES_AT_ONCE and matrix.dtype == float and matrix.flags.carray)
    ):
        return len(table)
    return 1 + int(np.argmax(codes if learners.multiclass else codes >= 0))


def run_bare(
    learners: Learners, table: Table, codes: np.ndarray, weights: np.ndarray, margins: np.ndarray
) -> int:
    """Test, then train, while each value is one term as it stands. Return the rows done."""
    (model,), width = learners.models.values(), len(table.names)
    # A row that holds the number of each column shows where that column goes.
    numbers = np.arange(1.0, width + 1)
    prepared = learners.prepare(Table(numbers[None], table.names).batch(slice(0, 1)))
    probe = learners.examples(prepared, np.full(1, UNLABELLED, np.int32), np.zeros(1, bool))
    _, slots, values = next(learners.encoder.inputs(probe))[1].terms(1)
    if learners.encoder.mixer is not None or not np.array_equal(np.sort(values), numbers):
        return 0
    step = VALUES_AT_ONCE // width + 1
    starts, slots = np.zeros((step + 1, 2), np.int64), np.tile(slots[np.argsort(values)], (1, step))
    starts[:, PLAIN] = np.arange(step + 1) * width
    for start in range(0, len(table), step):
        part = slice(start, start + step)
        values, labels = table.rows[part].reshape(1, -1), codes[part]
        if not np.einsum("ij,ij", values, values) <= LARGEST_INPUT**2:  # A gap, or one to clip.
            return start
        examples = probe._replace(labels=labels, weights=np.minimum(weights[part], LARGEST_WEIGHT))
        inputs = Inputs(starts, slots, values)
        learners.background.call(model.test_then_train, examples, inputs, margins[part])
        learners.version += int(np.count_nonzero(labels >= 0))
    return len(table)
