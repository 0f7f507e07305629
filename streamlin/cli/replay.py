"""`streamlin replay`."""

import contextlib
import logging
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamlin.cli.options import takes
from streamlin.cli.progress import progress_bar
from streamlin.cli.summary import print_summary, print_table, table
from streamlin.errors import UserError
from streamlin.service.signals import stop_on_signals
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.files import FileOptions, PaceOptions, PredictionOptions, ReplayOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS, Settings
from streamlin.settings.state import StateOptions

if TYPE_CHECKING:
    from streamlin.service.files.replay import Epoch, Replay

OWN = (FileOptions, PredictionOptions, ReplayOptions, PaceOptions, MisreadOptions)

log = logging.getLogger(__name__)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@takes(*GROUPS, *OWN, StateOptions, HttpOptions, OutputOptions)
def command(files: tuple[str, ...], given: Given) -> None:
    """Test-then-train over files.

    Each event is predicted, counted and then learned. A FILE is CSV, TSV, JSON Lines, a JSON
    array, Parquet or Arrow, and may be compressed; - is standard input.
    """
    as_json = build(OutputOptions, given).json
    piped = build(PredictionOptions, given).predictions == "-"
    with contextlib.ExitStack() as stack:
        replay = _open(stack, files, given)
        start = time.perf_counter()
        with progress_bar(replay.feed, hidden=piped) as show:
            replay.watchers.append(lambda epoch, records: show(records, epoch.number))
            epochs = replay.run()
        seconds, snapshot = time.perf_counter() - start, replay.pipeline.snapshot()
        stopped = replay.stop.is_set()
    if not piped:
        many = replay.options.epochs > 1
        print_summary(snapshot, seconds, as_json, **({"epochs": _listed(epochs)} if many else {}))
        if many and not as_json:
            _print_epochs(epochs, list(snapshot.models))
    if stopped and not (snapshot.labelled and (replay.pace.rate or "-" in files)):
        log.warning("stopped before the end of %s", replay.feed.names)
        sys.exit(1)


def _open(stack: contextlib.ExitStack, files: tuple[str, ...], given: Given) -> "Replay":
    """Everything that the replay needs, each part closed by `stack`."""
    reading, options = build(FileOptions, given), build(ReplayOptions, given)
    pace, state = build(PaceOptions, given), build(StateOptions, given)
    http, output = build(HttpOptions, given), build(PredictionOptions, given).predictions

    from streamlin.connectors.files.inputs import Input
    from streamlin.connectors.files.predictions import predictions_file
    from streamlin.connectors.files.write import COMPRESSORS, check_output
    from streamlin.monitor.status import Status
    from streamlin.pipeline import Pipeline
    from streamlin.service.files.feed import Feed
    from streamlin.service.files.replay import Replay
    from streamlin.service.files.resume import Bookmark
    from streamlin.service.misread import MisreadCheck
    from streamlin.state.store import Store

    if state.state:
        if output and Path(output).suffix.lower() in COMPRESSORS:
            raise UserError("--predictions: a compressed file cannot be resumed, as --state needs")
        store = stack.enter_context(Store(state.state))
        pipeline, sources = store.open(given)
    else:
        pipeline = Pipeline(Settings.of(given))
    feed = Feed([Input(path, reading, pipeline.settings) for path in files])
    check_output(output, files, "--predictions")
    check_output(options.report, files, "--report")
    if options.epochs > 1:
        for source in feed.inputs:
            source.keep()
    status = Status("replay")
    status.attach(pipeline)
    if http.port is not None:
        from streamlin.monitor.server import serving

        log.info("dashboard at %s/", stack.enter_context(serving(status, http)))
        pipeline.warm_up()
    check = MisreadCheck(
        pipeline.settings.flat(),
        build(MisreadOptions, given).max_rejected,
        pipeline,
        is_live=False,
        is_saved=bool(state.state),
    )
    stop = stack.enter_context(stop_on_signals())
    replay = Replay(pipeline, feed, options, pace, status, stop, check)
    if state.state:
        replay.bookmark = Bookmark(store, pipeline, sources, feed, state.checkpoint_seconds)
    if output:
        kept = replay.bookmark.kept_bytes(output) if replay.bookmark else 0
        replay.predictions = stack.enter_context(predictions_file(output, kept))
    if report := options.report:
        from streamlin.monitor.report import Recorder

        recorder = Recorder(status)
        replay.watchers.append(lambda epoch, _: recorder.sample() if epoch.number == 1 else None)
        stack.push(lambda failure, *_: None if failure else recorder.write(report))
    status.ready = True
    return replay


def _listed(epochs: list["Epoch"]) -> list[dict[str, Any]]:
    return [
        {
            "epoch": epoch.number,
            "kind": "test-then-train" if epoch.number == 1 else "training",
            "labelled": epoch.labelled,
            "mistakes": dict(epoch.mistakes),
        }
        for epoch in epochs
    ]


def _print_epochs(epochs: list["Epoch"], models: list[str]) -> None:
    rows = [
        [
            f"{epoch.number}: {'test-then-train' if epoch.number == 1 else 'training'} error",
            *(epoch.mistakes[name] / epoch.labelled if epoch.labelled else None for name in models),
        ]
        for epoch in epochs
    ]
    click.echo("The figures above are those of the first pass, which had not seen its events.")
    print_table(table(["pass", *models], rows))
