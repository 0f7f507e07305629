"""What is known before the labels come."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from streamlin.pipeline import HeldOut
from streamlin.scoring.snapshot import Estimates
from streamlin.state.checkpoint import dumps, loads
from tests.pipelines import fed, feed, mixed, new, numeric
from tests.scoring.streams import pour, rare


def outlook(pipeline, model="logistic"):
    return pipeline.snapshot().models[model].outlook


def measured(labels, predictions, average):
    scores = metrics.precision_recall_fscore_support(labels, predictions, average=average)
    return *scores[:3], metrics.accuracy_score(labels, predictions)


@pytest.mark.parametrize(("bias", "threshold"), [(0, 0.5), (-3, 0.5), (-6, 0.2)])
def test_estimates_are_near_the_truth(bias, threshold):
    pipeline, later = new(threshold=threshold, window=200_000), rare(250_000, bias, seed=1)
    pour(pipeline, rare(200_000, bias))
    truth = measured(later["y"].to_numpy(), pour(pipeline, later.drop_columns("y")), "binary")
    assert msgspec.structs.astuple(outlook(pipeline).estimated) == pytest.approx(truth, abs=0.03)


def test_estimates_of_a_multiclass_task_are_near_the_truth():
    random, pipeline = np.random.default_rng(0), new(multiclass=True, window=10_000)
    x = random.normal(size=(40_000, 3))
    y = (2 * x + [0, 1, -1] + random.gumbel(size=x.shape)).argmax(axis=1).astype(str)
    table = pa.table({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": y})
    pour(pipeline, table.slice(0, 25_000))
    truth = measured(y[25_000:], pour(pipeline, table.slice(25_000).drop_columns("y")), "macro")
    found = outlook(pipeline)
    assert msgspec.structs.astuple(found.estimated) == pytest.approx(truth, abs=0.03)
    assert (sum(found.histogram), found.predicted_positive) == (found.events, None)


def test_what_an_untrained_model_says_is_left_out_of_the_estimates():
    pipeline = new()
    pour(pipeline, rare(30_000, -5, seed=1).drop_columns("y"))
    assert outlook(pipeline).estimated == Estimates() and outlook(pipeline).events > 0
    pour(pipeline, rare(10_000, -5))
    model = pipeline.snapshot().models["logistic"]
    for found in (model.outlook, model.lifetime_outlook):
        assert found.estimated.recall == pytest.approx(model.lifetime.recall, abs=0.08)


def test_probabilities_that_are_not_meant_to_be_right_give_no_estimates():
    pipeline = fed(numeric(200), class_weight={"1": 5})
    assert outlook(pipeline).estimated == outlook(fed(numeric(200)), "perceptron").estimated
    assert outlook(pipeline).estimated == Estimates()
    assert outlook(pipeline).predicted_positive > 0.5


def test_the_outlook_follows_the_latest_events_and_counts_each_once():
    pipeline = fed(mixed(1000, late=0.5))
    assert outlook(pipeline).events == 1000
    found = feed(pipeline, [{"amount": 1 + n % 7 / 7, "shop": "s12"} for n in range(7000)])
    latest = np.array(found[-outlook(pipeline).events :])
    assert 2000 <= len(latest) < 7000
    assert outlook(pipeline).predicted_positive == (latest > 0.5).mean()
    assert outlook(pipeline).mean_probability == pytest.approx(latest.mean(), abs=0.002)
    assert pipeline.snapshot().models["logistic"].lifetime_outlook.events == 8000


def test_a_surge_in_the_share_predicted_positive_shows_at_once():
    pipeline, later = new(), rare(3000, 0, seed=1).drop_columns("y")
    pour(pipeline, rare(100_000, -7.4))
    assert outlook(pipeline).predicted_positive < 0.005
    flagged = pour(pipeline, later.set_column(0, "a", pa.array(later["a"].to_numpy() + 2.5)))
    assert outlook(pipeline).predicted_positive == pytest.approx(flagged.mean(), abs=0.02)


def test_held_out_counts_what_predict_answers_across_versions_of_a_model():
    events, held_out, tables = numeric(3000), HeldOut(), []
    assert held_out.snapshot() is None
    for learned in (500, 1000):
        replica = loads(dumps(fed(events[:learned], threshold="recall:0.9")))
        batch = replica.decoder.objects([*events[1000:], {"id": 1, "y": 1}, "bad"])
        tables.append(replica.predict(batch, held_out=held_out).table())
        assert tables[-1] == replica.predict(batch).table()
    table, snapshot = pa.concat_tables(tables), held_out.snapshot()
    model = snapshot.models["logistic"]
    assert (snapshot.events, snapshot.labelled, sum(snapshot.rejected.values())) == (4000, 4000, 2)
    assert model.lifetime.f1 == metrics.f1_score(table["label"], table["prediction"])
    assert model.threshold == replica.snapshot().models["logistic"].threshold
    expected, _ = np.histogram(table["probability"], bins=20, range=(0, 1))
    assert np.cumsum(model.lifetime_outlook.histogram) == pytest.approx(expected.cumsum(), abs=20)
