import math
import re
import threading
import time
from pathlib import Path

import pytest

from streamlin.monitor.metrics import OUTCOMES
from tests.deploy.files import DASHBOARD
from tests.monitor.watched import events, learn, pipeline, server, watching
from tests.prometheus import promtool, scraping

GOLDEN = Path(__file__).with_name("metrics.txt")
AWKWARD_CLASSES = ['say "hi"', "back\\slash", "two\nlines", "ünï{}"]


def lint(watched):
    text = watched.request("/metrics").text
    assert promtool("check", "metrics", text=text) == ""
    return text


def test_golden_scrape():
    """A perceptron that sees one constant feature predicts by a count that is easy to follow."""
    textbook = {"basis": "linear", "scale": False, "schedule": "constant", "learning_rate": 1.0}
    with watching(model=["perceptron"], window=4, **textbook) as watched:
        watched.feed([*({"a": 1, "y": y} for y in (1, 1, 1, 0, 0, 1)), {"id": "p", "a": 1}, 7])
        watched.status.set_lag({("events", 0): 12})
        lines = [line for line in lint(watched).splitlines() if "streamlin_" in line]
    text = re.sub(r"(?m)^(\w+timestamp_seconds) \d.*", r"\1 TIME", "\n".join(lines) + "\n")
    assert re.sub(r"(\.\d{4})\d+", r"\1", text) == GOLDEN.read_text()


def test_before_any_event_ratios_are_nan_and_counts_are_zero(watched):
    lint(watched)
    metrics = watched.metrics()
    for name in ("precision", "recall", "f1", "accuracy", "false_positive_rate", "log_loss"):
        assert math.isnan(metrics[f"{name} logistic"])
    assert math.isnan(metrics["last_event_timestamp_seconds"])
    assert math.isnan(metrics["last_checkpoint_timestamp_seconds"])
    assert metrics["outcomes_total perceptron tp"] == metrics["events_total labelled"] == 0
    assert metrics["rejected_total invalid_json"] == 0


def test_true_negatives_alone_leave_precision_recall_and_f1_undefined(watched):
    watched.feed([{"a": 1, "y": 0}] * 10)
    metrics = watched.metrics()
    assert metrics["window_outcomes logistic tn"] == 10
    assert all(math.isnan(metrics[f"{name} logistic"]) for name in ("precision", "recall", "f1"))


def test_counters_start_at_zero_on_a_restored_state_but_the_window_carries_on():
    with server() as watched:
        watched.attach(learn(pipeline(), [*events(300), "bad"]))
        watched.feed(events(50, seed=1))
        metrics = watched.metrics()
    assert sum(metrics[f"outcomes_total logistic {outcome}"] for outcome in OUTCOMES) == 50
    assert metrics["events_total labelled"] == 50
    assert metrics["rejected_total not_an_object"] == 0
    assert metrics["window_events"] == 350


def test_each_scrape_is_of_one_moment_while_learning_goes_on():
    stop, totals = threading.Event(), set()
    with watching(window=500) as watched:
        batch = watched.pipeline.decoder.objects(events(37))

        def keep_learning():
            while not stop.is_set():
                watched.pipeline.process(batch)

        learner = threading.Thread(target=keep_learning)
        learner.start()
        try:
            while len(totals) < 30 and learner.is_alive():
                metrics = watched.metrics()
                totals.add(total := metrics["events_total labelled"])
                for model in ("logistic", "perceptron", "majority", "last-label"):
                    tp, fp, tn, fn = (metrics[f"window_outcomes {model} {o}"] for o in OUTCOMES)
                    assert tp + fp + tn + fn == min(total, 500)
                    assert sum(metrics[f"outcomes_total {model} {o}"] for o in OUTCOMES) == total
                    if tp:
                        assert metrics[f"f1 {model}"] == pytest.approx(tp / (tp + (fp + fn) / 2))
        finally:
            stop.set()
            learner.join()
    assert len(totals) == 30


def test_a_time_window_empties_with_no_new_input(monkeypatch):
    with watching(window="5m") as watched:
        watched.feed(events(100))
        assert watched.metrics()["window_events"] == 100
        later = time.time() + 330
        monkeypatch.setattr(time, "time", lambda: later)
        metrics = watched.metrics()
    assert metrics["window_events"] == 0
    assert math.isnan(metrics["f1 logistic"])


