"""Streams with late labels, and a short way to read the join's counts."""

import numpy as np

DAY = 86400


def status(pipeline):
    return pipeline.snapshot().join


def joins(pipeline):
    return {name: count for name, count in status(pipeline).outcomes.items() if count}


def payments(days, a_day=1000, first_day=0, seed=0, bias=-7.0, sign=1):
    """Labelled events in order of time. With the default `bias` about 1% are positive."""
    random, count = np.random.default_rng([seed, first_day]), days * a_day
    x = random.normal(size=(count, 2)).round(3)
    y = sign * (x @ [2.0, 1.2] + bias) > random.logistic(size=count)
    return [
        {"id": f"{first_day}-{n}", "t": (first_day + n / a_day) * DAY, "a": a, "b": b, "y": label}
        for n, ((a, b), label) in enumerate(zip(x.tolist(), y.astype(int).tolist(), strict=True))
    ]


def apart(events, is_labelled=lambda event: True, days=(1, 6)):
    """The events without their labels, and some of those labels days later, in order of time."""
    delays = np.random.default_rng(1).uniform(*days, len(events)) * DAY
    labels = [
        {"id": event["id"], "t": event["t"] + delay, "y": event["y"]}
        for event, delay in zip(events, delays.tolist(), strict=True)
        if is_labelled(event)
    ]
    return sorted([event | {"y": None} for event in events] + labels, key=lambda row: row["t"])
