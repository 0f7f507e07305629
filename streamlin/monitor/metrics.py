"""The Prometheus metrics. Each scrape is of one moment, so its figures agree."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from streamlin.events.batch import REASONS
from streamlin.join.status import DELAY_BOUNDS, JoinStatus
from streamlin.monitor.status import COUNTERS, Figures, Status, scored, since
from streamlin.scoring.snapshot import PROBLEMS, ClassScores, Outlook, Scores, Snapshot

OUTCOMES = ("tp", "fp", "tn", "fn")
CLASS_RATIOS = {"precision": "Precision", "recall": "Recall (true positive rate)", "f1": "F1"}
MAIN_RATIOS = CLASS_RATIOS | {"accuracy": "Accuracy"}
RATIOS = MAIN_RATIOS | {
    "error_rate": "The mean 0/1 loss",
    "false_positive_rate": "The false positive rate",
    "log_loss": "The mean log loss",
    "roc_auc": "The area under the ROC curve",
    "average_precision": "The area under the precision-recall curve",
}


def registry(status: Status) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(StatusCollector(status))
    ProcessCollector(registry=metrics)
    return metrics


class StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        figures, learner = self._status.read(), self._status.learner
        yield from _service(figures)
        if snapshot := figures.snapshot or figures.answered:
            yield from _outlook(snapshot)
            yield _fields(figures)
            yield from _predictions(snapshot, learner.start if learner else None)
        if figures.snapshot and learner:
            yield from _window(figures.snapshot)
            yield from _segments(figures.snapshot)
            yield from _totals(figures.snapshot, learner.start)
            yield from _learner(figures.snapshot)
            yield from _entities(figures.snapshot.entities or {}, learner.start.entities or {})
            yield from _join(figures.snapshot.join, learner.start.join)


def _service(figures: Figures) -> Iterator[Metric]:
    yield _family("info", "What this process does.", {figures.role: 1}, "role")
    yield _family("ready", "1 while /readyz answers 200.", int(figures.ready))
    for name, moment, value in (
        ("start", "the process started", figures.started_at),
        ("last_event", "the last event arrived", figures.last_event_at),
        ("last_checkpoint", "the last checkpoint was written", figures.last_checkpoint_at),
    ):
        yield _family(f"{name}_timestamp_seconds", f"When {moment}.", value)
    rejected = dict.fromkeys(REASONS, 0) | figures.rejected
    yield _family("rejected_total", "Records that were skipped.", rejected, "reason")
    lag = {(topic, str(partition)): records for topic, partition, records in figures.lag}
    yield _family("consumer_lag", "Records still to read.", lag, "topic", "partition")
    for name, description in COUNTERS.items():
        yield _family(f"{name}_total", description, figures.counters[name])
    found = Counter((one.kind, one.severity) for one in figures.notices)
    description = "The notices that hold now. The log and the page spell them out."
    yield _family("notices", description, found, "kind", "severity")
    if figures.role == "serve":
        published_at = figures.model_published_at
        age = None if published_at is None else max(0.0, figures.time - published_at)
        yield _family("model_age_seconds", "Time since the served model was published.", age)
        yield _family("model_version", "The version of the served model.", figures.model_version)


def _window(snapshot: Snapshot) -> Iterator[Metric]:
    windows = {name: model.window for name, model in scored(snapshot).items()}
    for ratio, title in RATIOS.items():
        description = f"{title} over the window; NaN when undefined."
        yield _family(ratio, description, _each(windows, ratio), "model")
    cells = _flat({name: _outcomes(scores) for name, scores in windows.items()})
    yield _family("window_outcomes", "Outcomes in the window.", cells, "model", "outcome")
    served = windows[snapshot.served]
    yield _family("window_events", "Labelled events in the window.", served.labelled)
    yield _family("window_positives", "Positive events in the window.", served.positives)
    bounds = {
        (name, ratio, bound): value
        for name, model in snapshot.models.items()
        for ratio, interval in model.window.intervals.items()
        for bound, value in zip(("low", "high"), interval, strict=True)
    }
    description = "The 95% interval of a score over the window."
    yield _family("score_interval", description, bounds, "model", "score", "bound")
    hints = {name: model.window.better_threshold for name, model in snapshot.models.items()}
    for name, part, description in (
        ("better_threshold", "threshold", "A threshold with a clearly higher F1 over the window."),
        ("better_threshold_f1", "f1", "The F1 that this threshold would have given."),
    ):
        yield _family(name, description, _each(hints, part), "model")
    classes = _flat({name: model.window.classes for name, model in snapshot.models.items()})
    for ratio, title in CLASS_RATIOS.items():
        description = f"{title} of one class over the window, in a multiclass task."
        yield _family(f"class_{ratio}", description, _each(classes, ratio), "model", "class")


def _segments(snapshot: Snapshot) -> Iterator[Metric]:
    windows = _each(_flat(snapshot.segments), "window")
    for ratio, title in MAIN_RATIOS.items():
        description = f"{title} of the served model over a segment's window."
        yield _family(f"segment_{ratio}", description, _each(windows, ratio), "field", "value")
    description, sizes = "Labelled events in a segment's window.", _each(windows, "labelled")
    yield _family("segment_window_events", description, sizes, "field", "value")
    cells = {(*key, name): n for key, one in windows.items() for name, n in _outcomes(one).items()}
    description = "Outcomes in a segment's window."
    yield _family("segment_window_outcomes", description, cells, "field", "value", "outcome")


def _outlook(snapshot: Snapshot) -> Iterator[Metric]:
    """What needs no labels, and so is known to a replica too."""
    thresholds, outlooks = (_each(snapshot.models, name) for name in ("threshold", "outlook"))
    yield _family("threshold", "The threshold in effect.", thresholds, "model")
    description = "The share of the latest events that were predicted positive."
    shares = _each(outlooks, "predicted_positive")
    yield _family("predicted_positive_ratio", description, shares, "model")
    for ratio, title in MAIN_RATIOS.items():
        description = f"{title} of the latest events, as expected from their probabilities."
        estimates = _each(_each(outlooks, "estimated"), ratio)
        yield _family(f"estimated_{ratio}", description, estimates, "model")


def _fields(figures: Figures) -> Metric:
    """A field counts once, whether it has changed in the stream, in requests or in both."""
    snapshots = filter(None, (figures.snapshot, figures.answered))
    changed = {
        (one.field, one.problem) for own in snapshots for one in own.fields if not one.is_learned
    }
    counts = dict.fromkeys(PROBLEMS, 0) | Counter(problem for _, problem in changed)
    return _family("field_problems", "Fields that are missing, new or shifted.", counts, "problem")


def _predictions(now: Snapshot, start: Snapshot | None) -> Iterator[Metric]:
    description = "The probability given to each event."
    histogram = HistogramMetricFamily("streamlin_probability", description, labels=["model"])
    positives = {}
    for name, model in now.models.items():
        before = _sums(start.models[name].lifetime_outlook) if start else 0
        positives[name], total, *counts = (_sums(model.lifetime_outlook) - before).tolist()
        bounds = [step / len(counts) for step in range(1, len(counts))]
        histogram.add_metric([name], _buckets(bounds, counts), total)
    yield histogram
    description = "Events that were predicted positive, in a binary task."
    yield _family("predicted_positive_total", description, positives, "model")


def _sums(outlook: Outlook | None) -> np.ndarray:
    """The events predicted positive, the summed probability, and the histogram."""
    assert outlook
    positives = round((outlook.predicted_positive or 0) * outlook.events)
    total = (outlook.mean_probability or 0) * outlook.events
    return np.array([positives, total, *outlook.histogram])


def _totals(now: Snapshot, start: Snapshot) -> Iterator[Metric]:
    for name, description, counts, label in (
        ("outcomes_total", "Outcomes of labelled events.", _outcomes, "outcome"),
        ("scored_total", "Predictions that were scored against a label.", _results, "result"),
    ):
        first, last = (
            _flat({model: counts(own.lifetime) for model, own in scored(one).items()})
            for one in (start, now)
        )
        yield _family(name, description, since(first, last), "model", label)
    yield _family("events_total", "Accepted records.", since(start.kinds, now.kinds), "kind")
    yield _family("drifts_total", "Drifts detected in the errors.", now.drifts - start.drifts)


def _learner(snapshot: Snapshot) -> Iterator[Metric]:
    roles = [
        (name, "served" if name == snapshot.served else "compared") for name in snapshot.models
    ]
    roles += [(name, "external") for name in snapshot.compared]
    roles += [(name, "baseline") for name in snapshot.baselines]
    yield _family("model_info", "What each model is for.", dict.fromkeys(roles, 1), "model", "use")
    rates = _each(snapshot.models, "learning_rate")
    yield _family("learning_rate", "The step size in effect.", rates, "model")
    for state, description in (
        ("worse", "1 while the served model is worse than guessing on what it knew."),
        ("stopped", "1 once --guard has put back a sound model and stopped learning."),
    ):
        yield _family(f"guard_{state}", description, int(snapshot.guard == state))
    waited, age = snapshot.events_since_label, snapshot.label_age_seconds
    yield _family("events_since_label", "Events since the last label was scored.", waited)
    yield _family("label_age_seconds", "The stream's time since the last label was scored.", age)


def _entities(now: dict[str, int], start: dict[str, int]) -> Iterator[Metric]:
    yield _family("entities", "Values of --entity whose past is remembered.", now.get("held", 0))
    yield _family("entity_bytes", "What counts against --entity-megabytes.", now.get("bytes", 0))
    grown = since(start, now)
    dropped = {reason: grown.get(reason, 0) for reason in ("evicted", "forgotten")}
    description = "Entities evicted for lack of room, or forgotten after a long idle time."
    yield _family("entities_dropped_total", description, dropped, "reason")


def _join(now: JoinStatus, start: JoinStatus) -> Iterator[Metric]:
    joins = since(start.outcomes, now.outcomes)
    yield _family("joins_total", "What became of waiting events and late labels.", joins, "result")
    yield _family("pending_events", "Events that wait for their label.", now.events)
    yield _family("early_labels", "Labels that wait for their event.", now.labels)
    yield _family("held_labels", "Joined labels that are not yet learned or scored.", now.held)
    yield _family("pending_bytes", "What counts against --pending-megabytes.", now.disk_bytes)
    description = "1 while late labels are held because nearly all are positive."
    yield _family("labels_one_sided", description, int(now.one_sided))
    description = "1 while no event expires as a negative, because labels have stopped."
    yield _family("labels_silent", description, int(now.silent))
    yield _family("pending_age_seconds", "How long an event waits for its label.", now.age_seconds)
    counts = np.subtract(now.delay_counts, start.delay_counts).tolist()
    yield HistogramMetricFamily(
        "streamlin_label_delay_seconds",
        "How long after its event a late label came.",
        buckets=_buckets(DELAY_BOUNDS, counts),
        sum_value=now.delay_seconds - start.delay_seconds,
    )


def _outcomes(scores: ClassScores) -> dict[str, int]:
    return {outcome: getattr(scores, outcome) for outcome in OUTCOMES}


def _results(scores: Scores) -> dict[str, int]:
    """Accuracy needs these: summed over many classes, true negatives flatter it."""
    correct = sum(row[index] for index, row in enumerate(scores.confusion))
    return {"correct": correct, "wrong": scores.labelled - correct}


def _each(things: Mapping[Any, Any], name: str) -> dict[Any, Any]:
    """One attribute of each thing that is not None."""
    return {key: thing and getattr(thing, name) for key, thing in things.items()}


def _buckets(bounds: Sequence[float], counts: Sequence[float]) -> list[tuple[str, float]]:
    """The last count is of what lies above every bound."""
    names = [*(str(float(bound)) for bound in bounds), "+Inf"]
    return list(zip(names, itertools.accumulate(counts), strict=True))


def _flat(nested: Mapping[str, Mapping[str, Any]]) -> dict[tuple[str, str], Any]:
    return {(outer, inner): value for outer in nested for inner, value in nested[outer].items()}


def _family(name: str, description: str, values: Any, *labels: str) -> Metric:
    """A counter if the name says so. With labels, `values` maps their values to numbers."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"streamlin_{name}", description, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric(
            [key] if isinstance(key, str) else key, math.nan if value is None else value
        )
    return family
