"""A lock that the stream and its readers take in turns, and how long a turn should be.

The clock here only suggests the size of a batch, which never changes a result.
"""

import contextlib
import math
import threading
import time
from collections.abc import Iterator

LONG_SECONDS = 0.25
"""A stop waits for a few turns."""
SHORT_SECONDS = 0.003
"""A request waits for one. Each batch has a fixed cost, so these make a backlog slower."""
ASKED_SECONDS = 30.0
"""Turns stay short for so long after a request."""
LEAST_ROW_SECONDS, SLOW_ROW_SECONDS = 1e-9, 0.004


class Turns:
    """With a plain lock, a busy learner would take it again before any waiting reader woke."""

    def __init__(self) -> None:
        self._next, self._current = threading.Lock(), threading.Lock()
        self._row_seconds, self._fixed_seconds = LEAST_ROW_SECONDS, 0.0
        self._asked_at = -math.inf

    def __enter__(self) -> None:
        with self._next:
            self._current.acquire()

    def __exit__(self, *error: object) -> None:
        self._current.release()

    def let_others_in(self) -> None:
        if self._next.locked():
            self.release()
            self.__enter__()

    @contextlib.contextmanager
    def given_up(self) -> Iterator[None]:
        """Within a turn, for work that no reader sees."""
        self.release()
        try:
            yield
        finally:
            self.__enter__()

    def expect_slow_rows(self) -> None:
        """Until a batch has been timed."""
        self._row_seconds = SLOW_ROW_SECONDS

    def take_for_request(self, seconds: float) -> bool:
        """Wait for so long at most, or with -1 for ever. After True the caller must `release`."""
        self.for_request()
        if not self._next.acquire(timeout=seconds):
            return False
        try:
            return self._current.acquire(timeout=seconds)
        finally:
            self._next.release()

    def release(self) -> None:
        self._current.release()

    def for_request(self) -> "Turns":
        self._asked_at = time.monotonic()
        return self

    @contextlib.contextmanager
    def for_stream(self, rows: int) -> Iterator[None]:
        """Timed by the thread's own clock, which stands still while it waits."""
        with self:
            started_at = time.thread_time()
            yield
            seconds = time.thread_time() - started_at
        if rows:  # Batches grow by steps, since a model may be quick only while it is empty.
            self._row_seconds = max(seconds / rows, self._row_seconds / 2, LEAST_ROW_SECONDS)
        if rows == 1:
            self._fixed_seconds = min(seconds, LONG_SECONDS / 2)

    def fitting_rows(self) -> int:
        """For the stream's next batch. A high fixed cost must not shrink each to a single row."""
        is_asked = time.monotonic() - self._asked_at < ASKED_SECONDS
        seconds = max(SHORT_SECONDS, 2 * self._fixed_seconds) if is_asked else LONG_SECONDS
        return math.ceil(seconds / self._row_seconds)
