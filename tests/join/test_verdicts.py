"""What was said of an event comes back by name."""

import numpy as np
import pytest

from streamlin.join.kept_verdicts import KeptVerdicts

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("restores", [False, True])
def test_names_may_come_go_move_and_widen(restores):
    store, first = KeptVerdicts(None), np.array([0])
    store.keep({"a": np.array([[1.0, 2]]), "gone": np.array([[3.0]])}, first)
    store.keep({"b": np.array([[4.0]]), "a": np.array([[NAN, NAN]])}, first)
    store.keep({"b": np.array([[0.0], [5]]), "a": np.array([[0.0, 0, 0], [6, 7, 8]])}, first + 1)
    if restores:
        state, pages, store = store.freeze(), store.pages.freeze(), KeptVerdicts(None)
        store.restore(state)
        store.pages.restore(pages)
    verdicts = {"new": np.zeros((4, 1)), "b": np.zeros((4, 1)), "a": np.zeros((4, 3))}
    store.recall(verdicts, np.array([0, 1, 3]), np.array([2, 0, 1]), -INF)
    expected = {
        "new": [[NAN], [NAN], [0], [NAN]],
        "b": [[5], [NAN], [0], [4]],
        "a": [[6, 7, 8], [1, 2, -INF], [0, 0, 0], [NAN, NAN, NAN]],
    }
    np.testing.assert_equal(verdicts, {name: np.array(rows) for name, rows in expected.items()})
