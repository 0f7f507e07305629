"""A file, compressed or not, as blocks of UTF-8."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import json
import lzma
import re
import select
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import lz4.frame
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.events.limits import MAX_RECORD_BYTES

BLOCK_BYTES = 1 << 20
LINGER_SECONDS = 0.02

DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
"""What the decompressors raise."""


def _only_member(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise UserError("this is a spreadsheet: save it as CSV")
    if len(names) != 1:
        raise UserError(
            f"the archive holds {len(names)} files: unpack it and name the ones to read"
        )
    return archive.open(names[0])


def _workbook(file: Any) -> Any:
    raise UserError("this is a spreadsheet: save it as CSV")


OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"PK\x03\x04": _only_member,
    b"\xd0\xcf\x11\xe0": _workbook,
}


@contextlib.contextmanager
def unpacked(file: io.BufferedReader) -> Iterator[io.BufferedReader]:
    """The contents of a file, whose first bytes say how it is compressed."""
    head = file.peek(8)
    opener = next((OPENERS[magic] for magic in OPENERS if head.startswith(magic)), None)
    if opener is None:
        yield file
        return
    try:
        with opener(file) as contents:
            yield contents
    except DAMAGE as error:
        raise UserError(f"the compressed file is cut off or damaged: {error}") from None


class Text:
    """Iterates over blocks of UTF-8."""

    def __init__(
        self, stream: io.BufferedReader, encoding: str | None, live: bool, size: int | None = None
    ) -> None:
        """What is added to a file beyond its `size` is left for a later run."""
        self.block_bytes = BLOCK_BYTES
        self._stream, self._live, self._size = stream, live, size
        self._encoding = codecs.lookup(encoding or _marked_encoding(stream.peek(4))).name

    def __iter__(self) -> Iterator[bytes]:
        """UTF-8 passes unchecked: each format has its own answer to a byte that is not valid."""
        blocks: Iterator[bytes] = iter(self._read, b"")
        if self._encoding not in ("utf-8", "utf-8-sig"):
            blocks = map(str.encode, codecs.iterdecode(blocks, self._encoding))
        try:
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            yield from blocks
        except UnicodeError as error:
            raise UserError(f"{error}: name the file's encoding with --encoding") from None

    def _read(self) -> bytes:
        """A whole block; from a pipe, what comes within a moment of its first byte."""
        if self._size:
            return self._stream.read(min(self.block_bytes, self._size - self._stream.tell()))
        if not self._live:
            return self._stream.read(self.block_bytes)
        parts = [self._stream.read1(self.block_bytes)]
        left, deadline = self.block_bytes, time.monotonic() + LINGER_SECONDS
        while parts[-1] and (left := left - len(parts[-1])):
            wait = deadline - time.monotonic()
            if wait <= 0 or not select.select([self._stream], [], [], wait)[0]:
                break
            parts.append(self._stream.read1(left))
        return b"".join(parts)


def _marked_encoding(head: bytes) -> str:
    wide = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
    return json.detect_encoding(head) if head.startswith(wide) else "utf-8"


def line_feeds(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The blocks with a line feed for every kind of line break."""
    after_return = False
    for block in blocks:
        own = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield own.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in own else own


def table_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Whole lines. A carriage return may be part of a quoted cell, so it stays, unless the first
    line shows that lines end in one alone."""
    head, first_break = b"", None
    for block in blocks:
        head += block
        if (first_break := re.search(rb"\n|\r[^\n]", head)) or len(head) > MAX_RECORD_BYTES:
            break
    blocks = itertools.chain([head], blocks)
    return whole_lines(blocks if first_break and first_break[0] == b"\n" else line_feeds(blocks))


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut blocks at line ends. Of an endless line, only enough is kept to show it is too long."""
    rest = b""
    for block in blocks:
        if end := block.rfind(b"\n") + 1:
            yield _unmarked(b"".join((rest, memoryview(block)[:end])))
            rest = block[end:]
        elif len(rest) <= MAX_RECORD_BYTES:
            rest += block
    if rest := rest.removesuffix(b"\x1a"):  # The end-of-file mark of `copy a+b` on Windows.
        # A line that is still being written may end within a character.
        yield _unmarked(rest[: codecs.utf_8_decode(rest, "replace")[1]] + b"\n")


def _unmarked(lines: bytes) -> bytes:
    """Files that were joined end to end each bring their byte-order mark."""
    if codecs.BOM_UTF8[0] not in lines:
        return lines
    return lines.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")


def check_utf8(block: bytes, first_line: int) -> None:
    try:
        block.isascii() or block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise UserError(
            f"line {line:,} is not UTF-8 (byte 0x{block[error.start]:02x}): name the file's "
            "encoding with --encoding, such as cp1252 for Western Windows"
        ) from None
