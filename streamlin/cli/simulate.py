"""`streamlin simulate`."""

import click

from streamlin.cli.options import takes
from streamlin.errors import UserError
from streamlin.settings.base import Given
from streamlin.settings.files import FileOptions, PaceOptions
from streamlin.settings.kafka import BrokerOptions, TopicOptions
from streamlin.settings.simulate import LengthOptions, SimulateOptions


@click.command()
@click.argument("scenario", required=False)
@click.option("--list", "listing", is_flag=True, help="Describe the scenarios.")
@takes(LengthOptions, PaceOptions, SimulateOptions, TopicOptions, BrokerOptions, FileOptions)
def simulate_command(scenario: str | None, listing: bool, given: Given) -> None:
    """Write a seeded stream to a file, a pipe or Kafka.

    SCENARIO is a name from --list, or a file of your own that `replay` can read.
    """
    from streamlin.service.simulate import simulate
    from streamlin.simulators.catalog import descriptions

    if listing:
        for name, description in descriptions().items():
            click.echo(f"{name:<20}{description}")
        return
    if scenario is None:
        raise UserError("name a scenario or a file: see `streamlin simulate --list`")
    simulate(scenario, given)
