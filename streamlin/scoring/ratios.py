"""From counts to precision, recall and the rest. What has no denominator is None."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from streamlin.scoring.outcomes import BIN_PROBABILITIES, BINS
from streamlin.scoring.snapshot import ClassScores, Curves, Scores, ThresholdScores
from streamlin.scoring.tallies import Counts
from streamlin.scoring.thresholds import ENOUGH_TO_JUDGE, THRESHOLDS, choose, flagged, roc_auc
from streamlin.settings.scoring import ThresholdRule

CLEAR_GAIN = 0.03
Z = 1.96
USEFUL = (THRESHOLDS > 1e-5) & (THRESHOLDS < 1 - 1e-5)
"""The thresholds that are worth showing, and that can be typed."""
RULES = [
    ThresholdRule.of("best-f1"),
    *(ThresholdRule(kind, goal) for kind in ("recall", "precision") for goal in (0.5, 0.8, 0.9)),
]


def scores_of(
    counts: Counts,
    classes: list[str] | None,
    has_loss: bool = True,
    hints: bool = False,
    has_confusion: bool = True,
    is_biased: bool = False,
    blocks: bool = False,
) -> Scores:
    """`classes` is None in a binary task. With `hints`, look for a better threshold.

    `is_biased` and `blocks` are as in `Moment`, and make unknown what would be false.
    """
    table = counts.cells.sum(axis=2)
    confusion, labelled = table[:, 1:], int(table.sum())
    hits, actual, predicted = confusion.diagonal(), table.sum(axis=1), confusion.sum(axis=0)
    cells = [hits, predicted - hits, labelled - actual - predicted + hits, actual - hits]
    each = [class_scores(*row) for row in np.transpose(cells).tolist()]
    scored = each[1:] if classes is None else [one for one in each if one.f1 is not None]
    precision, recall, f1 = averages(scored, classes is not None)
    accuracy = ratio(int(hits.sum()), labelled)
    histograms = counts.cells.sum(axis=1) if counts.cells.shape[2] == BINS else None
    intervals = _intervals(each[1]) if classes is None else {}
    if is_biased:
        recall = f1 = histograms = None
        intervals = {name: intervals[name] for name in intervals if name == "precision" and blocks}
        precision = precision if blocks else None
    return Scores(
        tp=sum(one.tp for one in scored),
        fp=sum(one.fp for one in scored),
        tn=sum(one.tn for one in scored),
        fn=sum(one.fn for one in scored),
        precision=precision,
        recall=recall,
        f1=f1,
        labelled=labelled,
        positives=int(actual[1]) if classes is None else None,
        accuracy=accuracy,
        error_rate=None if accuracy is None else 1 - accuracy,
        false_positive_rate=_mean(
            ratio(one.fp, one.fp + one.tn) for one in scored if not is_biased
        ),
        log_loss=ratio(float(counts.loss), labelled) if has_loss else None,
        roc_auc=None if histograms is None else roc_auc(histograms),
        average_precision=None if histograms is None else _average_precision(*histograms),
        intervals=intervals,
        better_threshold=_better(histograms, f1, intervals) if hints else None,
        classes={} if classes is None else dict(zip(classes, each, strict=True)),
        confusion=confusion.tolist() if has_confusion else [],
    )


def guesses_classes(counts: Counts) -> bool:
    """Whether a multiclass model is right no more often than chance, and its probabilities are
    no better than the shares of the classes."""
    confusion = counts.cells[:, 1:, 0]
    events, actual = confusion.sum(), confusion.sum(axis=1)
    if events - actual.max(initial=0) < ENOUGH_TO_JUDGE:
        return False
    by_chance, shares = actual @ confusion.sum(axis=0) / events, actual[actual > 0] / events
    is_unsure = counts.loss / events > -(1 - CLEAR_GAIN) * shares @ np.log(shares)
    return bool(is_unsure and confusion.trace() < by_chance + 3 * by_chance**0.5)


def curves_of(histograms: np.ndarray) -> Curves:
    both, positives = histograms.sum(axis=0), histograms[1]
    false, true = flagged(histograms)[:, USEFUL].tolist()
    total = int(positives.sum())
    points = [class_scores(tp, fp, 0, total - tp) for fp, tp in zip(false, true, strict=True)]
    tenths = (BIN_PROBABILITIES * 10).astype(int).clip(0, 9)
    weights = both, both * BIN_PROBABILITIES, positives
    counts, expected, found = (np.bincount(tenths, by) for by in weights)
    held = counts > 0
    choices = {rule: _chosen(histograms, rule) for rule in RULES}
    return Curves(
        labelled=int(both.sum()),
        positives=total,
        thresholds=THRESHOLDS[USEFUL].tolist(),
        precision=[point.precision for point in points],
        recall=[point.recall for point in points],
        f1=[point.f1 for point in points],
        choices={
            str(rule.name): point
            for rule, point in choices.items()
            if point and (rule.kind != "precision" or (point.precision or 0) >= rule.value)
        },
        predicted=(expected[held] / counts[held]).tolist(),
        observed=(found[held] / counts[held]).tolist(),
        counts=counts[held].astype(int).tolist(),
    )


def _chosen(histograms: np.ndarray, rule: ThresholdRule) -> ThresholdScores | None:
    if (index := choose(histograms, rule)) is None or not USEFUL[index]:
        return None
    fp, tp = flagged(histograms)[:, index].tolist()
    one = class_scores(tp, fp, 0, int(histograms[1].sum()) - tp)
    ratios = one.precision, one.recall, one.f1, (tp + fp) / int(histograms.sum())
    return ThresholdScores(float(THRESHOLDS[index]), *ratios, _intervals(one))


def _better(
    histograms: np.ndarray | None, f1: float | None, intervals: dict[str, tuple[float, float]]
) -> ThresholdScores | None:
    """It must beat the present F1 beyond chance, and beat calling every event positive."""
    if histograms is None or f1 is None or not (best := _chosen(histograms, RULES[0])):
        return None
    positives = histograms[1].sum()
    of_all_positive = 2 * positives / (positives + histograms.sum())
    bar = max(max(f1, of_all_positive) + CLEAR_GAIN, intervals["f1"][1])
    return best if (best.f1 or 0) > bar else None


def class_scores(tp: int, fp: int, tn: int, fn: int) -> ClassScores:
    ratios = ratio(tp, tp + fp), ratio(tp, tp + fn), ratio(2 * tp, 2 * tp + fp + fn)
    return ClassScores(tp, fp, tn, fn, *ratios)


def averages(
    each: list[ClassScores], multiclass: bool
) -> tuple[float | None, float | None, float | None]:
    """As in scikit-learn, a class that occurs or is predicted counts, at worst as 0."""
    if not multiclass:
        return each[0].precision, each[0].recall, each[0].f1
    precision = _mean(one.precision or 0.0 for one in each)
    return precision, _mean(one.recall or 0.0 for one in each), _mean(one.f1 for one in each)


def _intervals(one: ClassScores) -> dict[str, tuple[float, float]]:
    """F1 is 2 s / (1 + s), where s is the share of true positives in all but the true negatives."""
    misses = {"precision": one.fp, "recall": one.fn, "f1": one.fp + one.fn}
    spans = {name: _wilson(one.tp, missed) for name, missed in misses.items() if one.tp + missed}
    if "f1" in spans:
        low, high = spans["f1"]
        spans["f1"] = 2 * low / (1 + low), 2 * high / (1 + high)
    return spans


def _wilson(hits: int, misses: int) -> tuple[float, float]:
    """The 95% interval of the share of hits."""
    trials = hits + misses
    centre = (hits + Z * Z / 2) / (trials + Z * Z)
    reach = Z * (hits * misses / trials + Z * Z / 4) ** 0.5 / (trials + Z * Z)
    return centre - reach if hits else 0.0, centre + reach if misses else 1.0


def _average_precision(negatives: np.ndarray, positives: np.ndarray) -> float | None:
    """The mean, over the positives, of the precision from their bin upward."""
    true, both = positives[::-1].cumsum(), (positives + negatives)[::-1].cumsum()
    return ratio(float(positives[::-1] @ (true / np.maximum(both, 1))), int(true[-1]))


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
