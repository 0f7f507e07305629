"""A clean stop on SIGTERM and Ctrl-C."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator

from streamlin import native

log = logging.getLogger(__name__)

SIGNALS = (signal.SIGTERM, signal.SIGINT)
GRACE_SECONDS, POLL_SECONDS = 1.0, 0.02


class Stop(threading.Event):
    is_starting = False
    """Nothing has been read yet, so there is nothing to save."""


@contextlib.contextmanager
def stop_on_signals(exit_status: int = 1) -> Iterator[Stop]:
    """Give an event that SIGTERM or Ctrl-C sets. A second signal ends the process at once.

    A compile cannot be interrupted, nor can a first connection. The process leaves those with
    `exit_status`, and its next start goes on from the last checkpoint, as after a crash.
    """
    stop, ended = Stop(), threading.Event()
    # Python runs a handler only once the main thread is back from native code, but writes the
    # signal's number to this socket at once.
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def watch() -> None:
        with receiver:
            while (number := receiver.recv(1)) and number[0] not in SIGNALS:
                pass
            if number:
                stop.set()
            ended.wait(GRACE_SECONDS)
            while not ended.wait(POLL_SECONDS):
                if native.compiling or stop.is_starting:
                    log.warning("stopped while starting")
                    os._exit(exit_status)

    def handle(*_: object) -> None:
        for number in SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    threading.Thread(target=watch, name="signals", daemon=True).start()
    wakeup_before = signal.set_wakeup_fd(sender.fileno())
    before = {number: signal.signal(number, handle) for number in SIGNALS}
    try:
        yield stop
    finally:
        ended.set()
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup_before)
        sender.close()
