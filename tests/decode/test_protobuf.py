"""A Protobuf record gives the same result as its JSON."""

import base64

import pyarrow as pa
import pytest

from streamlin.decode.proto_files import MAIN, compiled
from streamlin.decode.protobuf import protobuf_codec
from streamlin.decode.registered import RegisteredSchema
from tests.decode.results import as_json, as_records
from tests.registry.writing import Writer, writer

PLAIN = """
syntax = "proto3";
package shop.v1;
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
enum Colour { RED = 0; GREEN = 1; }
message Place { string city = 1; sint32 size = 2; }
message Event {
  int32 y = 1; double amount = 2; bool is_new = 3; string shop = 4; Colour colour = 5;
  optional int32 age = 6; oneof way { int32 card = 7; string bank = 8; }
  Place place = 9; repeated float v = 10; repeated Place stops = 11; repeated Colour likes = 12;
  map<string, double> prices = 13; map<int32, Place> places = 14; uint64 big = 15; bytes raw = 16;
  google.protobuf.Timestamp at = 17; google.protobuf.Int32Value score = 18;
  %s
}
"""
FULL = {
    "y": 1,
    "amount": 2.5,
    "is_new": True,
    "shop": "two words",
    "colour": "GREEN",
    "age": 0,
    "bank": "b",
    "place": {"city": "Oslo", "size": -2},
    "v": [0.5, 0.0],
    "stops": [{"city": "a", "size": 0}],
    "likes": ["RED", "GREEN"],
    "prices": {"tea": 1.5},
    "places": {"7": {"city": "b", "size": 1}},
    "big": 2**64 - 1,
    "at": "2024-03-15T23:30:00.500Z",
    "score": 0,
}
DEFAULTS = {"y": 0, "amount": 0, "is_new": False, "shop": "", "colour": "RED", "big": 0}


@pytest.mark.parametrize("recursion", ["", "Event before = 19;"])
def test_a_message_reads_as_its_json(recursion, stand_in):
    text = PLAIN % recursion
    write = writer(stand_in, "PROTOBUF", text, message="shop.v1.Event")
    values = [
        write(FULL | {"raw": "/2E="}),
        write({}),
        write({"card": 0, "place": {}, "colour": 9}),
    ]
    expected = [
        FULL | {"raw": "\\xffa"},
        DEFAULTS,
        DEFAULTS | {"card": 0, "place": {"size": 0}, "colour": 9},
    ]
    assert as_records(stand_in, values) == as_json(expected)
    read = protobuf_codec(RegisteredSchema("PROTOBUF", text), (1,)).read([b""])
    assert isinstance(read, pa.Table) != bool(recursion)


def test_messages_that_stand_for_a_value_read_as_that(stand_in):
    text = """
    syntax = "proto3";
    import "confluent/meta.proto"; import "confluent/type/decimal.proto";
    import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
    import "google/type/date.proto"; import "google/type/timeofday.proto";
    message Event {
      int32 y = 1 [(confluent.field_meta) = {params: [{key: "connect.type", value: "int8"}]}];
      confluent.type.Decimal price = 2; google.protobuf.Duration wait = 3;
      google.protobuf.Struct more = 4; google.type.Date day = 5; google.type.TimeOfDay clock = 6;
    }
    """
    event = {
        "price": {"value": base64.b64encode((-1250).to_bytes(2, signed=True)).decode(), "scale": 2},
        "wait": "1.5s",
        "more": {"k": [1, "a"]},
        "day": {"year": 2024, "month": 3, "day": 5},
        "clock": {"hours": 9},
    }
    expected = event | {"price": -12.5, "wait": 1.5, "day": "2024-03-05", "clock": "09:00:00"}
    value = writer(stand_in, "PROTOBUF", text)(event)
    assert as_records(stand_in, [value]) == as_json([expected | {"y": 0}])


@pytest.mark.parametrize(
    "text",
    [
        'syntax = "proto2"; message Event { optional int32 a = 1; optional int32 y = 2; }',
        'edition = "2023"; message Event { int32 a = 1; int32 y = 2; }',
    ],
)
def test_outside_proto3_a_field_that_is_not_set_is_missing(text, stand_in):
    events = [{"a": 0, "y": 1}, {"a": 3}]
    values = list(map(writer(stand_in, "PROTOBUF", text), events))
    assert as_records(stand_in, values) == as_json(events)


