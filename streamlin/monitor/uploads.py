"""Takes in request bodies within limits of size, time and memory, and queues their work."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

Answer = TypeVar("Answer")

MAX_BODY_BYTES = 4 << 20
MAX_HELD_BYTES = 64 << 20
SMALL_BODY_BYTES = 64 << 10
"""Always let in, so that stalled uploads do not stop ordinary requests."""
UPLOAD_SECONDS = 20
MAX_QUEUED = 250
WORKERS = 4
"""A body takes many times its size to decode. The pool's other threads stay free for scrapes."""


class Uploads:
    """Used only on the server's event loop."""

    def __init__(self) -> None:
        self._held_bytes = self._queued = 0
        self._workers = asyncio.Semaphore(WORKERS)

    async def answer(self, request: Request, work: Callable[[bytes], Answer]) -> Answer:
        """Run `work` on the request's body, in a worker thread."""
        body = bytearray()
        try:
            await self._receive(request, body)
            return await self._in_turn(lambda: work(bytes(body)))
        finally:
            self._held_bytes -= len(body)
            body.clear()  # An error's traceback would keep it until the next collection.

    async def _receive(self, request: Request, body: bytearray) -> None:
        declared = int(request.headers.get("content-length", 0))
        try:
            self._check_size(declared)
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held_bytes += len(chunk)
                    self._check_size(len(body))
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut off") from None
        except TimeoutError:
            cause = f"the body did not arrive within {UPLOAD_SECONDS} s"
            raise HTTPException(408, cause, {"Connection": "close"}) from None

    def _check_size(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
        if size > SMALL_BODY_BYTES and self._held_bytes > MAX_HELD_BYTES:
            raise unavailable("too many large requests are under way")

    async def _in_turn(self, work: Callable[[], Answer]) -> Answer:
        if self._queued >= MAX_QUEUED:
            raise unavailable("too many requests are waiting")
        self._queued += 1
        try:
            async with self._workers:
                return await run_in_threadpool(work)
        finally:
            self._queued -= 1


def unavailable(cause: str) -> HTTPException:
    return HTTPException(503, cause, {"Retry-After": "1"})
