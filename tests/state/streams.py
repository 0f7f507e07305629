import numpy as np


def chargebacks(minutes):
    """A payment a minute. About 7% get a positive label, 100 to 600 minutes later."""
    random, start, rows = np.random.default_rng(0), 1_700_000_000, []
    for minute in range(minutes):
        a, b = random.normal(size=2).round(2).tolist()
        rows.append({"id": minute, "t": start + 60 * minute, "a": a, "b": b})
        due = minute + int(random.integers(100, 600))
        if 1.5 * a + random.logistic() > 3.4 and due < minutes:
            rows.append({"id": minute, "t": start + 60 * due, "y": 1})
    return sorted(rows, key=lambda row: row["t"])
