import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from streamlin.errors import UserError
from streamlin.pipeline import HeldOut
from streamlin.scoring.words import threshold_words
from streamlin.state.checkpoint import dumps, loads
from tests.pipelines import fed, feed, lifetime, mixed, new, numeric
from tests.scoring.streams import pour, rare, restarted


def served(pipeline):
    return pipeline.snapshot().models["logistic"]


@pytest.mark.parametrize(
    ("given", "read"), [("0.25", 0.25), ("1e-3", 0.001), ("Recall: .80", "recall:0.8")]
)
def test_spellings(given, read):
    assert new(threshold=given).settings.flat()["threshold"] == read


@pytest.mark.parametrize("given", [0, 1, -0.1, "nan", "recall", "recall:80", "f1", "best-f1:0.5"])
def test_a_bad_threshold_is_refused(given):
    with pytest.raises(UserError, match="--threshold"):
        new(threshold=given)


@pytest.mark.parametrize("given", [0.3, "best-f1"])
def test_a_multiclass_task_has_no_threshold(given):
    with pytest.raises(UserError, match="--threshold needs a binary task"):
        new(threshold=given, multiclass=True)
    with pytest.raises(UserError, match="--threshold needs a binary task"):
        new(models={"logistic": {"threshold": given}}, multiclass=True)


@pytest.mark.parametrize(("ratio", "goal"), [("recall", 0.8), ("precision", 0.5)])
def test_a_goal_is_met_before_and_after_positives_become_rarer(ratio, goal):
    pipeline = new(threshold=f"{ratio}:{goal}", model=["logistic"])
    for bias, seed in ((-7.4, 1), (-8.7, 2)):
        table = rare(400_000, bias, seed)
        found = getattr(metrics, f"{ratio}_score")(table["y"].to_numpy(), pour(pipeline, table))
        assert found == pytest.approx(goal, abs=0.05)


@pytest.mark.parametrize("bias", [-7.4, -3, 0])
def test_best_f1_is_nearly_that_of_the_best_threshold_in_hindsight(bias):
    pipeline = new(threshold="best-f1")
    pour(pipeline, rare(200_000, bias))
    assert (
        lifetime(pipeline).f1 > max(f1 or 0 for f1 in pipeline.curves(scope="lifetime").f1) - 0.02
    )


def test_a_precision_out_of_reach_flags_next_to_nothing_and_is_no_choice():
    random, pipeline = np.random.default_rng(0), new(threshold="precision:0.9")
    kind = random.integers(2, size=20_000)
    pour(pipeline, pa.table({"kind": kind, "y": random.random(20_000) < 0.05 + 0.4 * kind}))
    assert served(pipeline).lifetime_outlook.predicted_positive < 0.02
    assert "precision:0.9" not in pipeline.curves().choices


def test_neither_the_batch_size_nor_a_restart_nor_another_model_moves_a_threshold():
    events, runs = [*mixed(400, late=0.4), "bad", {"a": 1, "y": "?!"}, *mixed(300, 1)], []
    for size, models in ((1, ["logistic"]), (33, ["logistic", "hinge"]), (1000, ["logistic"])):
        pipeline = new(threshold="recall:0.9", model=models)
        found = feed(pipeline, events[: size * 7], size, column="prediction")
        pipeline = restarted(pipeline)
        found += feed(pipeline, events[size * 7 :], size, column="prediction")
        runs.append((found, served(pipeline)))
    assert runs[0] == runs[1] == runs[2]
    assert runs[0][1].threshold != 0.5 and runs[0][1].threshold_rule == "recall:0.9"


@pytest.mark.parametrize(("first", "later"), [("recall:0.95", "precision:0.99"), (0.2, 0.9)])
def test_a_late_label_is_scored_on_the_decision_made_at_arrival(first, later):
    events, pipeline = numeric(1500), new(threshold=first)
    feed(pipeline, events[:1000])
    waiting = [event | {"id": n, "y": None} for n, event in enumerate(events[1000:])]
    decided = feed(pipeline, waiting, column="prediction")
    pipeline, labels = restarted(pipeline, threshold=later), [e["y"] for e in events[1000:]]
    feed(pipeline, [{"id": n, "y": label} for n, label in enumerate(labels)])
    scores = pipeline.snapshot(this_run=True).models["logistic"].lifetime
    assert scores.confusion == metrics.confusion_matrix(labels, decided).tolist()


def test_the_threshold_in_effect_reaches_predict_and_a_replica():
    pipeline, events = fed(numeric(2000), threshold="recall:0.97"), numeric(2500)[2000:]
    threshold = served(pipeline).threshold
    assert threshold < 0.3
    for one in (pipeline, loads(dumps(pipeline))):
        table = one.predict(one.decoder.objects(events)).table()
        flagged = table["probability"].to_numpy() > threshold
        assert table["prediction"].to_pylist() == flagged.tolist()


def test_a_rule_that_is_new_to_a_state_applies_at_once():
    pipeline = fed(numeric(2000))
    choice = pipeline.curves().choices["recall:0.9"]
    assert choice.recall == pytest.approx(0.9, abs=0.01)
    assert served(restarted(pipeline, threshold="recall:0.9")).threshold == choice.threshold


