"""`replay` beside Vowpal Wabbit: one logistic model, whole processes, start-up included."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import (
    STREAMLIN,
    Bench,
    Timed,
    check_count,
    print_table,
    timed,
    timed_in_turn,
)
from benchmarks.workloads import Workload
from streamlin.connectors.files.write import write_events

VW = [sys.executable, "-m", "vowpalwabbit"]
PEER_FORMATS = {"csv": "text", "parquet": "cache", "jsonl": "--json"}
HEADERS = (
    *("workload", "events", "streamlin reads", "events/s", "CPU s", "peak MB"),
    *("VW reads", "events/s", "CPU s", "peak MB", "ratio", "ratio after start-up"),
)


def run(bench: Bench) -> None:
    ours, theirs = _pair(bench, bench.workloads[0], 1, "csv")
    rows = [["streamlin", ours.seconds, ours.peak_megabytes]]
    rows += [["Vowpal Wabbit", theirs.seconds, theirs.peak_megabytes]]
    print_table("Start-up: a file of one event", ["", "seconds", "peak MB"], rows)
    print_table("replay, logistic regression", HEADERS, _rows(bench, ours.seconds, theirs.seconds))


def _rows(bench: Bench, our_start: float, their_start: float) -> Iterator[list[Any]]:
    for workload in bench.workloads:
        for size in bench.sizes:
            events = workload.events[size]
            for suffix, peer_format in PEER_FORMATS.items():
                ours, theirs = _pair(bench, workload, events, suffix)
                running = (theirs.seconds - their_start) / (ours.seconds - our_start)
                yield [
                    *(workload.name, events, suffix, *_figures(ours, events)),
                    *(peer_format, *_figures(theirs, events), theirs.seconds / ours.seconds),
                    running if size == "large" else "",
                ]


def _figures(run: Timed, events: int) -> tuple[float, float, float]:
    return events / run.seconds, run.cpu_seconds, run.peak_megabytes


def _pair(bench: Bench, workload: Workload, events: int, suffix: str) -> tuple[Timed, Timed]:
    data, cache = bench.folder / "events.vw", bench.folder / "events.cache"
    _write_lines(data, (workload.vw_records if suffix == "jsonl" else workload.vw_lines)(events))
    source = ["--data", data, *["--json", "--chain_hash"] * (suffix == "jsonl")]
    if suffix == "parquet":
        source += ["--cache_file", cache]
        timed([*VW, *workload.vw_flags, *source])
        data.write_bytes(b"")  # So only the cache can give the events that are counted below.
    peer = [*VW, *workload.vw_flags, *source]
    ours, theirs = replayed(bench, workload, events, suffix, "logistic", peer)
    counted = re.search(r"weighted example sum = (\d+)", theirs.log)
    check_count("Vowpal Wabbit", int(counted[1]) if counted else 0, events)
    data.unlink()
    cache.unlink(missing_ok=True)
    return ours, theirs


def replayed(
    bench: Bench, workload: Workload, events: int, suffix: str, model: str, *peers: list[Any]
) -> list[Timed]:
    """The best run of `replay`, and of each peer's command."""
    path = bench.folder / f"events.{suffix}"
    write_events(workload.tables(events), str(path))
    command = [*STREAMLIN, "replay", path, "--json", *workload.flags, "--model", model]
    if events == 1:
        timed(command)  # Compiles the kernels, if this is the first run.
    runs = timed_in_turn([command, *peers], bench.repeats)
    check_count("streamlin", json.loads(runs[0].output)["labelled"], events)
    path.unlink()
    return runs


def _write_lines(path: Path, lines: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in lines)
