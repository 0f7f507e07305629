"""What readers see of the pipeline: plain values, all from one moment. Undefined is None."""

import msgspec

from streamlin.join.status import JoinStatus

PROBLEMS = ("missing", "new", "shifted")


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
    drifts: int
    multiclass: bool
    classes: list[str]
    """`["0", "1"]` in a binary task."""
    models: dict[str, ModelSnapshot]
    """The first is the served model."""
    baselines: dict[str, ModelSnapshot]
    segments: dict[str, dict[str, ModelSnapshot]]
    """The served model by field and value, worst first."""
    fields: list[FieldProblem]
    events_since_label: int
    """Events that have arrived since the last label was scored."""
    label_age_seconds: float | None
    """The stream's time since then. None before the first label, and if the stream has no time."""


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


def worst_first(segments: dict[str, ModelSnapshot]) -> dict[str, ModelSnapshot]:
    """By F1 in the window, then over the lifetime. An undefined F1 comes last."""

    def merit(value: str) -> list[float]:
        ratios = segments[value].window.f1, segments[value].lifetime.f1
        return [2.0 if ratio is None else ratio for ratio in ratios]

    return {value: segments[value] for value in sorted(segments, key=merit)}
