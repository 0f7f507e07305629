"""What readers see of the pipeline: plain values, all from one moment. Undefined is None."""

import math

import msgspec

from streamlin.findings import Finding
from streamlin.join.status import JoinStatus

PROBLEMS = ("missing", "new", "shifted")
FEWEST_OF_EACH_LABEL = 5
"""On fewer, no threshold is chosen and no model is called the best."""
TINY_EVENTS, TINY_TRIALS = 100, 10
"""A segment's F1 says little on fewer labelled events, or true positives and errors."""


class ClassScores(msgspec.Struct, frozen=True):
    """One class against the rest."""

    tp: int
    fp: int
    tn: int
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None


class ThresholdScores(msgspec.Struct, frozen=True):
    """What one fixed threshold would have given."""

    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None
    predicted_positive: float
    """A share of the events."""
    intervals: dict[str, tuple[float, float]]
    """As in `Scores`."""


class Scores(ClassScores, frozen=True):
    """A model's record over some events.

    In a multiclass task the four counts are summed over the classes, and precision, recall, F1
    and the false positive rate are macro averages.
    """

    labelled: int
    positives: int | None
    """The events whose label is positive, in a binary task."""
    accuracy: float | None
    error_rate: float | None
    false_positive_rate: float | None
    log_loss: float | None
    roc_auc: float | None
    average_precision: float | None
    intervals: dict[str, tuple[float, float]]
    """In a binary task, the 95% interval of each of precision, recall and f1 that is defined."""
    better_threshold: ThresholdScores | None
    """Only where a threshold would have given a clearly higher F1."""
    classes: dict[str, ClassScores]
    """Empty in a binary task."""
    confusion: list[list[int]]
    """Counts by true class, then predicted class, in the order of `Snapshot.classes`."""


class Estimates(msgspec.Struct, frozen=True):
    """The scores to expect if a model's probabilities are right."""

    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    accuracy: float | None = None


class Outlook(msgspec.Struct, frozen=True):
    """What a model has said of some events, labelled or not."""

    events: int
    predicted_positive: float | None
    """A share of those events, in a binary task."""
    mean_probability: float | None
    histogram: list[int]
    """Those events by their probability, in 20 equal steps from 0 to 1."""
    estimated: Estimates
    """These may rest on earlier events too. All are None for a model whose probabilities are not
    meant to be right, as a perceptron's."""


class ModelSnapshot(msgspec.Struct, frozen=True):
    """A model that joined late has scored fewer events than `Snapshot.labelled`."""

    lifetime: Scores
    window: Scores
    learning_rate: float | None = None
    """The step size in effect; None for baselines and challengers."""
    threshold: float | None = None
    """The value in effect; None for baselines and in a multiclass task."""
    threshold_rule: str | None = None
    """Such as `recall:0.8`, if the threshold follows the stream."""
    outlook: Outlook | None = None
    """Over the latest events. None for baselines and segments."""
    lifetime_outlook: Outlook | None = None
    recent: Scores | None = None
    """Over the recent labels, from which thresholds are chosen. Only in a binary task."""
    expected_tp: float | None = None
    """The true positives that `recent` would have if the probabilities were right."""
    untrained: int = 0
    """The events of `lifetime` that were predicted before the model had learned any label."""
    is_guessing: bool = False
    """Whether enough of the latest labels show that it does no better than chance."""


class Period(msgspec.Struct, frozen=True):
    """One segment during a part of the stream. All segments of a field have the same periods."""

    labelled_before: int
    """How many labels the stream had had when it began."""
    time: float | None
    """When it began, on the stream's time."""
    labelled: int
    f1: float | None
    """With many classes, the micro average, which equals the accuracy."""


class Fall(msgspec.Struct, frozen=True):
    """Periods in which a segment did clearly worse than before, while the others held up."""

    first: int
    last: int
    """Indices into its history."""
    f1_before: float
    f1: float


class SegmentSnapshot(ModelSnapshot, frozen=True):
    history: list[Period] = []
    """The oldest first."""
    fall: Fall | None = None


class DriftMark(msgspec.Struct, frozen=True):
    """When a rise in the errors was found: after so many labels, and on the stream's time."""

    labelled: int
    time: float | None


class FieldProblem(msgspec.Struct, frozen=True):
    field: str
    problem: str
    """One of PROBLEMS."""
    detail: str
    """What changed, in words that follow the field's name."""
    at_event: int
    """About how many events had come when it began."""
    is_learned: bool = False
    """So much has been learned or answered since that the change is the new normal."""
    at_time: float | None = None
    """About when it began, on the stream's time."""


