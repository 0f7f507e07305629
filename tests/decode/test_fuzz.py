"""No record, however damaged, raises anything or leaves a model unsound."""

import json
import os
import random

import numpy as np
import pyarrow as pa
import pytest

from streamlin.decode import json_columns
from streamlin.errors import UserError
from streamlin.service.kafka import packing
from streamlin.settings.events import EventOptions
from tests.decode import test_arrow_types, test_avro, test_protobuf
from tests.decode.intake import parts
from tests.decode.results import codecs_of, stream
from tests.pipelines import mixed, new, records, weights
from tests.registry.writing import writer, written
from tests.services import events

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1500))
"""Set the variable for a longer search."""
PIECES = [
    b"\0",
    b"\1",
    b"\x7f",
    b"\x80",
    b"\xff",
    b"\xff" * 4,
    b"\xff" * 9 + b"\1",
    b'"',
    b"{",
    b"[",
]


def arrow(_):
    for column, _ in test_arrow_types.TYPES.values():
        table = pa.table({"v": column, "y": [1, 0, 1, 0]})
        yield from (stream(table), stream(table, compression="lz4"))


def packed(_):
    for values in (records(mixed(5)), [stream(pa.Table.from_pylist(events(5)))]):
        [part] = parts(values)
        notes = {2: packing.Note(None, (b"key", b"value"))}
        yield from packing.values(part, notes, EventOptions(), 1 << 20)


def avro(registry):
    for name in test_avro.TYPES:
        schema, some, _ = test_avro.case(name)
        yield writer(registry, "AVRO", schema)(some[0])


def protobuf(registry):
    for recursion in ("", "Event before = 19;"):
        text = test_protobuf.PLAIN % recursion
        yield writer(registry, "PROTOBUF", text, message="shop.v1.Event")(test_protobuf.FULL)


def plain_json(_):
    return [json.dumps(event | {"v": [1, 2], "o": {"k": "é"}}).encode() for event in events(5)]


def framed_json(registry):
    return written(registry, "JSON", events(5))


def damaged(value, generator):
    value = bytearray(value)
    for _ in range(generator.choice([1, 1, 2, 5])):
        at, piece = generator.randrange(len(value) + 1), generator.choice(PIECES)
        piece = generator.randbytes(1) if generator.random() < 0.3 else piece
        value[at : at + generator.choice([*[len(piece)] * 8, 0, len(value)])] = piece
    return bytes(value)


@pytest.mark.parametrize("make", [arrow, packed, avro, protobuf, plain_json, framed_json])
def test_a_damaged_record_is_rejected_or_harmless(make, stand_in, monkeypatch):
    monkeypatch.setattr(json_columns, "LEAST_BYTES", 0)
    generator, pipeline, codecs = random.Random(make.__name__), new(), codecs_of(stand_in)
    sound, rejected, codecs.id_from_key = list(make(stand_in)), 0, True
    step = 1 if make is packed else 50
    for _ in range(ROUNDS // step):
        values = [damaged(generator.choice(sound), generator) for _ in range(step)]
        # Sound JSON all around, so that the damage meets the path by columns too.
        values = [v for own in values for v in (own, *sound)] if "json" in make.__name__ else values
        try:
            found = parts(values, codecs=codecs, keys=generator.sample(values, len(values)))
        except UserError as error:
            assert make is packed and "were packed with" in str(error)
            continue
        for part in found:
            result = pipeline.process(part.batch)
            result.table().validate(full=True)
            rejected += len(result.rejections)
            for rejection in result.rejections:
                part.original(rejection.position), part.origins.place(rejection.position)
            if make is not packed:
                list(packing.values(part, {}, EventOptions(), 1 << 20))
    assert rejected > ROUNDS / 10 and pipeline.snapshot().labelled > ROUNDS / 50
    assert np.isfinite(list(weights(pipeline).values())).all()
