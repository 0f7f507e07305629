"""Counts go by the name of their model, and those of the released format open whole."""

import json
from pathlib import Path

import numpy as np
import pytest

from streamlin.events.clock import ClockTimes
from streamlin.join.steps import Steps
from streamlin.scoring.scoreboard import Scoreboard
from streamlin.scoring.scorers import Moment
from streamlin.settings.pipeline import Settings
from streamlin.state import checkpoint
from tests.pipelines import feed, new

FORMAT1 = Path(__file__).with_name("format1")


def score(scoreboard, margins, labels):
    rows, labels = np.arange(len(labels)), np.asarray(labels, np.int32)
    pipeline = new()
    prepared = pipeline.prepare(pipeline.decoder.objects([{"a": 1}] * len(rows)))
    scoreboard.begin(prepared, labels, [])
    verdicts = margins | scoreboard.decide(margins, rows, labels)
    verdicts |= {name: np.zeros((len(rows), 1)) for name in ("majority", "last-label")}
    scoreboard.count(verdicts, Steps.of_rows(labels, ClockTimes(rows * 0.0, rows < 0)))


@pytest.mark.parametrize("classes", [None, ["a", "b", "c"]])
def test_models_are_added_removed_and_reordered_by_name(classes):
    random, moment, columns = np.random.default_rng(0), Moment(classes, 0.0), len(classes or "1")
    margins = {name: random.normal(size=(300, columns)) for name in ("logistic", "hinge", "knn")}
    margins["knn"][:200] = np.nan  # These events waited from before it was added.
    labels = random.integers(max(columns, 2), size=300)
    first, second, unbroken = (
        Scoreboard(Settings.of({"model": names, "multiclass": bool(classes)}))
        for names in (["logistic", "hinge"], ["knn", "hinge"], ["hinge"])
    )
    for scoreboard, part in (
        (first, slice(100)),
        (second, slice(100, 300)),
        (unbroken, slice(300)),
    ):
        if scoreboard is second:
            second.restore(first.freeze())
        score(scoreboard, {name: margins[name][part] for name in scoreboard.models}, labels[part])
    snapshot = second.snapshot(moment, {})
    assert list(snapshot.models) == ["knn", "hinge"]
    assert snapshot.models["hinge"] == unbroken.snapshot(moment, {}).models["hinge"]
    late = snapshot.models["knn"]
    assert late.lifetime.labelled == late.window.labelled == late.outlook.events == 100
    [notice] = [one for one in snapshot.findings if one.kind == "partial"]
    assert "knn joined later, or sat out: its scores cover only 100 of the 300" in notice.text


@pytest.mark.parametrize("name", ["events", "time", "classes-events", "classes-time"])
def test_the_counts_and_windows_of_format_1_open_whole(name):
    """The JSON file holds the scores that the release itself gave for the checkpoint."""
    with (FORMAT1 / f"{name}.checkpoint").open("rb") as file:
        pipeline = checkpoint.restored(checkpoint.read(file, name), {})
    expected, snapshot = json.loads((FORMAT1 / f"{name}.json").read_text()), pipeline.snapshot()
    for count in ("events", "labelled", "drifts"):
        assert getattr(snapshot, count) == expected[count]
    for group in ("models", "baselines"):
        for model, scopes in expected[group].items():
            for scope, scores in scopes.items():
                found = getattr(getattr(snapshot, group)[model], scope)
                assert found.confusion == scores.pop("confusion")
                assert {key: getattr(found, key) for key in scores} == pytest.approx(scores)
    feed(pipeline, [{"a": 1, "y": 0, "t": 1.7e9 + 777 + n} for n in range(1000)])
    for model in (pipeline.snapshot().models | pipeline.snapshot().baselines).values():
        assert sum(model.window.confusion[snapshot.classes.index("0")]) == model.window.labelled > 0