class Snapshot(msgspec.Struct, frozen=True):
    """Counts cover the state's whole life, restarts included, unless asked for this run alone."""

    events: int
    labelled: int
    kinds: dict[str, int]
    """Accepted records by kind: `labelled` and `unlabelled` events, and `late_label`."""
    rejected: dict[str, int]
    """Rejected records by reason. Every known reason is present."""
    pending: int
    """Events that wait for their label."""
    early_labels: int
    """Labels that wait for their event."""
    joins: dict[str, int]
    """What became of waiting events and late labels."""
    join: JoinStatus
    """All that the join tells, always over the state's life."""
    entities: dict[str, int] | None
    """With --entity: those `held`, `evicted` and `forgotten`, their `bytes` and `limit_bytes`."""
    drifts: int
    drift_marks: list[DriftMark]
    """The latest of them."""
    multiclass: bool
    classes: list[str]
    """`["0", "1"]` in a binary task."""
    models: dict[str, ModelSnapshot]
    served: str
    """The one of `models` whose predictions users get."""
    compared: dict[str, ModelSnapshot]
    """Other systems, by their field in --compare."""
    baselines: dict[str, ModelSnapshot]
    segments: dict[str, dict[str, SegmentSnapshot]]
    """The served model by field and value, worst first."""
    fields: list[FieldProblem]
    events_since_label: int
    """Events that have arrived since the last label was scored."""
    label_age_seconds: float | None
    """The stream's time since then. None before the first label, and if the stream has no time."""
    time: float | None
    """The stream's time in Unix seconds. This and the other dates need --time."""
    voids_bias: bool
    """Whether events were voided by what was predicted of them, so that some ratios are None."""
    findings: list[Finding]
    """All that users should be told, the most urgent first. Empty in a brief snapshot."""
    guard: str = "sound"
    """`worse` while the served model is worse than guessing, and `stopped` once --guard acted."""
    labels_since_rollback: int | None = None
    """None if there was none. It stays 0 while --guard has stopped, as labels are then in doubt."""

    def predates_rollback(self, scores: Scores) -> bool:
        """Whether these latest scores are in part those of a model that was since replaced."""
        since = self.labels_since_rollback
        return since is not None and scores.labelled > since


class Curves(msgspec.Struct, frozen=True):
    """For choosing a threshold in a binary task."""

    labelled: int
    positives: int
    thresholds: list[float]
    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]
    choices: dict[str, ThresholdScores]
    """What some rules of --threshold would choose, such as `best-f1` and `recall:0.8`."""
    predicted: list[float]
    """Calibration: the mean predicted probability of each tenth that holds events."""
    observed: list[float]
    """The share of positives in the same tenths."""
    counts: list[int]


class Weight(msgspec.Struct, frozen=True):
    """A feature's weight in a model, or its share of one event's margin."""

    feature: str
    weight: float
    label: str | None = None
    """The class, in a multiclass task."""


def worst_first(segments: dict[str, SegmentSnapshot]) -> dict[str, SegmentSnapshot]:
    """Those that fell, then by F1 in the window and over the lifetime. Tiny ones come last."""
    largest = max((one.window.labelled for one in segments.values()), default=0)
    fewest = min(TINY_EVENTS, largest / 2)

    def rank(value: str) -> list[float]:
        one = segments[value]
        window = one.window
        is_tiny = window.labelled < fewest or window.tp + window.fp + window.fn < TINY_TRIALS
        ratios = [2.0 if ratio is None else ratio for ratio in (window.f1, one.lifetime.f1)]
        return [one.fall is None, is_tiny, *ratios]

    return {value: segments[value] for value in sorted(segments, key=rank)}


def best(snapshot: Snapshot, window: bool = False) -> str | None:
    """The model or compared system with the highest F1, if that beats guessing.

    One that has scored fewer events is passed over, and the log loss breaks a tie.
    """

    def scores(model: ModelSnapshot) -> Scores:
        return model.window if window else model.lifetime

    rivals = (snapshot.models | snapshot.compared).items()
    most = max(scores(one).labelled for _, one in rivals)
    name, model = max(
        ((name, one) for name, one in rivals if scores(one).labelled == most),
        key=lambda pair: (scores(pair[1]).f1 or 0, -(scores(pair[1]).log_loss or math.inf)),
    )
    own, bar = scores(model), max(scores(one).f1 or 0 for one in snapshot.baselines.values())
    has_labels = min(own.tp + own.fn, own.tn + own.fp) >= FEWEST_OF_EACH_LABEL
    return name if has_labels and (own.f1 or 0) > bar and not model.is_guessing else None
