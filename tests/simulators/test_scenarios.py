import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from river import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from streamlin.connectors.files.rows import json_records
from streamlin.errors import UserError
from streamlin.simulators.business import FAULTS
from streamlin.simulators.catalog import SCENARIOS, descriptions, stream


def records(name, events, seed=0):
    return [record for block in stream(name, seed, events) for record in json_records(block)]


def arrays(name, events):
    parsed = list(map(json.loads, records(name, events)))
    return np.array([list(e["x"].values()) for e in parsed]), np.array([e["y"] for e in parsed])


@pytest.mark.parametrize("name", [*SCENARIOS, "sea"])
def test_a_seed_fixes_the_stream_whatever_its_length(name):
    long = records(name, 5000, seed=3)
    assert records(name, 100, seed=3)[:100] == long[:100] != records(name, 100, seed=4)[:100]
    labels = [record for record in long if record.startswith(b'{"id"') and b'"x"' not in record]
    assert len(long) - len(labels) == 5000


def test_separable_is_separable_and_noisy_is_not():
    x, y = arrays("separable", 3000)
    assert LinearSVC(C=100).fit(x, y).score(x, y) == 1
    x, y = arrays("noisy", 3000)
    assert 0.75 < LogisticRegression().fit(x, y).score(x, y) < 0.85


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("sudden-drift", [True, True, False, False]),
        ("recurring-drift", [True, True, False, True]),
        ("gradual-drift", [True, False, False, False]),
    ],
)
def test_where_the_first_rule_still_holds(name, holds):
    x, y = arrays(name, 11_000)
    model = LogisticRegression().fit(x[:500], y[:500])
    scores = [model.score(x[at : at + 400], y[at : at + 400]) for at in (500, 4500, 5000, 10_000)]
    assert [score > 0.85 for score in scores] == holds


def test_no_line_helps_with_non_linear():
    x, y = arrays("non-linear", 3000)
    assert LogisticRegression().fit(x, y).score(x, y) < 0.6
    assert np.mean((x.prod(axis=1) > 0) == y) > 0.9


def test_a_class_arrives_late():
    _, y = arrays("multiclass", 6000)
    assert (len(set(y[:5000])), len(set(y))) == (4, 5)


def test_fraud_is_rare_and_each_label_follows_its_payment():
    waiting, labels = set(), []
    for record in map(json.loads, records("fraud", 20_000)):
        if "x" in record:
            assert "y" not in record
            waiting.add(record["id"])
        else:
            waiting.remove(record["id"])
            labels.append(record["y"])
    assert not waiting
    assert 0.003 < np.mean(labels) < 0.03


def test_only_fraud_is_charged_back_and_days_later():
    paid, delays, times = {}, [], []
    for record in map(json.loads, records("chargebacks", 20_000)):
        times.append(datetime.fromisoformat(record["time"]))
        if "x" in record:
            paid[record["id"]] = times[-1]
        else:
            delays.append((times[-1] - paid.pop(record["id"])) / timedelta(days=1))
        assert record.get("y") == (None if "x" in record else 1)
    assert times == sorted(times)
    assert 0.003 < len(delays) / 20_000 < 0.02
    assert 1 <= min(delays) < 1.5 < 5.5 < max(delays) <= 6


def test_malformed_has_every_fault():
    broken = [record for record in records("malformed", 10_000) if record in FAULTS]
    assert set(broken) == set(FAULTS)
    assert 150 < len(broken) < 250


def test_every_listed_name_gives_events():
    for name in descriptions():
        assert records(name, 3), name


def test_a_data_set_of_river_is_whole_and_in_order():
    events = [(e["x"], e["y"]) for e in map(json.loads, records("Phishing", None))]
    assert events == list(datasets.Phishing())


def test_a_slip_in_a_name_gets_a_suggestion():
    with pytest.raises(UserError, match="did you mean sudden-drift"):
        stream("sudden")


def test_cards_are_labelled_a_week_later_and_fraud_clusters_at_terminals():
    paid, frauds = {}, []
    for record in map(json.loads, records("cards", 40_000)):
        time = datetime.fromisoformat(record["time"])
        if "x" in record:
            paid[record["id"]] = time, record["x"]
        else:
            then, x = paid.pop(record["id"])
            assert 6.99 < (time - then) / timedelta(days=1) < 7
            frauds += [x] * record["y"]
    assert not paid
    assert 0.005 < len(frauds) / 40_000 < 0.02
    ordinary = [x["terminal"] for x in frauds if 3 < x["amount"] < 100]
    assert len(ordinary) > 3 * len(set(ordinary))
    tiny = [x["card"] for x in frauds if x["amount"] <= 3]
    assert len(tiny) > 3 * len(set(tiny))
