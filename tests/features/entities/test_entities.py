import copy
import io

import numpy as np
import pyarrow as pa
import pytest

from streamlin.errors import UserError
from streamlin.features.entities.summaries import AWAITING, EVENTS, SINCE_EVENT, STREAK
from streamlin.features.entities.walk import MOST_NUMBERS
from streamlin.state import checkpoint
from tests.features.entities.streams import BOTH, START, contents, past_of, payments, watched
from tests.pipelines import (
    fed,
    feed,
    learned,
    leaves,
    lifetime,
    mixed,
    new,
    numeric,
    predicted,
    weights,
)

SO_FAR = EVENTS + 4


@pytest.mark.parametrize(
    ("stream", "given"),
    [
        ({}, {}),
        ({"delay": 200}, {}),
        ({"delay": 200}, {"time": None, "ignore": ["t"]}),
        ({"pause": 0.0}, {"model": ["network"]}),
        ({"classes": 20}, {"multiclass": True}),
    ],
    ids=str,
)
def test_the_past_is_learned_under_any_batch_size(stream, given):
    rows = payments(3000, cards=200, **stream)
    whole, cut = new(**BOTH | given), new(**BOTH | given)
    assert feed(whole, rows, len(rows)) == feed(cut, rows, 37)
    assert learned(whole, "model", "entit") == learned(cut, "model", "entit")
    blind = fed(rows, **BOTH | given | {"entity": [], "ignore": ["card", "shop", "t"]})
    model = whole.served
    assert lifetime(whole, model).log_loss < 0.8 * lifetime(blind, model).log_loss


@pytest.mark.parametrize("delay", [0, 100])
def test_no_prediction_depends_on_its_own_label_or_a_later_one(delay):
    rows = payments(2000, delay=delay)
    start = next(at for at in range(1500, len(rows)) if "y" in rows[at])
    flipped = rows[:start] + [
        row | {"y": 1 - row["y"]} if "y" in row else row for row in rows[start:]
    ]
    before, after = feed(new(**BOTH), rows), feed(new(**BOTH), flipped)
    earlier = sum("channel" in row for row in rows[: start + 1])
    assert before[:earlier] == after[:earlier]
    assert before[earlier] != after[earlier]


def test_a_late_event_is_learned_from_the_features_of_its_arrival():
    pipeline, verdicts = new(**BOTH), {}
    add_past = pipeline.entities.add_past

    def check(steps, *others):
        examples, said = add_past(steps, *others)
        for event, row in zip(steps.events, np.hstack([*said.values()]), strict=True):
            assert event < 0 or verdicts.setdefault(event, row.tobytes()) == row.tobytes()
        return examples, said

    pipeline.entities.add_past = check
    feed(pipeline, payments(600, delay=80), 50)
    assert lifetime(pipeline).labelled > 500


def test_a_chargeback_marks_its_shop_when_it_arrives():
    pipeline, question = new(**BOTH, expire_negative=True), {"shop": "a", "t": START + 200}
    feed(pipeline, [{"id": n, "shop": "a", "t": START + n} for n in range(100)])
    assert past_of(pipeline, question)[0][1][STREAK] is None
    feed(pipeline, [{"id": 7, "y": 1, "t": START + 150}])
    assert lifetime(pipeline).labelled == 0
    assert past_of(pipeline, question)[0][1][STREAK] > 0
    feed(pipeline, [{"id": f"b{n}", "shop": "b", "t": START + 8 * 86400} for n in range(10)])
    assert past_of(pipeline, question)[0][1][STREAK] < 0


def test_a_delayed_label_counts_only_once_it_is_known():
    seen = watched(pipeline := new(entity=["card"], label_delay="3"))
    feed(pipeline, [{"card": "a", "y": 1}] * 6, 2)
    assert [card[STREAK] for (card,) in seen] == [None] * 4 + [16, 24]


@pytest.mark.parametrize(
    "given",
    [{"cross": ["amount:channel"]}, {"basis": "rbf"}, {"projection": 8}, {"max_weights": 256}],
    ids=str,
)
def test_entities_go_with_the_other_options_of_features(given):
    rows = payments(1500, delay=20)
    whole, cut = new(**BOTH, **given), new(**BOTH, **given)
    assert feed(whole, rows) == feed(cut, rows, 41)
    assert weights(whole)


def test_predicting_reads_what_learning_would_and_changes_nothing():
    *rows, last = payments(1000)
    pipeline = fed(rows, **BOTH)
    before = copy.deepcopy(pipeline.freeze())
    strange = {"card": "new", "other": 5, "t": START + 10**9}
    first, _, again = predicted(pipeline, last, strange, last)
    for old, now in zip(leaves(before), leaves(pipeline.freeze()), strict=True):
        assert np.asarray(old).tobytes() == np.asarray(now).tobytes()
    assert first == again
    asked, seen = past_of(pipeline, last), watched(pipeline)
    assert feed(pipeline, [last]) == pytest.approx([first], abs=0.05)
    assert asked == seen


