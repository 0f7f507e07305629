"""Each notice fires on its fault, says what to do, and goes when that is done."""

import numpy as np
import pyarrow as pa
import pytest

from streamlin.scoring.snapshot import best
from streamlin.service.misread import MisreadCheck
from streamlin.simulators.catalog import options_of, stream
from tests.pipelines import fed, feed, new, numeric
from tests.scoring.streams import rare, restarted
from tests.service.test_misread import Named

DAY = 86400


def plain(count, seed=0, shift=0.0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    return {"a": a, "b": b, "y": (2 * a - b + shift + random.logistic(size=count) > 0).astype(int)}


def checked(pipeline, blocks, size=8192):
    """Process tables or lists of events as a command does, and give the findings by kind."""
    check = MisreadCheck(pipeline.settings.flat(), 1, pipeline, is_live=False)
    for block in blocks:
        for start in range(0, len(block), size):
            part = block[start : start + size]
            decode = pipeline.decoder.objects if isinstance(part, list) else pipeline.decoder.table
            result = pipeline.process(decode(part))
            check.see(result.batch, result.rejections, Named(["t"]))
            check.see_scores(result, Named(["t"]))
    check.allows_commit(has_read_all=True)
    return texts(pipeline)


def texts(pipeline):
    return {one.kind: one.text for one in pipeline.snapshot().findings if one.kind != "threshold"}


def found(columns, size=8192, **given):
    return checked(new(model=["logistic"], **given), [pa.table(columns)], size)


@pytest.mark.parametrize(
    "name", ["separable", "noisy", "sudden-drift", "fraud", "clicks", "spam", "multiclass"]
)
def test_a_sound_scenario_gets_no_notice(name):
    pipeline = new(model=["logistic"], multiclass=options_of(name).get("multiclass", False))
    kinds = checked(pipeline, stream(name, 1, 12_000)).keys()
    assert kinds <= ({"guard"} if name == "sudden-drift" else set())


LEAKS = {
    "category": lambda y, _: np.where(y, "refunded", "kept"),
    "number": lambda y, random: y * random.lognormal(3, 1, len(y)),
    "presence": lambda y, _: pa.array([f"case {n}" for n in range(len(y))], mask=y == 0),
    "many": lambda y, random: np.char.add(np.where(y, "x", "o"), random.choice([*"1234"], len(y))),
}


@pytest.mark.parametrize("kind", LEAKS)
@pytest.mark.parametrize(("count", "shift", "size"), [(2000, 0, 8192), (12_000, -6, 300)])
def test_a_field_that_gives_the_label_away_is_asked_about(kind, count, shift, size):
    columns = plain(count, shift=shift)
    columns["status"] = LEAKS[kind](columns["y"], np.random.default_rng(1))
    assert found(columns, size)["leak"].startswith("Is the field 'status' known before")
    assert found(columns, size, ignore=["Status"]) == {}


def test_a_leak_is_found_with_many_classes_and_with_late_labels():
    columns = plain(3000)
    classes = np.random.default_rng(0).choice([*"pqrs"], 3000)
    assert "'copy'" in found(columns | {"y": classes, "copy": classes}, multiclass=True)["leak"]
    events = []
    for number, row in enumerate(pa.table(columns).to_pylist()):
        events += [row | {"id": number, "y": None, "copy": f"v{row['y']}"}]
        events += [{"id": number - 20, "y": int(columns["y"][number - 20])}] * (number >= 20)
    assert "'copy'" in checked(new(), [events], 500)["leak"]


@pytest.mark.parametrize("size", [50, 8192])
@pytest.mark.parametrize(("negative", "positive"), [("0", "1"), ("ok", "fraud_confirmed")])
def test_a_renamed_label_is_named_with_the_one_that_stopped(negative, positive, size):
    columns = plain(2000)
    old, renamed = np.where(columns["y"], "fraud", "ok"), np.where(columns["y"], positive, negative)
    text = found(columns | {"y": [*old[:1000], *renamed[1000:]]}, size, positive="fraud")
    assert (
        "'fraud' has not come" in text["renamed_label"] and repr(positive) in text["renamed_label"]
    )
    assert "'ok'" not in text["renamed_label"]
    third = np.where((np.arange(2000) > 1000) & (old == "ok"), "fine", old)
    assert "renamed_label" not in found(columns | {"y": third}, size, positive="fraud")


@pytest.mark.parametrize("other", ["declined", "NA"])
def test_a_void_or_missing_label_is_no_new_name(other):
    columns = plain(2000)
    y = np.where(columns["y"], np.where(np.arange(2000) < 1000, "fraud", other), "ok")
    assert "renamed_label" not in found(columns | {"y": y}, positive="fraud", void_label="declined")


def test_a_label_that_is_renamed_between_two_runs_is_named():
    columns, pipeline = plain(1000), new(positive="fraud")
    checked(pipeline, [pa.table(columns | {"y": np.where(columns["y"], "fraud", "ok")})])
    assert "'1'" in checked(restarted(pipeline), [pa.table(plain(300, 1))])["renamed_label"]


@pytest.mark.parametrize(
    ("count", "shares"), [(2000, [1, 1]), (20_000, [49, 1]), (2000, [3, 1, 1])]
)
def test_a_model_with_no_skill_is_called_a_guess(count, shares):
    labels = np.random.default_rng(1).choice(len(shares), count, p=np.divide(shares, sum(shares)))
    notices = found(plain(count) | {"y": labels}, multiclass=len(shares) > 2)
    assert list(notices) == ["no_skill"] and "guess" in notices["no_skill"]


def test_a_guess_is_not_the_best_though_it_beats_the_baselines_by_chance():
    pipeline = fed([e | {"y": n * n // 7 % 2} for n, e in enumerate(numeric(2000))], threshold=0.1)
    snapshot = pipeline.snapshot()
    assert all(
        snapshot.models["logistic"].lifetime.f1 > (one.lifetime.f1 or 0)
        for one in snapshot.baselines.values()
    )
    assert best(snapshot) is None


def test_predictions_from_before_the_first_label_are_no_sign_of_no_skill():
    events = numeric(2000)
    pipeline = fed([event | {"id": n, "y": None} for n, event in enumerate(events)])
    feed(pipeline, [{"id": n, "y": event["y"]} for n, event in enumerate(events)])
    pipeline.advance(pipeline.now(), is_over=True)
    assert pipeline.snapshot().labelled == 2000 and "no_skill" not in texts(pipeline)
    assert pipeline.curves().labelled == 0


@pytest.mark.parametrize(("seed", "entity"), [(3, []), (0, ["card", "terminal"])])
def test_the_first_late_labels_are_no_sign_of_no_skill(seed, entity):
    pipeline = new(model=["logistic"], time="time", entity=entity)
    for block in stream("cards", seed, 110_000):
        for start in range(0, len(block), 4000):
            pipeline.process(pipeline.decoder.table(block[start : start + 4000]))
            assert "no_skill" not in texts(pipeline)
    assert "no_skill" in found(plain(2000) | {"y": plain(2000, 1)["y"]}, label_delay=100)


@pytest.mark.parametrize("run", [40, 400])
def test_labels_in_runs_point_to_the_label_delay(run):
    random = np.random.default_rng(0)
    y = (random.random(20_000) < 1 / run).cumsum() % 2
    columns = {"heat": random.normal(size=20_000).cumsum(), "hum": random.normal(0.3 * y), "y": y}
    assert "--label-delay" in found(columns)["labels_in_runs"]
    assert "labels_in_runs" not in found(columns, label_delay=2 * run)
    assert "labels_in_runs" not in found(columns, label_delay=1)


def test_labels_of_one_kind_and_too_few_give_the_true_reason():
    negatives, positives = (fed([e | {"y": y} for e in numeric(1200)]) for y in (0, 1))
    assert "All 1,200 labels in 'y' are negative" in texts(negatives)["one_label"]
    assert "optional.for.nullables" in texts(negatives)["one_label"]
    assert "All 1,200 labels in 'y' are positive" in texts(positives)["one_label"]
    three = fed([{"a": n, "y": n % 2} for n in range(3)])
    assert "3 so far, 1 of them positive" in texts(three)["few_labels"]
    assert [best(one.snapshot()) for one in (negatives, positives, three)] == [None] * 3
    assert best(fed(numeric(1000), model=["hinge"]).snapshot()) == "hinge"


def test_labels_that_find_no_event_are_counted_and_named():
    events = numeric(2400)
    pipeline = fed([event | {"id": f"p{n}", "y": None} for n, event in enumerate(events)])
    feed(pipeline, [{"id": f"p{n}" + "-1" * (n % 2), "y": e["y"]} for n, e in enumerate(events)])
    assert texts(pipeline)["orphan_labels"].startswith("1,200 labels have found no event")
    for first, is_shown in ((0, True), (2500, False)):
        ids = [f"q{n}" for n in range(first, first + 2500)]
        feed(pipeline, [{"id": one, "a": 1} for one in ids])
        feed(pipeline, [{"id": one, "y": n % 2} for n, one in enumerate(ids)])
        assert ("orphan_labels" in texts(pipeline)) == is_shown


def test_ids_that_start_again_are_named():
    events = [event | {"id": n % 300, "y": None} for n, event in enumerate(numeric(1500))]
    pipeline = fed(events)
    assert "'id' repeat with other values, in 1,200" in texts(pipeline)["reused_ids"]
    for first, is_shown in ((1000, True), (4000, False)):
        feed(pipeline, [event | {"id": first + n} for n, event in enumerate(numeric(3000))])
        assert ("reused_ids" in texts(pipeline)) == is_shown


def payments(days, seed=0, start=0):
    """2,000 a day, with ids and times."""
    numbers = 2000 * start + np.arange(2000 * days)
    table = rare(len(numbers), -5, seed).append_column("id", pa.array(numbers))
    return table.append_column("t", pa.array(1.7e9 + numbers * DAY / 2000)).to_pylist()


def closed_loop(pipeline, events, blocked_label, blocks=True):
    """Flagged payments are blocked, and the others get a label if they are fraud."""
    for start in range(0, len(events), 100):
        some = events[start : start + 100]
        flags = feed(pipeline, [event | {"y": None} for event in some], column="prediction")
        labels = [
            blocked_label if flag and blocks else e["y"] or None
            for e, flag in zip(some, flags, strict=True)
        ]
        feed(pipeline, [{"id": e["id"], "y": y} for e, y in zip(some, labels, strict=True) if y])


CHARGEBACKS = {"time": "t", "expire_negative": True, "pending_age": "1d", "model": ["logistic"]}


def test_flagged_events_that_never_get_a_label_point_to_the_void_label():
    pipeline = new(threshold=0.2, **CHARGEBACKS)
    closed_loop(pipeline, payments(2), None, blocks=False)
    closed_loop(pipeline, payments(7, 1, 2), None)
    assert "--void-label" in texts(pipeline)["flagged_unlabelled"]


@pytest.mark.parametrize("threshold", [0.2, "best-f1", "top:0.05"])
def test_blocking_what_is_flagged_gives_no_false_figure_and_no_flood(threshold):
    pipeline = new(threshold=threshold, void_label="declined", segment=["s"], **CHARGEBACKS)
    closed_loop(pipeline, payments(2), None, blocks=False)
    closed_loop(pipeline, payments(6, 1, 2), "declined")
    snapshot = pipeline.snapshot()
    served = snapshot.models["logistic"]
    for scores in (served.lifetime, served.window, snapshot.segments["s"]["(missing)"].lifetime):
        assert (scores.recall, scores.f1, scores.roc_auc) == (None,) * 3
    assert served.window.precision is None
    assert pipeline.curves() is None and served.outlook.predicted_positive < 0.1
    assert list(texts(pipeline)) == ["voids_bias"]
    assert f"{snapshot.joins['voided']:,} events were voided" in texts(pipeline)["voids_bias"]
    assert restarted(pipeline).snapshot().models == snapshot.models


def test_only_the_system_that_blocks_keeps_its_precision():
    events = [event | {"rules": int(event["f0"] > 0.5)} for event in numeric(20_000)]
    truth = np.mean([event["y"] for event in events if event["rules"]])
    events = [e | {"y": "void"} if e["rules"] and n % 5 else e for n, e in enumerate(events)]
    snapshot = fed(events, void_label="void", compare=["rules"]).snapshot()
    assert snapshot.compared["rules"].lifetime.precision == pytest.approx(truth, abs=0.03)
    others = (snapshot.models | snapshot.baselines).values()
    assert {(one.lifetime.precision, one.window.precision) for one in others} == {(None, None)}


def test_events_that_are_voided_at_random_hide_no_score():
    events = [e | {"y": "void"} if n % 3 == 0 else e for n, e in enumerate(numeric(6000))]
    snapshot = fed(events, void_label="void").snapshot()
    assert snapshot.models["logistic"].window.recall > 0.7 and not snapshot.voids_bias


def test_labels_that_go_silent_are_named_and_the_first_scores_are_announced():
    pipeline, events = new(**CHARGEBACKS), payments(6)
    feed(pipeline, [event | {"y": None} for event in events[:1000]])
    assert "due in about 12 hours" in texts(pipeline)["first_scores"]
    closed_loop(pipeline, events[1000:8000], None, blocks=False)
    feed(pipeline, [event | {"y": None} for event in events[8000:]])
    assert "expiry is paused" in texts(pipeline)["labels_silent"]


def test_the_log_and_the_snapshot_hold_the_same_findings(caplog):
    pipeline = new(segment=["contry"], learn=False)
    notices = checked(pipeline, [numeric(300)])
    assert notices.keys() == {"no_learn", "unknown_field"}
    assert sorted(caplog.messages) == sorted(notices.values())


@pytest.mark.parametrize(
    ("event", "cause"), [({"y": "spam"}, "--positive"), ({"label": 1, "id": 1}, "--label")]
)
def test_a_live_stream_that_teaches_nothing_shows_the_cause_at_once(event, cause, caplog):
    pipeline = new()
    check = MisreadCheck(pipeline.settings.flat(), 0.5, pipeline)
    result = pipeline.process(pipeline.decoder.objects([{"a": n} | event for n in range(5)]))
    check.see(result.batch, result.rejections, Named(["t"]))
    assert not check.allows_commit()
    text = pipeline.snapshot().findings[0].text
    assert cause in text and text in caplog.messages
    result = pipeline.process(pipeline.decoder.objects(numeric(200)))
    check.see(result.batch, result.rejections, Named(["t"]))
    assert check.allows_commit() and texts(pipeline) == {}
