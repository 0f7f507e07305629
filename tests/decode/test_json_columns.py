"""JSON of a known shape goes to columns, and gives just what the general path does."""

import json
import random

import pytest

from streamlin.decode import json_columns
from streamlin.decode.json_columns import ColumnReader
from streamlin.settings.events import EventOptions
from tests.decode.results import outcome

VALUES = [
    *(b"null", b"true", b"false", b"0", b"-0.0", b"7", b"1.5", b"1e999", b"1e300", b"NaN"),
    *(b"9007199254740992", b"9007199254740993", b"-9223372036854775808", b"1" + b"0" * 30),
    *(b'""', b'"7"', b'" NA "', b'"two words"', b'"\\u00e9\\n"', b'"\\ud800"', b'"\xff"'),
    *(b'"' + b"long " * 60 + b'"', b"[]", b"{}", b"[1, 2]", b'[1, "a"]', b'{"age": 1}'),
]
RECORDS = [
    *(None, b"", b"null", b"7", b"[1]", b"{}", b'{"y": 1}', b'{"id": "e1", "y": 0}', b'{"a'),
    *(b'{"a": null, "y": 1}', b'{"a": 1} {"a": 2}', b'{"a": 1}\n{"a": 2}', b'{"a":\n1, "y": 1}'),
    *(b'\xef\xbb\xbf{"a": 1, "y": 1}', b'{"x": {}, "a": 2, "y": 1}', b'{"x": null, "a": 2}'),
    *(b'{"shop": "s1", "y": 1}', b'{"a": 1, "Y": 1}', b'{"\\u0061": 1, "y": 1}', b"[" * 5000),
]
OPTIONS = {"weight": "w", "time": "t"}


def features(generator, label):
    return {
        "a": round(generator.gauss(label, 1), 3),
        "count": generator.randrange(300),
        "shop": f"s{generator.randrange(5 + 5 * label)}",
        "flag": generator.random() < 0.5,
        "user": {"age": generator.randrange(90), "home": {"città": "Oslo"}},
        "v": [generator.random(), label],
        "big": 2**60 + generator.randrange(3),
        "never": None,
    }


def flat(generator, number, label):
    roles = {"id": f"e{number}", "w": 1 + number % 2, "t": 1_700_000_000 + number, "y": label}
    return features(generator, label) | roles


def inside_x(generator, number, label):
    return {"id": number, "x": features(generator, label), "shop": "beside", "y": bool(label)}


def vector(generator, number, label):
    return {"x": [generator.gauss(label, 1) for _ in range(20)], "y": label}


def spelled(value, generator, chance):
    """JSON in which keys may be missing, new, repeated or in another order, and values changed."""
    if generator.random() < chance:
        return generator.choice(VALUES)
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=generator.random() < 0.5).encode()
    items = [item for item in value.items() if generator.random() > 4 * chance]
    if generator.random() < 4 * chance:
        items.append((generator.choice([*value, "new", "A", "user.age"]), 5))
        generator.shuffle(items)
    pairs = (b'"%b": %b' % (k.encode(), spelled(v, generator, chance)) for k, v in items)
    return b"{%b}" % b", ".join(pairs)


def stream(make, seed, path=None, count=600):
    generator, records = random.Random(seed), []
    for number in range(count):
        event = make(generator, number, generator.randrange(2))
        event = {"schema": {"fields": ["é"] * 9}, "payload": {"after": event}} if path else event
        records.append(spelled(event, generator, 0.004))
        if generator.random() < 0.05:
            odd = generator.choice(RECORDS)
            records.append(b'{"payload": {"after": %b}}' % odd if path and odd else odd)
    return records


@pytest.fixture
def column_rows(monkeypatch):
    """How many records each call has read as columns."""
    counts, read = [], ColumnReader.read

    def counted(*arguments):
        found = read(*arguments)
        counts.append(found.is_sure.sum() if found else 0)
        return found

    monkeypatch.setattr(ColumnReader, "read", counted)
    monkeypatch.setattr(json_columns, "LEAST_BYTES", 0)
    return counts


def in_batches(records, size, **given):
    def decode(decoder):
        starts = range(0, len(records), size)
        return [decoder.records(records[at : at + size]).shifted(at) for at in starts]

    return outcome(decode, **given)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("path", [None, "payload.after"])
@pytest.mark.parametrize("make", [flat, inside_x, vector])
def test_columns_give_the_result_of_the_general_path(make, path, seed, column_rows):
    records = stream(make, seed, path)
    general = in_batches(records, json_columns.LEAST_RECORDS - 1, event_path=path, **OPTIONS)
    assert not any(column_rows)
    assert in_batches(records, 130, event_path=path, **OPTIONS) == general
    assert sum(column_rows) > len(records) / 3


@pytest.mark.parametrize(
    ("events", "given"),
    [
        ([{"a": 1, "y": 1}, {"a": 2, "Y": 0}, {"a": 2, "y": 0}], {}),
        ([{"a": 1, "y": [0, 1, 0]}, {"a": 2, "y": [1, 0, 0]}], {"multiclass": True}),
        ([{"a": 1, 'quo"te': 2, "y": 1}], {}),
        ([{"a" * 2000: 1, "y": 1}], {}),
        ([{"streamlin.a": 1, "": 2, "y": 1}], {}),
        ([{"a": 1, "meta": {"y": 1}}, {"meta": {"y": 0}}], {"label": "meta.y"}),
        ([{'p"': {"a": 1, "y": 1}}], {"event_path": 'p"'}),
        ([{"code": 7, "y": 1}, {"code": 7.5, "y": 0}], {"categorical": ["code"]}),
    ],
)
def test_odd_names_and_roles_change_nothing(events, given, column_rows):
    records = [json.dumps(event).encode() for event in events] * 50
    assert in_batches(records, 1000, **given) == in_batches(records, 10, **given)


def test_a_new_shape_is_followed(column_rows):
    generator = random.Random(0)
    events = [make(generator, n, n % 2) for make in (flat, vector) for n in range(300)]
    events += [event | {"new": 1} if n % 10 == 0 else event for n, event in enumerate(events[300:])]
    in_batches([json.dumps(event).encode() for event in events], 100)
    assert column_rows == [100, 100, 100, 0, 100, 100, 90, 100, 100]


def test_short_records_do_not_fill_the_columns_of_a_wide_shape():
    reader, wide = ColumnReader(EventOptions(), []), json.dumps({"v": [1] * 5000}).encode()
    assert reader.read([wide] * 40, 40 * len(wide))
    assert reader.read([b"{}"] * 40_000, 80_000) is None
