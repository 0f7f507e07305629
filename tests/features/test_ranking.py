"""Fields are ranked by how much they move the margin, and a curve spans its field's values."""

import numpy as np
import pyarrow as pa
import pytest

from tests.pipelines import new


def trained(columns, margins, **given):
    y = margins + np.random.default_rng(9).logistic(size=len(margins)) > 0
    pipeline = new(**given)
    pipeline.process(pipeline.decoder.table(pa.table(columns | {"y": y})))
    return pipeline


@pytest.mark.parametrize("given", [{}, {"model": ["network"]}, {"multiclass": True}], ids=str)
def test_a_u_shape_leads_a_noisy_field_of_many_categories(given):
    random = np.random.default_rng(0)
    heat, sites = random.normal(size=2000), [f"site{n}" for n in random.integers(40, size=2000)]
    first, second = trained(
        {"heat": heat, "site": sites}, 4 * abs(heat) - 3, **given
    ).strongest_fields(5)
    assert (first.field, second.field) == ("heat", "site")
    assert first.effect > 3 * second.effect


def test_an_effect_is_the_deviation_of_what_the_field_adds():
    random, count = np.random.default_rng(0), 30_000
    size, zips = random.exponential(size=count), random.integers(100, 130, count)
    kind = random.choice(["a", "b", "c"], count, p=[0.7, 0.2, 0.1])
    word = random.choice(["good day", "bad day"], count)
    adds = {"zip": 3.0 * (zips % 2), "size": size, "kind": 2.0 * (kind == "c")}
    adds["note"] = 0.6 * (word == "bad day")
    columns = {"size": size, "zip": zips, "kind": kind, "note": word}
    found = trained(columns, sum(adds.values()) - 3).strongest_fields(9)
    assert [one.field for one in found] == list(adds)
    assert [one.effect for one in found] == pytest.approx([a.std() for a in adds.values()], abs=0.2)


def test_an_ignored_field_is_not_ranked():
    x = np.random.default_rng(0).normal(size=500)
    saved = trained({"a": x, "b": np.where(x > 0, "p", "q"), "c": x}, 3 * x).freeze()
    pipeline = new(ignore=["a", "B"])
    pipeline.restore(saved)
    assert [one.field for one in pipeline.strongest_fields(9)] == ["c"]


def test_each_curve_spans_its_fields_real_values():
    random, count = np.random.default_rng(0), 30_000
    age = (17 + random.gamma(3, 7, count)).round().clip(17, 90)
    loss = (random.random(count) < 0.05) * random.normal(1900, 400, count).round()
    debt, heat = np.exp(random.normal(6, 3, count)), random.normal(size=count)
    columns = {"age": age, "loss": loss, "debt": debt}
    columns["heat"] = np.where(random.random(count) < 0.1, -9999, heat)
    pipeline = trained(columns, age / 20 + loss / 1000 + np.log(debt) / 3 + heat - 4)
    spans = {c.feature: (c.values[0], c.values[-1]) for c in pipeline.learned_curves(9)}
    assert -5 < spans.pop("heat")[0] < -1.5
    for field in ("age", "loss", "debt"):
        ends = columns[field].min(), columns[field].max()
        assert spans[field] == pytest.approx(ends, rel=1e-3)
