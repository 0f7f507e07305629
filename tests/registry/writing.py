"""Writes records with confluent-kafka's own serializers."""

import json
import types

from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import json_format, message_factory

from streamlin.decode.proto_files import compiled
from streamlin.decode.registered import RegisteredSchema
from tests.registry.server import guid

ANY_OBJECT = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"})
AVRO_TYPES = {str: "string", int: "long", float: "double", bool: "boolean"}
PROTO_TYPES = {str: "string", int: "int64", float: "double", bool: "bool"}
KINDS = ("AVRO", "PROTOBUF", "JSON")


class _Registered(confluent.SchemaRegistryClient):
    """Hands a serializer the id that its schema has already. The serializer would register
    Protobuf in compiled form, which Apicurio does not take."""

    def __init__(self, number):
        super().__init__({"url": "http://127.0.0.1"})
        self._answer = types.SimpleNamespace(schema_id=number, guid=str(guid(number)), version=1)

    def register_schema_full_response(self, *_, **__):
        return self._answer

    register_schema = lookup_schema = register_schema_full_response


class Writer:
    """Turns an event into a record. With `in_header`, the last record's headers are `headers`."""

    def __init__(self, kind, text, number, message="Event", references=(), in_header=False):
        client, self.headers, self.message = _Registered(number), [], None
        config = {"subject.name.strategy": confluent.topic_subject_name_strategy}
        if in_header:
            config["schema.id.serializer"] = confluent.header_schema_id_serializer
        if kind == "PROTOBUF":
            pool = compiled(RegisteredSchema(kind, text, references))[0].pool
            self.message = message_factory.GetMessageClass(pool.FindMessageTypeByName(message))
            self._serializer = ProtobufSerializer(self.message, client, config)
        elif kind == "AVRO":
            self._serializer = AvroSerializer(client, text, conf=config)
        else:
            self._serializer = JSONSerializer(text, client, conf=config | {"validate": False})

    def __call__(self, event, field="value"):
        if self.message and isinstance(event, dict):
            event = json_format.ParseDict(event, self.message())
        self.headers = []
        return self._serializer(event, SerializationContext("topic", field, self.headers))


def writer(registry, kind, schema, **options):
    text = schema if kind == "PROTOBUF" or schema is ANY_OBJECT else json.dumps(schema)
    return Writer(kind, text, registry.register(kind, text), **options)


def record(name, **fields):
    """An Avro record's schema."""
    fields = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def schema_of(kind, event):
    """A schema for flat events such as this one."""
    if kind == "AVRO":
        return record("Event", **{name: AVRO_TYPES[type(value)] for name, value in event.items()})
    if kind == "PROTOBUF":
        numbered = enumerate(event.items(), 1)
        fields = " ".join(f"{PROTO_TYPES[type(v)]} {name} = {n};" for n, (name, v) in numbered)
        return f'syntax = "proto3"; message Event {{ {fields} }}'
    return ANY_OBJECT


def written(registry, kind, events):
    """Flat events as records, with a schema for each set of fields."""
    writers = {}
    for event in events:
        if (fields := tuple(event)) not in writers:
            writers[fields] = writer(registry, kind, schema_of(kind, event))
        write = writers[fields]
        yield write(write.message(**event) if write.message else event)
