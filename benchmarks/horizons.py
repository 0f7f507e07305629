"""The quality suite's settings in which a label does not follow its event at once."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks import linear_peers
from benchmarks.harness import print_table
from benchmarks.linear_peers import CLIP, Events
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import Settings

MODELS = ("logistic", "network")
HEADERS = ("stream", *MODELS, "best peer's", "ratio", "network to logistic")
STEPS_AT_ONCE = 8192


def steps_of(delays: np.ndarray) -> np.ndarray:
    """Step i is the arrival of event i, and step len(delays) + i that of its label."""
    arrivals = np.arange(len(delays))
    times = np.concatenate([arrivals, arrivals + delays + 0.5])
    return np.argsort(times, kind="stable")[: np.count_nonzero(times < len(delays))]


def settings(count: int) -> dict[str, np.ndarray | None]:
    """Each label's delay in events. None stands for a saved model."""
    return {
        "late: by a twentieth of the stream": np.full(count, count // 20),
        "saved: three quarters learned, the last scored": None,
        "late: by 10 events": np.full(count, 10),
        "late: by a fifth of the stream": np.full(count, count // 5),
        "late: scattered, by a twentieth on average": np.random.default_rng(0).exponential(
            count / 20, count
        ),
    }


def compare(streams: dict[str, Events]) -> None:
    """For binary streams. With late labels the second half is scored."""
    for setting in settings(0):
        ratios: list[float] = []
        print_table(f"Log loss, {setting}", HEADERS, _rows(streams, setting, ratios))
        print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.3f}")


def _rows(streams: dict[str, Events], setting: str, ratios: list[float]) -> Iterator[list[Any]]:
    for name, events in streams.items():
        delays = settings(len(events))[setting]
        (logistic, network), best = ours(events, delays), best_peer(events, delays)
        ratios.append(logistic / best)
        losses = (f"{loss:.4f}" for loss in (logistic, network, best))
        yield [name, *losses, f"{ratios[-1]:.3f}", f"{network / logistic:.3f}"]


def best_peer(events: Events, delays: np.ndarray | None) -> float:
    count, encoded = len(events), linear_peers.encoded(events)
    first = count * 3 // 4 if delays is None else count // 2
    if delays is None:
        steps = [*range(count, count + first), *range(first, count)]
    else:
        steps = steps_of(delays).tolist()
    peers = [*linear_peers.peers([]), linear_peers.base_rate()]
    return min(linear_peers.score(peer, encoded, steps, first).log_loss for peer in peers)


def ours(events: Events, delays: np.ndarray | None) -> list[float]:
    """Late labels go through the join, as they do in a live stream."""
    pipeline, count = Pipeline(Settings.of({"model": MODELS})), len(events)
    first, read = count * 3 // 4 if delays is None else count // 2, pipeline.decoder.objects
    if delays is None:
        pipeline.process(read([{"x": x, "y": y} for x, y in events[:first]]))
        results = [pipeline.predict(read([{"x": x} for x, _ in events[first:]]))]
    else:
        records = [{"id": at, "x": x} for at, (x, _) in enumerate(events)]
        records += [{"id": at, "y": y} for at, (_, y) in enumerate(events)]
        stream = [records[step] for step in steps_of(delays)]
        starts = range(0, len(stream), STEPS_AT_ONCE)
        results = [pipeline.process(read(stream[at : at + STEPS_AT_ONCE])) for at in starts]
    labels, losses = np.array([y for _, y in events[first:]]), []
    for model in MODELS:
        found = np.concatenate([one.table(model)["probability"] for one in results])[-len(labels) :]
        losses.append(-np.log(np.where(labels, found, 1 - found).clip(CLIP)).mean())
    return losses
