"""What a Kafka loop tells the probes and the metrics."""

from streamlin.connectors.kafka.reader import Delivery
from streamlin.monitor.status import Status
from streamlin.service.kafka.intake import Taken


def report(status: Status, delivery: Delivery, taken: Taken) -> None:
    report_brokers(status, delivery.is_reachable)
    status.set_lag({(topic, number): lag for (topic, number), lag in delivery.lag.items()})
    status.count("skipped_offsets", delivery.skipped)
    status.count("repeats_dropped", taken.repeats)
    if taken.parts:
        status.saw_events()


def report_brokers(status: Status, is_reachable: bool) -> None:
    """A loop that waits out an outage is healthy, since a restart would not help."""
    status.beat()
    # A replica can answer from the model that it has, whatever becomes of the brokers.
    status.ready = is_reachable or status.role == "serve"
