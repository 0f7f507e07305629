"""What `run`, `pack` and `serve` do before their loops start."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from streamlin.service.signals import stop_on_signals
from streamlin.settings.base import Given, build
from streamlin.settings.http import HttpOptions
from streamlin.settings.kafka import BrokerOptions

if TYPE_CHECKING:
    from streamlin.connectors.kafka.cluster import Cluster
    from streamlin.monitor.status import Status
    from streamlin.service.kafka.outputs import Outlets

log = logging.getLogger(__name__)


class Service(NamedTuple):
    stack: contextlib.ExitStack
    status: "Status"
    stop: threading.Event
    cluster: "Cluster"
    outlets: "Outlets"


@contextlib.contextmanager
def service(role: str, given: Given, inputs: Sequence[str]) -> Iterator[Service]:
    """Answer the probes, then check the brokers and `inputs` before anything slow."""
    brokers, http = BrokerOptions.of(given), build(HttpOptions, given)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals())

        from streamlin.connectors.kafka.cluster import Cluster
        from streamlin.monitor.server import serving
        from streamlin.monitor.status import Status

        cluster, status = stack.enter_context(Cluster(brokers)), Status(role)
        url = stack.enter_context(serving(status, http))
        if inputs:
            cluster.topics(inputs)
        log.info("dashboard at %s/", url)

        from streamlin.service.kafka.outputs import Outlets

        outlets = stack.enter_context(Outlets(cluster, status, stop))
        yield Service(stack, status, stop, cluster, outlets)
