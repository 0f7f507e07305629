"""`streamlin serve`."""

import click

from streamlin.cli.options import takes
from streamlin.service.kafka.startup import started
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given
from streamlin.settings.events import MisreadOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import AnswerOptions, BrokerOptions, StreamOptions, check_topics
from streamlin.settings.registry import RegistryOptions

OWN = (BrokerOptions, AnswerOptions, StreamOptions, MisreadOptions)


@click.command()
@takes(*OWN, RegistryOptions, AuditOptions, HttpOptions)
def command(given: Given) -> None:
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
