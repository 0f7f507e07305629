"""Limits on HTTP connections, so that clients which stall cannot use up memory or sockets.

uvicorn's own cap refuses new connections, health checks among them. Here the connection that has
been silent longest is closed instead. This extends a class that uvicorn does not document, so
pyproject.toml pins its version.
"""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 500
"""Half of the usual limit on open files."""
MAX_UNSENT_BYTES = 64 << 20
MAX_HEADER_BYTES = 64 << 10
MAX_PIPELINED_REQUESTS = 100
STALL_SECONDS = 30.0


class LimitedConnection(HttpToolsProtocol):
    """Closed when its client is slow to send a whole request, or stops reading an answer."""

    _header_bytes = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._note_progress()
        self._check_progress()
        if len(self.connections) > MAX_CONNECTIONS:
            _stalest(one for one in self._open() if not one._awaits_answer)._abort()

    def data_received(self, data: bytes) -> None:
        """The parser itself would keep headers and pipelined requests without limit."""
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too long.")
        elif len(self.pipeline) > MAX_PIPELINED_REQUESTS:
            self.pipeline.clear()
            self._abort()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._header_bytes = 0
        self._note_progress()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        unread = {one for one in self._open() if one._unsent_bytes and one is not self}
        while sum(one._unsent_bytes for one in unread) > MAX_UNSENT_BYTES:
            unread.remove(stalest := _stalest(unread))
            stalest._abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def _unsent_bytes(self) -> int:
        return self.transport.get_write_buffer_size()

    @property
    def _awaits_answer(self) -> bool:
        """The request is whole, so any delay is the server's and not the client's."""
        cycle = self.cycle
        return bool(cycle) and not (cycle.more_body or cycle.response_started or self._unsent_bytes)

    def _open(self) -> list["LimitedConnection"]:
        return [one for one in self.connections if isinstance(one, LimitedConnection)]

    def _note_progress(self) -> None:
        self._deadline, self._unsent_before = time.monotonic() + STALL_SECONDS, self._unsent_bytes

    def _check_progress(self) -> None:
        if self._awaits_answer or self._unsent_bytes < self._unsent_before:
            self._note_progress()
        if (left := self._deadline - time.monotonic()) > 0:
            self._timer: asyncio.TimerHandle = self.loop.call_later(left, self._check_progress)
        else:
            self._abort()

    def _abort(self) -> None:
        # Not left to `connection_lost`: a burst of new connections is accepted before that runs.
        self.connections.discard(self)
        self.transport.abort()


def _stalest(connections: Iterable[LimitedConnection]) -> LimitedConnection:
    return min(connections, key=lambda connection: connection._deadline)