def test_a_rule_that_has_no_labels_to_go_by_says_so(caplog):
    assert served(restarted(fed(numeric(4)), threshold="best-f1")).threshold == 0.5
    assert "logistic has too few labels for its --threshold" in caplog.text


def test_the_hint_keeps_its_word():
    table, pipeline = rare(60_000, -8.7), new()
    pour(pipeline, table)
    better, [notice] = lifetime(pipeline).better_threshold, pipeline.snapshot().findings
    assert notice.text.startswith(f"--threshold {threshold_words(better.threshold)} would have")
    again = new(threshold=threshold_words(better.threshold))
    pour(again, table)
    assert lifetime(again).f1 == pytest.approx(better.f1, abs=0.005)
    assert lifetime(again).f1 > lifetime(pipeline).f1 + 0.03
    assert again.snapshot().findings == []


@pytest.mark.parametrize("noise", [1, 1000])
def test_there_is_no_hint_for_a_good_threshold_or_a_useless_model(noise):
    assert "threshold" not in {
        one.kind for one in fed(numeric(3000, noise=noise)).snapshot().findings
    }


def test_thresholds_are_spelled_to_three_figures():
    spelled = [threshold_words(value) for value in (0.5, 0.04987, 0.000123456, 0.9987654)]
    assert spelled == ["0.5", "0.0499", "0.000123", "0.99877"]


def flagged_in_5000(flags):
    counts = np.convolve(flags[1000:], np.ones(5000), "valid")
    return counts.min(), counts.max()


def unlabelled(table):
    return table.drop_columns("y")


def test_the_top_share_holds_untrained_while_learning_and_when_the_stream_moves():
    moved = rare(8000, 0, 3)
    moved = moved.set_column(0, "a", pa.array(moved["a"].to_numpy() + np.linspace(9, -9, 8000)))
    tables = unlabelled(rare(7000, -7, 1)), rare(30_000, -7, 2), unlabelled(moved)
    pipeline = new(threshold="top:0.01")
    flags = [pour(pipeline, table) for table in tables]
    fewest, most = flagged_in_5000(np.concatenate(flags))
    assert fewest >= 25 and most <= 75
    hindsight = 2 * tables[1]["a"].to_numpy() + 1.5 * tables[1]["b"].to_numpy()
    assert np.mean(hindsight[flags[1] == 1] > np.quantile(hindsight, 0.98)) > 0.85


def test_the_top_share_depends_on_no_batch_size_or_restart():
    events, runs = mixed(1500, late=0.4), []
    for size in (9, 1000):
        pipeline = new(threshold="top:0.05")
        found = feed(pipeline, events[: size + 300], size, column="prediction")
        pipeline = restarted(pipeline)
        runs.append(found + feed(pipeline, events[size + 300 :], size, column="prediction"))
    assert runs[0] == runs[1]


@pytest.mark.parametrize("saved", ["top:0.01", 0.5])
def test_a_replica_flags_the_top_share_of_its_own_events(saved):
    pipeline, held_out, events = new(threshold=saved), HeldOut(), unlabelled(rare(12_000, -7, 1))
    pour(pipeline, rare(10_000, -7))
    replica = loads(dumps(restarted(pipeline, threshold="top:0.01")))
    before, cut = dumps(replica), served(replica).threshold
    usual = replica.predict(replica.decoder.table(events)).table()["prediction"].to_numpy()
    assert 0.003 < usual.mean() < 0.03
    riskier = replica.decoder.table(events.set_column(0, "a", pa.array(events["a"].to_numpy() + 2)))
    flags = replica.predict(riskier, held_out=held_out).table()["prediction"].to_numpy()
    fewest, most = flagged_in_5000(flags)
    assert fewest >= 25 and most <= 75
    assert dumps(replica) == before and served(held_out).threshold > cut


@pytest.mark.parametrize("rule", ["best-f1", "recall:0.8", "precision:0.5"])
@pytest.mark.parametrize("delay", [0, 10_000])
def test_no_rule_floods_while_it_warms_up(rule, delay):
    flags = pour(new(threshold=rule, label_delay=delay), rare(80_000, -7.4, 4))
    daily = flags.reshape(-1, 4000).sum(axis=1)
    assert daily.max() < 3 * max(np.median(daily[-8:]), 40)  # 40 a day are positive.


def test_the_hint_and_the_table_of_thresholds_agree():
    for count, has_interval in ((30_000, True), (200_000, False)):
        pipeline = new(model=["logistic"])
        pour(pipeline, rare(count, -8.7))
        curves, [hint] = pipeline.curves(), pipeline.snapshot().findings
        row = curves.choices["best-f1"]
        assert f"--threshold {threshold_words(row.threshold)} would" in hint.text
        assert f"F1 of {row.f1:.3f}" in hint.text and f"{curves.labelled:,} labelled" in hint.text
        assert (
            "interval of F1 {:.2f}-{:.2f}".format(*row.intervals["f1"]) in hint.text
        ) == has_interval
