"""The watch on every field."""

import numpy as np
import pyarrow as pa
import pytest

from streamlin.pipeline import HeldOut
from streamlin.scoring.fields.records import MOST_FIELDS
from tests.pipelines import feed, new, predicted
from tests.scoring.streams import restarted

COUNTRIES = np.array(["de", "fr", "it", "es", "pl", "nl", "se", "at"])
SHARES = [0.5, 0.2, 0.1, 0.08, 0.05, 0.04, 0.02, 0.01]


def payments(count, seed=0, start=0, day=20_000, swing=0.0):
    """Columns of many kinds. With `swing`, most follow a cycle of `day` events."""
    random, number = np.random.default_rng(seed), start + np.arange(count)
    cycle = swing * np.cos(2 * np.pi * number / day)
    abroad = random.random(count) < 0.5 - cycle / 2
    return {
        "amount": np.round(random.lognormal(3 + cycle, 1.2), 2),
        "score": random.normal(size=count),
        "celsius": 15 * (1 - swing) + 12 * cycle + random.normal(size=count) * 2,
        "items": random.poisson(2, count),
        "country": random.choice(COUNTRIES, count, p=SHARES),
        "city": np.char.add("c", (random.integers(10, size=count) + 10 * abroad).astype(str)),
        "coupon": pa.array(random.random(count), mask=random.random(count) > 0.6 + 0.39 * cycle),
        "rarely": pa.array(random.random(count), mask=random.random(count) > 0.01),
        "hour": number * 24 // day % 24,
        "weekday": np.array([*"mtwTfsS"])[number // day % 7],
        "order": number,
        "moment": 1.7e9 + number * 86400 / day + random.normal(size=count) * 30,
        "session": np.char.add("s", number.astype(str)),
        "balance": random.normal(size=count).cumsum(),
    }


def send(pipeline, columns, size=8192):
    table = pa.table(columns)
    for start in range(0, len(table), size):
        pipeline.process(pipeline.decoder.table(table.slice(start, size)))
    return pipeline


def labelled(columns):
    return columns | {"y": np.asarray(columns["score"]) > 0}


def warm(count=5000, **given):
    return send(new(model=["logistic"], **given), labelled(payments(count)))


def problems(pipeline):
    return {(problem.field, problem.problem) for problem in pipeline.snapshot().fields}


def renamed(columns):
    return {"sum" if name == "amount" else name: column for name, column in columns.items()}


def changed(name, change):
    return lambda columns: columns | {name: change(columns[name])}


CHANGES = {
    "renamed": (renamed, {("amount", "missing"), ("sum", "new")}),
    "null": (changed("amount", lambda v: pa.nulls(len(v), pa.float64())), {("amount", "missing")}),
    "blank": (changed("country", lambda v: [""] * len(v)), {("country", "missing")}),
    "optional": (changed("coupon", lambda v: ["NA"] * len(v)), {("coupon", "missing")}),
    "mostly": (changed("score", lambda v: np.where(v > 0.3, v, np.nan)), {("score", "missing")}),
    "cents": (changed("amount", lambda v: v * 100), {("amount", "shifted")}),
    "thousands": (changed("amount", lambda v: v / 1000), {("amount", "shifted")}),
    "tenfold around zero": (changed("score", lambda v: v * 10), {("score", "shifted")}),
    "fahrenheit": (changed("celsius", lambda v: v * 1.8 + 32), {("celsius", "shifted")}),
    "milliseconds": (changed("moment", lambda v: v * 1000), {("moment", "shifted")}),
    "zeros": (changed("amount", lambda v: v * 0), {("amount", "shifted")}),
    "with a unit": (changed("items", lambda v: [f"{n}x" for n in v]), {("items", "shifted")}),
    "other codes": (changed("country", lambda v: np.char.add(v, "u")), {("country", "shifted")}),
    "capitals": (changed("country", np.char.upper), set()),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_named_within_2000_unlabelled_events_until_it_goes_back(name, seed):
    (change, expected), before = CHANGES[name], 4000 + 1234 * seed
    pipeline = send(warm(before), change(payments(2000, seed + 1, before)))
    assert problems(pipeline) == expected
    assert all(abs(one.at_event - before) <= 1024 for one in pipeline.snapshot().fields)
    assert problems(send(pipeline, change(payments(3000, seed + 2, before + 2000)))) == expected
    assert problems(send(pipeline, payments(2000, seed + 3, before + 5000))) == set()


@pytest.mark.parametrize(("day", "swing"), [(20_000, 0), (1440, 1), (9000, 1), (60_000, 1)])
def test_steady_streams_daily_cycles_and_ever_new_ids_raise_nothing(day, swing, caplog):
    send(new(model=["logistic"]), payments(200_000, day=day, swing=swing))
    assert "field" not in caplog.text


def test_a_slow_rollout_of_another_unit_is_found():
    columns = payments(100_000, 1)
    is_new = np.random.default_rng(0).random(100_000) < np.linspace(0, 1.2, 100_000)
    columns["amount"] *= np.where(is_new, 1000, 1)
    assert problems(send(warm(200_000), columns)) == {("amount", "shifted")}


def test_what_switches_every_night_is_soon_taken_as_a_cycle():
    pipeline, found = warm(), []
    for night in range(4):
        found.append(problems(send(pipeline, renamed(payments(5000, night)))))
        send(pipeline, payments(5000, night))
    assert found == [CHANGES["renamed"][1]] * 2 + [set()] * 2


def test_the_log_names_a_field_and_says_when_it_is_back(caplog):
    pipeline = warm()
    with caplog.at_level("INFO"):
        send(pipeline, CHANGES["cents"][0](payments(4000, 1)), size=500)
        send(pipeline, payments(2000, 2))
    first, second = (line for line in caplog.messages if "field" in line)
    assert first.startswith("The field 'amount' has shifted: its values are about")
    assert "times as large" in first and second.startswith("field 'amount' is no longer shifted")


def test_an_ignored_field_is_not_watched():
    assert problems(send(warm(ignore=["amount", "sum"]), renamed(payments(3000)))) == set()


def test_neither_the_batch_size_nor_the_format_nor_a_restart_matters():
    parts = payments(2200), CHANGES["other codes"][0](renamed(payments(1900, 1)))
    tables, objects = new(), new()
    for columns in parts:
        send(tables, columns)
        feed(objects, [{"x": row} for row in pa.table(columns).to_pylist()], size=37)
        objects = restarted(objects)
    assert len(problems(tables)) == 3
    assert tables.snapshot().fields == objects.snapshot().fields


def test_a_change_outlives_a_restart_until_the_models_have_learned_from_it():
    def changes(count, seed):
        return CHANGES["other codes"][0](renamed(payments(count, seed)))

    pipeline = restarted(send(warm(), changes(12_000, 1)))
    assert [one.is_learned for one in pipeline.snapshot().fields] == [False] * 3
    send(pipeline, labelled(changes(10_000, 2)))
    assert [one.is_learned for one in pipeline.snapshot().fields] == [True] * 3
    pipeline = send(restarted(pipeline), changes(4000, 3))
    assert problems(pipeline) == set()
    back = {("amount", "new"), ("sum", "missing"), ("country", "shifted")}
    assert problems(send(pipeline, payments(2000, 4))) == back


def test_predict_holds_its_events_against_those_that_were_learned():
    pipeline, held_out = warm(), HeldOut()
    pipeline.predict(pipeline.decoder.table(pa.table(renamed(payments(2000)))), held_out=held_out)
    assert (problems(held_out), problems(pipeline)) == (CHANGES["renamed"][1], set())


def test_ever_new_names_take_bounded_room_and_hide_nothing():
    def events(first, count, name):
        numbers = range(first, first + count)
        return [{name: n % 7} | {f"k{n}-{k}": 1 for k in range(12)} for n in numbers]

    pipeline = new(model=["logistic"], max_weights=256)
    feed(pipeline, events(0, 12_000, "a"))
    assert problems(pipeline) == set()
    feed(pipeline, events(12_000, 2000, "b"))
    assert problems(pipeline) == {("a", "missing"), ("b", "new")}
    assert pipeline.freeze()["parts"]["scores"]["fields"]["places"].max() <= MOST_FIELDS


def failures(count, share, seed):
    random = np.random.default_rng(seed)
    return {"score": random.normal(size=count), "failures": (random.random(count) < share) * 3}


@pytest.mark.parametrize(("share", "events"), [(0.2, 4000), (0.05, 10_000), (0.01, 60_000)])
def test_a_number_that_is_usually_0_and_becomes_always_0_has_shifted(share, events, caplog):
    pipeline = send(new(model=["logistic"]), failures(150_000, share, 0))
    assert "field" not in caplog.text
    assert problems(send(pipeline, failures(events, 0, 1))) == {("failures", "shifted")}
    assert abs(pipeline.snapshot().fields[0].at_event - 150_000) < events / 4
    assert problems(send(pipeline, failures(events, share, 2))) == set()


def test_a_changed_field_has_the_streams_time():
    start = 1_735_689_600  # 2025-01-01, and then an event a minute.
    pipeline = send(new(time="t"), payments(5120) | {"t": start + 60 * np.arange(5120)})
    send(pipeline, renamed(payments(2000, 1, 5120)) | {"t": start + 60 * np.arange(5120, 7120)})
    snapshot = restarted(pipeline).snapshot()
    assert snapshot.fields[0].at_time == pytest.approx(start + 60 * 5120, abs=1000)
    assert "2025-01-04" in snapshot.findings[0].text


def test_events_that_came_while_a_field_was_broken_are_scored_but_not_learned():
    def run(is_broken, size):
        columns = failures(30_000, 0, 0)
        y = np.random.default_rng(1).logistic(size=30_000) < 3 * columns["score"]
        scores = columns["score"] * np.where(is_broken & (np.arange(30_000) // 6000 == 2), -30, 1)
        table = pa.table({"score": scores, "y": y})
        pipeline = send(new(model=["logistic"], label_delay=10_000), table[:20_000], size)
        pipeline = restarted(pipeline, label_delay=10_000) if size < 1000 else pipeline
        send(pipeline, table[20_000:], size)
        assert pipeline.snapshot().labelled == pytest.approx(20_000, abs=1)
        return predicted(pipeline, {"score": -0.5}, {"score": 0.5})

    assert run(True, 777) == run(True, 8192) == pytest.approx(run(False, 8192), abs=0.05)


def test_an_event_with_no_known_field_is_told():
    pipeline = new(ignore=["host"])
    events = [{"foo": 1}, {"Score": 1, "foo": 1}, {"x": {"country": "zz"}}, {"host": "a"}]
    assert not len(pipeline.unknown_positions(pipeline.decoder.objects(events)))
    send(pipeline, labelled(payments(100)) | {"host": ["a"] * 100})
    unknown = pipeline.predict(pipeline.decoder.objects(events), served_only=True).rejections
    assert [one.position for one in unknown] == [0, 3]
    assert "fields 'foo', having" in unknown[0].detail
    assert "fields 'host', having" in unknown[1].detail
    table = pa.table({"score": [1.0, None], "foo": [1.0, 2.0]})
    assert pipeline.unknown_positions(pipeline.decoder.table(table)).tolist() == [1]


@pytest.mark.parametrize("ids", [np.arange(9000) % 700, np.arange(9000).astype(str)])
@pytest.mark.parametrize("gone", [{}, {"card": ["NA"] * 2000}])
def test_a_field_of_an_entity_is_missed_too(ids, gone):
    pipeline = send(new(model=["logistic"]), failures(4000, 0, 0) | {"card": ids[:4000]})
    pipeline = restarted(pipeline, entity=["card"])
    assert problems(send(pipeline, failures(5000, 0, 1) | {"card": ids[4000:]})) == set()
    assert problems(send(pipeline, failures(2000, 0, 2) | gone)) == {("card", "missing")}


@pytest.mark.parametrize("option", ["ignore", "compare"])
def test_a_field_that_is_ignored_later_has_not_gone_missing(option, caplog):
    pipeline = restarted(warm(), **{option: ["Items"]})
    columns = labelled(payments(5000, seed=1, start=5000))
    del columns["country"]
    assert problems(send(pipeline, columns)) == {("country", "missing")}
    assert "'items' has gone" not in caplog.text
