"""Ids, long tails, times of day and missing fields need no option."""

import numpy as np
import pyarrow as pa
import pytest

from streamlin import LogisticRegression, Network
from streamlin.settings.audit import AuditOptions
from tests.pipelines import TEXTBOOK, fed, lifetime, names, new, predicted, weights


def coin(random, margins):
    return margins + random.logistic(size=len(margins)) > 0


def loss(x, y, **options):
    found = LogisticRegression(**options).test_then_train(x, y)
    return -np.log(np.where(y, found, 1 - found)).mean()


def shops(count, ids, seed=0):
    random = np.random.default_rng(seed)
    chosen = random.integers(len(ids), size=count)
    return np.array(ids)[chosen], coin(random, random.normal(0, 2.5, len(ids))[chosen])


def slots_of_codes(model):
    return sum("=" in name for name in model.weight_table()["feature"].to_pylist())


@pytest.mark.parametrize(
    "ids",
    [range(1, 41), range(200), range(10_000, 99_999, 449), range(-(2**40), 2**40, 2**34)],
    ids=str,
)
def test_whole_numbers_that_are_codes_teach_as_categories_do(ids):
    x, y = shops(4000, ids)
    table = pa.table({"shop": x})
    assert loss(table, y) < 1.02 * loss(table, y, categorical=["shop"])


@pytest.mark.parametrize(("users", "bias"), [(3000, 0), (500, -4)])
def test_so_do_many_ids_that_each_tell_little(users, bias):
    random = np.random.default_rng(0)
    ids, size = random.integers(users, size=60_000), random.normal(size=60_000)
    y = coin(random, random.normal(0, 1, users)[ids] + size + bias)
    table = pa.table({"user": ids, "size": size})
    assert loss(table, y) < 1.02 * loss(table, y, categorical=["user"])


def test_a_code_is_named_and_is_the_same_however_it_is_written():
    events = [{"zip": code, "y": 1} for code in (75001, 75001.0, "75001", " 75001.0")]
    assert [name for name in weights(fed(events)) if "=" in name] == ["zip=75001"]


def test_the_ids_in_a_basket_may_come_in_any_order():
    (ids, y), random = shops(4000, range(10_000, 99_999, 449)), np.random.default_rng(1)
    baskets = [random.permutation([one, *random.integers(100, 105, 3)]).tolist() for one in ids]
    named = [{"items": [f"item{one}" for one in basket]} for basket in baskets]
    assert loss([{"items": basket} for basket in baskets], y) < 1.05 * loss(named, y)


def test_a_wide_table_of_counts_gets_no_codes_but_an_id_among_them_does():
    (ids, y), random = shops(20_000, range(100, 300)), np.random.default_rng(1)
    counts = {f"count{n}": random.poisson(50 + 5 * y * (n < 2)) for n in range(40)}
    model = LogisticRegression()
    model.learn_many(pa.table(counts | {"shop": ids}), y)
    coded = {name for name in model.weight_table()["feature"].to_pylist() if "=" in name}
    assert coded == {f"shop={one}" for one in range(100, 300)}


def test_numbers_that_never_repeat_do_not_fill_the_directory():
    model = LogisticRegression()
    model.learn_many(np.arange(100_000.0)[:, None], np.arange(100_000) % 3 == 0)
    assert 0 < slots_of_codes(model) < 6000


def test_the_textbook_model_gets_nothing_more():
    events = [{"a": 100 + n % 3, "b": "k", "y": n % 2} for n in range(100)] + [{"a": 1, "y": 1}]
    assert set(weights(fed(events, **TEXTBOOK))) == {"a", "b=k"}


@pytest.mark.parametrize("spread", [2, 3.5, 6])
@pytest.mark.parametrize("kind", ["plain", "tiny", "signed", "half zeros"])
def test_a_long_tail_teaches_as_its_logarithm_does(spread, kind):
    random = np.random.default_rng(0)
    z = random.normal(size=5000)
    factor = {"plain": 400, "tiny": 1e-12, "signed": random.choice([-1, 1], 5000)}.get(
        kind, random.random(5000) < 0.5
    )
    x, y = np.exp(spread * z) * factor, coin(random, 4 * (abs(z + 0.7) < 0.5) * (factor != 0) - 2)
    by_hand = np.sign(x) * np.log1p(abs(x) / np.quantile(abs(x[x != 0]), 0.05))
    assert loss(x[:, None], y) < 1.05 * loss(by_hand[:, None], y)


@pytest.mark.parametrize("decades", [4, 9])
def test_so_do_sizes_spread_evenly_over_many_decades(decades):
    random = np.random.default_rng(0)
    u = random.random((5000, 1))
    y = coin(random, 4 * (abs(u[:, 0] - 0.3) < 0.15) - 2)
    assert loss(10 ** (decades * u), y) < 1.05 * loss(u, y)