def test_prometheus_reads_the_figures_and_awkward_class_names():
    with watching(multiclass=True) as watched:
        watched.feed([{"kind": f"k{n % 4}", "y": AWKWARD_CLASSES[n % 4]} for n in range(200)])
        lint(watched)
        window = watched.pipeline.snapshot().models["logistic"].window
        with scraping(watched.port) as prometheus:
            assert prometheus.value('streamlin_f1{model="logistic"}') == window.f1
            series = prometheus.query('streamlin_class_recall{model="logistic"}')
    recalls = {labels["class"]: value for labels, value in series}
    assert recalls == {name: window.classes[name].recall for name in AWKWARD_CLASSES}


def late_stream(first, count):
    """Each label comes 100 seconds after its event."""
    for number, event in enumerate(events(count, seed=first), first):
        moment = 1e9 + 100 * number
        yield event | {"id": number, "y": None, "t": moment, "shop": AWKWARD_CLASSES[number % 4]}
        yield {"id": number, "y": event["y"], "t": moment + 100}


def test_histograms_count_from_the_start_of_the_process():
    with server() as watched:
        watched.attach(learn(pipeline(time="t"), list(late_stream(0, 300))))
        batch = watched.pipeline.decoder.objects(list(late_stream(300, 200)))
        answers = watched.pipeline.process(batch).table()
        lint(watched)
        metrics = watched.metrics()
    flagged = sum(answers["prediction"].to_pylist())
    assert metrics["probability_count logistic"] == 200
    assert metrics["predicted_positive_total logistic"] == flagged
    assert metrics["probability_bucket 0.5 logistic"] == 200 - flagged
    total = sum(answers["probability"].to_pylist())
    assert metrics["probability_sum logistic"] == pytest.approx(total, abs=0.5)
    delays = [metrics[f"label_delay_seconds_{part}"] for part in ("bucket 60.0", "bucket 300.0")]
    assert (delays, metrics["label_delay_seconds_sum"]) == ([0, 200], 200 * 100)


def test_fields_that_have_changed_are_counted_and_not_named(watched):
    watched.feed([*events(2000), *({"other": one["signal"]} for one in events(2000))])
    counts = [watched.metrics()[f"field_problems {name}"] for name in ("missing", "new", "shifted")]
    assert counts == [2, 1, 0] and "signal" not in lint(watched)


def test_the_panels_of_segments_and_late_labels_fill():
    panels = [one for one in DASHBOARD["panels"] if "Needs" in one.get("description", "")]
    with watching(segment=["shop"], time="t") as watched, scraping(watched.port) as prometheus:
        prometheus.wait_for("up == 1")
        watched.feed(list(late_stream(0, 400)))
        lint(watched)
        found = [
            prometheus.wait_for(f"({target['expr'].replace('$job', 'streamlin')}) > 0")
            for panel in panels
            for target in panel["targets"]
        ]
        segments = watched.pipeline.snapshot().segments["shop"]
    f1, [(_, median)], _, [(_, age)] = found
    assert {labels["value"]: value for labels, value in f1} == {
        name: segments[name].window.f1 for name in AWKWARD_CLASSES
    }
    assert 60 < median < 300 and age == 7 * 86400


def test_a_replica_exports_the_age_of_its_model():
    with server("serve") as watched:
        assert math.isnan(watched.metrics()["model_age_seconds"])
        watched.status.swap(pipeline(), 7, time.time() - 1000)
        watched.status.count_rejected(["tombstone", "tombstone"])
        lint(watched)
        metrics = watched.metrics()
    assert 1000 <= metrics["model_age_seconds"] < 2000
    assert (metrics["model_version"], metrics["rejected_total tombstone"]) == (7, 2)
    assert "f1 logistic" not in metrics


def test_a_replica_exports_what_it_knows_without_labels():
    with server("serve") as watched:
        watched.status.swap(learn(pipeline(threshold="recall:0.95"), events(2000)), 1, time.time())
        answers = watched.predict([{"signal": n / 100} for n in range(-200, 200)]).json()
        lint(watched)
        metrics = watched.metrics()
    flagged = [answer["probability"] for answer in answers if answer["prediction"]]
    assert metrics["predicted_positive_ratio logistic"] == len(flagged) / 400
    assert metrics["probability_count logistic"] == 400
    assert metrics["threshold logistic"] == pytest.approx(min(flagged), abs=0.01)
    precision = sum(flagged) / len(flagged)
    assert metrics["estimated_precision logistic"] == pytest.approx(precision, abs=0.002)


def test_the_manual_lists_exactly_the_exported_metrics(watched):
    with server("serve") as replica:
        text = watched.request("/metrics").text + replica.request("/metrics").text
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    listed = re.findall(r"(?m)^\| (.*?) \| (?:gauge|counter|histogram) \|", manual)
    assert set(re.findall(r"`(\w+)`", " ".join(listed))) == set(
        re.findall(r"# TYPE streamlin_(\w+)", text)
    )
