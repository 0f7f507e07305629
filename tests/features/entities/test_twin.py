import pytest

from streamlin.features.entities import history
from tests.features.entities.streams import BOTH, payments, watched
from tests.features.entities.twin import Twin
from tests.pipelines import feed, new

FIELDS = ("card", "shop")


def by_the_twin(rows, twin, has_time):
    found, arrived, now, classes = [], {}, 0, {}
    for row in rows:
        is_event = "channel" in row
        now = row["t"] if has_time else now + is_event
        twin.pass_time(now)
        if is_event:
            entities = [(name, row[name]) if name in row else None for name in FIELDS]
            found.append([one and twin.arrive(one, now, row.get("amount")) for one in entities])
            arrived[row["id"]] = entities, now
        if "y" in row:
            label = row["y"] if twin.is_binary else classes.setdefault(row["y"], len(classes))
            twin.tell(arrived[row["id"]][0], label, now, arrived[row["id"]][1])
    return found


@pytest.mark.parametrize(
    ("stream", "given", "capacity"),
    [
        ({}, {}, 1000),
        ({"delay": 40, "pause": 10.0}, {}, 1000),
        ({"delay": 40}, {}, 50),
        ({"delay": 40}, {"time": None, "ignore": ["t"]}, 1000),
        ({"pause": 4 * 86400.0}, {}, 1000),
        ({"delay": 10, "classes": 5}, {"multiclass": True}, 1000),
    ],
    ids=["instant", "late", "evicting", "no time", "forgetting", "classes"],
)
def test_the_twin_agrees(stream, given, capacity, monkeypatch):
    monkeypatch.setattr(history, "entity_bytes", lambda _: 10**6)
    rows, pipeline = payments(900, **stream), new(**BOTH | given, entity_megabytes=capacity)
    seen, twin = watched(pipeline), Twin(capacity, "multiclass" not in given)
    feed(pipeline, rows, 97)
    expected = by_the_twin(rows, twin, "time" not in given)
    assert len(seen) == len(expected) == 900
    for number, (ours, theirs) in enumerate(zip(seen, expected, strict=True)):
        for own, other in zip(ours, theirs, strict=True):
            assert own == (other and pytest.approx(other, abs=1)), number
    counts = pipeline.entities.history.counts()
    assert (counts.held, counts.evicted) == (len(twin.pasts), twin.evicted)
    assert counts.forgotten == twin.forgotten
    assert (twin.evicted > 0, twin.forgotten > 0) == (capacity == 50, stream.get("pause", 0) > 1e5)
    assert any(own and own[-1] for ours in seen for own in ours)
