"""An Avro record, or a row of an Avro file, gives the same result as its JSON."""

import io
import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest

from streamlin.decode.avro import avro_codec
from streamlin.decode.avro_files import HEADER, read_avro
from streamlin.decode.registered import RegisteredSchema
from streamlin.errors import UserError
from tests.decode.results import as_json, as_records, outcome
from tests.registry.writing import Writer, record, writer


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name} | more


def array(items):
    return {"type": "array", "items": items}


KEY = uuid.UUID(int=2**127 + 5)
MOMENT, ISO = datetime(2024, 3, 15, 23, 30, tzinfo=UTC), "2024-03-15T23:30:00Z"
PRICE = logical("bytes", "decimal", precision=12, scale=2)
PLACE = record("geo.Place", city="string", size=["null", PRICE])
COLOUR = {"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"]}

TYPES = {
    "numbers": (record("N", i="int", f="float", b="boolean"), [{"i": -3, "f": 0.5, "b": False}]),
    "long": ("long", [2**62 + 1, 4]),
    "null": ("null", [None]),
    "optional": (["string", "null"], ["two words", None]),
    "union": (["null", "double", "string", COLOUR], [1.5, None, "text"]),
    "union of records": ([PLACE, record("Code", n="int")], [{"n": 1}, {"city": "a", "size": None}]),
    "enum": (COLOUR, ["GREEN", "RED"]),
    "vector": (array("double"), [[1.0, 2.0], [3.0, 4.0]]),
    "tags": (array("string"), [["a", "b"], []]),
    "map": ({"type": "map", "values": PRICE}, [{"a": (Decimal("1.50"), 1.5)}, {}]),
    "records": (array(PLACE), [[{"city": "Oslo", "size": (Decimal(3), 3)}], []]),
    "named twice": (
        record("Trip", start=PLACE, end=["null", "geo.Place"]),
        [{"start": {"city": "a", "size": None}, "end": {"city": "b", "size": (Decimal(1), 1)}}],
    ),
    "bytes": ("bytes", [(b"abc", "abc"), (b"\xff", "\\xff")]),
    "text or bytes": (["string", "bytes"], [(b"abc", "abc"), "d"]),
    "decimal": (PRICE, [(Decimal("-1234.56"), -1234.56), (Decimal("0.10"), 0.1)]),
    "whole decimal": (logical("bytes", "decimal", precision=30), [(Decimal(10**25), 10**25)]),
    "uuid": (logical("string", "uuid"), [(KEY, str(KEY))]),
    "date": (logical("int", "date"), [(date(2024, 3, 15), "2024-03-15")]),
    "time-millis": (logical("int", "time-millis"), [(time(10, 0, 1), "10:00:01")]),
    "time-micros": (logical("long", "time-micros"), [(time(1, 0, 0, 5), "01:00:00.000005")]),
    "timestamp-millis": (["null", logical("long", "timestamp-millis")], [(MOMENT, ISO), None]),
    "timestamp-micros": (logical("long", "timestamp-micros"), [(MOMENT, ISO)]),
    "timestamp-nanos": (logical("long", "timestamp-nanos"), [(1710545400 * 10**9, ISO)]),
    "local": (logical("long", "local-timestamp-millis"), [(MOMENT.replace(tzinfo=None), ISO)]),
    "unknown logical type": (logical("long", "furlongs"), [12]),
    "fixed decimal": (
        logical("fixed", "decimal", name="D", size=8, precision=9, scale=3),
        [(Decimal("2.125"), 2.125)],
    ),
    "recursive": (
        record("Chain", n="int", next=["null", "Chain"]),
        [{"n": 1, "next": {"n": 2, "next": None}}],
    ),
    "empty record": (record("Nothing"), [{}]),
}
BY_RECORD = ("null", "text or bytes", "fixed decimal", "recursive", "empty record")
PADDING = {"type": "fixed", "name": "Padding", "size": 1}


def side(value, which):
    """A pair holds what is written as Avro, and what JSON has for it."""
    if isinstance(value, dict):
        return {key: side(item, which) for key, item in value.items()}
    if isinstance(value, list):
        return [side(item, which) for item in value]
    return value[which] if isinstance(value, tuple) else value


