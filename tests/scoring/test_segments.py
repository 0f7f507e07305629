import re

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from streamlin.decode.packed import pack, unpack
from streamlin.scoring.segments import MAX_VALUES
from tests.pipeline.test_pipeline import ODD_VALUES
from tests.pipelines import fed, feed, lifetime, mixed, new, numeric, records
from tests.scoring.streams import pour, restarted

NEW_YEAR = 1_735_689_600


def by_country(count=3000):
    """The label is noise in `fr`."""
    random = np.random.default_rng(0)
    countries = random.choice(["de", "fr", "it"], count).tolist()
    return [
        event | {"country": country} | ({"y": int(random.integers(2))} if country == "fr" else {})
        for event, country in zip(numeric(count, noise=0.3), countries, strict=True)
    ]


def segments(pipeline, field="country"):
    return pipeline.snapshot().segments[field]


def sizes(pipeline, field):
    return {value: one.lifetime.labelled for value, one in segments(pipeline, field).items()}


def test_each_value_has_its_own_scores_and_window_worst_first():
    events, pipeline = by_country(), new(segment=["country"], window=200)
    found = np.array(feed(pipeline, events, size=170))
    labels, countries = (np.array([event[name] for event in events]) for name in ("y", "country"))
    assert next(iter(segments(pipeline))) == "fr"
    for country, one in segments(pipeline).items():
        own = np.flatnonzero(countries == country)
        for scores, rows in ((one.lifetime, own), (one.window, own[-200:])):
            pair = labels[rows], found[rows]
            assert scores.confusion == metrics.confusion_matrix(pair[0], pair[1] > 0.5).tolist()
            assert scores.log_loss == pytest.approx(metrics.log_loss(*pair))


def test_a_brief_snapshot_has_the_same_ratios_and_no_segments():
    pipeline = fed(by_country(1500), segment=["country"])
    brief, whole = pipeline.snapshot(brief=True), pipeline.snapshot()
    for scope in ("lifetime", "window"):
        short, long = (getattr(one.models["logistic"], scope) for one in (brief, whole))
        assert (short.f1, short.log_loss, short.roc_auc) == (long.f1, long.log_loss, None)
    assert (brief.segments, brief.events) == ({}, 1500)


def test_any_value_can_be_a_segment():
    events = [{"a": 1, "y": 1, "s": value} for value in (*ODD_VALUES, [1, "b"], {"c": 2})]
    pipeline = fed(records(events), segment=["s"])
    assert sum(sizes(pipeline, "s").values()) == lifetime(pipeline).labelled > 20
    assert restarted(pipeline).snapshot() == pipeline.snapshot()


def test_a_segment_waits_with_its_event_through_a_restart():
    events = by_country(300)
    pipeline = fed([e | {"id": n, "y": None} for n, e in enumerate(events)], segment=["country"])
    pipeline = restarted(restarted(pipeline, segment=[]), segment=["country"])
    feed(pipeline, [{"id": n, "y": event["y"]} for n, event in enumerate(events)])
    assert sizes(pipeline, "country") == sizes(fed(events, segment=["country"]), "country")


@pytest.mark.parametrize("given", [{}, {"ignore": ["tier"]}])
@pytest.mark.parametrize("is_beside_x", [False, True])
def test_a_segment_that_is_a_number_or_no_feature_survives_a_packer(given, is_beside_x):
    pipeline, fields = new(segment=["Tier"], **given), {"x": {"a": 1}} if is_beside_x else {"a": 1}
    batch = pipeline.decoder.objects([fields | {"tier": n % 3, "y": 1} for n in range(31)])
    pipeline.process(unpack(pack(batch)))
    assert sizes(pipeline, "Tier") == {"0": 11, "1": 10, "2": 10}


def test_values_are_capped_and_spelled_as_they_first_came():
    values = ["Paris", "PARIS", None, 7, 7.0, "other", *(f"v{n}" for n in range(200)), "paris"]
    found = sizes(fed([{"a": 1, "y": 1, "city": v} for v in values], segment=["city"]), "city")
    assert len(found) == MAX_VALUES + 2 and sum(found.values()) == len(values)
    assert [found[value] for value in ("Paris", "(missing)", "7")] == [3, 1, 2]
    assert found["other"] == 1 + 200 - (MAX_VALUES - 2)


