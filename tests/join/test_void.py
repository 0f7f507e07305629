"""An event with the --void-label has no outcome."""

import pytest

from streamlin.errors import UserError
from tests.join.streams import joins, status
from tests.pipelines import fed, feed, learned, lifetime, new, rejected

EVENT, VOID = {"id": 1, "a": 1, "t": 0}, {"id": 1, "y": " Declined"}
GIVEN = {"void_label": "declined", "time": "t"}


@pytest.mark.parametrize("given", [{}, {"expire_negative": True}, {"multiclass": True}])
@pytest.mark.parametrize(
    "rows", [[EVENT, VOID], [VOID, EVENT], [EVENT | VOID], [EVENT, VOID, VOID]]
)
def test_it_is_predicted_and_never_learned_scored_or_expired(rows, given):
    pipeline = new(**GIVEN, **given)
    assert len(feed(pipeline, rows)) == 1
    pipeline.advance(1e9, is_over=True)
    assert joins(pipeline).keys() - {"repeated_label"} == {"voided"}
    assert (joins(pipeline)["voided"], pipeline.version, lifetime(pipeline).labelled) == (1, 0, 0)
    assert (rejected(pipeline), status(pipeline).events, pipeline.labels_seen) == ({}, 0, [])


def test_it_takes_back_a_label_that_is_still_held():
    pipeline = fed([EVENT, {"id": 1, "y": 1}, VOID], expire_negative=True, **GIVEN)
    pipeline.advance(1e9)
    assert (joins(pipeline), pipeline.version) == ({"joined": 1, "voided": 1}, 0)
    assert (status(pipeline).held, status(pipeline).events) == (0, 0)


@pytest.mark.parametrize("void", [-1, "NA", 2])
def test_any_spelling_may_be_the_void_one(void):
    events = [{"a": n % 5, "y": n % 2} for n in range(40)]
    with_voids = [one for event in events for one in (event | {"y": void}, event)]
    pipeline = fed(with_voids, void_label=void)
    assert (learned(pipeline), joins(pipeline)) == (learned(fed(events)), {"voided": 40})


def test_the_positive_label_cannot_be_void():
    with pytest.raises(UserError, match="same label"):
        new(void_label="Fraud", positive="fraud")
