"""What the HTTP connections and the routes pass to each other."""

from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from streamlin.monitor.status import excerpt

JSON, TEXT = "application/json", "text/plain"


class Head(NamedTuple):
    """A request without its body."""

    method: bytes
    path: str
    """With no slash at either end."""
    query: bytes
    headers: dict[bytes, bytes]
    """By their names in lower case."""


class Response(NamedTuple):
    body: bytes
    media_type: str = JSON
    status: int = 200
    headers: Mapping[str, str] = {}


Handler = Callable[[bytes], Response | Awaitable[Response]]
"""Takes a request's body. It runs on the event loop, so slow work must be awaited."""


class HttpError(Exception):
    def __init__(self, status: int, cause: str = "", headers: Mapping[str, str] = {}) -> None:
        self.status, self.headers = status, headers
        self.cause = excerpt(cause) or HTTPStatus(status).phrase

    def response(self, is_for_a_person: bool) -> Response:
        if is_for_a_person:
            sentence = f"{self.cause[0].upper()}{self.cause[1:]}.\n"
            return Response(sentence.encode(), TEXT, self.status, self.headers)
        return Response(msgspec.json.encode({"error": self.cause}), JSON, self.status, self.headers)


def unavailable(cause: str) -> HttpError:
    return HttpError(503, cause, {"Retry-After": "1"})
