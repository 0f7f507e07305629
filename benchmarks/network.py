"""`replay --model network` beside Vowpal Wabbit's hidden layer of the same size, on binary
workloads: whole processes, start-up included. The quality suite compares it with LightGBM."""

import json
import re
from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Bench, check_count, print_table, timed
from benchmarks.replay import VW, replayed
from streamlin.settings.models import LearnerOptions

FIGURES = ("events/s", "CPU s", "peak MB", "log loss")
HEADERS = ("workload", "events", *FIGURES, *(f"VW {name}" for name in FIGURES), "ratio")


def run(bench: Bench) -> None:
    print_table("replay of CSV, network", HEADERS, _rows(bench))


def _rows(bench: Bench) -> Iterator[list[Any]]:
    data, layer = bench.folder / "events.vw", ["--nn", LearnerOptions().units]
    for workload in (one for one in bench.workloads if one.classes == 2):
        replayed(bench, workload, 1, "csv", "network")
        for events in (workload.events[size] for size in bench.sizes):
            [ours] = replayed(bench, workload, events, "csv", "network")
            with data.open("wb") as file:
                file.writelines(line + b"\n" for line in workload.vw_lines(events))
            theirs = timed([*VW, *workload.vw_flags, *layer, "--data", data])
            data.unlink()
            said = dict(re.findall(r"^([a-z ]+) = ([\d.]+)", theirs.log, re.M))
            check_count("Vowpal Wabbit", int(said["number of examples"]), events)
            losses = json.loads(ours.output)["models"]["network"]["log_loss"], said["average loss"]
            row: list[Any] = [workload.name, events]
            for one, loss in zip((ours, theirs), losses, strict=True):
                row += [events / one.seconds, one.cpu_seconds, one.peak_megabytes]
                row += [f"{float(loss):.4f}"]
            yield [*row, theirs.seconds / ours.seconds]
