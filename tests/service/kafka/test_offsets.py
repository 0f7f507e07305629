"""The learner's marks: which rows are new, and what is saved."""

import random

import numpy as np
import pytest

from streamlin.connectors.kafka.client import UNKNOWN_EPOCH, Position
from streamlin.connectors.kafka.records import PartitionId
from streamlin.service.kafka.offsets import Marks, Progress
from streamlin.service.kafka.origins import WHOLE_RECORD, Origins

SOURCE = PartitionId("events", 0, "ab" * 16)


def origins(rows):
    """Of rows given as epoch, offset and row."""
    epochs, offsets, in_record = np.array(rows).T
    return Origins([SOURCE], np.zeros(len(rows), np.int32), offsets, in_record, epochs)


def log(chance, epoch, offsets):
    sizes = {offset: chance.choice([0, 0, 3]) for offset in offsets}
    return [(epoch, o, row) for o, size in sizes.items() for row in range(size) or [WHOLE_RECORD]]


@pytest.mark.parametrize("seed", range(20))
def test_packers_may_repeat_any_rows_even_of_a_log_that_was_cut(seed):
    chance, marks, learned = random.Random(seed), Marks(), []
    rows = log(chance, 0, range(20)) + log(chance, 1, range(20, 40)) + log(chance, 3, range(25, 60))
    while len(learned) < len(rows):
        start = chance.randint(max(0, len(learned) - 30), len(learned))
        sent = rows[start : start + chance.randint(1, 30)]
        is_new = marks.is_new(origins(sent), is_packed=True)
        if new := [row for row, flag in zip(sent, is_new, strict=True) if flag]:
            marks.move_past(origins(new))
        learned += new
    assert learned == rows


def test_rows_from_packers_that_know_no_epochs_go_by_their_offsets():
    marks = Marks()
    marks.move_past(origins([(2, 5, WHOLE_RECORD)]))
    unknown = origins([(UNKNOWN_EPOCH, offset, WHOLE_RECORD) for offset in (5, 6)])
    assert marks.is_new(unknown, is_packed=True).tolist() == [False, True]
    marks.move_past(unknown)
    known = origins([(3, offset, WHOLE_RECORD) for offset in (6, 7)])
    assert marks.is_new(known, is_packed=True).tolist() == [False, True]


@pytest.mark.parametrize("latest_time", [None, 1.7e9])
def test_the_offsets_of_format_1_are_read_and_saved_again(latest_time):
    saved = {"offsets": [SOURCE._asdict() | {"offset": 7, "row": 2}], "skipped_offsets": 3}
    first = Progress({"files": [1], "kafka": saved | {"latest_time": latest_time}})
    for progress in (first, Progress(first.sources())):
        assert progress.positions == {SOURCE: Position(7, UNKNOWN_EPOCH)}
        assert (progress.marks[SOURCE].row, progress.skipped_offsets) == (2, 3)
        assert progress.is_direct == (latest_time is not None)
        assert (progress.learner, progress.sources()["files"]) == (first.learner, [1])
