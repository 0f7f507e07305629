"""Lets the models work on a thread of their own, while their caller expands the next examples."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

CALLS_UNDER_WAY = 8


class Background:
    """Makes calls in order: at once or, while it is `running`, on another thread."""

    def __init__(self) -> None:
        self._worker: ThreadPoolExecutor | None = None
        self._calls: deque[Future[None]] = deque()

    @property
    def buffers(self) -> int:
        """How many the caller must use in turn, so as never to fill one that a call still reads."""
        return CALLS_UNDER_WAY if self._worker else 1

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Every call has been made once this ends."""
        try:
            with ThreadPoolExecutor(1) as self._worker:
                yield
        finally:
            self._worker = None
            self.wait()

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        if self._worker:
            self._calls.append(self._worker.submit(function, *arguments))
            self.wait(leaving=CALLS_UNDER_WAY - 1)
        else:
            function(*arguments)

    def wait(self, leaving: int = 0) -> None:
        while len(self._calls) > leaving:
            self._calls.popleft().result()
