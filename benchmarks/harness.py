"""What every suite uses: its settings, timing a process, and printing a table."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.workloads import Workload

Result = TypeVar("Result")

STREAMLIN = [sys.executable, "-m", "streamlin"]

# A process starts with its parent's peak memory as its own, so a small parent starts it.
LAUNCHER = """
import json, os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print()
print(json.dumps([time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Bench:
    workloads: list[Workload]
    sizes: list[str]
    repeats: int
    folder: Path
    """Scratch space, removed after the suite."""
    data: Path | None


@dataclass(frozen=True)
class Timed:
    seconds: float
    """From the start of the process to its end."""
    cpu_seconds: float
    peak_megabytes: float
    output: str
    log: str


def in_turn(
    trials: Sequence[Callable[[], Result]], repeats: int, best: Callable[[Any], Result]
) -> list[Result]:
    """The best result of each. They take turns, so that a machine's slow spell hits them all."""
    rounds = [[trial() for trial in trials] for _ in range(repeats)]
    return list(map(best, zip(*rounds, strict=True)))


def timed(command: Sequence[Any], repeats: int = 1) -> Timed:
    """The fastest of some runs of a command, which must succeed."""
    return timed_in_turn([command], repeats)[0]


def timed_in_turn(commands: Sequence[Sequence[Any]], repeats: int) -> list[Timed]:
    trials = [partial(_run, command) for command in commands]
    return in_turn(trials, repeats, partial(min, key=lambda run: run.seconds))


def _run(command: Sequence[Any]) -> Timed:
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    output, _, usage = done.stdout.rstrip().rpartition("\n")
    return Timed(*json.loads(usage), output, done.stderr)


def check_count(who: str, processed: int, events: int) -> None:
    if processed != events:
        raise RuntimeError(f"{who} processed {processed:,} of {events:,} events")


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Markdown, a row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
