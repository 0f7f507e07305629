"""Runs the HTTP server, and samples the page's history, beside a processing loop."""

import asyncio
import ipaddress
import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from streamlin.errors import UserError
from streamlin.monitor.access import AccessCheck
from streamlin.monitor.app import router
from streamlin.monitor.connections import Connection, Connections
from streamlin.monitor.dashboard import Dashboard
from streamlin.monitor.sampler import Sampler
from streamlin.monitor.status import Status
from streamlin.settings.http import DEFAULT_PORT, HttpOptions

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS, TICK_SECONDS = 2.0, 0.1
BACKLOG = 128
"""Small, since so many connections can be accepted before their cap is checked."""


@contextmanager
def serving(status: Status, options: HttpOptions) -> Iterator[str]:
    """Serve while the block runs. Gives the URL, which has no slash at its end."""
    with _listen(options.host, DEFAULT_PORT if options.port is None else options.port) as listener:
        host, port = listener.getsockname()[:2]
        access = AccessCheck(options.token, ipaddress.ip_address(host).is_loopback)
        if access.closed:
            log.warning("Off loopback, the dashboard and /predict need STREAMLIN_TOKEN to be set")
        sampler, stop = Sampler(status), threading.Event()
        dashboard = Dashboard(status, sampler)
        connections, closing = Connections(router(status, dashboard, access)), threading.Event()
        answering = threading.Thread(
            target=run, args=(_serve(listener, connections, closing),), name="http", daemon=True
        )
        sampling = threading.Thread(target=sampler.run, args=(stop,), name="sampler", daemon=True)
        answering.start()
        sampling.start()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            stop.set()
            sampling.join()
            dashboard.linger()
            closing.set()
            answering.join()


async def _serve(listener: socket.socket, shared: Connections, closing: threading.Event) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(shared), sock=listener, backlog=BACKLOG)
    while not closing.is_set():
        await asyncio.sleep(TICK_SECONDS)
        shared.check_progress()
    server.close()
    deadline = loop.time() + SHUTDOWN_SECONDS
    while loop.time() < deadline and any(one.work or one.unsent_bytes for one in shared.open):
        await asyncio.sleep(TICK_SECONDS)
    for connection in list(shared.open):
        connection.abort()


def _listen(host: str, port: int) -> socket.socket:
    """Bound before the thread starts, so that a taken port stops the command at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise UserError(
            f"cannot listen on {host}:{port} ({cause}): give another --port or --host"
        ) from None
    # Connections inherit this. Without it a reply's body waits 40 ms for its header's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
