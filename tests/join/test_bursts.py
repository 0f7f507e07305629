"""The order of a burst of late labels must not ruin the model."""

import random

import pytest

from streamlin.join.bursts import QUIET_SECONDS
from tests.join.streams import payments, status
from tests.pipelines import fed, feed, learned, lifetime, mixed, new


def night(events, key, share=1.0):
    """A day's events, then an export of their labels in some order."""
    labels = [{"id": event["id"], "y": event["y"]} for event in events if random.random() < share]
    return [event | {"y": None} for event in events] + sorted(labels, key=key)


def loss_on_fresh_events(rows, fresh, **given):
    pipeline = fed(rows, ignore=["t"], **given)
    pipeline.advance(pipeline.now(), is_over=True)
    assert status(pipeline).held == 0
    frozen = new(ignore=["t"], learn=False, **given)
    frozen.restore({"parts": pipeline.published()["parts"]})
    feed(frozen, fresh)
    return lifetime(frozen).log_loss


@pytest.mark.parametrize("share", [1.0, 0.2])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("bias", "nights"), [(0, 1), (-4, 1), (0, 8)])
def test_labels_sorted_by_class_teach_as_much_as_in_any_order(bias, nights, sign, share):
    days = [payments(1, 8000 // nights, day, bias=bias) for day in range(nights)]
    fresh, losses = payments(1, 2000, 99, bias=bias), []
    for key in (lambda label: sign * label["y"], lambda label: random.random()):
        random.seed(0)
        rows = [row for events in days for row in night(events, key, share)]
        losses.append(loss_on_fresh_events(rows, fresh))
    assert losses[0] < 1.08 * losses[1]


def test_so_do_labels_of_many_classes():
    events = mixed(4000, classes=5)
    losses = [
        loss_on_fresh_events(night(events[:3000], key), events[3000:], multiclass=True)
        for key in (lambda label: label["y"], lambda label: 0)
    ]
    assert losses[0] < 1.05 * losses[1]


def test_a_burst_ends_when_events_take_over_or_all_is_quiet():
    events, later = payments(1, 3000, bias=0), payments(1, 300, 1, bias=0)
    rows = night(events, lambda label: label["y"])[:-1]
    quiet, busy = fed(rows, time="t"), fed(rows, time="t")
    quiet.advance(quiet.now() + QUIET_SECONDS / 2)
    assert status(quiet).held > 2900
    quiet.advance(quiet.now() + QUIET_SECONDS)
    feed(busy, [event | {"y": None} for event in later])
    assert lifetime(quiet).labelled == lifetime(busy).labelled == 2999


def test_events_in_between_and_restarts_change_nothing(small_pages):
    rows, later = night(payments(1, 3000, bias=0), lambda label: label["y"]), payments(1, 900, 1)
    for place, event in enumerate(later):
        rows.insert(3000 + 11 * place, event | {"y": None})
    pipeline = new(time="t")
    for start in range(0, len(rows), 700):
        feed(pipeline, rows[start : start + 700], size=53)
        state, pipeline = pipeline.freeze(), new(time="t")
        pipeline.restore(state)
    assert learned(pipeline) == learned(fed(rows, len(rows), time="t"))
    assert lifetime(pipeline).labelled == 3000


def test_long_runs_in_the_order_of_their_events_are_not_held():
    events = [{"id": n, "a": n % 3, "y": n // 200 % 2} for n in range(1000)]
    assert lifetime(fed(night(events, lambda label: 0)[:-1])).labelled == 999
