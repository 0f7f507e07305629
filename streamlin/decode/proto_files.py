"""Compiles a registered Protobuf schema, with all that it imports."""

import base64
import functools
import importlib.util
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from streamlin.decode.registered import RegisteredSchema, unusable
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord

MAIN = "streamlin-schema.proto"
IMPORT = re.compile(r"""\bimport\s*(?:public\s*|weak\s*)?["']([^"']+)""")
BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
"""Some clients register a compiled file, and some registries give that back as it came."""
MAP_ENTRY = re.compile(r"\boption\s+map_entry\b")
STAND_IN = "no_standard_descriptor_accessor"
"""Confluent's tools write a map as a message with `option map_entry`, which protoc refuses. This
option, which means nothing to a decoder, marks such a message while it is compiled."""
USES_META = re.compile(r"\(\s*\.?confluent\.\w+_meta\s*\)")

# Registries know Google's files and Confluent's by heart, so no schema lists them as references.
GOOGLE_FILE = re.compile(r"google/(protobuf|type)/\w+\.proto")
CONFLUENT_FILES = {
    "confluent/type/decimal.proto": """
        syntax = "proto3";
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
    "confluent/types/decimal.proto": """
        syntax = "proto3";
        import public "confluent/type/decimal.proto";
    """,
    "confluent/type/variant.proto": """
        syntax = "proto3";
        package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }
    """,
    "confluent/meta.proto": """
        syntax = "proto3";
        package confluent;
        import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
            string doc = 1;
            map<string, string> params = 2;
            repeated string tags = 3;
            repeated Rule rules = 4;
        }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
}

Files = dict[str, FileDescriptorProto]
"""By name, each after those that it imports."""


@functools.lru_cache(16)
def compiled(schema: RegisteredSchema) -> tuple[FileDescriptor, Files]:
    """The schema's own file, and the declarations of that one, as MAIN, and of its imports."""
    files: Files = {}
    for name, text in (*schema.references, (MAIN, schema.text)):
        _add(files, name, text)
    pool = DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return pool.FindFileByName(MAIN), files


def message_at(schema: RegisteredSchema, indexes: tuple[int, ...]) -> Descriptor:
    """The message that a record's indexes lead to. They count only the messages that the schema's
    text spells out, and not the entry that a compiler adds for each `map`."""
    (main, files), text = compiled(schema), schema.source or schema.text
    file = files[MAIN]
    while not file.message_type and file.public_dependency:  # It only stands for another schema.
        name = file.dependency[file.public_dependency[0]]
        file, text = files[name], dict(schema.references).get(name, "")
    spelled = set(re.findall(r"\bmessage\s+(\w+)", text))
    names, choices = [file.package] if file.package else [], list(file.message_type)
    for index in indexes:
        if index >= len(choices):
            raise BadRecord("invalid_protobuf", "the record names no message of its schema")
        names.append(choices[index].name)
        choices = [m for m in choices[index].nested_type if not spelled or m.name in spelled]
    return main.pool.FindMessageTypeByName(".".join(names))


def _add(files: Files, name: str, text: str) -> None:
    if BASE64.fullmatch(text):
        file = FileDescriptorProto.FromString(base64.b64decode(text))
        _add_built_in(files, list(file.dependency))
    else:
        if USES_META.search(text) and "confluent/meta.proto" not in IMPORT.findall(text):
            text += '\nimport "confluent/meta.proto";'  # Kafka Connect leaves it out.
        _add_built_in(files, IMPORT.findall(text))
        file = _protoc(MAP_ENTRY.sub(f"option {STAND_IN}", text), files)
        messages = list(file.message_type) if MAP_ENTRY.search(text) else []
        for message in messages:
            messages += message.nested_type
            if getattr(message.options, STAND_IN):
                message.options.map_entry = True
    file.name = name
    files[name] = file


def _add_built_in(files: Files, names: list[str]) -> None:
    for name in names:
        if name in files:
            continue
        module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
        if name in CONFLUENT_FILES:
            _add(files, name, CONFLUENT_FILES[name])
        elif GOOGLE_FILE.fullmatch(name) and importlib.util.find_spec(module):
            file = importlib.import_module(module).DESCRIPTOR.serialized_pb
            _add(files, name, base64.b64encode(file).decode())


def _protoc(text: str, imported: Files) -> FileDescriptorProto:
    """No name from the registry becomes a path, and protoc finds no file but those given here."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in", "-oout"]
    try:
        with tempfile.TemporaryDirectory() as name:
            folder, known = Path(name), FileDescriptorSet(file=imported.values())
            (folder / "in").write_bytes(known.SerializeToString())
            (folder / MAIN).write_bytes(text.encode())
            done = subprocess.run([*command, MAIN], cwd=folder, capture_output=True)
            if not done.returncode:
                return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]
    except OSError as error:
        raise UserError(f"a Protobuf schema cannot be compiled here: {error}") from None
    message = done.stderr.decode(errors="replace").strip()
    # Only a fault of the schema may cost records.
    if done.returncode == 1 and MAIN in message:
        raise unusable(f"the schema does not compile: {message.replace(MAIN, 'schema')}")
    raise UserError(f"the Protobuf compiler failed with status {done.returncode}: {message}")