def test_a_band_of_small_amounts_is_found_among_huge_ones():
    amounts = np.exp(np.random.default_rng(0).normal(6, 3.5, 5000)).round(2).tolist()
    assert lifetime(fed([{"amount": a, "y": 5 < a < 200} for a in amounts])).accuracy > 0.95


@pytest.mark.parametrize(
    ("text", "hour"),
    [
        *[(text, 21) for text in ("21:30", "21:30:05", "21:30:05.25+01:00", "21:30Z", "9:30 PM")],
        *[("9:05", 9), ("12:10 a.m.", 0), ("12:10:00pm", 12)],
        *[(text, None) for text in ("24:00", "3:1", "16:9", "1:75", "10:30 or so", "a1:30")],
    ],
)
def test_a_time_of_day_gives_its_hour(text, hour):
    found = {name for name in names({"at": text}) if "(hour)" in name}
    assert found == ({f"at (hour)={hour}"} if hour is not None else set())


def rare(count, seed):
    """2% are positive. `a`, `u` and `shop` tell something, and the rest is noise."""
    random = np.random.default_rng(seed)
    a, u, noise = random.normal(size=(3, count))
    shop = random.choice(3, count, p=[0.6, 0.3, 0.1])
    columns = {"a": a, "u": u, "shop": np.array(["s0", "s1", "s2"])[shop], "noise": noise}
    columns |= {f"flag{n}": random.choice(["p", "q"], count) for n in range(3)}
    columns |= {"zip": random.integers(100, 120, count), "city": random.integers(300, size=count)}
    columns["city"] = np.char.add("c", columns["city"].astype(str))
    return pa.table(columns), coin(random, 2 * a + abs(u) + shop - 7)


@pytest.fixture(scope="module", params=[LogisticRegression, Network])
def trained(request):
    model = request.param()
    model.learn_many(*rare(40_000, 0))
    return model, rare(4000, 1)[0]


def mean_margin(model, table):
    found = model.predict_scores(table)
    return np.log(found / (1 - found)).mean()


@pytest.mark.parametrize(
    "fields", [["flag0", "flag1", "flag2"], ["noise", "zip"], ["city"], ["shop"], ["u"]], ids=str
)
def test_a_missing_field_acts_as_it_does_on_average(trained, fields):
    model, table = trained
    found = mean_margin(model, table.drop_columns(fields))
    assert found == pytest.approx(mean_margin(model, table), abs=0.2)


def test_an_unseen_category_or_code_acts_as_a_missing_one(trained):
    model, table = trained
    known = table.drop_columns(["flag0", "shop"])
    unseen = known.append_column("shop", [["s9"] * 4000]).append_column("flag0", [["r"] * 4000])
    assert np.array_equal(model.predict_scores(unseen), model.predict_scores(known))
    moved = table.drop_columns("zip").append_column("zip", [np.full(4000, 110.5)])
    assert mean_margin(model, moved) == pytest.approx(mean_margin(model, table), abs=0.2)


@pytest.mark.parametrize("share", [0.01, 0.1, 0.4])
@pytest.mark.parametrize("effect", [0, 2.5])
@pytest.mark.parametrize("field", ["noise", "flag0"])
def test_an_absence_tells_what_it_has_told(share, effect, field):
    random, table = np.random.default_rng(2), rare(60_000, 0)[0]
    is_absent = random.random(len(table)) < share
    gappy = pa.array(table[field].to_pylist(), mask=is_absent)
    model, margins = LogisticRegression(), table["a"].to_numpy() - 3.5 + effect * is_absent
    model.learn_many(table.drop_columns(field).append_column(field, gappy), coin(random, margins))
    gap = mean_margin(model, table[:2000].drop_columns(field)) - mean_margin(model, table[:2000])
    assert gap == pytest.approx(effect, abs=0.4)


def test_an_explanation_names_a_missing_field_and_adds_up():
    table, y = rare(3000, 0)
    pipeline, event = new(), {"a": 1.5}
    pipeline.process(pipeline.decoder.table(table.append_column("y", [y])))
    result = pipeline.predict(pipeline.decoder.objects([event]), audit=AuditOptions(explain=99))
    (explanation,) = result.audit_values()["explanation"]
    found = {one.feature: one.contribution for one in explanation}
    assert {"a", "u (missing)", "shop (missing or new)"} <= found.keys()
    assert all(name == "a" or "(missing" in name for name in found)
    (probability,) = predicted(pipeline, event)
    margin = sum(found.values()) + pipeline.biases()[0].weight
    assert margin == pytest.approx(np.log(probability / (1 - probability)), abs=1e-3)
