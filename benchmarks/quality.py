"""Test-then-train quality with default settings: the linear models beside six set-ups of river and
Vowpal Wabbit, and the network beside refitted LightGBM and river's adaptive forest.

`--data` names a folder of CSV files with the label in `y`. Its peers.json gives the `positive`
label (null for many classes) of each NAME.csv.gz for the first comparison. For the second, its
refit.json gives each stream's `file`, its `positive` label, and whether it is `steady`. Without the
folder, river's bundled sets are used.
"""

import json
import math
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from river import datasets, linear_model, multiclass, optim, preprocessing
from vowpalwabbit import Workspace

from benchmarks.encoding import split_for_river
from benchmarks.harness import Bench, print_table
from benchmarks.tree_peers import adaptive_forest, refitted_lightgbm
from streamlin import LogisticRegression, Network
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import Settings

CLIP = 1e-7
"""The peers' probabilities are clipped at this. In the first table that favours them, as ours are
clipped at 1e-15. In the second, where classes that are new weigh much, all are clipped alike."""
HEADERS = (
    *("stream", "events", "log loss", "best peer's", "ratio", "accuracy", "best peer's"),
    *("perceptron", "river's perceptron"),
)
NETWORK_HEADERS = (
    *("stream", "kind", "events", "network", "logistic", "LightGBM", "adaptive forest"),
    *("ratio to LightGBM", "accuracy", "LightGBM's", "CPU s", "LightGBM's", "the forest's"),
)

Events = list[tuple[dict[str, Any], Any]]


class Score(NamedTuple):
    log_loss: float
    accuracy: float


def run(bench: Bench) -> None:
    ratios: list[float] = []
    print_table("Quality", HEADERS, (_row(*stream, ratios) for stream in _streams(bench)))
    print(f"\nGeometric mean of the log loss ratios: {geometric_mean(ratios):.3f}")
    by_kind: dict[str, list[float]] = {}
    rows = (_network_row(*stream, by_kind) for stream in _tables(bench))
    print_table("Quality of the network: log loss", NETWORK_HEADERS, rows)
    for kind, own in by_kind.items():
        print(f"\nGeometric mean of the ratios on {kind} streams: {geometric_mean(own):.3f}")


def _streams(bench: Bench) -> Iterator[tuple[str, Events]]:
    """Labels are booleans, or in a multiclass stream text."""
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
    encoded = [(*split_for_river(_for_peers(x)), y) for x, y in events]
    kind = linear_model.SoftmaxRegression if classes else linear_model.LogisticRegression
    plain: Any = linear_model.Perceptron()
    peers = [
        _river(multiclass.OneVsRestClassifier(plain) if classes else plain, encoded),
        *(_river(kind(step), encoded) for step in (None, optim.SGD(0.1), optim.AdaGrad())),
        *(_vowpal_wabbit(flags, encoded, classes) for flags in ([], ["--coin"])),
    ]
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


def _for_peers(event: dict[str, Any]) -> dict[str, Any]:
    event = {name: value for name, value in event.items() if value not in (None, "?")}
    if "text" in event:
        event["text"] = " ".join(re.findall(r"\w+", event["text"].lower()))
    return event


def _score(encoded: list[Any], test_then_train: Callable[..., tuple[Any, float]]) -> Score:
    """`test_then_train` returns its prediction and the probability that it gave the label."""
    hits = loss = 0.0
    for numbers, tokens, label in encoded:
        prediction, probability = test_then_train(numbers, tokens, label)
        hits, loss = hits + (prediction == label), loss - math.log(max(probability, CLIP))
    return Score(loss / len(encoded), hits / len(encoded))


def _river(model: Any, encoded: list[Any]) -> Score:
    scaler = preprocessing.StandardScaler()

    def step(numbers: dict[str, float], tokens: dict[str, int], label: Any) -> tuple[Any, float]:
        found = model.predict_proba_one(scaler.transform_one(numbers) | tokens)
        scaler.learn_one(numbers)
        model.learn_one(scaler.transform_one(numbers) | tokens, label)
        return max(found, key=found.get, default=None), found.get(label, 0.0)

    return _score(encoded, step)


def _vowpal_wabbit(flags: list[str], encoded: list[Any], classes: list[str]) -> Score:
    task = ["--oaa", str(len(classes))] if classes else ["--link", "logistic"]
    model = Workspace(arg_list=["--quiet", "--loss_function", "logistic", *task, *flags])
    names: dict[str, str] = {}

    def step(numbers: dict[str, float], tokens: dict[str, int], label: Any) -> tuple[Any, float]:
        items = (numbers | tokens).items()
        line = " ".join(f"{names.setdefault(k, f'f{len(names)}')}:{float(v)}" for k, v in items)
        found = model.predict(f"| {line}")
        model.learn(f"{classes.index(label) + 1 if classes else 2 * label - 1} | {line}")
        return (
            (classes[found - 1], 1.0) if classes else (found > 0.5, found if label else 1 - found)
        )

    return _score(encoded, step)
