"""No few values and no common sentinel may spoil a number's scale."""

import numpy as np
import pytest
import scipy.sparse

from streamlin import LogisticRegression
from tests.pipelines import matrix

COUNT = 6000


def late_loss(x, y, **options):
    """The log loss over the last third."""
    found = LogisticRegression(**options).test_then_train(x, y)
    return -np.log(np.where(y, found, 1 - found)[-len(y) // 3 :]).mean()


def changed(x, rows, values):
    x = x.copy()
    x[rows, 0] = values
    return x


@pytest.fixture(scope="module")
def data():
    """The first number decides most."""
    random = np.random.default_rng(0)
    x = random.normal(size=(COUNT, 2))
    return x, x @ [4, 1] + random.logistic(size=COUNT) > 0


@pytest.mark.parametrize("outlier", [300, 1e12, -5e19, 1e200])
@pytest.mark.parametrize("rows", [[0], [0, 1], [1, 2, 3], [3, 9, 11, 40], [700, 701, 702]], ids=str)
def test_a_few_outliers_do_no_lasting_harm(data, outlier, rows):
    x, y = data
    wild = changed(x, rows, outlier * (1 + np.arange(len(rows))))
    assert late_loss(wild, y) < 1.02 * late_loss(x, y)


@pytest.mark.parametrize(
    "start",
    [[0] * 10 + [2147483647] * 2, [0] * 400 + [2147483647] * 2, [-9999] * 900, [3.7] * 500],
    ids=len,
)
def test_a_number_may_start_as_a_constant(data, start):
    x, y = data
    assert late_loss(changed(x, slice(len(start)), start), y) < 1.05 * late_loss(x, y)


@pytest.mark.parametrize("basis", ["spline", "linear"])
@pytest.mark.parametrize("sentinels", [[-9999], [99], [-1e30, 999], [-9997, -9998, -9999]], ids=str)
@pytest.mark.parametrize(("share", "first"), [(0.02, 0), (0.2, 0), (0.7, 0), (0.3, 2000)])
def test_a_sentinel_is_as_good_as_a_gap(data, basis, sentinels, share, first):
    (x, y), random = data, np.random.default_rng(1)
    rows = first + np.flatnonzero(random.random(COUNT - first) < share)
    coded, gaps = changed(x, rows, random.choice(sentinels, len(rows))), changed(x, rows, np.nan)
    assert late_loss(coded, y, basis=basis) < 1.03 * late_loss(gaps, y, basis=basis)


@pytest.mark.parametrize("levels", [2, 5])
def test_a_sentinel_beside_a_few_levels(levels):
    random = np.random.default_rng(0)
    x, rows = random.integers(levels, size=(COUNT, 1)) * 1.0, random.random(COUNT) < 0.2
    y = (x[:, 0] >= levels // 2) ^ (random.random(COUNT) < 0.05)
    assert late_loss(changed(x, rows, 999), y) < 1.03 * late_loss(changed(x, rows, np.nan), y)


def test_a_sentinel_that_tells_the_label_is_still_learned(data):
    (x, y), rows = data, np.random.default_rng(1).random(COUNT) < 0.2
    assert late_loss(changed(x, rows, -9999), y | rows) < late_loss(x, y)


def test_steady_garbage_does_not_swell_the_scale(data):
    (x, y), random = data, np.random.default_rng(1)
    rows = np.flatnonzero(random.random(COUNT) < 0.02)
    garbage = changed(x, rows, random.uniform(1e3, 1e9, len(rows)))
    assert late_loss(garbage, y) < 1.1 * late_loss(changed(x, rows, np.nan), y)


def test_the_unit_and_origin_of_a_number_do_not_matter(data):
    x, y = data
    moved, plain = (
        LogisticRegression().test_then_train(v, y) for v in (x * [1e-9, 1] + [0, 1e8], x)
    )
    assert moved == pytest.approx(plain, abs=2e-3)


@pytest.mark.parametrize(("factor", "shift"), [(1, 30), (1000, 0), (0.001, 0), (1, 1e6)])
def test_the_scale_follows_a_number_that_changes_for_good(factor, shift):
    x, y, _ = matrix(120_000, width=2)
    moved = changed(x, slice(10_000, None), x[10_000:, 0] * factor + shift)
    assert late_loss(moved, y) < 1.1 * late_loss(x, y)


def test_amounts_that_are_mostly_zero_keep_their_detail():
    random = np.random.default_rng(0)
    x = np.exp(random.normal(5, 1, (30_000, 1))) * (random.random((30_000, 1)) < 0.05)
    found = LogisticRegression().test_then_train(x, x[:, 0] > 150)
    paid = (x[:, 0] > 0) & (np.arange(len(x)) > 15_000)
    assert ((found > 0.5) == (x[:, 0] > 150))[paid].mean() > 0.9


@pytest.mark.parametrize("basis", ["spline", "linear"])
@pytest.mark.parametrize("weighting", ["presence", "unit length", "uneven"])
def test_the_weights_of_words_need_no_option(basis, weighting):
    random, words = np.random.default_rng(0), 1500
    rows = np.repeat(np.arange(4000), random.integers(3, 12, 4000))
    columns = (words * random.random(len(rows)) ** 3).astype(int)
    x = (scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns))) > 0) * 1.0
    y = x @ random.normal(size=words) + random.logistic(size=4000) / 2 > 0
    if weighting != "presence":
        x = x * (random.uniform(1, 3, words) if weighting == "uneven" else 1)
        x = scipy.sparse.csr_array(x / np.sqrt((x * x).sum(axis=1))[:, None])
    assert late_loss(x, y, basis=basis) < 1.02 * late_loss(x, y, basis=basis, scale=False)


def test_a_measurement_that_most_events_lack_is_still_centred():
    random = np.random.default_rng(0)
    x = np.where(random.random((COUNT, 1)) < 0.2, random.normal(37, 0.5, (COUNT, 1)), np.nan)
    y = x[:, 0] > 37
    assert late_loss(x, y) < 0.05
