"""`streamlin run`."""

import click

from streamlin.cli.options import takes
from streamlin.cli.summary import print_summary
from streamlin.service.kafka.startup import started
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import (
    AnswerOptions,
    BrokerOptions,
    IntakeOptions,
    StreamOptions,
    check_topics,
)
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS
from streamlin.settings.registry import RegistryOptions
from streamlin.settings.state import StateOptions

OWN = (BrokerOptions, StreamOptions, IntakeOptions, AnswerOptions, MisreadOptions)


@click.command()
@takes(*OWN, RegistryOptions, AuditOptions, *GROUPS, StateOptions, HttpOptions, OutputOptions)
def command(given: Given) -> None:
    """Learn from Kafka topics.

    Each event is predicted, counted and then learned, exactly once however often the process
    is stopped or killed.
    """
    check_topics(given, "brokers", "topic")
    as_json = build(OutputOptions, given).json
    with started("run", given) as service:
        from streamlin.service.kafka.run import learn

        pipeline, seconds, skipped = learn(service)
    this_run = pipeline.snapshot(this_run=True)
    print_summary(pipeline.snapshot(), seconds, as_json, this_run, skipped_offsets=skipped)
