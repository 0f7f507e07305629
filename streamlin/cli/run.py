"""`streamlin run`."""

import contextlib
import logging
import time
from typing import TYPE_CHECKING

import click

from streamlin.cli.options import takes
from streamlin.cli.service import Service, service
from streamlin.cli.summary import print_summary
from streamlin.settings.base import Given, build
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import (
    AnswerOptions,
    BrokerOptions,
    IntakeOptions,
    StreamOptions,
    TopicOptions,
    check_topics,
    input_topics,
)
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS
from streamlin.settings.state import StateOptions

if TYPE_CHECKING:
    from streamlin.service.kafka.run import LearnerLoop

OWN = (BrokerOptions, TopicOptions, IntakeOptions, AnswerOptions, StreamOptions)
DEFAULT_STATE = "streamlin-state"

log = logging.getLogger(__name__)


@click.command()
@takes(*OWN, *GROUPS, StateOptions, HttpOptions, OutputOptions)
def command(given: Given) -> None:
    """Learn from a Kafka topic.

    Each event is predicted, counted and then learned, exactly once however often the process
    is stopped or killed. A new state starts from the earliest offset.
    """
    check_topics(given, "brokers", "topic")
    as_json = build(OutputOptions, given).json
    with service("run", given, input_topics(given)) as running:
        learner = _open(running, given)
        start = time.perf_counter()
        learner.run(running.stop)
        seconds = time.perf_counter() - start
    skipped = learner.progress.skipped_offsets
    print_summary(learner.pipeline.snapshot(), seconds, as_json, skipped_offsets=skipped)


def _open(running: Service, given: Given) -> "LearnerLoop":
    state, stream = build(StateOptions, given), build(StreamOptions, given)
    intake, answers = build(IntakeOptions, given), build(AnswerOptions, given)

    from streamlin.connectors.kafka.models import TOPIC_CONFIG
    from streamlin.connectors.kafka.reader import Subscription, TopicReader
    from streamlin.connectors.kafka.sender import Sender
    from streamlin.service.kafka.guard import Guard
    from streamlin.service.kafka.offsets import Progress
    from streamlin.service.kafka.run import LearnerLoop
    from streamlin.state.checkpoint import dumps
    from streamlin.state.store import Store

    stack, status, stop, cluster, outlets = running
    # Closed after the store, whose last write may still publish.
    model_senders = stack.enter_context(contextlib.ExitStack())
    store = stack.enter_context(Store(state.state or DEFAULT_STATE))
    pipeline, sources = store.open(given)
    progress, snapshot, model_sender = Progress(sources), pipeline.snapshot(), None
    pipeline.warm_up()
    status.attach(pipeline)
    if answers.model_topic:
        dumps(pipeline)  # Refuses now a model that could never be published.
        sender = Sender(cluster, answers.model_topic, stop, TOPIC_CONFIG)
        model_sender = model_senders.enter_context(sender)
    outlets.open(answers.predictions_topic, stream.dead_letter_topic)
    subscription = Subscription(
        input_topics(given), intake.labels_topic, intake.until_end, stream.skip_gaps
    )
    reader = stack.enter_context(TopicReader(cluster, subscription, progress.offsets))
    awaits_label = not (pipeline.labels_seen or intake.labels_topic or snapshot.pending)
    label = pipeline.settings.events.label if awaits_label else None
    log.info("reading %s, after %d events", " and ".join(subscription.topics), snapshot.events)
    return LearnerLoop(
        pipeline,
        store,
        progress,
        cluster,
        reader,
        outlets,
        Guard(stream.max_rejected, is_new=not snapshot.events, label=label),
        status,
        stream.group or f"streamlin-{subscription.topics[0]}",
        state.checkpoint_seconds,
        model_sender,
    )
