"""Streams whose signal lies in an entity's past: --entity against LightGBM on hand-made windows.

Scores are over the second half of a stream. `--data` adds the streams of its `entities` folder.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score, log_loss

from streamlin.simulators.catalog import stream

WINDOW_SECONDS = (3600, 86400, 7 * 86400, 30 * 86400, 1 << 31)
MEAN_SECONDS, LAST_LABELS = (7 * 86400, 30 * 86400), (1, 5, 20)
ROLES = ["id", "time", "y", "known"]
CARD_PAYMENTS = 500_000


class Stream(NamedTuple):
    name: str
    events: pd.DataFrame
    """In order of `time`. The label `y` becomes known at the time `known`."""
    entities: list[str]


def cards(payments: int = CARD_PAYMENTS) -> Stream:
    rows = pa.concat_tables(stream("cards", 0, payments)).flatten().to_pandas()
    rows["time"] = pd.to_datetime(rows["time"]).astype("datetime64[s]").astype("int64")
    is_label = rows["y"].notna()
    events = rows[~is_label].rename(columns=lambda name: name.removeprefix("x."))
    labels = rows[is_label]
    events = events.assign(y=labels["y"].to_numpy(int), known=labels["time"].to_numpy())
    return Stream("cards", events.reset_index(drop=True), ["card", "terminal"])


def streams(data: Path | None) -> Iterator[Stream]:
    yield cards()
    if data:
        for name, about in json.loads((data / "entities/peers.json").read_text()).items():
            yield Stream(name, pd.read_csv(data / f"entities/{name}.csv.gz"), about["entities"])


def _windows(events: pd.DataFrame, entity: str, numbers: list[str]) -> Iterator[np.ndarray]:
    """Sorted by entity and then by time, a window is a range, and its sum a difference of sums."""
    base = pd.factorize(events[entity])[0].astype(np.int64) << 33
    now, known = (base + events[name].to_numpy() for name in ("time", "known"))
    by_time, by_known = np.argsort(now, kind="stable"), np.argsort(known, kind="stable")
    times, label_times, end = now[by_time], known[by_known], np.argsort(by_time)
    positives = np.append(0, events["y"].to_numpy()[by_known].cumsum())
    # A label that comes at once is known to the next event, even within the same second.
    label_end = end if (known == now).all() else np.searchsorted(label_times, now)

    def share(start: np.ndarray) -> np.ndarray:
        return (positives[label_end] - positives[start]) / (label_end - start)

    for seconds in WINDOW_SECONDS:
        start = np.searchsorted(label_times, now - seconds)
        yield from (end - np.searchsorted(times, now - seconds), label_end - start, share(start))
    yield from (share(np.maximum(label_end - count, start)) for count in LAST_LABELS)
    yield events.groupby(entity, dropna=False)["time"].diff().to_numpy()
    for values in (events[name].to_numpy(float) for name in numbers):
        sums = np.append(0, np.nan_to_num(values[by_time]).cumsum())
        for start in (np.searchsorted(times, now - seconds) for seconds in MEAN_SECONDS):
            mean = (sums[end] - sums[start]) / (end - start)
            yield from (mean, values / mean, values - mean)


def windowed_lightgbm(source: Stream) -> np.ndarray:
    """For the second half: fitted anew on the labels then known, at each tenth of growth."""
    events, rows = source.events, len(source.events)
    raw = events.drop(columns=ROLES)
    numbers = [name for name in raw.select_dtypes("number") if name not in source.entities]
    with np.errstate(all="ignore"):
        made = [column for name in source.entities for column in _windows(events, name, numbers)]
    clock = events["time"] // 3600 % 24, events["time"] // 86400 % 7
    x, y = np.column_stack([raw[numbers], *clock, *made]), events["y"].to_numpy()
    found, start = np.zeros(rows), rows // 2
    while start < rows:
        known = np.flatnonzero(events["known"][:start] <= events["time"][start])
        parts = np.split(known, [int(0.85 * len(known))])
        fitted, held = (lightgbm.Dataset(x[part], y[part]) for part in parts)
        options = {"learning_rate": 0.05, "num_leaves": 15, "num_threads": 1, "verbose": -1}
        # With rare positives, a leaf with no penalty overshoots and ends the training early.
        options |= {"objective": "binary", "lambda_l2": 10}
        stop = lightgbm.early_stopping(20, verbose=False)
        model = lightgbm.train(options, fitted, 500, [held], callbacks=[stop])
        end = int(1.1 * start)
        found[start:end], start = model.predict(x[start:end], num_threads=1), end
    return found


def scores(source: Stream, probabilities: np.ndarray) -> tuple[float, float]:
    half = len(probabilities) // 2
    y, shares = source.events["y"][half:], probabilities[half:].clip(1e-7, 1 - 1e-7)
    return log_loss(y, shares), average_precision_score(y, shares)
