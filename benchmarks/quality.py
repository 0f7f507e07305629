"""Quality with default settings. The linear models are set beside six set-ups of river and Vowpal
Wabbit with instant labels, with late ones, and as saved models. The network is also set beside
refitted LightGBM and river's adaptive forest.

`--data` names a folder of CSV files with the label in `y`. Its peers.json gives the `positive`
label (null for many classes) of each NAME.csv.gz for the first comparison. For the second, its
refit.json gives each stream's `file`, its `positive` label, and whether it is `steady`. Without the
folder, river's bundled sets are used.
"""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from river import datasets

from benchmarks import horizons, linear_peers
from benchmarks.harness import Bench, print_table
from benchmarks.linear_peers import CLIP, Events, Score
from benchmarks.tree_peers import adaptive_forest, refitted_lightgbm
from streamlin import LogisticRegression, Network
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import Settings

HEADERS = (
    *("stream", "events", "log loss", "best peer's", "ratio", "accuracy", "best peer's"),
    *("perceptron", "river's perceptron"),
)
NETWORK_HEADERS = (
    *("stream", "kind", "events", "network", "logistic", "LightGBM", "adaptive forest"),
    *("ratio to LightGBM", "accuracy", "LightGBM's", "CPU s", "LightGBM's", "the forest's"),
)


def run(bench: Bench) -> None:
    ratios: list[float] = []
    streams = dict(_streams(bench))
    print_table("Instant labels", HEADERS, (_row(*stream, ratios) for stream in streams.items()))
    print(f"\nGeometric mean of the log loss ratios: {geometric_mean(ratios):.3f}")
    horizons.compare({name: own for name, own in streams.items() if isinstance(own[0][1], bool)})
    by_kind: dict[str, list[float]] = {}
    rows = (_network_row(*stream, by_kind) for stream in _tables(bench))
    print_table("Quality of the network: log loss", NETWORK_HEADERS, rows)
    for kind, own in by_kind.items():
        print(f"\nGeometric mean of the ratios on {kind} streams: {geometric_mean(own):.3f}")


def _streams(bench: Bench) -> Iterator[tuple[str, Events]]:
    if not bench.data:
        for kind in (datasets.Bananas, datasets.Phishing, datasets.Shuttle):
            yield kind.__name__.lower(), [(x, bool(y)) for x, y in kind()]
        yield "segment", list(datasets.ImageSegments())
        return
    for name, facts in json.loads((bench.data / "peers.json").read_text()).items():
        yield name, _read(bench.data / f"{name}.csv.gz", facts["positive"])


def _tables(bench: Bench) -> Iterator[tuple[str, str, Events]]:
    if not bench.data:
        yield from ((name, "steady", events) for name, events in _streams(bench))
        return
    for name, facts in json.loads((bench.data / "refit.json").read_text()).items():
        kind = "steady" if facts["steady"] else "drifting"
        yield name, kind, _read(bench.data / facts["file"], facts["positive"])


def _read(path: Path, positive: str | None) -> Events:
    options = pyarrow.csv.ConvertOptions(column_types={"y": "string"})
    rows = pyarrow.csv.read_csv(path, convert_options=options).to_pylist()
    events = [(row, row.pop("y")) for row in rows]
    return [(x, y == positive if positive else y) for x, y in events]


def _network_row(
    name: str, kind: str, events: Events, by_kind: dict[str, list[float]]
) -> list[Any]:
    table = pa.Table.from_pylist([x for x, _ in events])
    labels = np.unique([y for _, y in events], return_inverse=True)[1]
    learners = (_ours(Network), _ours(LogisticRegression), refitted_lightgbm, adaptive_forest)
    learners[0](table[:1000], labels[:1000])  # Loads the kernels.
    scores, seconds = [], []
    for learner in learners:
        start = time.process_time()
        shares = learner(table, labels)
        seconds.append(time.process_time() - start)
        losses = -np.log(shares[np.arange(len(labels)), labels].clip(CLIP))
        scores.append(Score(losses.mean(), np.mean(shares.argmax(axis=1) == labels)))
    ours, _, boosted, _ = scores
    by_kind.setdefault(kind, []).append(ratio := ours.log_loss / boosted.log_loss)
    return [
        *(name, kind, len(events), *(f"{score.log_loss:.4f}" for score in scores), ratio),
        *(f"{ours.accuracy:.4f}", f"{boosted.accuracy:.4f}", seconds[0], *seconds[2:]),
    ]


def _ours(kind: Any) -> Callable[[pa.Table, np.ndarray], np.ndarray]:
    def learner(table: pa.Table, labels: np.ndarray) -> np.ndarray:
        model = kind(multiclass=bool(labels.max() > 1))
        found = model.test_then_train(table, labels)
        if found.ndim == 1:
            return np.column_stack([1 - found, found])
        return found[:, np.argsort(model.classes)]

    return learner


def _row(name: str, events: Events, ratios: list[float]) -> list[Any]:
    classes = sorted({y for _, y in events if isinstance(y, str)})
    pipeline = Pipeline(Settings.of({"multiclass": bool(classes)}))
    pipeline.process(pipeline.decoder.objects([{"x": x, "y": y} for x, y in events]))
    logistic, perceptron = (model.lifetime for model in pipeline.snapshot().models.values())
    encoded, steps = linear_peers.encoded(events), horizons.steps_of(np.zeros(len(events))).tolist()
    peers = [linear_peers.score(peer, encoded, steps) for peer in linear_peers.peers(classes)]
    best = min(peer.log_loss for peer in peers)
    losses = ["", "", ""]
    if not classes:
        ratios.append(logistic.log_loss / best)
        losses = [f"{logistic.log_loss:.4f}", f"{best:.4f}", f"{ratios[-1]:.2f}"]
    accuracies = (
        logistic.accuracy,
        max(p.accuracy for p in peers),
        perceptron.accuracy,
        peers[0].accuracy,
    )
    return [name, len(events), *losses, *(f"{accuracy:.4f}" for accuracy in accuracies)]
