"""Clients that stall, as one does when its network goes away, cost little and not for long."""

import contextlib
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamlin.monitor import connections
from streamlin.monitor import predict as predictions
from streamlin.monitor.connections import MAX_BODY_BYTES, MAX_HELD_BYTES
from tests.commands import wait_until

UPLOAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
DOWNLOAD = b"GET /plotly.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
LARGE_LIST = [{"note": "a" * 1000}] * 100


@pytest.fixture
def stalled(watched):
    """Opens a connection that sends some bytes and then nothing."""
    with contextlib.ExitStack() as stack:

        def connect(sent):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            client.settimeout(120)
            client.connect(("127.0.0.1", watched.port))
            client.sendall(sent)
            return client

        yield connect


def until_closed(client):
    received = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := client.recv(1 << 20):
            received += piece
    return bytes(received)


def probes(watched):
    return {watched.request(path).status for path in ("/healthz", "/readyz", "/metrics")}


def test_300_stalled_uploads_hold_little_and_others_are_answered(watched, stalled, monkeypatch):
    monkeypatch.setattr(connections, "UPLOAD_SECONDS", 600)
    monkeypatch.setattr(connections, "STALL_SECONDS", 600)
    assert watched.predict(LARGE_LIST).status == 200
    almost_whole = UPLOAD % MAX_BODY_BYTES + b" " * (MAX_BODY_BYTES - 1)
    tracemalloc.start()
    try:
        clients = [stalled(almost_whole) for _ in range(300)]
        assert tracemalloc.get_traced_memory()[1] < 1.5 * MAX_HELD_BYTES
    finally:
        tracemalloc.stop()
    assert probes(watched) == {200}
    assert watched.predict({"a": 1}).status == 200
    refusal = watched.predict([{"note": "a" * 1000}] * 4100)
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    for client in clients:
        client.close()
    wait_until(lambda: watched.predict(LARGE_LIST * 40).status == 200)


def test_a_body_that_does_not_come_is_told_so(stalled, monkeypatch):
    monkeypatch.setattr(connections, "UPLOAD_SECONDS", 0.1)
    answer = until_closed(stalled(UPLOAD % 100 + b'{"a"'))
    assert answer.startswith(b"HTTP/1.1 408") and b"did not arrive" in answer


def test_a_body_that_will_be_too_large_is_refused_before_it_is_sent(stalled):
    assert stalled(UPLOAD % (MAX_BODY_BYTES + 1)).recv(12) == b"HTTP/1.1 413"


def test_a_body_of_unstated_length_has_the_same_limit(watched):
    assert watched.request("/predict", iter([b" " * MAX_BODY_BYTES, b"{}"])).status == 413


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HT", UPLOAD[:-2] % 100])
def test_a_request_that_never_ends_is_closed(stalled, monkeypatch, sent):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.1)
    assert until_closed(stalled(sent)) == b""


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nCookie: "])
def test_headers_that_never_end_are_refused(stalled, start):
    assert until_closed(stalled(start + b"a" * connections.MAX_HEADER_BYTES)).startswith(
        b"HTTP/1.1 400"
    )


def test_a_few_pipelined_requests_are_answered_and_a_flood_is_cut_off(stalled):
    probe = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    last = probe.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
    assert until_closed(stalled(probe * 9 + last)).count(b"200 OK") == 10
    assert until_closed(stalled(probe * 999 + last)).count(b"200 OK") <= 1


def test_the_stalest_connections_make_room_for_the_probes(watched, stalled, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 10)
    monkeypatch.setattr(connections, "STALL_SECONDS", 600)
    clients = [stalled(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n") for _ in range(30)]
    assert probes(watched) == {200}
    assert {until_closed(client) for client in clients[:20]} == {b""}
    clients[-1].sendall(b"\r\n")
    assert clients[-1].recv(12) == b"HTTP/1.1 200"


def test_answers_that_nobody_reads_are_dropped_oldest_first(watched, stalled, monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNSENT_BYTES", 0)
    size, clients = len(watched.request("/plotly.js").text), []
    for _ in range(2):
        clients.append(stalled(DOWNLOAD.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)))
        clients[-1].recv(1)
    assert probes(watched) == {200}
    first, second = (len(until_closed(client)) for client in clients)
    assert first < size < second


def test_slow_work_is_queued_within_a_limit_and_never_cut_off(watched, monkeypatch):
    monkeypatch.setattr(predictions, "MAX_QUEUED", 50)
    go_on, predict = threading.Event(), watched.pipeline.predict
    monkeypatch.setattr(
        watched.pipeline,
        "predict",
        lambda *given, **named: go_on.wait() and predict(*given, **named),
    )
    with ThreadPoolExecutor(60) as pool:
        try:
            replies = [pool.submit(watched.predict, {"a": 1}) for _ in range(60)]
            wait_until(lambda: sum(reply.done() for reply in replies) == 10)
            monkeypatch.setattr(connections, "MAX_CONNECTIONS", 52)
            assert probes(watched) == {200}
        finally:
            go_on.set()
    assert sorted(reply.result().status for reply in replies) == [200] * 50 + [503] * 10


def test_a_client_that_offers_http_2_is_answered_in_http_1(watched):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEA"}
    assert watched.predict({"a": 1}, **offer).json() == watched.predict({"a": 1}).json()


def test_a_client_that_asks_before_it_sends_is_told_to_go_on(stalled):
    asking = UPLOAD.replace(b"\r\n", b"\r\nExpect: 100-continue\r\n", 1)
    client = stalled(asking % 8)
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(b'{"a": 1}')
    assert client.recv(12) == b"HTTP/1.1 200"
    assert stalled(asking % (MAX_BODY_BYTES + 1)).recv(12) == b"HTTP/1.1 413"


def test_slow_and_quick_answers_and_refusals_keep_their_order(stalled):
    starts = b"GET /metrics", b"HEAD /healthz", b"GET /nothing", b"GET /readyz"
    requests = [start + b" HTTP/1.1\r\nHost: localhost\r\n\r\n" for start in starts]
    answers = until_closed(stalled(b"".join([*requests, b"GET /healthz HTTP/1.0\r\n\r\n"])))
    metrics, head, missing, ready, last = answers.split(b"HTTP/1.1 ")[1:]
    assert b"streamlin_ready" in metrics and missing.startswith(b"404")
    assert head.endswith(b"\r\n\r\n") and ready.endswith(b"ok\n") and last.endswith(b"ok\n")


@pytest.mark.parametrize("sent", [b"\x16\x03\x01", b"GET http:// HTTP/1.1\r\n\r\n"])
def test_what_is_not_http_is_refused(stalled, sent):
    assert until_closed(stalled(sent)).startswith(b"HTTP/1.1 400")


def test_a_fault_of_ours_is_logged_and_the_server_goes_on(watched, monkeypatch, caplog):
    monkeypatch.setattr(watched.pipeline, "predict", lambda *_, **__: 1 / 0)
    assert watched.predict([{"a": 1}]).status == 500
    assert "ZeroDivisionError" in caplog.text and probes(watched) == {200}
