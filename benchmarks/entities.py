"""Streams whose signal lies in an entity's past: --entity against LightGBM on hand-made windows.

Scores are over the second half of a stream. `--data` adds the streams of its `entities` folder,
whose `peers.json` has LightGBM's scores. Then come the speed, and ten million entities.
"""

import json
import sys
import time
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from river import compose, feature_extraction, linear_model, preprocessing, stats, utils
from sklearn.metrics import average_precision_score, log_loss

from benchmarks.harness import STREAMLIN, Bench, print_table, timed, timed_in_turn
from streamlin import LogisticRegression
from streamlin.simulators.catalog import stream
from streamlin.state.store import Store

WINDOW_SECONDS = (3600, 86400, 7 * 86400, 30 * 86400, 1 << 31)
MEAN_SECONDS, LAST_LABELS = (7 * 86400, 30 * 86400), (1, 5, 20)
ROLES = ["id", "time", "y", "known"]
CARD_PAYMENTS, RIVER_PAYMENTS, MANY_ENTITIES = 500_000, 60_000, 10_000_000
BATCH_ROWS, BATCHES_A_CHECKPOINT = 10_000, 100
RIVAL_L2 = 10.0
"""With rare positives a leaf with no penalty overshoots, so LightGBM is also tried with one."""


class Stream(NamedTuple):
    name: str
    events: pd.DataFrame
    """In order of `time`. The label `y` becomes known at the time `known`."""
    entities: list[str]
    lightgbm_loss: float | None = None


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
            events = pd.read_csv(data / f"entities/{name}.csv.gz")
            yield Stream(name, events, about["entities"], about["lightgbm"]["log_loss"])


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


def windowed_lightgbm(source: Stream, l2: float = 0.0) -> np.ndarray:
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
        options |= {"objective": "binary", "lambda_l2": l2}
        stop = lightgbm.early_stopping(20, verbose=False)
        model = lightgbm.train(options, fitted, 500, [held], callbacks=[stop])
        end = int(1.1 * start)
        found[start:end], start = model.predict(x[start:end], num_threads=1), end
    return found


def scores(source: Stream, probabilities: np.ndarray) -> tuple[float, float]:
    half = len(probabilities) // 2
    y, shares = source.events["y"][half:], probabilities[half:].clip(1e-7, 1 - 1e-7)
    return log_loss(y, shares), average_precision_score(y, shares)


def run(bench: Bench) -> None:
    headers = "stream", "LightGBM", "with L2", "network", "logistic", "network, no --entity"
    print_table("Log loss; average precision", headers, _quality_rows(bench))
    headers = "cards", "payments/s", "payments/CPU s"
    print_table("replay of a CSV file, with its start", headers, _speed_rows(bench))
    headers = "entities", "peak MB", "longest pause, ms", "disk MB", "restart, s"
    code = "import sys, benchmarks.entities as own; own.learn_many_entities(sys.argv[1])"
    learned = timed([sys.executable, "-c", code, state := bench.folder / "many"])
    disk = sum(path.stat().st_size for path in state.glob("waiting/*")) / 1e6
    restart = timed([*STREAMLIN, "inspect", "--state", state]).seconds
    row = MANY_ENTITIES, learned.peak_megabytes, float(learned.output), disk, restart
    print_table("A large state", headers, [row])


def _written(source: Stream, folder: Path) -> Path:
    """Each late label becomes a row of its own, at the time when it is known."""
    events, path = source.events, folder / f"{source.name}.csv"
    rows = events.drop(columns="known")
    if (events["known"] > events["time"]).any():
        labels = events[["id", "y"]].assign(time=events["known"])
        rows = pd.concat([rows.drop(columns="y"), labels]).sort_values("time", kind="stable")
    rows.to_csv(path, index=False)
    return path


def _replay(path: Path, entities: list[str], *options: Any) -> list[Any]:
    named = (f"--entity={name}" for name in entities)
    return [*STREAMLIN, "replay", path, "--time", "time", *named, *options]


def _quality_rows(bench: Bench) -> Iterator[list[str]]:
    for source in streams(bench.data):
        path, output = _written(source, bench.folder), bench.folder / "predictions.csv"
        peers = [] if source.lightgbm_loss else [0.0, RIVAL_L2]
        found = [windowed_lightgbm(source, l2) for l2 in peers]
        named = source.entities
        for model, names in ("network", named), ("logistic", named), ("network", []):
            timed(_replay(path, names, "--model", model, "--predictions", output))
            found.append(pd.read_csv(output)["probability"].to_numpy())
            output.unlink()
        cells = ["{:.4f}; {:.2f}".format(*scores(source, one)) for one in found]
        yield [source.name, *([] if peers else [f"{source.lightgbm_loss:.4f}", ""]), *cells]


