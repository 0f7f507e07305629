"""What `run`, `pack` and `serve` do before their loops start. Its own imports are all quick."""

import contextlib
import gc
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from streamlin.service.signals import stop_on_signals
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given, build
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import BrokerOptions, IntakeOptions, StreamOptions, input_topics
from streamlin.settings.registry import RegistryOptions

if TYPE_CHECKING:
    from streamlin.connectors.kafka.cluster import Cluster
    from streamlin.connectors.kafka.starts import Subscription
    from streamlin.decode.codecs import Codecs
    from streamlin.monitor.status import Status
    from streamlin.service.kafka.outputs import Outputs

log = logging.getLogger(__name__)


class Service(NamedTuple):
    """What every role has."""

    given: Given
    stream: StreamOptions
    subscription: "Subscription"
    stack: contextlib.ExitStack
    """Closes whatever the role opens."""
    status: "Status"
    stop: threading.Event
    cluster: "Cluster"
    outputs: "Outputs"
    codecs: "Codecs"

    def on_a_thread(self, work: Callable[[], None], until: threading.Event) -> None:
        """Closing the service sets `until`, and waits for `work`. If that fails, all else stops."""
        future = self.stack.enter_context(ThreadPoolExecutor(1)).submit(work)
        future.add_done_callback(lambda done: self.stop.set() if done.exception() else None)
        self.stack.callback(future.result)
        self.stack.callback(until.set)


@contextlib.contextmanager
def started(role: str, given: Given) -> Iterator[Service]:
    """Start HTTP, for health probes, and check the brokers and topics before anything slow."""
    brokers, http = BrokerOptions.of(given), build(HttpOptions, given)
    stream, registry = build(StreamOptions, given), build(RegistryOptions, given)
    audit = build(AuditOptions, given)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals(exit_status=0))
        stop.is_starting = True

        from streamlin.connectors.kafka.cluster import Cluster
        from streamlin.monitor.server import serving
        from streamlin.monitor.status import Status

        cluster, status = stack.enter_context(Cluster(brokers, stop)), Status(role)
        url = stack.enter_context(serving(status, http))
        if topics := input_topics(given):
            cluster.topics(topics)
        log.info("dashboard at %s/", url)

        from streamlin.service.kafka.intake import open_codecs
        from streamlin.service.kafka.outputs import Outputs

        outputs = stack.enter_context(Outputs(cluster, status))
        subscription = _subscription(given, stream, registry)
        codecs = open_codecs(registry, topics[0] if topics else "", cluster.access)
        status.codecs, status.audit = codecs, audit
        # Garbage collection pauses every thread, so leave out what was imported, and keep it short.
        # With a lower threshold, the records of every poll would set it off.
        gc.freeze()
        gc.set_threshold(10_000)
        stop.is_starting = False
        yield Service(given, stream, subscription, stack, status, stop, cluster, outputs, codecs)


def _subscription(given: Given, stream: StreamOptions, registry: RegistryOptions) -> "Subscription":
    from streamlin.connectors.kafka.client import END, START
    from streamlin.connectors.kafka.starts import Subscription

    intake, start_ms = build(IntakeOptions, given), END if stream.start == "latest" else START
    return Subscription(
        input_topics(given),
        intake.labels_topic,
        start_ms if stream.start_time is None else round(stream.start_time * 1000),
        intake.until_end,
        stream.skip_gaps,
        with_keys=bool(stream.dead_letter_topic) or registry.id_from_key,
        with_headers=bool(registry.schema_registry),
    )
