"""An Avro container file gives what the same records do as JSON."""

import datetime
import gzip
import json

import fastavro
import pytest

from streamlin.errors import UserError
from tests.cli.replaying import replayed, results

USER = {"type": "record", "name": "User", "fields": [{"name": "age", "type": ["null", "int"]}]}
KINDS = {
    "id": "string",
    "user": USER,
    "plan": {"type": "enum", "name": "Plan", "symbols": ["free", "paid"]},
    "tags": {"type": "array", "items": "string"},
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "y": "boolean",
}
SCHEMA = {
    "type": "record",
    "name": "E",
    "fields": [{"name": n, "type": t} for n, t in KINDS.items()],
}
START = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
EVENTS = [
    {
        "id": f"e{n}",
        "user": {"age": n * 7 % 50 if n % 9 else None},
        "plan": ["free", "paid"][n % 3 == 0],
        "tags": ["a", "b"][: n % 3],
        "at": START + datetime.timedelta(hours=n),
        "y": n * 7 % 50 > 20,
    }
    for n in range(300)
]


def avro(path, count=300, codec="null"):
    with open(path, "wb") as file:
        fastavro.writer(
            file, SCHEMA, EVENTS[:count], codec, sync_interval=500, sync_marker=b"s" * 16
        )
    return path


@pytest.fixture
def lines(tmp_path):
    text = "".join(
        json.dumps(event, default=datetime.datetime.isoformat) + "\n" for event in EVENTS
    )
    (tmp_path / "a.jsonl").write_text(text)
    return tmp_path / "a.jsonl"


@pytest.mark.parametrize("flags", [[], ["--time", "at", "--window", "24h"], ["--shuffle"]])
@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_the_same_result(tmp_path, lines, codec, flags):
    assert replayed(avro(tmp_path / "a", codec=codec), *flags) == replayed(lines, *flags)


def test_from_a_compressed_pipe(tmp_path, lines):
    piped = gzip.compress(avro(tmp_path / "a").read_bytes())
    assert results("-", input=piped, text=False) == replayed(lines)


def test_a_cut_off_file_is_never_taken_for_whole(tmp_path):
    path = avro(tmp_path / "a.avro")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match=r"a\.avro: the file is cut off"):
        replayed(path)
