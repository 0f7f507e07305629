"""Runs an iterator on its own thread, so that reading and decoding overlap learning."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")

POLL_SECONDS = 0.1
JOIN_SECONDS = 1.0


def ahead(
    items: Iterable[Item],
    depth: int = 2,
    stop: threading.Event | None = None,
    idle: Callable[[], None] = lambda: None,
) -> Generator[Item, None, None]:
    """Yield `items` in order, with at most `depth` of them waiting. Their errors are raised here.

    Setting `stop` ends the iteration even while the source is silent, as an idle pipe is.
    `idle` is called now and then during such a silence.
    Closing the generator ends the thread as soon as the source yields again.
    """
    handed: queue.Queue[tuple[bool, Any]] = queue.Queue(depth)
    closed = threading.Event()

    def hand_over(last: bool, value: Any) -> bool:
        if not closed.is_set():
            handed.put((last, value))
        return not closed.is_set()

    def work() -> None:
        try:
            for item in items:
                if not hand_over(False, item):
                    return
        except BaseException as error:
            hand_over(True, error)
        else:
            hand_over(True, None)

    # A daemon, because a read from a silent pipe cannot be interrupted.
    thread = threading.Thread(target=work, name="ahead", daemon=True)
    thread.start()
    try:
        while not (stop and stop.is_set()):
            try:
                last, value = handed.get(timeout=POLL_SECONDS)
            except queue.Empty:
                idle()
                continue
            if not last:
                yield value
            elif value is None:
                return
            else:
                raise value
    finally:
        closed.set()
        while not handed.empty():
            handed.get()
        # Python aborts if it exits while a thread is inside Arrow or a kernel.
        thread.join(JOIN_SECONDS)
