"""Streams in which the past of an entity matters."""

import heapq

import numpy as np

from streamlin.features.entities.summaries import ZERO
from streamlin.features.entities.table import KEY
from streamlin.features.entities.walk import HEAD_WORDS

START = 1_700_000_000
BOTH = {"entity": ["card", "shop"], "time": "t"}


def payments(count, seed=0, delay=0, cards=60, classes=2, pause=300.0, first=0):
    """Some shops are bad, and cards have usual amounts. Labels come up to `delay` events late."""
    random, rows, waiting, now = np.random.default_rng(seed), [], [], START + first * pause
    for number in range(first, first + count):
        card, shop = int(random.integers(cards)), int(random.integers(20))
        now += float(round(random.uniform(0.5, 1.5) * pause))
        is_large = random.random() < 0.1
        amount = (10 + 20 * (card % 20)) * random.uniform(0.8, 1.2) * (1 + 3 * is_large)
        label = int(is_large or shop % 5 == 0) if classes == 2 else shop % classes
        label = int(random.integers(classes)) if random.random() < 0.1 else label
        event = {"card": f"card-{card}", "shop": f"shop-{shop}", "amount": round(amount, 2)}
        event = {name: value for name, value in event.items() if random.random() > 0.03}
        event |= {"id": f"e{number}", "t": now, "channel": "web"}
        if delay:
            heapq.heappush(waiting, (number + random.integers(delay), event["id"], label))
        rows.append(event if delay else event | {"y": label})
        while waiting and waiting[0][0] <= number:
            _, name, late = heapq.heappop(waiting)
            rows.append({"id": name, "y": late, "t": now})
    return rows


def watched(pipeline):
    """A list that gains, for each arrival, the features of each field or None."""
    seen, add_past = [], pipeline.entities.add_past

    def watch(steps, *others):
        examples, verdicts = add_past(steps, *others)
        for step in np.flatnonzero(steps.rows >= 0):
            rows = [matrix[step] for matrix in verdicts.values()]
            seen.append([_features(row) if row[KEY] else None for row in rows])
        return examples, verdicts

    pipeline.entities.add_past = watch
    return seen


def _features(row):
    return [code - ZERO if code else None for code in row[HEAD_WORDS:].view(np.int16).tolist()]


def past_of(pipeline, *events):
    """The features that these events would get now."""
    seen = watched(pipeline)
    pipeline.predict(pipeline.decoder.objects(events))
    del pipeline.entities.add_past
    return seen


def contents(pipeline):
    """What the table holds, wherever it lies."""
    table = pipeline.entities.history.table
    rows = zip(table.activity[: table.used], table.labels, strict=False)
    return {
        row[KEY]: (row.tobytes(), labels.tobytes() if labels[KEY] == row[KEY] else None)
        for row, labels in rows
        if row[KEY]
    }
