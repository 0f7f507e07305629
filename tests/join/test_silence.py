"""Under --expire-negative, events must not be learned as negatives because labels have stopped."""

import functools

import pytest

from tests.join.streams import DAY, apart, joins, payments, status
from tests.pipelines import fed, feed, learned, lifetime, new

GIVEN = {"time": "t", "expire_negative": True, "pending_age": "1d"}


@functools.cache
def rows():
    return apart(payments(12, 2000, bias=-5), lambda event: event["y"], days=(0.05, 0.1))


def is_label(row):
    return row["y"] is not None


def positives(pipeline):
    return lifetime(pipeline).positives / lifetime(pipeline).labelled


def test_expiry_stops_when_the_labels_do():
    sound = fed(rows(), **GIVEN)
    broken = fed([row for row in rows() if not is_label(row) or row["t"] < 7 * DAY], **GIVEN)
    assert (status(sound).silent, status(broken).silent) == (False, True)
    assert "lost_in_silence" not in joins(sound)
    assert 12_000 < lifetime(broken).labelled < 14_000
    assert positives(broken) == pytest.approx(positives(sound), rel=0.1)


@pytest.mark.parametrize("days", [0.6, 3])
def test_a_gap_whose_labels_never_come_is_not_learned(days, small_pages):
    kept = [row for row in rows() if not (is_label(row) and 5 < row["t"] / DAY < 5 + days)]
    pipeline = new(**GIVEN)
    for start in range(0, len(kept), 5000):
        feed(pipeline, kept[start : start + 5000], size=777)
        state, pipeline = pipeline.freeze(), new(**GIVEN)
        pipeline.restore(state)
    assert learned(pipeline) == learned(fed(kept, len(kept), **GIVEN))
    assert not status(pipeline).silent
    assert days < joins(pipeline)["lost_in_silence"] / 2000 < days + 0.3
    assert lifetime(pipeline).labelled + joins(pipeline)["lost_in_silence"] > 21_900
    assert positives(pipeline) == pytest.approx(positives(fed(rows(), **GIVEN)), rel=0.08)


def test_a_gap_whose_labels_follow_loses_nothing():
    def time_sent(row):
        return 8 * DAY if is_label(row) and 5 < row["t"] / DAY < 8 else row["t"]

    late, sound = fed(sorted(rows(), key=time_sent), **GIVEN), fed(rows(), **GIVEN)
    assert joins(late) == joins(sound)
    assert lifetime(late).positives == lifetime(sound).positives


def test_a_nightly_export_is_no_silence():
    nightly = [row | {"t": -(-row["t"] // DAY) * DAY} if is_label(row) else row for row in rows()]
    nightly.sort(key=lambda row: row["t"])
    pipeline = new(**GIVEN | {"pending_age": "2d"})
    for start in range(0, len(nightly), 500):
        feed(pipeline, nightly[start : start + 500])
        assert not status(pipeline).silent
    assert "lost_in_silence" not in joins(pipeline)
