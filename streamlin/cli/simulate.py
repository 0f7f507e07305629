"""`streamlin simulate`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from streamlin.cli.options import takes
from streamlin.errors import UserError
from streamlin.service.pace import paced
from streamlin.service.read_ahead import ahead
from streamlin.service.rejections import RejectionLog
from streamlin.service.signals import stop_on_signals
from streamlin.settings.base import Given, build
from streamlin.settings.files import FileOptions, PaceOptions
from streamlin.settings.kafka import BrokerOptions, TopicOptions
from streamlin.settings.pipeline import Settings
from streamlin.settings.simulate import DEFAULT_EVENTS, LengthOptions, SimulateOptions

if TYPE_CHECKING:
    from streamlin.connectors.files.rows import Records


@click.command()
@click.argument("scenario", required=False)
@click.option("--list", "listing", is_flag=True, help="Describe the scenarios.")
@takes(LengthOptions, PaceOptions, SimulateOptions, TopicOptions, BrokerOptions, FileOptions)
def command(scenario: str | None, listing: bool, given: Given) -> None:
    """Write a seeded stream to a file, a pipe or Kafka.

    SCENARIO is a name from --list, or a file of your own that `replay` can read.
    """
    from streamlin.connectors.files.rows import json_records
    from streamlin.connectors.files.write import write_events
    from streamlin.simulators.catalog import descriptions

    if listing:
        for name, description in descriptions().items():
            click.echo(f"{name:<20}{description}")
        return
    if scenario is None:
        raise UserError("name a scenario or a file: see `streamlin simulate --list`")
    output = build(SimulateOptions, given).output
    blocks = paced(_blocks(scenario, output, given), build(PaceOptions, given).rate)
    with stop_on_signals() as stop, contextlib.closing(ahead(blocks, stop=stop)) as blocks:
        if output is None and given.keys() & {"brokers", "topic"}:
            from streamlin.connectors.kafka.produce import produce

            produce(given, map(json_records, blocks), stop)
            return
        try:
            write_events(blocks, output)
        except BrokenPipeError:  # The reader has all that it wants, as `head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _blocks(scenario: str, output: str | None, given: Given) -> Iterator["Records"]:
    from streamlin.simulators.catalog import SCENARIOS, first, stream

    pace, events = build(PaceOptions, given), build(LengthOptions, given).events
    is_path = scenario == "-" or os.path.isfile(scenario) or os.sep in scenario
    if scenario in SCENARIOS or not is_path:
        return stream(scenario, pace.seed, events or (None if pace.rate else DEFAULT_EVENTS))

    from streamlin.connectors.files.inputs import Input
    from streamlin.connectors.files.write import check_output
    from streamlin.service.files.feed import Feed

    feed = Feed([Input(scenario, build(FileOptions, given), Settings.of({}), typed=False)])
    check_output(output, [scenario], "--output")

    def records() -> Iterator["Records"]:
        rejections = RejectionLog()
        for chunk in feed.chunks():
            rejections.note(chunk.bad, feed.place)
            yield chunk.records

    return first(records(), events) if events else records()
