"""`streamlin inspect`."""

import json
from typing import TYPE_CHECKING, Any

import click

from streamlin.cli.options import flags_of, takes
from streamlin.cli.summary import counts_line, print_json, print_scores, print_table, summary, table
from streamlin.findings import printable
from streamlin.scoring.notices import FEW_POSITIVES
from streamlin.scoring.snapshot import Curves
from streamlin.scoring.words import threshold_words
from streamlin.settings.base import Given, build, flag_name
from streamlin.settings.files import InspectOptions, SavedOptions
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS, Settings

if TYPE_CHECKING:
    from streamlin.pipeline.predictor import Curve

SHOWN_POINTS = 5


@click.command()
@takes(SavedOptions, InspectOptions, OutputOptions)
def inspect_command(given: Given) -> None:
    """Show a saved model: settings, offsets, scores, thresholds, fields and weights."""
    count, as_json = build(InspectOptions, given).top, build(OutputOptions, given).json

    from streamlin.state.store import load

    pipeline, sources = load(build(SavedOptions, given).state)
    snapshot, settings = pipeline.snapshot(), pipeline.settings.flat()
    fields = pipeline.strongest_fields(count)
    weights, biases = pipeline.strongest(count), pipeline.biases()
    curves, by_threshold = pipeline.learned_curves(count), pipeline.curves()
    offsets = sources.get("kafka", {}).get("offsets", [])
    files = sources.get("files", {}).get("positions", [])
    if as_json:
        saved = {"settings": settings, "offsets": offsets, "files": files, "weights": weights}
        choices = by_threshold.choices if by_threshold else {}
        learned = {"bias": biases, "curves": curves, "thresholds": choices}
        print_json(summary(snapshot) | saved | learned | {"strongest_fields": fields})
        return
    _print_settings(settings)
    if offsets:
        rows = [[entry["topic"], entry["partition"], entry["offset"]] for entry in offsets]
        print_table(table(["topic", "partition", "next offset"], rows))
    if files:
        rows = [
            [f["path"], f"{f['unit']} {f['done']:,}", "yes" if f["finished"] else "no"]
            for f in files
        ]
        print_table(table(["file", "learned up to", "finished"], rows))
    click.echo(counts_line(snapshot))
    print_scores(snapshot)
    if by_threshold and by_threshold.choices:
        _print_thresholds(by_threshold)
    classes = ["class"] if snapshot.multiclass else []
    if fields:
        rows = [[one.field, one.effect] for one in fields]
        print_table(table([f"strongest fields in {snapshot.served}", "moves the margin by"], rows))
    if weights:
        rows = [[one.feature, *[one.label] * len(classes), one.weight] for one in weights + biases]
        print_table(table(["largest weights", *classes, "weight"], rows))
    if curves:
        click.echo("What each number adds to the margin, as VALUE: AMOUNT from low values to high:")
        rows = [[one.feature, *[one.label] * len(classes), *_points(one)] for one in curves]
        print_table(table(["number", *classes, *[""] * SHOWN_POINTS], rows))


def _points(curve: "Curve") -> list[str]:
    last = len(curve.values) - 1
    places = sorted({round(step * last / (SHOWN_POINTS - 1)) for step in range(SHOWN_POINTS)})
    return [f"{curve.values[at]:.4g}: {curve.effects[at]:+.2f}" for at in places]


def _print_settings(settings: dict[str, Any]) -> None:
    defaults, always, flags = Settings.of({}).flat(), ("label", "model"), flags_of(*GROUPS)
    click.echo("Settings (the others have their defaults; --json lists all):")
    for name, value in settings.items():
        if name in always or value != defaults[name]:
            key = flag_name(name) if name in flags else f"{name} ="
            click.echo(printable(f"  {key} {json.dumps(value, ensure_ascii=False)}"))


def _print_thresholds(curves: Curves) -> None:
    click.echo(
        f"What each rule would choose on the latest {curves.labelled:,} labelled events, "
        f"{curves.positives:,} of them positive:"
    )
    has_few = curves.positives < FEW_POSITIVES
    rows = [
        [
            *(rule, threshold_words(at.threshold), at.precision, at.recall, at.f1),
            *["{:.2f}-{:.2f}".format(*at.intervals["f1"])] * has_few,
            at.predicted_positive,
        ]
        for rule, at in sorted(curves.choices.items(), key=lambda item: item[1].threshold)
    ]
    scores = ["precision", "recall", "f1", *["95% interval of f1"] * has_few]
    print_table(table(["--threshold", "threshold", *scores, "predicted positive"], rows))
