"""The files that a command reads, whatever their formats."""

import contextlib
import copy
import io
import itertools
import logging
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamlin.connectors.files import columnar, json_files, research_formats
from streamlin.connectors.files.chunk import Chunk, numbered, with_tail
from streamlin.connectors.files.delimited import Delimited
from streamlin.connectors.files.layout import TableLayout, find_layout
from streamlin.connectors.files.numbers import Numbers
from streamlin.connectors.files.remarks import remark
from streamlin.connectors.files.streams import (
    Text,
    check_utf8,
    line_feeds,
    table_lines,
    unpacked,
    whole_lines,
)
from streamlin.decode import avro_files
from streamlin.errors import UserError
from streamlin.settings.events import field_key, with_parents
from streamlin.settings.files import FileOptions
from streamlin.settings.pipeline import Settings

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv"}
LIBSVM_SUFFIXES = {".svm", ".libsvm", ".svmlight"}
TELLING_BYTES = 16
SAMPLE_LINES = 50
BLOCK_LINES = 2000
"""Each block, and each column in it, costs some Python, which must be spread over enough rows."""
LARGEST_BLOCK_BYTES = 8 << 20

log = logging.getLogger(__name__)


class Input:
    """One file, or standard input for `-`."""

    def __init__(
        self, path: str, options: FileOptions, settings: Settings, typed: bool = True
    ) -> None:
        """Unless `typed`, the numbers of a CSV file all stay strings, and keep every digit."""
        self.path, self._options, self._settings, self._typed = path, options, settings, typed
        self.name = "standard input" if path == "-" else path
        try:
            found = os.stat(0 if path == "-" else path)
        except OSError as error:
            raise UserError(f"{self.name}: {error.strerror}") from None
        if stat.S_ISDIR(found.st_mode):
            raise UserError(f"{path} is a folder: name its files, as in {Path(path, '*.csv')}")
        self.is_pipe = path == "-" or not stat.S_ISREG(found.st_mode)
        self.size = None if self.is_pipe else found.st_size
        """None for a pipe that has not been kept, and so can be read only once."""
        if self.size == 0:
            raise UserError(f"{self.name} is empty")
        self.bytes_read = 0
        self.unit = "line"
        """What the places of its records count."""
        self.columns: list[str] | None = None
        """The names in its header or schema, once it is open. JSON has none."""
        self._copy: Any = None
        self._is_new = True
        features = settings.features
        named = (settings.events.id, *features.ignore, *features.categorical, *features.text)
        self._verbatim = set(map(field_key, named))

    def again(self) -> "Input":
        """A second reader of the same file, which repeats none of the first one's notes."""
        other = copy.copy(self)
        other._is_new = False
        return other

    def keep(self) -> None:
        """Copy a pipe to a temporary file, so that it can be read again."""
        if self.size is None:
            with self._open() as pipe:
                self._copy = tempfile.NamedTemporaryFile()  # noqa: SIM115  (lives as long as this)
                shutil.copyfileobj(pipe, self._copy)
            self._copy.flush()
            self.size = self._copy.tell()

    def chunks(self) -> Iterator[Chunk]:
        try:
            with self._open() as file, unpacked(file) as contents:
                for chunk in self._read(contents, packed=contents is not file):
                    self.bytes_read = max(self.bytes_read, file.tell()) if self.size else 0
                    if self._is_new and len(chunk):
                        label = self._settings.events.label.lower()
                        remark(self.name, chunk.records, self._verbatim | {label})
                        self._is_new = False
                    yield chunk
        except UserError as error:
            raise UserError(f"{self.name}: {error}") from None

    def _open(self) -> io.BufferedReader:
        self.bytes_read = 0
        path = self._copy.name if self._copy else self.path
        return open(0, "rb", closefd=False) if path == "-" else open(path, "rb")

    def _read(self, contents: io.BufferedReader, packed: bool) -> Iterator[Chunk]:
        head = contents.peek(8)
        if not head:
            raise UserError("it is empty")
        if head.startswith((columnar.PARQUET, columnar.ARROW_FILE, columnar.ARROW_STREAM)):
            return self._columnar(contents, head, seekable=bool(self.size) and not packed)
        if head.startswith(avro_files.MAGIC):
            self.unit = "row"
            return numbered(avro_files.read_avro(contents))
        size = None if packed else self.size
        text = Text(contents, self._options.encoding, not (self.size or packed), size)
        rest, first = iter(text), b""
        for block in rest:
            if len(first := first + block) >= TELLING_BYTES:
                break
        wanted = BLOCK_LINES * len(first) // (first.count(b"\n") + 1)
        # The first block is small, so that learning starts soon.
        text.block_bytes = min(max(4 * text.block_bytes, wanted), LARGEST_BLOCK_BYTES)
        chunks = self._text(next(line_feeds([first])), itertools.chain([first], rest))
        if self.columns is None:  # JSON can unfold to many times its size.
            text.block_bytes = min(text.block_bytes, LARGEST_BLOCK_BYTES // 2)
        if size and self.unit == "line":
            return chunks if self.has_line_break(size) else with_tail(chunks)
        return chunks

    def has_line_break(self, offset: int) -> bool:
        """Whether a line of the file ends at this byte, or starts there."""
        with open(self._copy.name if self._copy else self.path, "rb") as file:
            before = file.read(offset - file.seek(max(offset - 4, 0)))
            after = file.read(min(4, (self.size or 0) - offset))
        # UTF-16 and UTF-32 pad a line break with zeros.
        return not {*before.strip(b"\0")[-1:], *after.strip(b"\0")[:1]}.isdisjoint(b"\r\n")

    def _text(self, first: bytes, as_saved: Iterator[bytes]) -> Iterator[Chunk]:
        blocks = line_feeds(as_saved)
        suffixes = {suffix.lower() for suffix in Path(self.path).suffixes[-2:]}
        label = self._settings.events.label
        is_table = suffixes & TABLE_SUFFIXES or self._options.columns or self._options.delimiter
        if ".arff" in suffixes or research_formats.LOOKS_LIKE_ARFF.match(first):
            arff = research_formats.Arff(whole_lines(blocks), label)
            self.columns = arff.names
            return arff.chunks()
        looks_sparse = not is_table and research_formats.LOOKS_LIKE_LIBSVM.match(first)
        if suffixes & LIBSVM_SUFFIXES or looks_sparse:
            return research_formats.read_libsvm(whole_lines(blocks), label)
        looks_json = not is_table and json_files.LOOKS_LIKE_JSON.search(first, 0, 4096)
        if not (suffixes & JSON_SUFFIXES or first.startswith(b'{"') or looks_json):
            return self._table(table_lines(as_saved))
        if json_files.FREE_LAYOUT.match(first):
            self.unit = "item"
            return json_files.read_items(blocks)
        return json_files.read_lines(blocks)

    def _columnar(self, contents: Any, head: bytes, seekable: bool) -> Iterator[Chunk]:
        self.unit = "row"
        with contextlib.ExitStack() as stack:
            if not seekable and not head.startswith(columnar.ARROW_STREAM):  # The index comes last.
                spool = stack.enter_context(tempfile.NamedTemporaryFile())
                shutil.copyfileobj(contents, spool)
                spool.flush()
                contents = spool
            for chunk in columnar.read_columnar(contents, head):
                assert not isinstance(chunk.records, list)
                self.columns = self.columns or chunk.records.column_names
                yield chunk

    def _table(self, blocks: Iterator[bytes]) -> Iterator[Chunk]:
        sample, layout = self._sample(blocks)
        if layout is None:
            raise UserError("it is empty")
        self.columns = [name for name in layout.names if name is not None]
        if layout.title_lines > 0 and self._is_new:
            log.info("%s: the header is line %d", self.name, layout.lines_above)
        *above, below = sample.split(b"\n", layout.lines_above)
        verbatim = {name for name in self.columns if with_parents(name) & self._verbatim}
        numbers = Numbers(layout.delimiter, self._options.decimal, verbatim)
        events = self._settings.events
        roles = {role.lower() for role in (events.label, events.weight, events.time) if role}
        features = {name for name in self.columns if name.lower() not in roles} - verbatim
        header = above[-1].rstrip(b"\r") if above else b""
        reader = Delimited(layout, header, numbers, features if self._typed else set())
        return reader.read(itertools.chain([below], blocks))

    def _sample(self, blocks: Iterator[bytes]) -> tuple[bytes, TableLayout | None]:
        """The first lines and their layout. A slow pipe is not kept waiting once that is plain."""
        sample, label = b"", self._settings.events.label.lower()
        for block in blocks:
            sample += block
            header, _, rows = sample.lower().partition(b"\n")
            named = label.encode() in re.split(rb'[\s",;|]+', header) or self._options.columns
            wanted = 1 if named and self.size is None else SAMPLE_LINES
            if rows.count(b"\n") >= wanted + SAMPLE_LINES * (sample.count(b'"') % 2):
                break
            if len(sample) > LARGEST_BLOCK_BYTES:
                break
        check_utf8(sample, 1)
        if sample.count(b"\0", 0, 1024) > len(sample[:1024]) / 4:
            raise UserError("it is not UTF-8 text: name its encoding, as in --encoding utf-16-le")
        return sample, find_layout(sample.decode(), self._options, self._settings.events)
