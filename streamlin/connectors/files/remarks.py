"""Points out fields that look like numbers to a person, and are read as categories."""

import contextlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from streamlin.connectors.files.rows import Records, json_records
from streamlin.settings.events import with_parents

SAMPLE_RECORDS = 20
WITH_UNIT = re.compile(r"-?\d[\d.,]* [^\d\s]{1,6}")

log = logging.getLogger(__name__)


def remark(source: str, records: Records, settled: set[str]) -> None:
    """`settled` names the fields, in lower case, about which the user has already decided."""
    fields = defaultdict(list)
    if not isinstance(records, list):
        records = records.select(
            [at for at, kind in enumerate(records.schema.types) if kind != pa.float64()]
        )
    with contextlib.suppress(ValueError, RecursionError):  # The decoder reports those.
        for record in json_records(records[:SAMPLE_RECORDS]):
            for name, text in _strings(msgspec.json.decode(record)):
                fields[name].append(text)
    names = [name for name in fields if not with_parents(name) & settled]
    if names := [name for name in names if all(map(WITH_UNIT.fullmatch, fields[name]))]:
        log.warning(
            "%s: %r holds numbers with a unit, such as %r, which are read as categories%s: "
            "rewrite them, or give --ignore or --categorical",
            *(source, names[0][:60], fields[names[0]][0][:60]),
            f" (as do {len(names) - 1} more fields)" * (len(names) > 1),
        )


def _strings(event: Any) -> Iterator[tuple[str, str]]:
    if isinstance(event, dict):
        features = event["x"] if isinstance(event.get("x"), dict) else event
        for name, value in features.items():
            if isinstance(value, str) and value.strip():
                yield name, value.strip()
