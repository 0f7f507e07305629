"""Loads or compiles kernels before they are needed, by running a few made-up events.

numba compiles a kernel once for each set of argument types, and only a real call knows those.
"""

import gc
import itertools
import json
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
from numpy.lib.stride_tricks import as_strided

from streamlin.events.batch import Block
from streamlin.join.repeats import Identity
from streamlin.pipeline import HeldOut, Pipeline
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given
from streamlin.settings.pipeline import Settings
from streamlin.state.checkpoint import dumps, loads

FEATURES = {"a": 0.5, "b": "é", "c": "13/01/2024", "d": "x" * 300, "e": 1234, "t": 1_700_000_000}
EVENTS = [{"id": number, **FEATURES} for number in range(100)]
LABELS = [{"id": number, "y": y} for y in (0, 1) for number in range(y, 100, 2)]
"""Sorted by class, so that the join holds some back."""
KEPT = ("basis", "projection", "cross", "multiclass", "window", "expire_negative", "max_weights")
"""The settings, beside those of each model, that decide which kernels run."""
VARIANTS = {
    "multiclass": (False, True),
    "basis": ("spline", "linear"),
    "schedule": ("adaptive", "constant"),
    "l2": (0, 0.1),
    "mini_batch": (1, 2),
}
"""The linear kernel is compiled for each combination."""


def warm_up(settings: Settings) -> None:
    """Get the kernels of these settings ready, so that the first event does not wait for them."""
    saved = settings.flat()
    models: dict[str, Given] = {}
    for name in settings.run.model:
        if not (options := settings.model(name)).river:
            models[name] = msgspec.structs.asdict(options) | {"class_weight": {}}
    given = {name: saved[name] for name in KEPT} | {"model": [*models] or ["logistic"]}
    fields = {name: ["a"] for name in ("entity", "compare") if saved[name]}
    _rehearse(given | fields | {"models": models, "time": saved["time"] and "t"})
    # What numba has loaded never dies, and would make each full garbage collection a long pause.
    gc.freeze()


def rehearsals() -> Iterator[Pipeline]:
    """Together they call every kernel. The usual ones come first."""
    from streamlin import LogisticRegression, Network

    for multiclass in (False, True):
        task = {"multiclass": multiclass, "entity": ["b"], "time": "t", "window": "1h"}
        yield (pipeline := _rehearse(task | {"model": ["network"]}))
        # Naming other entities removes the former ones.
        Pipeline(Settings.of(task | {"entity": ["a"]})).restore(pipeline.freeze())
        for classifier in (LogisticRegression, Network):
            classifier(multiclass=multiclass).learn_one(FEATURES, 1)
    yield _rehearse({"threshold": "top:0.1", "compare": ["a"], "cross": ["a:b"]})
    yield _rehearse({"basis": "linear", "entity": ["b"]})
    yield _rehearse({"basis": "poly2", "expire_negative": True})
    # A table's numbers may lie in memory in any order, and be read-only.
    batch, numbers = pipeline.decoder.objects(EVENTS), np.zeros((len(EVENTS), 4))
    for values in (numbers, np.asfortranarray(numbers), numbers[:, :2]):
        for view in (values, as_strided(values, writeable=False)):
            Identity.of(replace(batch, block=Block(("a", "b"), view)))
    for choices in itertools.product(*VARIANTS.values()):
        given = dict(zip(VARIANTS, choices, strict=True))
        # Dropping a penalty pays what is still due of it.
        (pipeline := Pipeline(Settings.of(given | {"l2": 0}))).restore(_rehearse(given).freeze())
        yield pipeline


def _rehearse(given: Given) -> Pipeline:
    pipeline = Pipeline(Settings.of({**given, "entity_megabytes": 1}))
    for events in (EVENTS, LABELS):
        batch = pipeline.input_decoder.records([json.dumps(event).encode() for event in events])
        pipeline.process(batch).table()
    pipeline.advance(pipeline.now(), is_over=True)
    replica = loads(dumps(pipeline))
    batch = replica.decoder.objects([FEATURES])
    replica.predict(batch, held_out=HeldOut(), audit=AuditOptions(explain=100)).audit_values()
    replica.expect_single_events()
    pipeline.strongest(1)
    Pipeline(pipeline.settings).restore(pipeline.freeze())
    return pipeline
