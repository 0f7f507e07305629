import itertools
import threading

import pytest

from streamlin.read_ahead import ahead


def test_items_keep_their_order_and_an_error_follows_them():
    def items():
        yield from range(10)
        raise KeyError("late")

    seen = []
    with pytest.raises(KeyError, match="late"):
        seen.extend(ahead(items()))
    assert seen == list(range(10))


def test_it_reads_only_a_little_ahead_and_ends_when_closed():
    counter = itertools.count()
    items = ahead(counter, depth=2)
    assert next(items) == 0
    items.close()
    assert next(counter) <= 5


def test_a_stop_ends_the_wait_for_a_silent_source():
    stop, never = threading.Event(), threading.Event()

    def items():
        stop.set()
        yield never.wait()

    assert list(ahead(items(), stop=stop)) == []
    never.set()