def case(name, has_fixed=False):
    """A fixed field keeps a schema from being read by column."""
    kind, values = TYPES[name]
    events = [{"v": value, "n": n, "y": n % 2} for n, value in enumerate(values * 3)]
    extra = {"pad": PADDING} if has_fixed else {}
    events = [event | dict.fromkeys(extra, (b"p", "p")) for event in events]
    return record("Event", v=kind, n="int", y="int", **extra), side(events, 0), side(events, 1)


@pytest.mark.parametrize("has_fixed", [False, True])
@pytest.mark.parametrize("name", TYPES)
def test_a_record_reads_as_its_json(name, has_fixed, stand_in):
    schema, events, expected = case(name, has_fixed)
    values = list(map(writer(stand_in, "AVRO", schema), events))
    assert as_records(stand_in, values) == as_json(expected)
    read = avro_codec(RegisteredSchema("AVRO", json.dumps(schema))).read([values[0][5:]])
    assert isinstance(read, pa.Table) != (has_fixed or name in BY_RECORD)


def written(kind, value):
    fastavro.schemaless_writer(file := io.BytesIO(), kind, value)
    return file.getvalue()


def big_decimal(digits, scale):
    return written("bytes", digits.to_bytes(12, signed=True)) + written("int", scale)


BIG = logical("bytes", "big-decimal")
UNUSUAL = {
    "negative scale": (logical("bytes", "decimal", precision=5, scale=-2), b"ab", "ab"),
    "scale above precision": (logical("bytes", "decimal", precision=2, scale=3), b"ab", "ab"),
    "no precision": (logical("bytes", "decimal"), b"ab", "ab"),
    "more digits than its precision": (logical("bytes", "decimal", precision=1), b"{", 123),
    "big-decimal": (BIG, big_decimal(-12345, 2), -123.45),
    "whole big-decimal": (BIG, big_decimal(10**20 + 1, 0), 10**20 + 1),
    "big-decimal of hundreds": (BIG, big_decimal(3, -2), 300),
    "bad uuid": (logical("string", "uuid"), "none", "none"),
    "date on a string": (logical("string", "date"), "soon", "soon"),
    "year 10000": (logical("int", "date"), 2932897, "10000-01-01"),
}


@pytest.mark.parametrize("has_fixed", [False, True])
@pytest.mark.parametrize("name", UNUSUAL)
def test_both_decoders_have_one_rule_for_unusual_logical_types(name, has_fixed, stand_in):
    kind, value, expected = UNUSUAL[name]
    extra = {"pad": PADDING} if has_fixed else {}
    schema, wire = (record("Event", v=own, y="int", **extra) for own in (kind, kind["type"]))
    event = {"v": value, "y": 1} | dict.fromkeys(extra, b"p")
    result = as_json([{"v": expected, "y": 1} | dict.fromkeys(extra, "p")])
    prefix = stand_in.register("AVRO", json.dumps(schema)).to_bytes(5)
    assert as_records(stand_in, [prefix + written(wire, event)]) == result
    assert from_file(with_metadata(container(wire, [event]), "avro.schema", schema)) == result


def test_references_are_followed(stand_in):
    stand_in.register("AVRO", json.dumps(COLOUR), "colours/v?")
    stand_in.register(
        "AVRO", json.dumps(record("Car", colour="Colour")), "cars", [("Colour", "colours/v?")]
    )
    text = json.dumps(record("Event", car="Car", wish="Colour", y="int"))
    number = stand_in.register("AVRO", text, None, [("Car", "cars"), ("Colour", "colours/v?")])
    inline = record("Event", car=record("Car", colour=COLOUR), wish="Colour", y="int")
    events = [{"car": {"colour": "RED"}, "wish": "GREEN", "y": 1}]
    values = list(map(Writer("AVRO", json.dumps(inline), number), events))
    assert as_records(stand_in, values) == as_json(events)


def test_a_topic_may_hold_a_union_of_kinds_of_event(stand_in):
    schema = ["null", record("Order", id="long", a="double"), record("Label", id="long", y="int")]
    events = [{"id": 1, "a": 2.0}, {"id": 1, "y": 1}, {"id": 2, "a": 1.0}]
    values = list(map(writer(stand_in, "AVRO", schema), events))
    assert as_records(stand_in, [*values, values[0][:5] + b"\0"]) == as_json([*events, None])


