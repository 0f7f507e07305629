"""river's and Vowpal Wabbit's linear models behind one interface, and scoring them."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from river import linear_model, multiclass, optim, preprocessing
from vowpalwabbit import Workspace

from benchmarks.encoding import split_for_river

CLIP = 1e-7
"""The least probability that a peer is charged for."""

Events = list[tuple[dict[str, Any], Any]]
"""Labels are booleans, or in a multiclass stream text."""
Encoded = tuple[dict[str, float], dict[str, int]]


class Score(NamedTuple):
    log_loss: float
    accuracy: float


class Peer(NamedTuple):
    predict: Callable[[Encoded], dict[Any, float]]
    learn: Callable[[Encoded, Any], None]


def peers(classes: list[str]) -> list[Peer]:
    """Six new ones, of which the first is river's perceptron. A binary task has no `classes`."""
    kind = linear_model.SoftmaxRegression if classes else linear_model.LogisticRegression
    perceptron: Any = linear_model.Perceptron()
    return [
        _river(multiclass.OneVsRestClassifier(perceptron) if classes else perceptron),
        *(_river(kind(step)) for step in (None, optim.SGD(0.1), optim.AdaGrad())),
        *(_vowpal_wabbit(flags, classes) for flags in ([], ["--coin"])),
    ]


def base_rate() -> Peer:
    """Predicts the share of positives that it has learned."""
    counts = {False: 1, True: 1}
    return Peer(
        lambda _: {label: count / sum(counts.values()) for label, count in counts.items()},
        lambda _, label: counts.update({label: counts[label] + 1}),
    )


def encoded(events: Events) -> list[tuple[Encoded, Any]]:
    return [(split_for_river(_cleaned(x)), y) for x, y in events]


def score(
    peer: Peer, events: list[tuple[Encoded, Any]], steps: Iterable[int], first_scored: int = 0
) -> Score:
    """Step i predicts event i, and step len(events) + i learns it."""
    hits, loss, count = 0.0, 0.0, len(events) - first_scored
    for step in steps:
        x, label = events[step % len(events)]
        if step >= len(events):
            peer.learn(x, label)
        elif step >= first_scored:
            found = peer.predict(x)
            hits += max(found, key=found.__getitem__, default=None) == label
            loss -= math.log(max(found.get(label, 0.0), CLIP))
    return Score(loss / count, hits / count)


def _cleaned(event: dict[str, Any]) -> dict[str, Any]:
    event = {name: value for name, value in event.items() if value not in (None, "?")}
    if "text" in event:
        event["text"] = " ".join(re.findall(r"\w+", event["text"].lower()))
    return event


def _river(model: Any) -> Peer:
    scaler = preprocessing.StandardScaler()

    def learn(x: Encoded, label: Any) -> None:
        scaler.learn_one(x[0])
        model.learn_one(scaler.transform_one(x[0]) | x[1], label)

    return Peer(lambda x: model.predict_proba_one(scaler.transform_one(x[0]) | x[1]), learn)


def _vowpal_wabbit(flags: list[str], classes: list[str]) -> Peer:
    task = ["--oaa", str(len(classes))] if classes else ["--link", "logistic"]
    model = Workspace(arg_list=["--quiet", "--loss_function", "logistic", *task, *flags])
    names: dict[str, str] = {}

    def line(x: Encoded) -> str:
        items = (x[0] | x[1]).items()
        return "| " + " ".join(
            f"{names.setdefault(name, f'f{len(names)}')}:{float(value)}" for name, value in items
        )

    def predict(x: Encoded) -> dict[Any, float]:
        found = model.predict(line(x))
        return {classes[found - 1]: 1.0} if classes else {False: 1 - found, True: found}

    def learn(x: Encoded, label: Any) -> None:
        model.learn(f"{classes.index(label) + 1 if classes else 2 * label - 1} {line(x)}")

    return Peer(predict, learn)
