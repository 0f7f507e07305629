"""The seeded work that streamlin and its peers are given, in each one's formats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from streamlin.connectors.files.rows import json_records
from streamlin.native.arrow import strings_of
from streamlin.simulators import business, parts
from streamlin.simulators.catalog import first

SIZES = ("small", "large")
SEED = 1


@dataclass(frozen=True)
class Workload:
    name: str
    generate: Callable[[Generator], Iterator[pa.Table]]
    events: dict[str, int]
    """By size."""
    classes: int = 2

    @property
    def flags(self) -> list[str]:
        return ["--multiclass"] if self.classes > 2 else []

    @property
    def vw_flags(self) -> list[str]:
        """Logistic regression, as near as Vowpal Wabbit has it."""
        task = ["--oaa", str(self.classes)] if self.classes > 2 else ["--link", "logistic"]
        return ["--loss_function", "logistic", *task]

    def tables(self, events: int, ids: bool = False) -> Iterator[pa.Table]:
        """Flat tables: `id` if asked for, the features, and `y` from 0."""
        for table in first(self.generate(np.random.default_rng(SEED)), events):
            flat = table.flatten()
            flat = flat.rename_columns([name.removeprefix("x.") for name in flat.column_names])
            yield flat if ids else flat.drop_columns("id")

    def records(self, events: int, ids: bool = False) -> Iterator[bytes]:
        """One flat JSON object an event."""
        for table in self.tables(events, ids):
            yield from json_records(table)

    def vw_records(self, events: int) -> Iterator[bytes]:
        """The same for `vw --json`, which splits into words only a field named `_text`."""
        names = {"y": "_label", "text": "_text"}
        for table in self.tables(events):
            table = table.set_column(table.num_columns - 1, "y", self._vw_labels(table))
            yield from json_records(
                table.rename_columns([names.get(name, name) for name in table.column_names])
            )

    def vw_lines(self, events: int) -> Iterator[bytes]:
        """The same in Vowpal Wabbit's text format."""
        for table in self.tables(events):
            pieces = [self._vw_labels(table).cast(pa.string()), " |"]
            for name in table.column_names[:-1]:
                sign = "=" if table[name].type == pa.string() else ":"
                pieces += [" " if name == "text" else f" {name}{sign}"]
                pieces += [table[name].cast(pa.string())]
            yield from pc.binary_join_element_wise(*pieces, "").cast(pa.binary()).to_pylist()

    def _vw_labels(self, table: pa.Table) -> pa.Array:
        labels = table["y"].to_numpy()
        return pa.array(labels + 1 if self.classes > 2 else 2 * labels - 1)


def _numbers(random: Generator, width: int, classes: int = 2) -> Iterator[pa.Table]:
    rules = np.stack([parts.direction(random, width) for _ in range(classes)])
    for numbers in parts.blocks():
        x = parts.normal(random, width)
        scores = 3 * parts.weighted_sum(rules, x) + random.gumbel(size=(classes, len(numbers)))
        yield parts.events(numbers, parts.numbered(x), scores.argmax(axis=0))


def _click(random: Generator) -> Iterator[pa.Table]:
    """13 counts, and 26 eight-digit codes with from ten to a million values each."""
    sizes = np.geomspace(10, 1e6, 26).astype(int)
    codes = strings_of([f"c{code:07x}" for code in random.permutation(sizes[-1]) * 251])
    effects, weights = random.normal(0, 0.3, sizes[-1]), random.normal(0, 0.2, 13)
    for numbers in parts.blocks():
        logs = parts.normal(random, 13)
        x = parts.numbered(np.exp(2 + 1.5 * logs).astype(np.int64), "i")
        margins = parts.weighted_sum(weights, logs) - 1.2
        for field, size in enumerate(sizes):
            chosen = (parts.skewed(random, size) + 1000 * field) % sizes[-1]
            x[f"c{field}"] = parts.pick(codes, chosen)
            margins += effects[chosen]
        yield parts.events(numbers, x, parts.chance(random, margins))


def _events(small: int, large: int) -> dict[str, int]:
    return dict(zip(SIZES, (small, large), strict=True))


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("dense", partial(_numbers, width=20), _events(10_000, 4_000_000)),
        Workload("click", _click, _events(10_000, 2_000_000)),
        Workload("text", business.spam, _events(10_000, 4_000_000)),
        Workload("classes", partial(_numbers, width=20, classes=10), _events(10_000, 10**6), 10),
        Workload("wide", partial(_numbers, width=1000), _events(1000, 80_000)),
    )
}