def _speed_rows(bench: Bench) -> Iterator[list[Any]]:
    source = cards(2 * CARD_PAYMENTS)
    path, payments = _written(source, bench.folder), len(source.events)
    runs = timed_in_turn([_replay(path, []), _replay(path, source.entities)], bench.repeats)
    for name, done in zip(("No entity", "Two entities"), runs, strict=True):
        yield [name, payments / done.seconds, payments / done.cpu_seconds]
    for name, work in ("One by one in Python", _python_seconds), ("river", _river_seconds):
        seconds = work(source.events[:RIVER_PAYMENTS], source.entities)
        yield [f"{name}, without start or parsing", 1 / seconds, 1 / seconds]


def _python_seconds(events: pd.DataFrame, entities: list[str]) -> float:
    """For a payment: `predict_proba_one`, and then `learn_one`."""
    model = LogisticRegression(entity=entities, time="time")
    rows, starts = events.drop(columns=["id", "y", "known"]).to_dict("records"), []
    for x, y in zip(rows, events["y"].tolist(), strict=True):
        starts.append(time.process_time())
        model.predict_proba_one(x)
        model.learn_one(x, y)
    return (starts[-1] - starts[len(rows) // 2]) / (len(rows) // 2)


def _river_seconds(events: pd.DataFrame, entities: list[str]) -> float:
    """For a payment, with counts, amounts and shares of positives for each entity.

    The timing starts with the first label.
    """
    spans = [timedelta(seconds=seconds) for seconds in (60, 3600, 86400, 604800)]
    amounts = [utils.TimeRolling(stats.Sum(), span) for span in spans]
    amounts += [stats.Mean(), stats.Var(), stats.EWMean(0.25)]
    shares = [utils.TimeRolling(stats.Mean(), span) for span in spans[1:]]
    shares += [stats.EWMean(0.1), stats.BayesianMean(0.01, 2)]
    activity = [feature_extraction.Agg("amount", by, how) for by in entities for how in amounts]
    outcomes = [feature_extraction.TargetAgg(by, how) for by in entities for how in shares]
    model = compose.Pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    rows, late, start = events.to_dict("records"), deque[Any](), 0.0
    for number, row in enumerate(rows):
        x, now = (
            {"amount": row["amount"]},
            datetime.fromtimestamp(row["time"], UTC).replace(tzinfo=None),
        )
        for at, one in enumerate((*activity, *outcomes)):
            (x[str(at)],) = one.transform_one(row).values()
        for one in activity:
            one.learn_one(row, t=now if isinstance(one.how, utils.TimeRolling) else None)
        model.predict_proba_one(x)
        late.append((row, x))
        while late[0][0]["known"] <= row["time"]:
            if not start:
                start, first = time.process_time(), number
            old, features = late.popleft()
            model.learn_one(features, old["y"])
            for one in outcomes:
                one.learn_one(
                    old, old["y"], t=now if isinstance(one.how, utils.TimeRolling) else None
                )
    return (time.process_time() - start) / (len(rows) - first)


def learn_many_entities(folder: str) -> None:
    """Each comes once, and then at random as often. Print the longest pause for a checkpoint."""
    random, pauses = np.random.default_rng(0), []
    with Store(folder) as store:
        pipeline, _ = store.open({"entity": ["card"]})
        for start in range(0, 2 * MANY_ENTITIES, BATCH_ROWS):
            is_new = start < MANY_ENTITIES
            again = random.integers(MANY_ENTITIES, size=BATCH_ROWS)
            cards = np.arange(start, start + BATCH_ROWS) if is_new else again
            columns = {"card": cards, "amount": random.random(BATCH_ROWS), "y": cards % 2}
            pipeline.process(pipeline.decoder.table(pa.table(columns)))
            if (start // BATCH_ROWS + 1) % BATCHES_A_CHECKPOINT == 0:
                store.wait()
                began = time.perf_counter()
                store.save(pipeline, {})
                pauses.append(time.perf_counter() - began)
    print(1000 * max(pauses))
