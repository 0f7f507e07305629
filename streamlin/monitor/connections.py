"""Limits on HTTP connections, so that clients which stall cannot use up memory or sockets.

uvicorn's own cap refuses newcomers, and so the health checks. Here the stalest connection makes
room instead.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 500
"""Half of the usual limit on open files."""
MAX_UNSENT_BYTES = 64 << 20
STALL_SECONDS = 30.0


class LimitedConnection(H11Protocol):
    """Closed when its client is slow to send a whole request, or stops reading an answer."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > MAX_CONNECTIONS:
            _stalest(one for one in self._open() if not one._awaits_answer)._abort()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._start_timer()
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
        """The request is whole, so the time that passes is the server's."""
        cycle = self.cycle
        return bool(cycle) and not (cycle.more_body or cycle.response_started or self._unsent_bytes)

    def _open(self) -> list["LimitedConnection"]:
        return [one for one in self.connections if isinstance(one, LimitedConnection)]

    def _start_timer(self) -> None:
        self._timer: asyncio.TimerHandle = self.loop.call_later(
            STALL_SECONDS, self._check_progress, self._unsent_bytes
        )

    def _check_progress(self, unsent_before: int) -> None:
        if self._awaits_answer or self._unsent_bytes < unsent_before:
            self._start_timer()
        else:
            self._abort()

    def _abort(self) -> None:
        self.connections.discard(
            self
        )  # At once, since a burst arrives within one turn of the loop.
        self.transport.abort()


def _stalest(connections: Iterable[LimitedConnection]) -> LimitedConnection:
    return min(connections, key=lambda connection: connection._timer.when())
