"""Scenarios by name."""

import difflib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from streamlin.connectors.files.rows import Records
from streamlin.errors import UserError
from streamlin.native.arrow import number_array, values_of
from streamlin.settings.base import Given
from streamlin.simulators import business, shapes

SCENARIOS: dict[str, Callable[[np.random.Generator], Iterator[Records]]] = {
    "separable": shapes.separable,
    "noisy": shapes.noisy,
    "sudden-drift": shapes.sudden_drift,
    "gradual-drift": shapes.gradual_drift,
    "recurring-drift": shapes.recurring_drift,
    "fraud": business.fraud,
    "chargebacks": business.chargebacks,
    "cards": business.cards,
    "clicks": business.clicks,
    "spam": business.spam,
    "multiclass": shapes.multiclass,
    "non-linear": shapes.non_linear,
    "malformed": business.malformed,
}
OPTIONS: dict[str, Given] = {
    "sudden-drift": {"window": 500},
    "chargebacks": {"time": "time", "expire_negative": True, "window": 20_000, "rate": 5000},
    "cards": {"time": "time", "entity": ("card", "terminal"), "window": 50_000, "rate": 10_000},
    "multiclass": {"multiclass": True},
}
"""What `demo` needs to learn a scenario. The rates make a day last about a second."""


def descriptions() -> dict[str, str]:
    from streamlin.simulators.from_river import has_many_classes, river_streams

    described = {name: str(scenario.__doc__) for name, scenario in SCENARIOS.items()}
    for name, dataset in river_streams(0).items():
        size = f"{dataset.n_samples:,} events" if dataset.n_samples else "no end"
        task = ", for --multiclass" if has_many_classes(dataset) else ""
        described[name] = f"river's {type(dataset).__name__}: {size}{task}."
    return described


def options_of(name: str) -> Given:
    if name.lower() in SCENARIOS:
        return OPTIONS.get(name.lower(), {})
    from streamlin.simulators.from_river import has_many_classes, river_streams

    return {"multiclass": has_many_classes(river_streams(0)[name.lower()])}


def stream(name: str, seed: int = 0, events: int | None = None) -> Iterator[Records]:
    """The first `events` events of a scenario, or all of them, in blocks."""
    if name.lower() in SCENARIOS:
        blocks = SCENARIOS[name.lower()](np.random.default_rng(seed))
    else:
        from streamlin.simulators.from_river import river_streams, tables

        known = river_streams(seed)
        if name.lower() not in known:
            close = difflib.get_close_matches(name.lower(), [*SCENARIOS, *known], 1)
            advice = f"did you mean {close[0]}?" if close else "see `streamlin simulate --list`"
            raise UserError(f"{name!r} is neither a scenario nor a file: {advice}")
        blocks = tables(known[name.lower()])
    if events is None:
        return blocks
    delays = business.DELAY_EVENTS.get(name.lower())
    return _with_labels(blocks, events, max(delays)) if delays else first(blocks, events)


def first(blocks: Iterable[Records], count: int) -> Iterator[Records]:
    for block in blocks:
        yield block[:count]
        count -= len(block)
        if count <= 0:
            return


def _with_labels(blocks: Iterable[Records], events: int, longest_delay: int) -> Iterator[Records]:
    """A late label is not an event, and the stream goes on until the last one has come."""
    for block in blocks:
        assert isinstance(block, pa.Table)
        numbers = values_of(block["id"].combine_chunks().cast(pa.int64()), np.int64)
        if len(rows := np.flatnonzero(numbers < events)):
            yield block.take(number_array(rows))
        if numbers.max() >= events + longest_delay:
            return
