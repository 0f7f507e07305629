"""ARFF and LIBSVM, in which Weka, MOA and OpenML publish streams. river reads their rows."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.layout import NUMBER
from streamlin.connectors.files.streams import check_utf8
from streamlin.errors import UserError
from streamlin.events.batch import Rejection
from streamlin.events.limits import MAX_FIELDS
from streamlin.names import folded

LOOKS_LIKE_ARFF = re.compile(rb"(?:\s|%.*\n)*+@relation\b", re.IGNORECASE)
LOOKS_LIKE_LIBSVM = re.compile(
    rb"(?:\s|#.*\n|[-+]?\d++ *\n)*+[-+]?\d[\d.]*(?:[ \t]+(?:\d+|qid):[-+.\deE]+)++[ \t]*(#|\n|\Z)"
)
ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'(.+?)(?<!\\)'|"(.+?)"|([^\s{]+))\s*(.+)""", re.IGNORECASE
)
NUMERIC, TEXT = ("numeric", "real", "integer"), ("string", "date", "{")

Row = dict[str, Any]


class Arff:
    def __init__(self, blocks: Iterator[bytes], label: str) -> None:
        """Reads the header. The blocks hold whole lines."""
        self._blocks, self._label = _numbered_lines(blocks), folded(label)
        self.names: list[str] = []
        self.categories: list[str] = []
        """The nominal attributes that could pass for numbers. For 0 and 1 that does no harm."""
        self._header = ["@relation stream"]
        self._target: str | None = None
        for lines in self._blocks:
            for at, (number, line) in enumerate(lines):
                if line.lower().startswith("@data"):
                    self._blocks = itertools.chain([lines[at + 1 :]], self._blocks)
                    self._names = {str(index): name for index, name in enumerate(self.names)}
                    return
                if not line.lower().startswith(("%", "@relation")):
                    self._declare(number, line)
        raise UserError("its ARFF header does not end in @data")

    def _declare(self, number: int, line: str) -> None:
        """river gets numbers for names, and plain types: it refuses much that Weka writes."""
        found = ATTRIBUTE.fullmatch(line)
        if not found or not found[4].lower().startswith(NUMERIC + TEXT):
            raise UserError(f"line {number:,} is not a numeric, nominal, string or date attribute")
        if len(self.names) == MAX_FIELDS:
            raise UserError(f"it has over {MAX_FIELDS:,} attributes")
        name, key = found[1] or found[2] or found[3], str(len(self.names))
        kind = "numeric" if found[4].lower().startswith(NUMERIC) else "string"
        if folded(name) == self._label:
            # A sparse row leaves out the label if it is the first of its values.
            self._target, kind = key, found[4] if found[4].startswith("{") else kind
        values = {value.strip(" \t'\"") for value in found[4][1:].partition("}")[0].split(",")}
        if found[4][0] == "{" and any(map(NUMBER.fullmatch, values)) and values - {"0", "1"}:
            self.categories.append(name)
        self.names.append(name)
        self._header.append(f"@attribute {key} {kind}")

    def chunks(self) -> Iterator[Chunk]:
        self._line = ""
        self._readers: dict[bool, Any] = {}
        return _chunks(self._blocks, self._event, "%", "its attributes")

    def _event(self, line: str) -> Row:
        from river.stream import iter_arff

        # MOA ends each row with a comma.
        self._line, is_sparse = line.removesuffix(","), line.startswith("{")
        # A reader ends at its first fault, so it is kept only once the row has been read.
        reader = self._readers.pop(is_sparse, None)
        if reader is None:
            lines: Any = itertools.chain(self._header, ["@data"], iter(lambda: self._line, None))
            reader = iter_arff(lines, self._target, sparse=is_sparse)
        features, label = next(reader)
        self._readers[is_sparse] = reader
        event = {self._names[key]: value for key, value in features.items()} or {"x": {}}
        return event | {self._names[self._target]: label} if self._target else event


def read_libsvm(blocks: Iterator[bytes], label: str) -> Iterator[Chunk]:
    event = functools.partial(_libsvm_event, label)
    return _chunks(_numbered_lines(blocks), event, "#", "the form LABEL INDEX:VALUE ...")


def _libsvm_event(label_field: str, line: str) -> Row:
    from river.stream import iter_libsvm

    words = line.partition("#")[0].split()
    if len(words) == 1 and ":" not in words[0]:
        return {"x": {}, label_field: words[0]}
    lines: Any = [" ".join(words)]
    features, label = next(iter_libsvm(lines, target_type=str))
    features.pop("qid", None)
    return {"x": features, label_field: label}


def _numbered_lines(blocks: Iterable[bytes]) -> Iterator[list[tuple[int, str]]]:
    """For each block, the lines that are not blank."""
    first = 1
    for block in blocks:
        check_utf8(block, first)
        lines = map(str.strip, block.decode().split("\n"))
        yield [(number, line) for number, line in enumerate(lines, first) if line]
        first += block.count(b"\n")


def _chunks(
    blocks: Iterable[list[tuple[int, str]]], event: Callable[[str], Row], comment: str, form: str
) -> Iterator[Chunk]:
    for lines in blocks:
        records, positions, bad = [], [], []
        for number, line in lines:
            try:
                if not line.startswith(comment):
                    records.append(msgspec.json.encode(event(line)))
                    positions.append(number)
            except ValueError:
                bad.append(Rejection(number, "bad_row", f"the row does not fit {form}"))
        yield Chunk(records, np.array(positions, np.int64), bad)
