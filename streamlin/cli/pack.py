"""`streamlin pack`."""

import time

import click
import msgspec

from streamlin.cli.options import takes
from streamlin.cli.service import service
from streamlin.settings.base import Given, build
from streamlin.settings.events import EventOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import (
    BrokerOptions,
    IntakeOptions,
    PackOptions,
    StreamOptions,
    TopicOptions,
    check_topics,
    input_topics,
)
from streamlin.settings.output import OutputOptions

OWN = (BrokerOptions, TopicOptions, PackOptions, IntakeOptions, StreamOptions)


@click.command()
@takes(*OWN, EventOptions, HttpOptions, OutputOptions)
def command(given: Given) -> None:
    """Turn JSON events into Arrow batches for `run`.

    Any number of packers share the partitions as one consumer group, and keep no state.
    """
    check_topics(given, "brokers", "topic", "packed_topic", "group")
    packing, intake = build(PackOptions, given), build(IntakeOptions, given)
    stream, events = build(StreamOptions, given), build(EventOptions, given)
    as_json = build(OutputOptions, given).json
    with service("pack", given, input_topics(given)) as (stack, status, stop, cluster, outlets):
        from streamlin.connectors.kafka.group import GroupReader
        from streamlin.connectors.kafka.reader import Subscription
        from streamlin.events.decode.decoder import Decoder
        from streamlin.service.kafka.group_loop import Member
        from streamlin.service.kafka.guard import Guard
        from streamlin.service.kafka.outputs import ROOMY_TOPIC
        from streamlin.service.kafka.pack import Packer

        outlets.open(None, stream.dead_letter_topic)
        sender = outlets.sender(str(packing.packed_topic), ROOMY_TOPIC)
        packer = Packer(sender, outlets, status, events)
        Decoder(events).objects([{"": 0}])  # Compile before the group waits for this member.
        subscription = Subscription(
            input_topics(given),
            intake.labels_topic,
            intake.until_end,
            stream.skip_gaps,
            packing.linger_seconds,
        )
        reader = stack.enter_context(GroupReader(cluster, subscription, str(stream.group)))
        guard, start = Guard(stream.max_rejected, is_new=False, label=None), time.perf_counter()
        Member(reader, outlets, guard, status, lambda: events, packer.handle).run(stop)
        seconds, reading = time.perf_counter() - start, status.read()
    packed, rejected = reading.counters["packed_events"], sum(reading.rejected.values())
    if as_json:
        click.echo(
            msgspec.json.encode({"events": packed, "rejected": rejected, "seconds": seconds})
        )
    else:
        click.echo(f"{packed:,} events and labels packed, {rejected:,} rejected ({seconds:,.1f} s)")
