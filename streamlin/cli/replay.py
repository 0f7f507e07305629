"""`streamlin replay`."""

import contextlib
import logging
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from streamlin.cli.options import takes
from streamlin.cli.progress import progress_bar
from streamlin.cli.summary import print_summary, print_table, table
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.files import FileOptions, PaceOptions, PredictionOptions, ReplayOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.join import DelayOptions
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS
from streamlin.settings.state import StateOptions

if TYPE_CHECKING:
    from streamlin.service.files.replay import Epoch

OWN = (FileOptions, PredictionOptions, ReplayOptions, PaceOptions, MisreadOptions, AuditOptions)

log = logging.getLogger(__name__)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@takes(*GROUPS, DelayOptions, *OWN, StateOptions, HttpOptions, OutputOptions)
def replay_command(files: tuple[str, ...], given: Given) -> None:
    """Test-then-train over files.

    Each event is predicted, counted and then learned. A FILE is CSV, TSV, JSON Lines, a JSON
    array, Parquet, Arrow, Avro, ARFF or LIBSVM, and may be compressed; - is standard input.
    """
    as_json = build(OutputOptions, given).json
    piped = build(PredictionOptions, given).predictions == "-"

    from streamlin.service.files.opening import open_replay

    with contextlib.ExitStack() as stack:
        replay = open_replay(stack, files, given)
        if report := replay.options.report:
            from streamlin.monitor.report import Recorder

            recorder = Recorder(replay.status)
            replay.watchers.append(lambda *_: recorder.sample())
        start = time.perf_counter()
        with progress_bar(replay.feed, hidden=piped) as show:
            replay.watchers.append(lambda epoch, records: show(records, epoch.number))
            epochs = replay.run()
        seconds, snapshot = time.perf_counter() - start, replay.pipeline.snapshot()
        stopped = replay.stop.is_set()
    if not piped:
        many = replay.options.epochs > 1
        extra = {"epochs": _listed(epochs)} if many else {}
        print_summary(snapshot, seconds, as_json, replay.pipeline.snapshot(this_run=True), **extra)
        if many and not as_json:
            _print_epochs(epochs, list(snapshot.models))
    if report:  # After the summary, which a full disk must not cost.
        recorder.write(report)
    if stopped and not (snapshot.labelled and (replay.pace.rate or "-" in files)):
        log.warning("stopped before the end of %s", replay.feed.names)
        sys.exit(1)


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
