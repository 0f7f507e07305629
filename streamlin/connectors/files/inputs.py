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
import weakref
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from streamlin.connectors.files import columnar, json_files, research_formats
from streamlin.connectors.files.chunk import Chunk, numbered, with_tail
from streamlin.connectors.files.delimited import Delimited
from streamlin.connectors.files.folders import Partition, with_partition
from streamlin.connectors.files.layout import TableLayout, find_layout
from streamlin.connectors.files.numbers import Numbers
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
from streamlin.names import FieldName, folded
from streamlin.settings.files import FileOptions
from streamlin.settings.pipeline import Settings

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv"}
LIBSVM_SUFFIXES = {".svm", ".libsvm", ".svmlight"}
SIGNATURE_BYTES = 16
SAMPLE_LINES = 50
BLOCK_LINES = 2000
"""Each block, and each column in it, costs some Python, which must be spread over enough rows."""
LARGEST_BLOCK_BYTES = 8 << 20

log = logging.getLogger(__name__)


class Input:
    """One file, or standard input for `-`."""

    def __init__(
        self,
        path: str,
        options: FileOptions,
        settings: Settings,
        typed: bool = True,
        partition: Partition | None = None,
    ) -> None:
        """Unless `typed`, the numbers of a CSV file all stay strings, and keep every digit."""
        self.path, self._options, self._settings, self._typed = path, options, settings, typed
        self.name = "standard input" if path == "-" else path
        try:
            found = os.stat(0 if path == "-" else path)
        except OSError as error:
            raise UserError(f"{self.name}: {error.strerror}") from None
        self.is_pipe = path == "-" or not stat.S_ISREG(found.st_mode)
        self.size = None if self.is_pipe else found.st_size
        """None for a pipe that has not been kept, and so can be read only once."""
        if self.size == 0:
            raise UserError(f"{self.name} is empty")
        self.bytes_read = 0
        self.unit = "line"
        """What the positions of its records count."""
        self.columns: list[str] | None = None
        """The names in its header or schema, once it is open. JSON has none."""
        self._categories: list[str] = []
        self._partition, self._readable, self._logs_notes = partition or {}, path, True
        features = settings.features
        named = (*features.ignore, *features.categorical, *features.declared_categories)
        named += (settings.events.id, *features.text, *settings.entities.fields)
        self._verbatim = set(map(FieldName, named))

    def again(self) -> "Input":
        """A second reader of the same file, which repeats none of the first one's notes."""
        other = copy.copy(self)
        other._logs_notes = False
        return other

    def keep(self) -> None:
        """Copy a pipe to a temporary file, so that it can be read again."""
        if self.size is None:
            weakref.finalize(self, shutil.rmtree, folder := tempfile.mkdtemp(), ignore_errors=True)
            with self._open() as pipe:
                self._readable = _copied(pipe, folder)
            self.size = os.path.getsize(self._readable)

    def chunks(self) -> Generator[Chunk, None, None]:
        with self._reading() as (file, chunks):
            for chunk in chunks:
                self.bytes_read = max(self.bytes_read, file.tell()) if self.size else 0
                yield with_partition(chunk, self._partition)

    def declared_categories(self) -> list[str]:
        """The columns that an ARFF, Parquet or Arrow file declares as categories, and that could
        pass for numbers. A pipe has none, as it cannot be read ahead."""
        if not self.is_pipe:
            with self._reading() as (_, chunks):
                if self.unit == "row" and columnar.may_declare_categories(self.path):
                    next(chunks, None)
        return self._categories

    @contextlib.contextmanager
    def _reading(self) -> Iterator[tuple[io.BufferedReader, Iterator[Chunk]]]:
        try:
            with self._open() as file, unpacked(file) as contents:
                yield file, self._read(contents, packed=contents is not file)
        except UserError as error:
            raise UserError(f"{self.name}: {error}") from None

    def _open(self) -> io.BufferedReader:
        self.bytes_read = 0
        return open(0, "rb", closefd=False) if self._readable == "-" else open(self._readable, "rb")

    def _read(self, contents: io.BufferedReader, packed: bool) -> Iterator[Chunk]:
        head = contents.peek(8)
        if not head:
            raise UserError("it is empty")
        if head.startswith((columnar.PARQUET, columnar.ARROW_FILE, columnar.ARROW_STREAM)):
            self.unit = "row"
            return self._columnar(contents, head, seekable=bool(self.size) and not packed)
        if head.startswith(avro_files.MAGIC):
            self.unit = "row"
            return numbered(avro_files.read_avro(contents))
        size = None if packed else self.size
        text = Text(contents, self._options.encoding, not (self.size or packed), size)
        rest, first = iter(text), b""
        for block in rest:
            if len(first := first + block) >= SIGNATURE_BYTES:
                break
        wanted = BLOCK_LINES * len(first) // (first.count(b"\n") + 1)
        # The first block is small, so that learning starts soon.
        text.block_bytes = min(max(4 * text.block_bytes, wanted), LARGEST_BLOCK_BYTES)
        chunks = self._text(text, next(line_feeds([first])), itertools.chain([first], rest))
        if size and self.unit == "line":
            return chunks if self.has_line_break(size) else with_tail(chunks)
        return chunks

    def has_line_break(self, offset: int) -> bool:
        """Whether a line of the file ends at this byte, or starts there."""
        with open(self._readable, "rb") as file:
            before = file.read(offset - file.seek(max(offset - 4, 0)))
            after = file.read(min(4, (self.size or 0) - offset))
        # UTF-16 and UTF-32 pad a line break with zeros.
        return not {*before.strip(b"\0")[-1:], *after.strip(b"\0")[:1]}.isdisjoint(b"\r\n")

    def _text(self, text: Text, first: bytes, as_saved: Iterator[bytes]) -> Iterator[Chunk]:
        blocks = line_feeds(as_saved)
        suffixes = {suffix.lower() for suffix in Path(self.path).suffixes[-2:]}
        label = self._settings.events.label
        is_table = suffixes & TABLE_SUFFIXES or self._options.columns or self._options.delimiter
        if ".arff" in suffixes or research_formats.LOOKS_LIKE_ARFF.match(first):
            arff = research_formats.Arff(whole_lines(blocks), label)
            self.columns, self._categories = arff.names, arff.categories
            return arff.chunks()
        looks_sparse = not is_table and research_formats.LOOKS_LIKE_LIBSVM.match(first)
        is_libsvm = suffixes & LIBSVM_SUFFIXES or looks_sparse
        looks_json = not is_table and json_files.LOOKS_LIKE_JSON.search(first, 0, 4096)
        if not (is_libsvm or suffixes & JSON_SUFFIXES or first.startswith(b'{"') or looks_json):
            return self._table(as_saved)
        # Records of any shape can unfold to many times their size.
        text.block_bytes = min(text.block_bytes, LARGEST_BLOCK_BYTES // 2)
        if is_libsvm:
            return research_formats.read_libsvm(whole_lines(blocks), label)
        if json_files.FREE_LAYOUT.match(first):
            self.unit = "item"
            return json_files.read_items(blocks)
        return json_files.read_lines(blocks)

    def _columnar(self, contents: Any, head: bytes, seekable: bool) -> Iterator[Chunk]:
        with contextlib.ExitStack() as stack:
            if not seekable and not head.startswith(columnar.ARROW_STREAM):  # The index comes last.
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                contents = stack.enter_context(open(_copied(contents, folder), "rb"))
            chunks = stack.enter_context(contextlib.closing(columnar.read_columnar(contents, head)))
            for chunk in chunks:
                assert not isinstance(chunk.records, list)
                if self.columns is None:
                    path = contents.name if head.startswith(columnar.PARQUET) else None
                    self._categories = columnar.declared_categories(path, chunk.records)
                    self.columns = [*chunk.records.column_names, *self._partition]
                yield chunk

    def _table(self, as_saved: Iterator[bytes]) -> Iterator[Chunk]:
        sample, layout = self._sample(blocks := table_lines(as_saved))
        if layout is None:
            raise UserError("it is empty")
        self.columns = [name for name in layout.names if name is not None]
        if layout.title_lines > 0 and self._logs_notes:
            self._logs_notes = False
            log.info("%s: the header is line %d", self.name, layout.lines_above)
        *above, below = sample.split(b"\n", layout.lines_above)
        verbatim = {name for name in self.columns if FieldName.with_parents(name) & self._verbatim}
        numbers = Numbers(layout.delimiter, self._options.decimal, verbatim)
        events = self._settings.events
        roles = {folded(role) for role in (events.label, events.weight, events.time) if role}
        features = {name for name in self.columns if folded(name) not in roles} - verbatim
        self.columns += self._partition
        header = above[-1].rstrip(b"\r") if above else b""
        reader = Delimited(layout, header, numbers, features if self._typed else set())
        yield from reader.read(itertools.chain([below], blocks))

    def _sample(self, blocks: Iterator[bytes]) -> tuple[bytes, TableLayout | None]:
        """The first lines and their layout. Of a pipe, one row is enough if the header is sure."""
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


def _copied(stream: io.BufferedReader, folder: str) -> str:
    """The path of a copy. It is closed, since Windows opens no temporary file a second time."""
    with open(path := os.path.join(folder, "input"), "wb") as file:
        shutil.copyfileobj(stream, file)
    return path