def test_a_file_that_is_only_predicted_advances_the_past_without_its_labels():
    pipeline = fed(payments(500), **BOTH)
    seen, burst = (
        watched(pipeline),
        [{"card": "new", "t": START + 2e5 + n, "y": 1} for n in range(4)],
    )
    pipeline.predict(pipeline.decoder.objects(burst), advances=True)
    assert [card[SO_FAR] for card, _ in seen] == [0, 16, 24, 32]
    assert [card[STREAK] for card, _ in seen] == [0] * 4
    assert seen[-1][0][AWAITING] > 16 > seen[-1][0][SINCE_EVENT]


def test_a_repeated_event_counts_once_and_no_learn_writes_no_label():
    event = {"id": 1, "card": "a", "t": START}
    pipeline = fed([event, event, event, {"id": 1, "y": 1}], **BOTH, learn=False)
    ((card, _),) = past_of(pipeline, event)
    assert (card[SO_FAR], card[STREAK]) == (16, None)


def test_an_id_is_the_same_as_text_or_number_and_a_pair_needs_both():
    events = [{"a": 7, "b": "x"}, {"a": "7", "b": "y"}, {"a": 7.0}, {"A": 7, "b": "x"}, {"b": "x"}]
    seen = watched(pipeline := new(entity=["x.a", "a:b", "A"]))
    feed(pipeline, events)
    assert [[one and one[SO_FAR] for one in both] for both in seen] == [
        [0, 0],
        [16, 0],
        [24, None],
        [32, 16],
        [None, None],
    ]


def test_an_event_with_only_entities_is_an_event_in_any_form():
    rows = [{"id": n, "user": n % 7, "y": int(n % 7 < 3)} for n in range(600)]
    pipeline = new(entity=["user"])
    assert len(expected := feed(pipeline, rows)) == 600
    assert lifetime(pipeline).accuracy > 0.8
    pipeline = new(entity=["user"])
    batch = pipeline.decoder.table(pa.Table.from_pylist(rows))
    assert pipeline.process(batch).table()["probability"].to_pylist() == expected


def test_the_features_have_readable_names():
    names = weights(fed(payments(3000), **BOTH))
    assert {"amount against this card's usual", "this shop's positives so far"} <= names.keys()
    assert not any("(entity" in name or "card-" in name for name in names)
    names = weights(fed(payments(1000, classes=4), **BOTH, multiclass=True))
    assert "this shop's last label is 3" in names
    assert not any("(entity" in name for name in names)


def test_no_state_holds_an_id():
    pipeline, file = fed(payments(3000, delay=50), entity=["card", "card:shop"]), io.BytesIO()
    checkpoint.write(file, pipeline.freeze())
    assert b"web" in file.getvalue()
    assert b"card-1" not in file.getvalue()
    assert b"shop-1" not in file.getvalue()


@pytest.mark.parametrize("values", [3, 100, 10**6])
@pytest.mark.parametrize("rows", [numeric(3000, 12), mixed(3000, late=0.5)], ids=["table", "late"])
def test_a_useless_entity_costs_at_most_a_hundredth(rows, values):
    users = np.random.default_rng(1).integers(values, size=len(rows)).tolist()
    noisy = [
        row | {"user": user} if len(row) > 2 else row for row, user in zip(rows, users, strict=True)
    ]
    assert lifetime(fed(noisy, entity=["user"])).log_loss <= 1.01 * lifetime(fed(rows)).log_loss


def test_memory_is_bounded_and_the_longest_unseen_go_first():
    rows = [{"user": "regular" if n % 100 == 0 else n, "y": n % 2} for n in range(20_000)]
    pipeline = fed(rows, entity=["user"], entity_megabytes=1)
    counts = pipeline.entities.history.counts()
    assert 0.99e6 < counts.bytes <= counts.limit_bytes == 1e6
    assert counts.held + counts.evicted == 19_801
    found = past_of(pipeline, {"user": "regular"}, {"user": 1}, {"user": 19_001})
    assert [user[SO_FAR] > 0 for (user,) in found] == [True, False, True]


def test_numbers_that_come_late_or_in_crowds_keep_to_the_limits():
    def row(n):
        return {"user": n % 9000, "y": n % 2} | {f"f{at}": n + 0.5 for at in range(n // 9000 * 40)}

    rows, given = [row(n) for n in range(9400)], {"entity": ["user"], "entity_megabytes": 1}
    whole, cut = fed(rows, len(rows), **given), fed(rows, 333, **given)
    assert whole.entities.history.table.numbers == MOST_NUMBERS
    assert whole.entities.history.counts().bytes <= 1e6
    assert contents(whole) == contents(cut)


def test_one_wild_time_forgets_nothing():
    rows = payments(400)
    rows[300]["t"] += 3e8
    assert fed(rows, **BOTH).entities.history.counts().forgotten == 0


@pytest.mark.parametrize("name", ["a:b:c", "a:", ":"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(UserError, match="--entity"):
        new(entity=[name])
