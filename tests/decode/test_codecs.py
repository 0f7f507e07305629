"""Records of every format, side by side in one stream."""

import importlib.util
import json
import random

import numpy as np
import pyarrow as pa
import pytest

from streamlin.decode import registered
from streamlin.decode.codecs import Codecs, TooManyEvents
from streamlin.decode.keys import ids_of
from streamlin.errors import UserError
from tests.decode.results import as_json, as_records, batches, codecs_of, outcome, stream
from tests.pipelines import new, records
from tests.registry.writing import KINDS, record, schema_of, writer, written
from tests.services import events, labels, unlabelled


def objects(values):
    return np.fromiter(values, object, len(values))


def evolving():
    """Two versions of an event in turn, and late labels among them."""
    some, mixed = events(90), []
    for number, event in enumerate(some):
        mixed.append(event | {"new": number} if number % 3 else unlabelled([event])[0])
        mixed += labels([some[number - 1]]) if number % 3 == 1 else []
    return mixed


@pytest.mark.parametrize("most_rows", [1, 7, 1000])
@pytest.mark.parametrize("kind", KINDS)
def test_schemas_may_change_from_record_to_record(kind, most_rows, stand_in):
    values = list(written(stand_in, kind, evolving()))
    values[::5] = records(evolving()[::5])
    assert as_records(stand_in, values, most_rows) == as_json(evolving())
    assert len(stand_in.asked) == 3 * (1 + (kind == "PROTOBUF"))  # As text, and compiled.


def test_each_bad_record_is_rejected_alone(stand_in):
    values, kept = list(written(stand_in, "AVRO", events(50))), events(50)
    odd = [
        stand_in.register(*own)
        for own in (("AVRO", "{"), ("PROTOBUF", 'import "google/type/no.proto";'), ("XSD", "<a/>"))
    ]
    bad = {
        3: (values[3][:-3], "invalid_avro"),
        4: (b"\0\0\0\1\0abc", "schema_registry"),
        5: (b"\0\0\0\1\0def", "schema_registry"),
        9: (b"\0\xff\xff\xff\xffabc", "schema_registry"),
        10: (b"\0\0", "schema_registry"),
        11: (b"\1" * 30, "schema_registry"),
        20: (None, "tombstone"),
        21: (b"", "invalid_json"),
        **{30 + n: (number.to_bytes(5) + b"\0", "schema_registry") for n, number in enumerate(odd)},
    }
    for row, (value, _) in bad.items():
        values[row], kept[row] = value, None
    rejections = [(row, reason) for row, (_, reason) in bad.items()]
    assert as_records(stand_in, values) == as_json(kept) | {"rejections": rejections}
    assert stand_in.asked.count("/schemas/ids/256") == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_header_may_name_the_schema(kind, stand_in):
    some = events(20)
    write = writer(stand_in, kind, schema_of(kind, some[0]), in_header=True)
    values, headers = zip(
        *((write(e), [("trace", None), *write.headers]) for e in some), strict=True
    )
    framed = registered.framed(objects(values), objects(headers), registered.VALUE_HEADER)
    assert as_records(stand_in, framed.tolist()) == as_json(some)
    assert "/guids/" in stand_in.asked[0]


def test_without_a_registry_the_rejection_names_the_option(stand_in):
    [batch] = batches(new().decoder, Codecs(), list(written(stand_in, "AVRO", events(1))))
    assert "--schema-registry" in batch.rejections[0].detail


def test_a_missing_extra_gives_the_command(stand_in, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"pip install '.\[registry\]'"):
        codecs_of(stand_in)


def test_a_key_spells_its_id_in_any_form(stand_in):
    proto = 'syntax = "proto3"; message Event { int64 order_id = 1; }'
    sevens = [
        *(b"7", b" 7\n", b'"7"', b'{"id": 7}', b'{"id": 7.0}', (7).to_bytes(4), (7).to_bytes(8)),
        b'{"schema": {"type": "struct"}, "payload": {"id": 7}}',
        writer(stand_in, "AVRO", "string")("7", "key"),
        writer(stand_in, "AVRO", "long")(7, "key"),
        writer(stand_in, "AVRO", record("Key", id="int"))({"id": 7}, "key"),
        writer(stand_in, "PROTOBUF", proto)({"order_id": 7}, "key"),
        writer(stand_in, "JSON", {"type": "integer"})(7, "key"),
    ]
    others = {
        None: None,
        b"": None,
        "köln".encode(): "köln",
        b"{7": "{7",
        b"\xff\xfe\xfd": "fffefd",
        bytes(15) + b"\1": "0" * 31 + "1",
        (2**24 + 5).to_bytes(8): str(2**24 + 5),
        b'{"b": 2, "a": "x"}': '{"a":"x","b":2}',
        writer(stand_in, "AVRO", record("Pair", b="int", a="string"))({"a": "x", "b": 2}, "key"): (
            '{"a":"x","b":2}'
        ),
    }
    ids = ids_of(objects([*sevens, *others]), codecs_of(stand_in)).to_pylist()
    assert ids == ["7"] * len(sevens) + list(others.values())


@pytest.mark.parametrize("kind", ["plain", *KINDS])
def test_ids_from_keys_join_labels_that_have_nothing_else(kind, stand_in):
    some = [*unlabelled(events(600)), *labels(events(600))]
    ids = pa.array([None, *(event["id"] for event in some[1:])])
    bare = [some[0], *(event | {"id": "other"} for event in some[1:600])]
    bare += [{"y": event["y"]} for event in some[600:]]
    values = records(bare) if kind == "plain" else list(written(stand_in, kind, bare))
    result = outcome(lambda decoder: batches(decoder, codecs_of(stand_in), values, 600, ids))
    assert result == as_json(some)


def test_a_request_may_hold_any_format(stand_in):
    some, codecs = events(3), codecs_of(stand_in)
    bodies = {json.dumps(some).encode(): some, stream(pa.Table.from_pylist(some)): some}
    bodies |= {next(written(stand_in, kind, some)): some[:1] for kind in KINDS}
    for body, expected in (bodies | {records(some)[0]: some[:1]}).items():
        assert codecs.document(new().decoder, body, 3)[1:] == (len(expected), expected is some)
        assert outcome(lambda d, body=body: codecs.document(d, body, 3)[0]) == as_json(expected)
        if expected is some:
            with pytest.raises(TooManyEvents, match="over 2 events"):
                codecs.document(new().decoder, body, 2)


def test_a_bad_record_among_any_others_costs_only_itself(stand_in):
    generator, some = random.Random(0), events(200)
    values = [
        generator.choice(own)
        for own in zip(*(written(stand_in, k, some) for k in KINDS), strict=True)
    ]
    for row in generator.sample(range(200), 30):
        values[row] = values[row][: generator.randrange(len(values[row]))] + b"\xff"
    assert as_records(stand_in, values, 1000) == as_records(stand_in, values, 1)
