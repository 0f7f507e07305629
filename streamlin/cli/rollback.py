"""`streamlin rollback`."""

from pathlib import Path

import click

from streamlin.cli.options import takes
from streamlin.settings.base import Given, build
from streamlin.settings.files import SavedOptions
from streamlin.settings.rollback import RollbackOptions
from streamlin.state.history import History


@click.command()
@takes(SavedOptions, RollbackOptions)
def command(given: Given) -> None:
    """Put the models back to a snapshot, also beside a running service.

    Offsets, waiting events and counts stay, so what came since is not learned again. A snapshot
    is taken first, so the rollback can itself be undone.
    """
    folder, options = Path(build(SavedOptions, given).state), build(RollbackOptions, given)
    snapshot = History(folder).find(options.target())

    from streamlin.state.requests import ask
    from streamlin.state.rollback import Rollback

    click.echo(ask(folder, Rollback(snapshot.id, options.rewind)))
