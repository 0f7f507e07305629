"""`streamlin serve`."""

from concurrent.futures import ThreadPoolExecutor

import click

from streamlin.cli.options import takes
from streamlin.cli.service import service
from streamlin.settings.base import Given, build
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import (
    AnswerOptions,
    BrokerOptions,
    StreamOptions,
    TopicOptions,
    check_topics,
    input_topics,
)

WAIT_SECONDS = 0.1


@click.command()
@takes(BrokerOptions, AnswerOptions, TopicOptions, StreamOptions, HttpOptions)
def command(given: Given) -> None:
    """Answer from the model that `run` publishes.

    A replica answers POST /predict. With --topic, --group and --predictions-topic it also scores
    its share of a stream.
    """
    check_topics(given, "brokers", "model_topic")
    answers, stream = build(AnswerOptions, given), build(StreamOptions, given)
    if topics := input_topics(given):
        check_topics(given, "group", "predictions_topic")
    elif answers.predictions_topic:
        check_topics(given, "topic")
    with service("serve", given, topics) as (stack, status, stop, cluster, outlets):
        from streamlin.connectors.kafka.group import GroupReader
        from streamlin.connectors.kafka.reader import Subscription
        from streamlin.service.kafka.group_loop import Member
        from streamlin.service.kafka.guard import Guard
        from streamlin.service.kafka.serve import Replica

        replica, pool = Replica(status, outlets), stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(stop.set)
        following = pool.submit(replica.follow, cluster, str(answers.model_topic), stop, not topics)
        following.add_done_callback(lambda _: stop.set())
        while topics and not status.served and not stop.wait(WAIT_SECONDS):
            pass
        if topics and not stop.is_set():
            outlets.open(answers.predictions_topic, stream.dead_letter_topic)
            subscription = Subscription(topics, skip_gaps=stream.skip_gaps)
            reader = stack.enter_context(GroupReader(cluster, subscription, str(stream.group)))
            guard = Guard(stream.max_rejected, is_new=False, label=None)
            Member(reader, outlets, guard, status, replica.options, replica.handle).run(stop)
        following.result()
