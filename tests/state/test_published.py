"""A published model holds no value of any event."""

import io
import zipfile

import numpy as np
import pytest

from streamlin.settings.models import MODELS
from streamlin.state import checkpoint
from tests.pipelines import fed, predicted

KINDS = [{"model": [name]} for name, preset in MODELS.items() if "river" not in preset]
KINDS += [
    {"model": ["network"], "multiclass": True},
    {"basis": "poly2", "cross": ["email:amount"], "text": ["note"], "segment": ["email"]},
    {"basis": "rbf", "mini_batch": 7, "threshold": "top:0.1"},
    {"entity": ["email"], "guard": True},
]


def private_events():
    """Amounts repeat, as prices do. One number is nearly constant, and one is seen only once."""
    random, events = np.random.default_rng(0), []
    prices, accounts = random.lognormal(4, 1, 40), random.integers(10**8, 10**9, 30)
    for number in range(2500):
        person, price = random.integers(30), prices[random.integers(40)]
        event = {
            "id": f"secret-id-{number}",
            "amount": price,
            "salary": random.normal(52_000, 9000),
            "account": accounts[person],
            "limit": -9999.25 if number % 50 == 0 else 1234.5678,
            "email": f"secret{person}@example.com",
            "note": f"secretword{random.integers(20)} secretother",
        }
        event |= {"once": 86_753.09} if number == 2000 else {}
        events.append(event | ({"y": int(price > 60) ^ (person < 5)} if number % 9 else {}))
    return [{name: np.asarray(value).item() for name, value in one.items()} for one in events]


@pytest.mark.parametrize("given", KINDS, ids=str)
def test_no_value_is_among_its_bytes(given):
    events = private_events()
    pipeline = fed(events, **given)
    data = checkpoint.dumps(pipeline)
    assert len({*predicted(checkpoint.loads(data), *events[:20])}) > 1
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        data = b"".join(archive.read(name) for name in archive.namelist())
    assert b"secret" not in data
    numbers = {value for one in events for value in one.values() if not isinstance(value, str)}
    numbers = np.array(sorted(numbers - {0, 1}))
    assert not [
        number for number in (events[0]["account"], 1234.5678) if str(number).encode() in data
    ]
    found = []
    for kind in (np.float64, np.float32, np.int64):
        size = np.dtype(kind).itemsize
        for start in range(size):
            items = np.frombuffer(data[start:], kind, (len(data) - start) // size)
            wanted = numbers[numbers > 10**6] if kind is np.int64 else numbers
            found += items[np.isin(items, wanted.astype(kind))].tolist()
    assert found == []
