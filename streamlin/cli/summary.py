"""The results of a run, as tables or as one JSON object."""

import bisect
import itertools
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import click
import msgspec

from streamlin.findings import printable
from streamlin.join.status import DELAY_BOUNDS, JoinStatus
from streamlin.scoring.notices import FEW_POSITIVES
from streamlin.scoring.snapshot import ModelSnapshot, Outlook, Scores, Snapshot, worst_first
from streamlin.scoring.words import duration_words, threshold_words, time_words

if TYPE_CHECKING:
    from rich.table import Table

RATIOS = ("accuracy", "precision", "recall", "f1", "log_loss")
BINARY = {"roc_auc": "ROC AUC", "average_precision": "average precision"}
BINARY |= {count: count.upper() for count in ("tp", "fp", "tn", "fn")}
SEGMENT_SCORES = ("labelled", "positives", "accuracy", "precision", "recall", "f1")
GROUPS = ("models", "compared", "baselines")
PREDICTED_KEYS = "events labelled rejected models compared segments fields notices"

Rows = list[list[Any]]
Scored = TypeVar("Scored", bound=ModelSnapshot)


def print_summary(
    snapshot: Snapshot,
    seconds: float,
    as_json: bool,
    this_run: Snapshot | None = None,
    **extra: Any,
) -> None:
    """Print to standard output. `extra` adds keys to the JSON object."""
    if this_run and this_run.kinds == snapshot.kinds:
        this_run = None
    if as_json:
        run = {"this_run": _counted(this_run)} if this_run else {}
        print_json(summary(snapshot) | run | {"seconds": seconds} | extra)
        return
    if this_run:
        click.echo(f"This run: {counts_line(this_run)} ({seconds:,.1f} s)")
        if this_run.labelled and this_run.models:
            print_table(_table_of(_columns(this_run), "lifetime"))
        click.echo(f"The state's life: {counts_line(snapshot)}")
    else:
        click.echo(f"{counts_line(snapshot)} ({seconds:,.1f} s)")
    print_scores(snapshot)


def print_scores(snapshot: Snapshot) -> None:
    print_table(scores_table(snapshot))
    _print_details(snapshot)


def print_predicted(snapshot: Snapshot, seconds: float, as_json: bool) -> None:
    """For `predict`, whose figures cover all its events: it has no window."""
    snapshot = _without_windows(snapshot)
    if as_json:
        found = summary(snapshot)
        for scores in (found["models"] | found["compared"]).values():
            del scores["window"]
        print_json({key: found[key] for key in PREDICTED_KEYS.split()} | {"seconds": seconds})
        return
    click.echo(f"{counts_line(snapshot)} ({seconds:,.1f} s)")
    if snapshot.labelled:
        print_table(_table_of(_columns(snapshot), "lifetime"))
    _print_details(snapshot, has_window=False)


def _without_windows(snapshot: Snapshot) -> Snapshot:
    def whole(models: dict[str, Scored]) -> dict[str, Scored]:
        return {
            name: msgspec.structs.replace(one, window=one.lifetime, outlook=one.lifetime_outlook)
            for name, one in models.items()
        }

    segments = {field: worst_first(whole(values)) for field, values in snapshot.segments.items()}
    models, compared = whole(snapshot.models), whole(snapshot.compared)
    return msgspec.structs.replace(snapshot, models=models, compared=compared, segments=segments)


def print_json(value: dict[str, Any]) -> None:
    click.echo(msgspec.json.encode(value))


def summary(snapshot: Snapshot) -> dict[str, Any]:
    found = _counted(snapshot) | {
        "served": snapshot.served,
        "drift_marks": snapshot.drift_marks,
        "pending": snapshot.pending,
        "early_labels": snapshot.early_labels,
        "held": snapshot.join.held,
        "one_sided": snapshot.join.one_sided,
        "label_delays": _delays(snapshot.join),
        "events_since_label": snapshot.events_since_label,
        "label_age_seconds": snapshot.label_age_seconds,
        "segments": {
            field: {
                value: _model_json(one) | {"history": one.history} for value, one in own.items()
            }
            for field, own in snapshot.segments.items()
        },
        "fields": [
            {"field": one.field, "problem": one.problem} | _non_zero({"time": one.at_time})
            for one in snapshot.fields
        ],
        "notices": [finding.text for finding in snapshot.findings],
    }
    for group in GROUPS:
        found[group] = {name: _model_json(one) for name, one in getattr(snapshot, group).items()}
    found |= _non_zero({"entities": snapshot.entities})
    return found | ({"classes": snapshot.classes} if snapshot.multiclass else {})


