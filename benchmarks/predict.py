"""POST /predict of an idle `run` and of `serve`, beside river behind Starlette."""

import contextlib
import json
import math
import re
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle, product
from typing import NamedTuple

import psutil

from benchmarks.harness import STREAMLIN, Bench, in_turn, print_table
from benchmarks.predict_peer import LEARNED_EVENTS
from benchmarks.workloads import Workload
from tests.broker import running
from tests.commands import free_port, wait_until
from tests.monitor.watched import Client, Reply

SECONDS = 2
LOADS = ((1, 32), (1, 1), (100, 32))
"""Events in a request, and clients."""
FLAGS: dict[str, list[list[str]]] = {"dense": [[]], "click": [[], ["--entity", "c10"]]}
"""river remembers no entities, and so does less than the last."""
REQUEST = b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s"
HEAD = re.compile(rb"HTTP/1.1 200 .*?content-length: (\d+).*?\r\n\r\n", re.DOTALL)


class Server(NamedTuple):
    port: int
    process: psutil.Process


class Rate(NamedTuple):
    per_second: float
    cpu_microseconds: float
    """Of the server, for each request."""


def run(bench: Bench) -> None:
    headers = ["workload", "server", "events", "clients", "requests/s", "river's", "ratio"]
    print_table("POST /predict", [*headers, "CPU µs a request", "river's"], _rows(bench))


def _rows(bench: Bench) -> Iterator[list[float | str]]:
    tasks = [(one, flags) for one in bench.workloads for flags in FLAGS.get(one.name, ())]
    with running() as broker:
        for workload, flags in tasks:
            topic, models = broker.topic(), broker.name()
            broker.send(topic, list(workload.records(LEARNED_EVENTS)))
            kafka = ["--brokers", broker.address, "--model-topic", models]
            learner = ["--topic", topic, "--state", bench.folder / topic, "--checkpoint-seconds", 1]
            start = partial(_serving, _bodies(workload, 1)[0])
            with (
                start(sys.executable, "-m", "benchmarks.predict_peer", workload.name) as peer,
                start(*STREAMLIN, "run", *kafka, *learner, *flags, "--port") as run,
                start(*STREAMLIN, "serve", *kafka, "--port") as serve,
            ):
                servers = {"run": run, "serve": serve}
                for (name, server), (events, clients) in product(servers.items(), LOADS):
                    bodies = _bodies(workload, events)
                    trials = [partial(rate, one, bodies, clients) for one in (server, peer)]
                    ours, theirs = in_turn(trials, bench.repeats, max)
                    yield [
                        *(" ".join([workload.name, *flags]), name, events, clients),
                        *(ours.per_second, theirs.per_second, ours.per_second / theirs.per_second),
                        *(ours.cpu_microseconds, theirs.cpu_microseconds),
                    ]


def _bodies(workload: Workload, size: int) -> list[bytes]:
    """Lists of so many events, or single ones."""
    events = [json.loads(record) for record in workload.records(LEARNED_EVENTS)]
    for event in events:
        del event["y"]
    lists = [events[start : start + size] for start in range(0, len(events), size)]
    return [json.dumps(one if size > 1 else one[0]).encode() for one in lists]


@contextlib.contextmanager
def _serving(body: bytes, *command: object) -> Iterator[Server]:
    """Runs a command whose last argument is its port, and waits until it scores the body."""
    port = free_port()
    with subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: _is_trained(Client(port).request("/predict", body)))
            yield Server(port, psutil.Process(process.pid))
        finally:
            process.kill()


def _is_trained(reply: Reply) -> bool:
    return reply.status == 200 and reply.json().get("model_version", math.inf) >= LEARNED_EVENTS


def rate(server: Server, bodies: list[bytes], clients: int) -> Rate:
    """Each client sends its next request as soon as it has its answer."""
    requests, answered = cycle([REQUEST % (len(body), body) for body in bodies]), 0
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(clients):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(client, selectors.EVENT_READ, (client, bytearray()))
            client.sendall(next(requests))
        start, cpu_before = time.perf_counter(), sum(server.process.cpu_times()[:2])
        while (seconds := time.perf_counter() - start) < SECONDS:
            for key, _ in selector.select(SECONDS):
                client, received = key.data
                received += client.recv(1 << 20)
                if not (head := HEAD.match(received)):
                    raise RuntimeError(f"the server answered {received[:300]!r}")
                if len(received) == head.end() + int(head[1]):
                    answered += 1
                    received.clear()
                    client.sendall(next(requests))
        cpu_seconds = sum(server.process.cpu_times()[:2]) - cpu_before
    return Rate(answered / seconds, 1e6 * cpu_seconds / answered)
