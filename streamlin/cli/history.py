"""`streamlin history`."""

from datetime import UTC, datetime
from pathlib import Path

import click
import msgspec

from streamlin.cli.options import takes
from streamlin.cli.summary import print_json, print_table, table
from streamlin.errors import UserError
from streamlin.settings.base import Given, build
from streamlin.settings.files import SavedOptions
from streamlin.settings.output import OutputOptions
from streamlin.state.folder import has_checkpoint
from streamlin.state.history import History

SHOWN = ("precision", "recall", "f1", "roc_auc", "log_loss")


@click.command()
@takes(SavedOptions, OutputOptions)
def command(given: Given) -> None:
    """List a state's snapshots, oldest first, with the scores of their windows."""
    folder = Path(build(SavedOptions, given).state)
    if not has_checkpoint(folder):
        raise UserError(f"there is no checkpoint in {folder}")
    history = History(folder)
    snapshots = history.snapshots()
    times = [datetime.fromtimestamp(snapshot.time, UTC) for snapshot in snapshots]
    if build(OutputOptions, given).json:
        listed = [
            msgspec.structs.asdict(snapshot) | {"time": time.isoformat(timespec="milliseconds")}
            for snapshot, time in zip(snapshots, times, strict=True)
        ]
        for one in listed:
            del one["model_files"]
        print_json({"snapshots": listed, "bytes": history.size_bytes()})
    elif not snapshots:
        click.echo("No snapshot yet: one is taken at the next start, and hourly while it runs.")
    else:
        rows = []
        for snapshot, time in zip(snapshots, times, strict=True):
            served, scores = next(iter(snapshot.models.items()))
            facts = [f"{time:%Y-%m-%dT%H:%M:%SZ}", snapshot.reason, snapshot.labelled, served]
            rows.append([str(snapshot.id), *facts, *(scores[name] for name in SHOWN)])
        headers = ["id", "time", "reason", "labelled", "served"]
        print_table(table([*headers, *(name.replace("_", " ") for name in SHOWN)], rows))
        click.echo(f"The snapshots take {history.size_bytes() / 1e6:,.1f} MB.")
