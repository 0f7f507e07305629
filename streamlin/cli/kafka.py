"""The commands that work on Kafka: `run`, `pack` and `serve`."""

import click

from streamlin.cli.options import takes
from streamlin.cli.summary import print_json, print_summary
from streamlin.service.kafka.startup import started
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given, build
from streamlin.settings.events import EventOptions, MisreadOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import (
    AnswerOptions,
    BrokerOptions,
    IntakeOptions,
    PackOptions,
    StreamOptions,
    check_topics,
)
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS
from streamlin.settings.registry import RegistryOptions
from streamlin.settings.state import StateOptions

SHARED = (BrokerOptions, StreamOptions, MisreadOptions, RegistryOptions, HttpOptions)


@click.command()
@takes(*SHARED, IntakeOptions, AnswerOptions, AuditOptions, *GROUPS, StateOptions, OutputOptions)
def run_command(given: Given) -> None:
    """Learn from Kafka topics.

    Each event is predicted, counted and then learned, exactly once however often the process
    is stopped or killed.
    """
    check_topics(given, "brokers", "topic")
    as_json = build(OutputOptions, given).json
    with started("run", given) as service:
        from streamlin.service.kafka.run import learn

        pipeline, this_run, seconds, skipped = learn(service)
    print_summary(pipeline.snapshot(), seconds, as_json, this_run, skipped_offsets=skipped)


@click.command()
@takes(*SHARED, PackOptions, IntakeOptions, EventOptions, OutputOptions)
def pack_command(given: Given) -> None:
    """Turn events into Arrow batches for `run`.

    Any number of packers share the partitions as one consumer group, and keep no state.
    """
    check_topics(given, "brokers", "topic", "packed_topic", "group")
    as_json = build(OutputOptions, given).json
    with started("pack", given) as service:
        from streamlin.service.kafka.pack import pack

        events, rejected, seconds = outcome = pack(service)
    if as_json:
        print_json(outcome._asdict())
    else:
        click.echo(f"{events:,} events and labels packed, {rejected:,} rejected ({seconds:,.1f} s)")


@click.command()
@takes(*SHARED, AnswerOptions, AuditOptions)
def serve_command(given: Given) -> None:
    """Answer from the model that `run` publishes.

    A replica answers POST /predict. With --topic, --group and --predictions-topic it also scores
    its share of a stream.
    """
    check_topics(given, "brokers", "model_topic")
    if given.get("topic") or given.get("predictions_topic"):
        check_topics(given, "topic", "group", "predictions_topic")
    with started("serve", given) as service:
        from streamlin.service.kafka.serve import serve

        serve(service)
