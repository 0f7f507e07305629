"""Takes in request bodies within limits of size, time and memory."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.types import Receive

MAX_BODY_BYTES = 4 << 20
MAX_HELD_BYTES = 64 << 20
SMALL_BODY_BYTES = 64 << 10
"""Always let in, so that stalled uploads do not stop ordinary requests."""
UPLOAD_SECONDS = 20
MAX_QUEUED = 250


class Uploads:
    """Used only on the server's event loop."""

    def __init__(self) -> None:
        self._held_bytes = self._queued = 0

    async def answer(
        self, receive: Receive, declared_bytes: int, work: Callable[[bytes], Awaitable[bytes]]
    ) -> bytes:
        """Run `work` on a request's body, which counts as held until that is done."""
        body, is_queued = bytearray(), False
        try:
            self._check_size(declared_bytes)
            await self._receive(receive, body)
            if self._queued >= MAX_QUEUED:
                raise unavailable("too many requests are waiting")
            self._queued, is_queued = self._queued + 1, True
            return await work(bytes(body))
        finally:
            self._queued -= is_queued
            self._held_bytes -= len(body)
            body.clear()  # An error's traceback would keep it until the next collection.

    async def _receive(self, receive: Receive, body: bytearray) -> None:
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += message["body"]
                    self._held_bytes += len(message["body"])
                    self._check_size(len(body))
                    if not message["more_body"]:
                        return
        except TimeoutError:
            cause = f"the body did not arrive within {UPLOAD_SECONDS} s"
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        raise HTTPException(400, "the body was cut off")

    def _check_size(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
        if size > SMALL_BODY_BYTES and self._held_bytes > MAX_HELD_BYTES:
            raise unavailable("too many large requests are under way")


def unavailable(cause: str) -> HTTPException:
    return HTTPException(503, cause, {"Retry-After": "1"})
