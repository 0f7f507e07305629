"""`streamlin predict`."""

import time

import click

from streamlin.cli.options import takes
from streamlin.cli.progress import progress_bar
from streamlin.cli.summary import print_predicted
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.files import FileOptions, PredictionOptions, SavedOptions
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS

USED = {"label", "id", "time", "time_format", "dates", "event_path", "void_label", "ignore"}
USED |= {"model", "threshold", "segment", "compare"}
UNUSED = {name for group in GROUPS for name in group.__struct_fields__} - USED
"""Still accepted, as a script may give `replay` and `predict` the same options."""


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@takes(
    SavedOptions,
    PredictionOptions,
    OutputOptions,
    FileOptions,
    MisreadOptions,
    AuditOptions,
    *GROUPS,
    unlisted=UNUSED,
)
def predict_command(files: tuple[str, ...], given: Given) -> None:
    """Score files with a saved model, and learn nothing.

    Predictions go to standard output as CSV. With --predictions or --json a summary does, which
    has scores if the events have labels. The model's saved settings apply.
    """
    as_json = build(OutputOptions, given).json
    output = build(PredictionOptions, given).predictions or (None if as_json else "-")

    from streamlin.service.files.predict import FileScorer

    scorer = FileScorer(files, output, given)
    start = time.perf_counter()
    with progress_bar(scorer.feed, hidden=output == "-") as show:
        scored = scorer.run(show)
    if output != "-":
        print_predicted(scored, time.perf_counter() - start, as_json)
