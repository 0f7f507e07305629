"""What HTTP costs the learner, and how fast it answers while the learner runs flat out.

For the cost, one process replays the same file over and over. Watched and unwatched spells
alternate, so that a change in the machine's speed falls on both. kafka_live.py has that of `run`.
"""

import contextlib
import http.client
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import STREAMLIN, Bench, print_table
from benchmarks.workloads import WORKLOADS, Workload
from tests.broker import CLIENTS, running
from tests.commands import free_port, wait_until
from tests.monitor.browser import chromium
from tests.monitor.watched import Client

SPELL_SECONDS = 4
PAGE_REFRESH_SECONDS = 2
FILE_EVENTS = 200_000
PASSES = 5000
BACKLOG_EVENTS = 8_000_000
REQUESTS = 300
REQUEST_GAP_SECONDS = 0.01
LIST_EVENTS = 100

Watcher = Callable[[], contextlib.AbstractContextManager[object]]


def run(bench: Bench) -> None:
    rounds = bench.repeats * (3 if "large" in bench.sizes else 1)
    costs, latencies = [], []
    for workload in (one for one in bench.workloads if one.name in ("dense", "click")):
        for source, path in _files(workload, bench.folder).items():
            name = f"replay, {workload.name}, {source}"
            with _learning("replay", *[path.name] * PASSES, cwd=bench.folder) as client:
                costs.append([name, *_costs(client, rounds)])
                latencies.append([name, *_latencies(client, workload)])
    print_table(
        "Throughput lost to an open dashboard and a scrape each second (target: 5%)",
        ["learning", "unwatched events/s", "% lost, browser elsewhere", "% lost, Chromium here"],
        costs,
    )
    sizes = ("1 event", f"{LIST_EVENTS} events")
    headers = [f"{size}, {point} ms" for size in sizes for point in ("p50", "p99")]
    print_table("POST /predict", ["learning", *headers], chain(latencies, _on_kafka(bench.folder)))


def _on_kafka(folder: Path) -> Iterator[list[float | str]]:
    dense = WORKLOADS["dense"]
    with running() as broker:
        backlog, few = broker.topic(), broker.topic()
        records = list(dense.records(FILE_EVENTS))
        for _ in range(BACKLOG_EVENTS // FILE_EVENTS):
            broker.send(backlog, records)
        broker.send(few, records[:1000])
        cases = [*((name, backlog, "") for name in CLIENTS), (CLIENTS[0], few, "")]
        cases += [(CLIENTS[1], backlog, model) for model in ("network", "logistic,knn", "knn")]
        for number, (name, topic, model) in enumerate(cases):
            flags = ["--client", name, "--topic", topic, "--state", folder / f"state-{number}"]
            flags += ["--model", model] * bool(model)
            with _learning("run", "--brokers", broker.address, *flags) as client:
                title = f"run, {name} {model}".strip() + ", idle" * (topic == few)
                yield [title, *_latencies(client, dense)]
                if _events(client) == BACKLOG_EVENTS:
                    raise RuntimeError("run caught up before the last request")


def _files(workload: Workload, folder: Path) -> dict[str, Path]:
    """Parquet keeps the kernels busy, and JSON the interpreter, which HTTP needs too."""
    table, lines = folder / "events.parquet", folder / "events.jsonl"
    pq.write_table(pa.concat_tables(workload.tables(FILE_EVENTS)), table)
    lines.write_bytes(b"\n".join(workload.records(FILE_EVENTS)))
    return {"Parquet": table, "JSON Lines": lines}


@contextlib.contextmanager
def _learning(*arguments: object, cwd: Path | None = None) -> Iterator[Client]:
    client = Client(free_port())
    command = [*STREAMLIN, *map(str, arguments), "--port", str(client.port)]
    with subprocess.Popen(command, cwd=cwd, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: _events(client))
            yield client
        finally:
            process.kill()


def _events(client: Client) -> float:
    return client.metrics().get("events_total labelled", 0)


def _rate(client: Client) -> float:
    first, start = _events(client), time.perf_counter()
    time.sleep(SPELL_SECONDS)
    return (_events(client) - first) / (time.perf_counter() - start)


def _costs(client: Client, rounds: int) -> list[float | str]:
    unwatched, elsewhere = _loss(
        client, rounds, lambda: _polling(client, "/data.json", PAGE_REFRESH_SECONDS)
    )
    if not (program := shutil.which("chromium")):
        return [unwatched, elsewhere, "no Chromium"]
    with chromium(program) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(client.url)
        page.evaluate("{ const own = refresh; refresh = async () => window.away || own(); null }")
        page.wait_for_selector("#chart-f1 .scatterlayer", state="attached")

        def hide(hidden: bool) -> None:
            """A page that fetches nothing draws nothing."""
            page.evaluate("value => { window.away = value }", hidden)

        @contextlib.contextmanager
        def looking() -> Iterator[None]:
            hide(False)
            yield
            hide(True)

        hide(True)
        time.sleep(SPELL_SECONDS)
        return [unwatched, elsewhere, _loss(client, rounds, looking)[1]]


def _loss(client: Client, rounds: int, dashboard: Watcher) -> tuple[float, float]:
    """The unwatched rate, and the median percentage of it that a watched spell loses."""
    unwatched, losses = [_rate(client)], []
    for _ in range(rounds):
        with dashboard(), _polling(client, "/metrics", 1):
            watched = _rate(client)
        unwatched.append(_rate(client))
        losses.append(100 * (1 - watched / statistics.mean(unwatched[-2:])))
    return statistics.median(unwatched), statistics.median(losses)


@contextlib.contextmanager
def _polling(client: Client, path: str, seconds: float) -> Iterator[None]:
    stop = threading.Event()

    def poll() -> None:
        while not stop.is_set():
            assert client.request(path).status == 200
            stop.wait(seconds)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _latencies(client: Client, workload: Workload) -> Iterator[float]:
    """One request at a time, on a connection that stays open."""
    records = list(workload.records(LIST_EVENTS))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", client.port)) as connection:
        for body in (records[0], b"[" + b",".join(records) + b"]"):
            milliseconds = []
            for _ in range(REQUESTS):
                start = time.perf_counter()
                connection.request("POST", "/predict", body)
                assert b"probability" in connection.getresponse().read()
                milliseconds.append(1000 * (time.perf_counter() - start))
                time.sleep(REQUEST_GAP_SECONDS)
            yield statistics.median(milliseconds)
            yield statistics.quantiles(milliseconds, n=100)[-1]
