import socket
import threading
import time

import pytest

from streamlin.connectors.kafka import patience
from streamlin.connectors.kafka.client import Unavailable
from streamlin.connectors.registry import Registry
from streamlin.decode.registered import RegistryDown
from streamlin.settings.registry import RegistryOptions


@pytest.fixture
def stop(monkeypatch):
    monkeypatch.setattr(patience, "FIRST_WAIT_SECONDS", 0.01)
    return threading.Event()


def test_a_call_is_waited_for_until_a_stop(stop):
    calls, answered = patience.Patience(stop), threading.Event()
    assert calls.call(lambda: time.sleep(0.2) or "slow") == "slow"
    with pytest.raises(ZeroDivisionError):
        calls.call(lambda: 1 / 0)
    stop.set()
    with pytest.raises(Unavailable, match="before the stop"):
        calls.call(answered.wait)
    answered.set()


def test_a_stop_does_not_wait_for_a_silent_registry(stop):
    stop.set()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = RegistryOptions(schema_registry=f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(RegistryDown, match="before the stop"):
            Registry(options, stop=stop).schema(1)
