import threading

import pytest

from streamlin.connectors.kafka.client import Partition
from streamlin.connectors.kafka.sender import MAX_WAITING_BYTES, MAX_WAITING_RECORDS, Sender
from streamlin.errors import UserError
from tests.connectors.kafka.memory import Memory


@pytest.fixture
def memory():
    return Memory({Partition("out", 0): []})


@pytest.mark.parametrize("size", [1, 100_000])
def test_what_is_queued_is_bounded(memory, size):
    sender = Sender(memory.cluster, "out")
    for _ in range(2000):
        sender.send([bytes(size)] * 100)
    assert memory.most_queued <= min(MAX_WAITING_RECORDS, MAX_WAITING_BYTES // size) + 100


def test_a_failed_send_is_raised(memory):
    sender = Sender(memory.cluster, "out")
    sender.send([b"a"])
    memory.failure = "too large"
    with pytest.raises(UserError, match="cannot send to out at memory:1: too large"):
        sender.verify()


def test_an_outage_is_waited_out_until_a_stop(memory):
    stop = memory.cluster.stop
    sender = Sender(memory.cluster, "out")
    sender.send([b"a"])
    memory.is_down = True
    threading.Timer(0.02, stop.set).start()
    with pytest.raises(UserError, match="stopped before the brokers took all"):
        sender.verify()
    assert stop.is_set()
