"""How far each file has been learned, as kept in a checkpoint.

A file is known by its contents, so it may be moved, and rows may be added to its end.
"""

import logging
import os
from typing import Any

import crc32c
import msgspec

from streamlin.connectors.files.chunk import Tail
from streamlin.connectors.files.inputs import Input
from streamlin.connectors.files.streams import BLOCK_BYTES
from streamlin.errors import UserError

log = logging.getLogger(__name__)


class FilePosition(msgspec.Struct):
    path: str
    size_bytes: int
    checksum: int
    label: str
    """Under another --label the same rows are other events."""
    unit: str = "line"
    done: int = 0
    """The last line, row or item that has been learned."""
    finished: bool = False
    tail: Tail | None = None
    """Set if the file's end may have been half written. That starts at `tail_line`."""
    tail_line: int = 0


class FilePositions:
    def __init__(self, saved: list[dict[str, Any]], label: str) -> None:
        self._known = msgspec.convert(saved, list[FilePosition])
        self._label = label.lower()
        self._current: list[FilePosition] = []
        self._notes: list[tuple[int, str]] = []
        self.recognised: set[int] = set()
        """The saved checksums of the files that have been met again."""
        self.outgrown: set[int] = set()
        """Those of them whose last line has since grown."""

    def of(self, source: Input) -> FilePosition:
        """A pipe cannot be known again, so it always starts from its beginning."""
        path = os.path.realpath(source.path).encode(errors="replace").decode()
        if source.is_pipe or source.size is None:
            return FilePosition(path, 0, 0, self._label)
        known = [position for position in self._known if position.label == self._label]
        sizes = {position.size_bytes for position in known if position.size_bytes < source.size}
        checksums = _checksums(source.path, sorted({*sizes, source.size}))
        starts = [p for p in known if p.done and checksums.get(p.size_bytes) == p.checksum]
        position = FilePosition(path, source.size, checksums[source.size], self._label)
        if starts:
            start = max(starts, key=lambda position: position.done)
            self._resume(source, start, position)
            self._known = [p for p in self._known if p is not start]
        elif earlier := [p for p in known if p.path == path and p.done]:
            last = earlier[-1]
            if not last.finished:
                raise UserError(
                    f"{source.name} has changed since it was learned up to {last.unit} "
                    f"{last.done:,}: save the rest under another name, or use another --state"
                )
            note = f"{source.name} has other contents than before: learning it as a new file"
            self._notes.append((logging.INFO, note))
        self._current.append(position)
        return position

    def _resume(self, source: Input, start: FilePosition, position: FilePosition) -> None:
        self.recognised.add(start.checksum)
        position.unit, position.done = start.unit, start.done
        if start.size_bytes == source.size:
            position.tail, position.tail_line = start.tail, start.tail_line
        elif start.tail == "record" or (start.tail and not source.has_line_break(start.size_bytes)):
            self.outgrown.add(start.checksum)
            position.done = start.tail_line - 1
            note = f"line {start.tail_line} was half written when it was read, and is read again"
            self._notes.append((logging.WARNING, f"{source.name}: {note}"))
        note = f"{source.name}: learned before up to {start.unit} {position.done}"
        self._notes.append((logging.INFO, note))

    def tell(self) -> None:
        for level, note in self._notes:
            log.log(level, "%s", note)

    def saved(self) -> list[dict[str, Any]]:
        return msgspec.to_builtins([p for p in self._known + self._current if p.done])


def _checksums(path: str, sizes: list[int]) -> dict[int, int]:
    """The checksum of the file's first bytes, for each of the ascending sizes."""
    checksums, checksum = {}, 0
    with open(path, "rb") as file:
        for size in sizes:
            while block := file.read(min(BLOCK_BYTES, size - file.tell())):
                checksum = crc32c.crc32c(block, checksum)
            checksums[size] = checksum
    return checksums