@pytest.mark.parametrize("given", [{}, {"multiclass": True, "ignore": ["shop"]}])
def test_segments_add_up_whatever_the_batch_size(given):
    events = mixed(700, classes=14 if given else 2, late=0.4)
    one, many = (fed(events, size, segment=["shop", "size"], **given) for size in (3, 1000))
    assert one.snapshot() == many.snapshot() == restarted(one).snapshot()
    for field in ("shop", "size"):
        total = sum(np.array(each.lifetime.confusion) for each in segments(one, field).values())
        assert total.tolist() == lifetime(one).confusion


def a_year(count=36_500, seed=0):
    """`fr` is always noisy, `de` fails in March, and `va` is tiny and always wrong."""
    random, day = np.random.default_rng(seed), np.arange(count) * 365 / count
    a = random.normal(size=count)
    country = random.choice(
        ["de", "fr", "it", "es", "va"], count, p=[0.2, 0.1, 0.4, 0.2997, 0.0003]
    )
    is_noise = (country == "fr") | ((country == "de") & (day >= 59) & (day < 90))
    y = np.where(is_noise, random.random(count) < 0.5, (4 * a + random.logistic(size=count) > 0))
    return pa.table(
        {"a": a, "country": country, "t": NEW_YEAR + day * 86400, "y": y ^ (country == "va")}
    )


@pytest.mark.parametrize("count", [12_000, 100_000])
def test_a_segment_that_failed_for_a_month_comes_first_with_its_dates(count):
    pipeline = new(segment=["country"], time="t", model=["logistic"])
    pour(pipeline, a_year(count))
    found = segments(pipeline)
    assert list(found)[:2] == ["de", "fr"] and list(found)[-1] == "va"
    [notice] = [one for one in pipeline.snapshot().findings if one.kind == "segment"]
    assert "'country' is 'de'" in notice.text and re.search(
        "between 2025-0[23].* and 2025-0[34]", notice.text
    )
    history = found["de"].history
    assert sum(period.labelled for period in history) == found["de"].lifetime.labelled
    assert history[0].time == NEW_YEAR and history[found["de"].fall.first + 1].f1 < 0.7


def test_a_fall_of_all_segments_is_drift_and_has_a_time():
    table = a_year()
    noise = np.random.default_rng(1).random(len(table)) < 0.5
    y = np.where(np.arange(len(table)) >= 30_000, noise, table["a"].to_numpy() > 0)
    pipeline = new(segment=["country"], time="t", model=["logistic"])
    pour(pipeline, table.set_column(3, "y", pa.array(y)))
    snapshot = restarted(pipeline).snapshot()
    assert not any(one.fall for one in snapshot.segments["country"].values())
    mark = snapshot.drift_marks[0]
    assert 30_000 < mark.labelled < 30_300
    assert mark.time == pytest.approx(table["t"][mark.labelled - 1].as_py())


def test_long_values_that_differ_anywhere_are_told_apart():
    values = ["x" * 300 + "a", "x" * 300 + "b", "x" * 150 + "c" + "x" * 149 + "a"]
    found = sizes(fed([{"a": 1, "y": 1, "s": value} for value in values], segment=["s"]), "s")
    assert len(found) == 3 and max(map(len, found)) <= 100


@pytest.mark.parametrize(("shift", "flipped"), [(-2.5, 0), (0, 0.18)])
def test_rarer_positives_or_a_mild_dip_are_no_fall(shift, flipped):
    random, count = np.random.default_rng(0), 60_000
    a, country = random.normal(size=count), random.choice(["de", "fr", "it"], count)
    is_changed = (country == "de") & (np.arange(count) // 10_000 == 3)
    a += shift * is_changed
    y = a * (9 if flipped else 1.5) > random.logistic(size=count)
    y ^= is_changed & (random.random(count) < flipped)
    pipeline = new(segment=["country"], model=["logistic"])
    pour(pipeline, pa.table({"a": a, "country": country, "y": y}))
    scores = [period.f1 for period in segments(pipeline)["de"].history]
    assert min(scores) < 0.85 * np.median(scores)
    assert not any(one.fall for one in segments(pipeline).values())


def test_a_history_that_begins_late_counts_the_labels_of_the_whole_stream():
    events = mixed(900)
    pipeline = restarted(fed(events[:600]), segment=["kept"])
    feed(pipeline, events[600:])
    [segment] = pipeline.snapshot().segments["kept"].values()
    assert [period.labelled_before for period in segment.history[:2]] == [600, 616]