def _counted(snapshot: Snapshot) -> dict[str, Any]:
    """What adds up over a state's life, or over one run."""
    return {
        "events": snapshot.events,
        "labelled": snapshot.labelled,
        "rejected": sum(snapshot.rejected.values()),
        **{
            group: {name: _scores_json(m.lifetime) for name, m in getattr(snapshot, group).items()}
            for group in GROUPS
        },
        "rejected_by_reason": _non_zero(snapshot.rejected),
        "joins": snapshot.joins,
        "drifts": snapshot.drifts,
    }


def _delays(join: JoinStatus) -> list[dict[str, float | None]]:
    """The last bucket has no bound. Empty ones are left out."""
    buckets = zip((*DELAY_BOUNDS, None), join.delay_counts, strict=False)
    return [{"up_to_seconds": bound, "labels": count} for bound, count in buckets if count]


def _model_json(model: ModelSnapshot) -> dict[str, Any]:
    found = _scores_json(model.lifetime) | {"window": _scores_json(model.window)}
    if (outlook := model.outlook) is None:
        return found
    latest = msgspec.structs.asdict(outlook)
    threshold = {"threshold": model.threshold, "threshold_rule": model.threshold_rule}
    return found | threshold | {"estimated": latest.pop("estimated"), "predictions": latest}


def _scores_json(scores: Scores) -> dict[str, Any]:
    fields = msgspec.structs.asdict(scores)
    if not scores.classes:
        del fields["classes"], fields["confusion"]
    return fields


def counts_line(snapshot: Snapshot) -> str:
    line = f"{snapshot.events:,} events, {snapshot.labelled:,} labelled"
    line += f", {sum(snapshot.rejected.values()):,} rejected"
    if reasons := _non_zero(snapshot.rejected):
        line += f" ({', '.join(f'{count:,} {reason}' for reason, count in reasons.items())})"
    others = {"pending": snapshot.pending, "labels held": snapshot.join.held}
    others["labels waiting"] = snapshot.early_labels
    others["entities"] = snapshot.entities["held"] if snapshot.entities else 0
    others |= snapshot.joins | {"drifts": snapshot.drifts}
    return line + "".join(f", {name} {count:,}" for name, count in _non_zero(others).items())


def scores_table(snapshot: Snapshot, window: bool = False) -> "Table":
    models = _columns(snapshot)
    if window:
        return _table_of(models, "window")
    windows = [model.window for model in models.values()]
    rows: Rows = [["f1 in the window", *(scores.f1 for scores in windows)]]
    rows += _intervals(windows, "f1")
    rows += [["events in the window", *(scores.labelled for scores in windows)]]
    if not snapshot.multiclass:
        rows += [["  of them positive", *(scores.positives for scores in windows)]]
    return _table_of(models, "lifetime", rows)


def _columns(snapshot: Snapshot) -> dict[str, ModelSnapshot]:
    """The served model comes first."""
    return (
        {snapshot.served: snapshot.models[snapshot.served]}
        | snapshot.models
        | {f"{field} (compared)": one for field, one in snapshot.compared.items()}
        | {f"{name} (baseline)": one for name, one in snapshot.baselines.items()}
    )


def _table_of(models: dict[str, ModelSnapshot], scope: str, further: Rows | None = None) -> "Table":
    """A column for each model, so that any count fits a terminal's width."""
    scores: list[Scores] = [getattr(model, scope) for model in models.values()]
    rows: Rows = []
    if len({one.labelled for one in scores}) > 1:
        rows += [["labelled events", *(one.labelled for one in scores)]]
    for name in RATIOS:
        rows += [[name.replace("_", " "), *(getattr(one, name) for one in scores)]]
        rows += _intervals(scores, name)
    if classes := scores[0].classes:
        weakest_first = sorted(classes, key=lambda c: (classes[c].f1 is None, classes[c].f1))
        rows += [[f"f1 of {c}", *(one.classes[c].f1 for one in scores)] for c in weakest_first]
    else:
        rows += [[title, *(getattr(one, name) for one in scores)] for name, title in BINARY.items()]
    thresholds = [model.threshold for model in models.values()]
    if any(model.threshold_rule or model.threshold not in (None, 0.5) for model in models.values()):
        rows += [["threshold now", *(value and threshold_words(value) for value in thresholds)]]
    return table(["", *models], rows + (further or []))


