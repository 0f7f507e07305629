"""Reads a file as the commands do, and gives what it holds as plain values."""

import json
from typing import NamedTuple

from streamlin.connectors.files.inputs import Input
from streamlin.connectors.files.rows import json_records
from streamlin.settings.base import build
from streamlin.settings.files import FileOptions
from streamlin.settings.pipeline import Settings


class Read(NamedTuple):
    rows: list[dict]
    places: list[int]
    bad: dict[int, str]


def chunks(path, typed=True, **given):
    return Input(str(path), build(FileOptions, given), Settings.of(given), typed).chunks()


def read_path(path, typed=False, **given):
    found = Read([], [], {})
    for chunk in chunks(path, typed, **given):
        for record in json_records(chunk.records):
            row = json.loads(record).items()
            found.rows.append({k: v.strip() if isinstance(v, str) else v for k, v in row})
        found.places.extend(chunk.positions.tolist())
        found.bad.update({bad.position: bad.detail for bad in chunk.bad})
    return found
