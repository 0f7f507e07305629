"""--label-delay is the same as sending each label apart, so much later."""

import pytest

from streamlin.errors import UserError
from tests.join.streams import DAY, joins, payments, status
from tests.pipelines import feed, learned, lifetime, mixed, new


def finished(rows, size=1000, **given):
    pipeline = new(**given)
    found = feed(pipeline, rows, size)
    pipeline.advance(pipeline.now(), is_over=True)
    return pipeline, found


def without(event, *names):
    return {name: value for name, value in event.items() if name not in names}


@pytest.mark.parametrize("given", [{}, {"multiclass": True}, {"model": ["network"]}])
@pytest.mark.parametrize("delay", [1, 10, 250, 5000])
def test_so_many_events_later(delay, given, small_pages):
    events, rows = mixed(600, classes=6 if "multiclass" in given else 2), []
    for number in range(len(events) + delay):
        rows += [without(event, "y") for event in events[number : number + 1]]
        if number >= delay:
            rows.append({name: events[number - delay][name] for name in ("id", "y")})
    # A class gets its number when a row first states it, so both streams must know them all.
    start = [{"a": 1, "y": label} for label in range(6) if "multiclass" in given]
    pipelines = new(**given), new(**given, label_delay=delay)
    for pipeline in pipelines:
        pipeline.process(pipeline.decoder.objects(start), training=True)
    expected = feed(pipelines[0], rows)
    assert feed(pipelines[1], [without(event, "id") for event in events], 77) == expected
    assert status(pipelines[1]).events == min(delay, 600)
    pipelines[1].advance(0.0, is_over=True)
    assert learned(pipelines[1]) == learned(pipelines[0])
    assert pipelines[1].snapshot().models == pipelines[0].snapshot().models


def test_so_much_time_later_even_past_the_pending_age(small_pages):
    events, given = payments(20, a_day=100, bias=-1), {"time": "t"}
    labels = [{"id": one["id"], "t": one["t"] + 8.005 * DAY, "y": one["y"]} for one in events]
    rows = sorted([without(event, "y") for event in events] + labels, key=lambda row: row["t"])
    apart, expected = finished(rows, pending_age="30d", **given)
    delayed, found = finished(events, 333, label_delay="8.005d", **given)
    assert found == expected
    assert (lifetime(delayed), joins(delayed)) == (lifetime(apart), {"joined": 2000})


def test_a_restart_changes_nothing_and_the_delay_is_not_saved(small_pages):
    events, given = mixed(900), {"label_delay": 100}
    first, second = new(**given), new(**given)
    feed(first, events[:500])
    second.restore(first.freeze())
    assert feed(second, events[500:]) == feed(first, events[500:])
    assert first.settings.resumed({}).delay.events == 0


def test_the_disk_is_freed_as_labels_are_learned():
    pipeline = new(label_delay=10)
    feed(pipeline, payments(5))
    assert status(pipeline).disk_bytes < 5000


@pytest.mark.parametrize(("delay", "cause"), [("2h", "needs --time"), (-1, "0 to"), ("x", "7d")])
def test_a_bad_delay_is_named(delay, cause):
    with pytest.raises(UserError, match=f"--label-delay.*{cause}"):
        new(label_delay=delay)