def _intervals(scores: list[Scores], ratio: str) -> Rows:
    """A row, if the ratio has intervals and rests on few positives."""
    spans = [one.intervals.get(ratio) for one in scores]
    if not any(spans) or (scores[0].positives or 0) >= FEW_POSITIVES:
        return []
    return [["  95% interval", *(span and "{:.2f}-{:.2f}".format(*span) for span in spans)]]


def _print_details(snapshot: Snapshot, has_window: bool = True) -> None:
    outlooks = {name: one.outlook for name, one in snapshot.models.items() if one.outlook}
    if snapshot.kinds["unlabelled"]:
        print_table(_outlook_table(outlooks))
    for field, values in snapshot.segments.items():
        names = [name for name in SEGMENT_SCORES if name != "positives" or not snapshot.multiclass]
        rows = [
            [value, *(getattr(one.lifetime, name) for name in names), *[one.window.f1] * has_window]
            for value, one in values.items()
        ]
        headers = [f"{field}, worst first", *names, *["f1 in its window"] * has_window]
        print_table(table(headers, rows))
    if (served := snapshot.models[snapshot.served]).untrained > max(snapshot.labelled / 10, 1):
        click.echo(
            f"The first {served.untrained:,} labelled events were predicted before any label had "
            "been learned, which lowers the scores over the whole run."
        )
    if any(snapshot.join.delay_counts[1:]):
        click.echo(_delays_line(snapshot.join))
    if snapshot.drift_marks and (time := snapshot.drift_marks[-1].time):
        click.echo(f"The latest drift was found at {time_words(time)}.")
    for finding in snapshot.findings:
        click.echo(printable(finding.text))


def _delays_line(join: JoinStatus) -> str:
    within = list(itertools.accumulate(join.delay_counts))
    bounds = [f"within {duration_words(bound)}" for bound in DELAY_BOUNDS]
    bounds += [f"by more than {duration_words(DELAY_BOUNDS[-1])}"]
    half, most = (bounds[bisect.bisect_left(within, share * within[-1])] for share in (0.5, 0.99))
    age, mean = duration_words(join.age_seconds), duration_words(join.delay_seconds / within[-1])
    return f"Labels came {mean} late on average: half {half}, and 99% {most}; events wait {age}."


def _outlook_table(outlooks: dict[str, Outlook]) -> "Table":
    each = list(outlooks.values())
    rows: Rows = [
        ["latest events", *(one.events for one in each)],
        ["predicted positive", *(one.predicted_positive for one in each)],
        ["mean probability", *(one.mean_probability for one in each)],
    ]
    for name in RATIOS[:4]:
        rows += [[f"estimated {name}", *(getattr(one.estimated, name) for one in each)]]
    rows = [row for row in rows if any(cell is not None for cell in row[1:])]
    return table(["without labels", *outlooks], rows)


def table(headers: list[str], rows: Rows) -> "Table":
    """Names on the left and figures on the right. Cells are text, never markup."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    made = Table(box=box.SIMPLE_HEAD)
    for index, header in enumerate(headers):
        side: Literal["left", "right"] = "right" if index else "left"
        made.add_column(Text(printable(header)), justify=side, overflow="fold")
    for row in rows:
        made.add_row(*(Text(_cell(value)) for value in row))
    return made


def print_table(made: "Table") -> None:
    from rich.console import Console

    console = Console()
    # A pipe has no width, and a figure that is folded cannot be searched for.
    (console if console.is_terminal else Console(width=1000)).print(made)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def _non_zero(counts: dict[str, Any]) -> dict[str, Any]:
    return {name: count for name, count in counts.items() if count}