def test_a_debezium_envelope_is_opened(stand_in):
    row = record("db.orders.Value", id="int", price=PRICE, y=["null", "boolean"])
    schema = record(
        "Envelope", before=["null", row], after=["null", "db.orders.Value"], op="string"
    )
    schema["fields"][0]["default"] = "a default that is not valid"
    new = {"id": 1, "price": (Decimal("9.90"), 9.9), "y": True}
    events = [{"before": None, "after": new, "op": "c"}, {"before": new, "after": None, "op": "d"}]
    number = stand_in.register("AVRO", json.dumps(schema))
    del schema["fields"][0]["default"]
    values = list(map(Writer("AVRO", json.dumps(schema), number), side(events, 0)))
    result = as_records(stand_in, values, event_path="after")
    assert result == as_json(side(events, 1), event_path="after")
    assert result["rejections"] == [(1, "tombstone")] and len(result["rows"]) == 1


@pytest.mark.parametrize(
    ("kind", "payload", "reason"),
    [
        ("string", b"\x02\xff", "invalid_avro"),
        ("int", b"\x02\x02", "invalid_avro"),
        (PADDING, b"ab", "invalid_avro"),
        (array("int"), b"\xfe" + b"\xff" * 7 + b"\x7f", "invalid_avro"),
        (array("null"), b"\xfe" + b"\xff" * 7 + b"\x7f", "schema_registry"),
        (record("Chain", next=["null", "Chain"]), b"\x02" * 500_000 + b"\0", "invalid_avro"),
        (
            array(["null", record("Wide", **{f"f{n}": "int" for n in range(1000)})]),
            b"\x80\x80\x10" + bytes(1 << 17) + b"\0",
            "too_large",
        ),
    ],
    ids=[
        "not utf-8",
        "too long",
        "too long by record",
        "long array",
        "endless array",
        "deep",
        "unfolds",
    ],
)
def test_a_bad_record_is_rejected(kind, payload, reason, stand_in):
    number = stand_in.register("AVRO", json.dumps(record("Event", v=kind)))
    assert as_records(stand_in, [number.to_bytes(5) + payload])["rejections"] == [(0, reason)]


class Pipe(io.BytesIO):
    def tell(self):
        raise OSError("a pipe has no position")


def container(schema, events, **options):
    file = io.BytesIO()
    fastavro.writer(file, schema, events, sync_interval=20, **options)
    return file.getvalue()


def with_metadata(data, key, value):
    header = fastavro.schemaless_reader(file := io.BytesIO(data), HEADER)
    header["meta"][key] = value if isinstance(value, bytes) else json.dumps(value).encode()
    return written(HEADER, header) + file.read()


def from_file(data):
    def decode(decoder):
        parts = read_avro(Pipe(data))
        return [(decoder.records if isinstance(p, list) else decoder.table)(p) for p in parts]

    return outcome(decode)


@pytest.mark.parametrize("name", TYPES)
def test_a_file_reads_as_its_json(name):
    schema, events, expected = case(name)
    assert from_file(container(schema, events)) == as_json(expected)


@pytest.mark.parametrize("codec", ["deflate", "snappy", "bzip2", "xz", "zstandard"])
def test_a_file_may_be_compressed(codec):
    schema, events, expected = case("decimal")
    assert from_file(container(schema, events, codec=codec)) == as_json(expected)


def test_a_file_s_metadata_may_hold_any_bytes():
    schema, events, expected = case("tags")
    data = with_metadata(container(schema, events, codec="deflate"), "signature", b"\xff\xfe")
    assert from_file(data) == as_json(expected)


def test_a_file_that_is_cut_off_is_refused():
    schema, events, _ = case("tags")
    data = container(schema, events * 5)
    sync = data[-16:]
    for end in range(4, len(data), 3):
        if not data[:end].endswith(sync):
            with pytest.raises(UserError, match="cut off or damaged"):
                list(read_avro(Pipe(data[:end])))
