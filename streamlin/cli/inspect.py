"""`streamlin inspect`."""

import json
from typing import Any

import click

from streamlin.cli.options import takes
from streamlin.cli.summary import counts_line, print_json, print_scores, print_table, summary, table
from streamlin.scoring.notices import threshold_words
from streamlin.scoring.snapshot import Curves
from streamlin.service.rejections import printable
from streamlin.settings.base import Given, build, flag_name
from streamlin.settings.files import InspectOptions, SavedOptions
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import Settings


@click.command()
@takes(SavedOptions, InspectOptions, OutputOptions)
def command(given: Given) -> None:
    """Show a saved model: settings, offsets, scores, thresholds and strongest weights."""
    count, as_json = build(InspectOptions, given).top, build(OutputOptions, given).json

    from streamlin.state.store import load

    pipeline, sources = load(build(SavedOptions, given).state)
    snapshot, settings = pipeline.snapshot(), pipeline.settings.flat()
    weights, curves = pipeline.strongest(count), pipeline.curves()
    offsets = sources.get("kafka", {}).get("offsets", [])
    files = sources.get("files", {}).get("positions", [])
    if as_json:
        saved = {"settings": settings, "offsets": offsets, "files": files, "weights": weights}
        print_json(summary(snapshot) | saved | {"thresholds": curves.choices if curves else {}})
        return
    _print_settings(settings)
    if offsets:
        rows = [[entry["topic"], entry["partition"], entry["offset"]] for entry in offsets]
        print_table(table(["topic", "partition", "next offset"], rows))
    if files:
        rows = [[f["path"], f"{f['unit']} {f['done']:,}", _yes(f["finished"])] for f in files]
        print_table(table(["file", "learned up to", "finished"], rows))
    click.echo(counts_line(snapshot))
    print_scores(snapshot)
    if curves and curves.choices:
        _print_thresholds(curves)
    if weights:
        classes = ["class"] if settings["multiclass"] else []
        rows = [[one.feature, *[one.label] * len(classes), one.weight] for one in weights]
        heading = f"strongest in {settings['model'][0]}"
        print_table(table([heading, *classes, "weight"], rows))


def _print_settings(settings: dict[str, Any]) -> None:
    defaults, always = Settings.of({}).flat(), ("label", "model", "basis", "schedule")
    click.echo("Settings (the others have their defaults; --json lists all):")
    for name, value in settings.items():
        if name in always or value != defaults[name]:
            click.echo(printable(f"  {flag_name(name)} {json.dumps(value, ensure_ascii=False)}"))


def _print_thresholds(curves: Curves) -> None:
    click.echo(
        f"What each rule would choose on the latest {curves.labelled:,} labelled events, "
        f"{curves.positives:,} of them positive:"
    )
    rows = [
        [rule, threshold_words(at.threshold), at.precision, at.recall, at.f1, at.predicted_positive]
        for rule, at in sorted(curves.choices.items(), key=lambda item: item[1].threshold)
    ]
    headers = ["--threshold", "threshold", "precision", "recall", "f1", "predicted positive"]
    print_table(table(headers, rows))


def _yes(value: bool) -> str:
    return "yes" if value else "no"
