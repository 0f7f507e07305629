"""`streamlin predict`."""

import contextlib
import time

import click

from streamlin.cli.options import takes
from streamlin.cli.progress import progress_bar
from streamlin.cli.summary import print_predicted
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.files import FileOptions, PredictionOptions, SavedOptions
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@takes(SavedOptions, PredictionOptions, OutputOptions, FileOptions, MisreadOptions, *GROUPS)
def command(files: tuple[str, ...], given: Given) -> None:
    """Score files with a saved model, and learn nothing.

    Predictions go to standard output as CSV. With --predictions or --json a summary does, which
    has scores if the events have labels. The model's saved settings apply.
    """
    reading, as_json = build(FileOptions, given), build(OutputOptions, given).json
    output = build(PredictionOptions, given).predictions or (None if as_json else "-")

    from streamlin.connectors.files.inputs import Input
    from streamlin.connectors.files.predictions import predictions_file
    from streamlin.connectors.files.write import check_outputs
    from streamlin.service.files.feed import Feed
    from streamlin.service.files.predict import score_files
    from streamlin.service.misread import MisreadCheck
    from streamlin.state.store import load

    pipeline, _ = load(build(SavedOptions, given).state, given)
    feed = Feed([Input(path, reading, pipeline.settings) for path in files])
    check_outputs(
        {"--predictions": output}, files, {**given, "state": build(SavedOptions, given).state}
    )
    max_rejected = build(MisreadOptions, given).max_rejected
    check = MisreadCheck(pipeline.settings.flat(), max_rejected, is_live=False, given=given)
    start = time.perf_counter()
    with (
        predictions_file(output) if output else contextlib.nullcontext() as file,
        progress_bar(feed, hidden=output == "-") as show,
    ):
        scored = score_files(pipeline, feed, check, file, show)
    if output != "-":
        print_predicted(scored, time.perf_counter() - start, as_json)