def test_a_record_names_its_message_and_a_schema_its_imports(stand_in):
    money = 'syntax = "proto3"; package m; message Money { double units = 1; }'
    text = """
    syntax = "proto3"; import "m/money.proto";
    message Label { string id = 1; bool y = 2; }
    message Outer { message First {} message Order { string id = 1; m.Money price = 2; } }
    """
    references = (("m/money.proto", money),)
    as_compiled = compiled(RegisteredSchema("PROTOBUF", money))[1][MAIN].SerializeToString()
    stand_in.register("PROTOBUF", base64.b64encode(as_compiled).decode(), "money")
    number = stand_in.register("PROTOBUF", text, None, [("m/money.proto", "money")])
    order, label = (
        Writer("PROTOBUF", text, number, n, references) for n in ("Outer.Order", "Label")
    )
    events = [{"id": "a", "price": {"units": 2}}, {"id": "a", "y": False}]
    assert as_records(stand_in, [order(events[0]), label(events[1])]) == as_json(events)


def test_the_name_of_a_reference_is_no_path(stand_in, tmp_path):
    name = str(tmp_path / "escaped.proto")
    stand_in.register("PROTOBUF", 'syntax = "proto3"; message Other {}', "other")
    text = 'syntax = "proto3"; message Event { int32 a = 1; int32 y = 2; }'
    number = stand_in.register("PROTOBUF", text, None, [(name, "other")])
    assert as_records(stand_in, [number.to_bytes(5) + b"\0"]) == as_json([{"a": 0, "y": 0}])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "payload",
    [b"", b"\x02\x08", b"\x01", b"\0\x12" + b"\xff" * 9 + b"\x01", b"\0" + b"\xa3\x06" * 400_000],
    ids=["no index", "no such message", "negative count", "panic", "deep groups"],
)
def test_a_bad_message_is_rejected_alone(payload, stand_in):
    text = 'syntax = "proto3"; message Event { int32 y = 1; string s = 2; }'
    good = writer(stand_in, "PROTOBUF", text)({"y": 1, "s": "a"})
    result = as_records(stand_in, [good, good[:5] + payload, good])
    assert (result["rejections"], len(result["rows"])) == ([(1, "invalid_protobuf")], 2)


TAGS = b"\x0a\x06\x0a\x01k\x12\x01v\x10\x01"
"""Field 1 holds the entry k: v, and field 2 the number 1."""
AS_JAVA_WRITES = """
message O {
  repeated TagsEntry tags = 1; int32 y = 2;
  message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
  message Inner { int32 n = 1; int32 y = 2; }
}"""
WITH_A_MAP = """
message O { map<string, string> tags = 1; int32 y = 2; message Inner { int32 n = 1; int32 y = 2; } }
"""
AS_CONNECT_WRITES = """
message O {
  int32 n = 1 [(confluent.field_meta) = {params: [{key: "connect.type", value: "int16"}]}];
  int32 y = 2;
}"""
COUNT = b"\x08\x03\x10\x01"
AS_REGISTERED = {
    "map entry": (AS_JAVA_WRITES, b"\0" + TAGS, {"tags": {"k": "v"}, "y": 1}),
    "after a map entry": (AS_JAVA_WRITES, b"\x04\0\x02" + COUNT, {"n": 3, "y": 1}),
    "after a map": (WITH_A_MAP, b"\x04\0\0" + COUNT, {"n": 3, "y": 1}),
    "field_meta": (AS_CONNECT_WRITES, b"\0" + COUNT, {"n": 3, "y": 1}),
}


def serialized(text):
    file = compiled(RegisteredSchema("PROTOBUF", text))[1][MAIN]
    return {"schemaType": "PROTOBUF", "schema": base64.b64encode(file.SerializeToString()).decode()}


@pytest.mark.parametrize("can_compile", [False, True])
@pytest.mark.parametrize("name", AS_REGISTERED)
def test_schemas_as_confluent_s_tools_register_them(name, can_compile, stand_in):
    text, payload, event = AS_REGISTERED[name]
    text = f'syntax = "proto3"; {text}'
    # What only the registry's own compiler accepts.
    number = stand_in.register("PROTOBUF", text + "option (unknown) = 1;" * can_compile)
    if can_compile:
        stand_in.answers[f"/schemas/ids/{number}?format=serialized"] = serialized(text)
    assert as_records(stand_in, [number.to_bytes(5) + payload]) == as_json([event])


def test_a_schema_may_only_import_another_in_public(stand_in):
    stand_in.register("PROTOBUF", f'syntax = "proto3"; package shop; {WITH_A_MAP}', "order")
    text = 'syntax = "proto3"; import public "shop.O";'
    prefix = stand_in.register("PROTOBUF", text, None, [("shop.O", "order")]).to_bytes(5)
    values = [prefix + b"\0" + TAGS, prefix + b"\x04\0\0" + COUNT]
    assert as_records(stand_in, values) == as_json([{"tags": {"k": "v"}, "y": 1}, {"n": 3, "y": 1}])
