"""Text that spells a JSON array or object, read as if that were nested in its place."""

import contextlib
import re
from typing import Any

import numpy as np

from streamlin.decode import flatten, json_text, msgpack
from streamlin.events.batch import BadRecord
from streamlin.events.cells import Cells
from streamlin.events.limits import MAX_DEPTH
from streamlin.events.roles import ID, Roles
from streamlin.events.values import may_be_json
from streamlin.native.arrow import number_array
from streamlin.native.compile import kernel

PRINTED_NUMBERS = re.compile(r"\[([-+\d\s.,einaf]+)\]")
"""numpy prints an array without commas, and Python spells `nan` as JSON does not."""
QUOTED = r"'[^'\\]*+'" + r'|"[^"\\]*+"'
PRINTED_STRINGS = re.compile(rf"\[(?:(?:{QUOTED})[,\s]*+)++\]")
"""Both put a string in single quotes, unless it holds one. So pandas writes a list of tags."""


def unfolded(cells: Cells, roles: Roles, depth: int = 0) -> tuple[Cells, np.ndarray]:
    """The cells with each such text replaced by its values, and each event's `flatten` outcome.

    Only those texts pass through Python, so the other columns of a table stay on the fast path.
    """
    outcomes, is_json = np.zeros(len(cells.starts) - 1, np.int8), np.zeros(len(cells.fields), bool)
    if not _flag_json(cells.offsets, cells.text, is_json):
        return cells, outcomes
    is_json &= roles.of_names(cells.name_offsets, cells.name_text)[cells.fields, 0] != ID
    names, values, events = cells.marked_names(), np.flatnonzero(is_json), []
    texts = cells.strings().take(number_array(values)).to_pylist()
    for value, field, text in zip(values, cells.fields[values].tolist(), texts, strict=True):
        try:
            events.append(msgpack.encode({names[field]: _parsed(text.strip())}))
        except (BadRecord, RecursionError) as error:
            is_json[value] = getattr(error, "reason", "too_large") == "too_large"
            events += [msgpack.TOO_DEEP] if is_json[value] else []
    if not events:
        return cells, outcomes
    inner, faults = flatten.flatten(events, roles.label_key)
    inner, deeper = unfolded(inner, roles, depth + 1) if depth < MAX_DEPTH else (inner, faults)
    # Each cell becomes a row of its own, and is then swapped for the row of what it spells.
    places, count = np.flatnonzero(is_json[cells.items]), len(cells.items)
    rows, spelled = np.arange(count), (np.cumsum(is_json) - 1)[cells.items[places]]
    rows[places] = count + spelled
    whole = Cells.concatenated([cells._replace(starts=np.arange(count + 1)), inner]).take(rows)
    owners = np.searchsorted(cells.starts, places, "right") - 1
    np.maximum.at(outcomes, owners, np.maximum(faults, deeper)[spelled])
    return whole._replace(starts=whole.starts[cells.starts]), outcomes


def _parsed(text: str) -> Any:
    try:
        return json_text.loads(text.encode())
    except BadRecord:
        if printed := PRINTED_NUMBERS.fullmatch(text):
            with contextlib.suppress(ValueError):
                return list(map(float, printed[1].replace(",", " ").split()))
        if PRINTED_STRINGS.fullmatch(text):
            return [quoted[1:-1] for quoted in re.findall(QUOTED, text)]
        raise


@kernel
def _flag_json(offsets: np.ndarray, text: np.ndarray, flags: np.ndarray) -> bool:
    brackets = found = False
    for byte in text:  # This loop has no branch, and spares most batches the other.
        brackets |= byte | 32 == ord("{")
    for value in range(len(flags) if brackets else 0):
        flags[value] = may_be_json(text, offsets[value], offsets[value + 1])
        found |= flags[value]
    return found
