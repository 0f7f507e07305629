"""What a Kafka loop tells the probes, the metrics and the page."""

import logging
import time

from streamlin.connectors.kafka.reader import Delivery
from streamlin.monitor.status import Status
from streamlin.service.kafka.intake import Taken

log = logging.getLogger(__name__)

REGISTRY_WAIT = "the schema registry does not answer"
MISREAD_DOUBT = "the offsets are held back until it is clear whether the stream is misread"
RIVALS_SECONDS = 600.0
"""How long a sign of two learners is remembered."""


def report(status: Status, delivery: Delivery, taken: Taken) -> None:
    report_wait(status, REGISTRY_WAIT if taken.is_waiting else delivery.fault)
    status.set_lag({(topic, number): lag for (topic, number), lag in delivery.lag.items()})
    status.count("skipped_offsets", taken.skipped)
    status.count("repeats_dropped", taken.repeats)
    if taken.parts:
        status.saw_events()


def report_wait(status: Status, cause: str | None) -> None:
    """A loop that waits out an outage is healthy, since a restart would not help."""
    status.beat()
    status.trouble("brokers", cause and f"reading waits: {cause}")
    # A replica can answer from the model that it has, whatever becomes of the brokers.
    status.ready = not cause or status.role == "serve"


def report_doubt(status: Status, is_in_doubt: bool) -> None:
    status.trouble("misread", MISREAD_DOUBT if is_in_doubt else None)


class RivalWarning:
    """Says, now and then, that two learners publish to one model topic."""

    def __init__(self, status: Status, topic: str) -> None:
        self._status, self._said_at = status, -RIVALS_SECONDS
        self._words = (
            f"two learners have published to {topic}. If both still run, replicas flip between "
            "their models: give each its own --model-topic"
        )

    def note(self, has_rivals: bool) -> None:
        if time.monotonic() - self._said_at >= RIVALS_SECONDS:
            self._status.trouble("learners", self._words if has_rivals else None)
            if has_rivals:
                log.warning("%s", self._words)
                self._said_at = time.monotonic()
