"""HTTP connections, within limits that keep stalled clients from using up memory or sockets.

httptools parses the requests. There is no web framework around it, since its layers would cost
several times what a prediction does.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from email.utils import formatdate
from http import HTTPStatus
from typing import Any

import httptools

from streamlin.monitor.messages import Handler, Head, HttpError, Response, unavailable

MAX_CONNECTIONS = 500
"""Half of the usual limit on open files."""
MAX_HEADER_BYTES, MAX_BODY_BYTES = 64 << 10, 4 << 20
MAX_HELD_BYTES = MAX_UNSENT_BYTES = 64 << 20
"""Of all the requests that await an answer, and of all the answers that await their reader."""
SMALL_BODY_BYTES = 64 << 10
"""Always let in, so that stalled uploads do not stop ordinary requests."""
MAX_PIPELINED_REQUESTS = 100
UPLOAD_SECONDS, STALL_SECONDS = 20.0, 30.0
STATUS_LINES = {one.value: f"HTTP/1.1 {one.value} {one.phrase}" for one in HTTPStatus}

log = logging.getLogger(__name__)


class Connections:
    """All those of one server. Used only on its event loop."""

    def __init__(self, route: Callable[[Head], Handler]) -> None:
        self.route, self.open, self.held_bytes = route, set[Connection](), 0
        self.check_progress()

    def check_progress(self) -> None:
        """Call it several times a second."""
        self.now, self.date = time.monotonic(), formatdate(usegmt=True)
        for connection in list(self.open):
            connection.check_progress()


class Request:
    def __init__(self, head: Head, keeps_alive: bool) -> None:
        self.head, self.keeps_alive, self.body = head, keeps_alive, bytearray()
        self.handler: Handler | HttpError
        """Once it is an error, the rest of the body is read and dropped."""


class Connection(asyncio.Protocol):
    """Answers its requests in order, one at a time. The parser calls the methods `on_...`."""

    def __init__(self, shared: Connections) -> None:
        self._shared, self._parser = shared, httptools.HttpRequestParser(self)
        self._url, self._headers, self._header_bytes = b"", dict[bytes, bytes](), 0
        self._routed: tuple[Any, Head, Handler] | None = None
        """What the last request's head held, and what was made of it. The next often repeats it."""
        self._receiving: Request | None = None
        self._queue: deque[Request] = deque()
        self.work: asyncio.Task[None] | None = None
        """For the first request of the queue, if it could not be answered at once."""

    def connection_made(self, transport: Any) -> None:
        """At the limit the stalest connection makes room, so that health checks get through."""
        self._transport = transport
        self._shared.open.add(self)
        self._note_progress(STALL_SECONDS)
        if len(self._shared.open) > MAX_CONNECTIONS:
            _stalest(one for one in self._shared.open if not one.work).abort()

    def connection_lost(self, error: Exception | None) -> None:
        self._shared.open.discard(self)
        for request in filter(None, (*self._queue, self._receiving)):
            self._release(request)
        self._queue.clear()

    def abort(self) -> None:
        self.connection_lost(None)  # Now: a burst of connections is accepted before that runs.
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._close_with(HttpError(400, "this is no valid HTTP request"))
        if self._header_bytes > MAX_HEADER_BYTES:
            self._close_with(HttpError(400, "the headers are too long"))
        elif len(self._queue) > MAX_PIPELINED_REQUESTS:
            self.abort()
        self._answer_queue()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default. The parser then stops before the body, so it is
        given the request again without that offer."""
        method, self._parser = self._parser.get_method(), httptools.HttpRequestParser(self)
        if self._headers.pop(b"upgrade", None) is None:
            return self._close_with(HttpError(405))
        lines = [b"%s %s HTTP/1.1" % (method, self._url), *map(b": ".join, self._headers.items())]
        self.data_received(b"\r\n".join([*lines, b"", rest]))

    def on_message_begin(self) -> None:
        self._url, self._headers = b"", {}

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (parser := self._parser).should_upgrade():
            return
        headers, self._headers, known = self._headers, {}, self._routed  # Trailers go elsewhere.
        size = int(headers.pop(b"content-length", 0))
        held = parser.get_method(), self._url, headers
        known = known if known and known[0] == held else None
        head = known[1] if known else _head_of(*held)
        keeps_alive = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        self._receiving = request = Request(head, keeps_alive)
        self._note_progress(UPLOAD_SECONDS)
        try:
            request.handler = handler = known[2] if known else self._shared.route(head)
            self._routed = held, head, handler
            self._check_size(size)
            if b"expect" in headers and not self._queue:
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        except HttpError as error:
            request.keeps_alive &= b"expect" not in headers  # Its body may never come.
            self._refuse(request, error)

    def on_body(self, piece: bytes) -> None:
        self._header_bytes, request = 0, self._receiving
        if request and not isinstance(request.handler, HttpError):
            request.body += piece
            self._shared.held_bytes += len(piece)
            try:
                self._check_size(len(request.body))
            except HttpError as error:
                self._refuse(request, error)

    def on_message_complete(self) -> None:
        request, self._receiving, self._header_bytes = self._receiving, None, 0
        if request and not isinstance(request.handler, HttpError):
            self._queue.append(request)
        elif request and not (request.keeps_alive or self._queue):
            self._transport.close()

    def _check_size(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise HttpError(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
        if size > SMALL_BODY_BYTES and self._shared.held_bytes > MAX_HELD_BYTES:
            raise unavailable("too many large requests are under way")

    def _refuse(self, request: Request, error: HttpError) -> None:
        request.handler = error.with_traceback(None)
        self._release(request)
        self._queue.append(request)

    def _release(self, request: Request) -> None:
        self._shared.held_bytes -= len(request.body)
        request.body.clear()

    def _answer_queue(self) -> None:
        transport = self._transport
        while self._queue and not (self.work or transport.is_closing() or self._is_paused):
            request = self._queue[0]
            try:
                if isinstance(request.handler, HttpError):
                    answer: Any = _failure(request, request.handler)
                else:
                    answer = request.handler(bytes(request.body))
            except Exception as error:
                answer = _failure(request, error)
            if isinstance(answer, Response):
                self._finish(request, answer)
            else:
                self.work = asyncio.create_task(self._finish_later(request, answer))

    async def _finish_later(self, request: Request, answer: Awaitable[Response]) -> None:
        try:
            response = await answer
        except Exception as error:
            response = _failure(request, error)
        self.work = None
        if not self._transport.is_closing():
            self._finish(request, response)
            self._answer_queue()

    def _finish(self, request: Request, response: Response) -> None:
        self._release(self._queue.popleft())
        self._write(response, request.keeps_alive, request.head.method != b"HEAD")
        # Closing under a client that is still sending would reset it before it reads the answer.
        if not request.keeps_alive and request is not self._receiving:
            self._transport.close()

    def _write(self, response: Response, keeps_alive: bool, has_body: bool = True) -> None:
        body, media_type, status, headers = response
        head = (
            f"{STATUS_LINES[status]}\r\ndate: {self._shared.date}\r\ncontent-length: {len(body)}"
            f"\r\ncontent-type: {media_type}{'; charset=utf-8' * media_type.startswith('text/')}"
        )
        for name, value in (headers if keeps_alive else {**headers, "connection": "close"}).items():
            head += f"\r\n{name}: {value}"
        self._transport.write(b"%s\r\n\r\n%s" % (head.encode(), body if has_body else b""))
        self._note_progress(STALL_SECONDS)

    def _close_with(self, error: HttpError) -> None:
        """An answer that is still owed would come too late, and this must not pass for it."""
        if not (self._queue or self._transport.is_closing()):
            self._write(error.response(is_for_a_person=False), keeps_alive=False)
        self._transport.close()

    _is_paused = False

    def pause_writing(self) -> None:
        self._is_paused = True
        unread = {one for one in self._shared.open if one.unsent_bytes and one is not self}
        while sum(one.unsent_bytes for one in unread) > MAX_UNSENT_BYTES:
            unread.remove(stalest := _stalest(unread))
            stalest.abort()

    def resume_writing(self) -> None:
        self._is_paused = False
        asyncio.get_running_loop().call_soon(self._answer_queue)

    @property
    def unsent_bytes(self) -> int:
        return self._transport.get_write_buffer_size()

    def _note_progress(self, patience_seconds: float) -> None:
        self.deadline, self._unsent_before = time.monotonic() + patience_seconds, self.unsent_bytes

    def check_progress(self) -> None:
        """Close it if its client is slow to send a whole request, or stops reading an answer."""
        if self.work or self.unsent_bytes < self._unsent_before:
            self._note_progress(STALL_SECONDS)
        elif self._shared.now > self.deadline:
            if self._receiving and not isinstance(self._receiving.handler, HttpError):
                cause = f"the body did not arrive within {UPLOAD_SECONDS:g} s"
                self._close_with(HttpError(408, cause))
            self.abort()


def _head_of(method: bytes, url: bytes, headers: dict[bytes, bytes]) -> Head:
    parts = httptools.parse_url(url)
    path = (parts.path or b"").strip(b"/").decode("latin-1")
    return Head(method, path, parts.query or b"", headers)


def _stalest(connections: Iterable[Connection]) -> Connection:
    return min(connections, key=lambda connection: connection.deadline)


def _failure(request: Request, error: Exception) -> Response:
    if not isinstance(error, HttpError):
        log.error("cannot answer a request to /%s", request.head.path, exc_info=error)
        error = HttpError(500)
    return error.response(is_for_a_person=not request.head.path)
