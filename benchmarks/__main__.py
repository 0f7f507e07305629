"""Runs suites of benchmarks. A suite is a module of this package that defines `run(bench)`."""

import argparse
import compileall
import importlib
import re
import tempfile
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.workloads import SIZES, WORKLOADS


def suites() -> list[str]:
    """Found by reading, so that one suite runs without the peers of the others."""
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return [path.stem for path in modules if re.search(r"^def run\(bench", path.read_text(), re.M)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(suites())}; default: all")
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
    parser.add_argument("--size", action="append", choices=SIZES, help="default: both")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the best of")
    parser.add_argument("--data", type=Path, help="the folder of real streams, for quality")
    arguments = parser.parse_args()
    if unknown := set(arguments.suite) - set(suites()):
        parser.error(f"{min(unknown)} is not one of {', '.join(suites())}")
    workloads = [WORKLOADS[name] for name in arguments.workload or WORKLOADS]
    sizes = arguments.size or list(SIZES)
    for package in ("streamlin", "simulators"):  # As an install does, and did for the peers.
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    for suite in arguments.suite or suites():
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(workloads, sizes, arguments.repeats, Path(folder), arguments.data)
            importlib.import_module(f"benchmarks.{suite}").run(bench)


if __name__ == "__main__":
    main()
