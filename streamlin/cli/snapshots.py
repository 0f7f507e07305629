"""The commands that work on a state's snapshots: `history` and `rollback`."""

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
from streamlin.settings.rollback import RollbackOptions
from streamlin.state.folder import has_checkpoint
from streamlin.state.history import History

SHOWN = ("precision", "recall", "f1", "roc_auc", "log_loss")


@click.command()
@takes(SavedOptions, OutputOptions)
def history_command(given: Given) -> None:
    """List a state's snapshots, oldest first, with the scores of their windows."""
    folder = Path(build(SavedOptions, given).state)
    if not has_checkpoint(folder):
        raise UserError(f"there is no checkpoint in {folder}")
    snapshots, size_bytes = History(folder).snapshots(), History(folder).size_bytes()
    times = [datetime.fromtimestamp(snapshot.time, UTC) for snapshot in snapshots]
    if build(OutputOptions, given).json:
        listed = [
            msgspec.structs.asdict(snapshot) | {"time": time.isoformat(timespec="milliseconds")}
            for snapshot, time in zip(snapshots, times, strict=True)
        ]
        for one in listed:
            del one["model_files"]
        print_json({"snapshots": listed, "bytes": size_bytes})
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
        if any(row[-len(SHOWN) :] == [None] * len(SHOWN) for row in rows if row[3]):
            click.echo("A model that --guard or a rollback had just put back has no scores.")
        click.echo(f"The snapshots take {size_bytes / 1e6:,.1f} MB.")


@click.command()
@takes(SavedOptions, RollbackOptions)
def rollback_command(given: Given) -> None:
    """Put the models back to a snapshot, also beside a running service.

    Offsets, waiting events and counts stay, so what came since is not learned again. A snapshot
    is taken first, so the rollback can itself be undone.
    """
    folder, options = Path(build(SavedOptions, given).state), build(RollbackOptions, given)
    snapshot = History(folder).find(options.target())

    from streamlin.state.requests import ask
    from streamlin.state.rollback import Rollback

    click.echo(ask(folder, Rollback(snapshot.id, options.rewind)))
