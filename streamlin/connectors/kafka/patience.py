"""Keeps a stop prompt while another system does not answer."""

import threading
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

from streamlin.connectors.kafka.client import Unavailable

Answer = TypeVar("Answer")

LOOK_SECONDS = 0.05
FIRST_WAIT_SECONDS, LATER_WAIT_SECONDS = 1.2, 0.1
"""How long a call may still take after a stop. Once one has been given up, the others get less."""


class Patience:
    def __init__(self, stop: threading.Event) -> None:
        self._stop, self.has_run_out = stop, False

    def call(self, function: Callable[[], Answer]) -> Answer:
        """A client's call cannot be interrupted, so it runs on a thread that can be left behind."""
        future = futures.Future[Answer]()

        def work() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, name="call", daemon=True).start()
        while not futures.wait([future], LOOK_SECONDS).done:
            seconds = LATER_WAIT_SECONDS if self.has_run_out else FIRST_WAIT_SECONDS
            if self._stop.is_set() and not futures.wait([future], seconds).done:
                self.has_run_out = True
                raise Unavailable("no answer came before the stop")
        return future.result()
