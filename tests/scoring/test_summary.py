"""What the commands print. The printers run in this process, but for one pass through them all."""

import json
import re

import pytest

from streamlin.cli.summary import print_summary
from tests import commands
from tests.pipelines import fed, feed, mixed, new, numeric, records
from tests.scoring.streams import pour, rare, restarted
from tests.test_docs import blocks


@pytest.fixture
def printed(capsys):
    def show(pipeline, as_json=False):
        print_summary(pipeline.snapshot(), 1.0, as_json, pipeline.snapshot(this_run=True))
        text = capsys.readouterr().out
        return json.loads(text) if as_json else " ".join(text.split())

    return show


def test_rare_positives_come_with_their_number_intervals_and_a_hint(printed):
    pipeline = new()
    pour(pipeline, rare(30_000, -8.7))
    text, model = printed(pipeline), printed(pipeline, as_json=True)["models"]["logistic"]
    low, high = model["intervals"]["recall"]
    for expected in (
        f"ROC AUC {model['roc_auc']:.4f}",
        f"average precision {model['average_precision']:.4f}",
        f"95% interval {low:.2f}-{high:.2f}",
        "of them positive 50",
        f"an F1 of {model['better_threshold']['f1']:.3f} in place of {model['f1']:.3f}",
    ):
        assert expected in text
    assert 0 < model["window"]["average_precision"] < 1
    assert list(model["estimated"]) == ["precision", "recall", "f1", "accuracy"]


def test_a_resumed_state_shows_this_run_beside_its_life(printed):
    events = numeric(1200)
    pipeline = fed(events[:1000])
    assert "this_run" not in printed(pipeline, as_json=True)
    pipeline = restarted(pipeline)
    feed(pipeline, [event | {"y": 1 - event["y"]} for event in events[1000:]])
    found, text = printed(pipeline, as_json=True), printed(pipeline)
    run, life = found["this_run"]["models"]["logistic"], found["models"]["logistic"]
    assert (run["labelled"], life["labelled"]) == (200, 1200)
    assert run["accuracy"] < life["accuracy"] - 0.1
    assert text.startswith("This run: 200 events") and "The state's life: 1,200 events" in text
    assert text.index(f"accuracy {run['accuracy']:.4f}") < text.index("The state's life")


def test_one_sided_labels_and_their_delays_are_told(printed):
    events, pipeline = [], fed(numeric(300), time="t")
    for number in range(5000):
        events.append({"id": number, "f0": number % 7, "t": 1e9 + 60 * number})
        if number >= 100 and number % 50 == 0:
            events.append({"id": number - 100, "y": 1, "t": 1e9 + 60 * number})
    feed(pipeline, events)
    found, text = printed(pipeline, as_json=True), printed(pipeline)
    assert found["one_sided"] and found["held"] > 0
    assert found["label_delays"] == [{"up_to_seconds": 3 * 3600, "labels": 98}]
    assert f"labels held {found['held']}" in text and "--expire-negative" in text
    assert "Labels came 100 minutes late on average: half within 3 hours" in text


def test_a_field_that_has_changed_is_named(printed):
    pipeline = fed(numeric(2000, width=2))
    feed(pipeline, [{"f0": event["f0"]} for event in numeric(2000, seed=1)])
    assert printed(pipeline, as_json=True)["fields"] == [{"field": "f1", "problem": "missing"}]
    assert "The field 'f1' has gone missing" in printed(pipeline)


@pytest.mark.parametrize("multiclass", [False, True])
def test_scores_from_before_the_first_label_are_pointed_out(printed, multiclass):
    assert "before any label" not in printed(fed(numeric(2000), multiclass=multiclass))
    pipeline = fed(numeric(2000), multiclass=multiclass, label_delay=500)
    first = re.search(r"The first (\d+) labelled events were predicted before", printed(pipeline))
    assert int(first[1]) in (500, 501)


def test_times_that_count_from_zero_are_not_written_as_dates(printed):
    events = numeric(2000, width=2) + [{"f0": event["f0"]} for event in numeric(2000, seed=1)]
    text = printed(fed([event | {"t": n} for n, event in enumerate(events)], time="t"))
    assert ", time 2,0" in text and "1970" not in text


def test_a_segments_value_stays_text(printed):
    text = printed(fed([{"a": 1, "y": 1, "shop": "[red]\x1b[2J"}], segment=["shop"]))
    assert "shop, worst first" in text and r"[red]\x1b[2J 1 1" in text


def test_replay_inspect_and_predict(tmp_path):
    events, state = mixed(1500), ("--state", tmp_path / "state")
    unlabelled = [event | {"y": None} for event in events]
    for name, some in (("labelled", events), ("unlabelled", unlabelled)):
        (tmp_path / f"{name}.jsonl").write_bytes(b"\n".join(records(some)))
    options = "--threshold", "recall:0.9", "--segment", "shop"
    replayed = commands.summary("replay", tmp_path / "labelled.jsonl", *options, *state)
    served = replayed["models"]["logistic"]
    assert served["recall"] == pytest.approx(0.9, abs=0.03) and replayed["fields"] == []
    assert sum(one["labelled"] for one in replayed["segments"]["shop"].values()) == 1500

    table = commands.run("inspect", *state).stdout
    assert all(rule in table for rule in ("best-f1", "recall:0.8", "precision:0.9"))
    saved = commands.summary("inspect", *state)
    amount = next(curve for curve in saved["curves"] if curve["feature"] == "amount")
    assert amount["values"][0] < 0 < 1 < amount["values"][-1] < 6
    assert f"{amount['values'][0]:.4g}: {amount['effects'][0]:+.2f}" in table
    assert amount["effects"][0] < amount["effects"][-1]
    assert f"{saved['bias'][0]['weight']:.4f}" in table

    predicted = commands.summary("predict", tmp_path / "unlabelled.jsonl", *state)
    assert predicted["fields"] == []
    model = predicted["models"]["logistic"]
    assert (model["threshold"], model["labelled"]) == (served["threshold"], 0)
    assert sum(model["predictions"]["histogram"]) == predicted["events"] == 1500
    assert model["estimated"]["recall"] == pytest.approx(0.9, abs=0.05)


def test_the_manuals_example_runs(tmp_path):
    (script,) = blocks("docs/scores.md", "sh")
    outputs = [commands.run(*line.split()[1:], cwd=tmp_path).stdout for line in script.splitlines()]
    assert "threshold now" in outputs[1] and "recall:0.8" in outputs[2]


def test_many_classes_come_weakest_first_with_their_whole_names(printed):
    name = "a long name that several classes share until the very end {}".format
    events = [event | {"y": name(event["y"])} for event in mixed(1500, classes=12)]
    pipeline = fed(events, multiclass=True)
    classes, text = pipeline.snapshot().models["logistic"].lifetime.classes, printed(pipeline)
    shown = sorted(classes, key=lambda one: text.index(f"f1 of {one} "))
    assert [classes[one].f1 for one in shown] == sorted(one.f1 for one in classes.values())


def test_a_compared_field_has_a_column_and_a_key(printed):
    pipeline = fed(
        [event | {"rules": event["f0"] > 0} for event in numeric(300)], compare=["rules"]
    )
    found = printed(pipeline, as_json=True)
    assert found["compared"]["rules"].keys() == found["models"]["logistic"].keys()
    assert "rules (compared)" in printed(pipeline)
