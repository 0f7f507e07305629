"""`streamlin pack`."""

import click
import msgspec

from streamlin.cli.options import takes
from streamlin.service.kafka.startup import started
from streamlin.settings.base import Given, build
from streamlin.settings.events import EventOptions, MisreadOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import (
    BrokerOptions,
    IntakeOptions,
    PackOptions,
    StreamOptions,
    check_topics,
)
from streamlin.settings.output import OutputOptions
from streamlin.settings.registry import RegistryOptions

OWN = (BrokerOptions, StreamOptions, PackOptions, IntakeOptions, MisreadOptions)


@click.command()
@takes(*OWN, RegistryOptions, EventOptions, HttpOptions, OutputOptions)
def command(given: Given) -> None:
    """Turn events into Arrow batches for `run`.

    Any number of packers share the partitions as one consumer group, and keep no state.
    """
    check_topics(given, "brokers", "topic", "packed_topic", "group")
    as_json = build(OutputOptions, given).json
    with started("pack", given) as service:
        from streamlin.service.kafka.pack import pack

        events, rejected, seconds = outcome = pack(service)
    if as_json:
        click.echo(msgspec.json.encode(outcome._asdict()))
    else:
        click.echo(f"{events:,} events and labels packed, {rejected:,} rejected ({seconds:,.1f} s)")
