"""Append-only logs of 32-bit words, in pages that go to disk once they are full.

A full page never changes. Its file is named by its log, number and checksum, so a checkpoint only
has to name it, and two runs that part ways after a checkpoint cannot overwrite each other's pages.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import crc32c
import numba
import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.join.temporary import TemporaryPages
from streamlin.native.compile import inline, intrinsic, kernel, prefetch
from streamlin.native.text import copy

PAGE_BITS = 19
"""A page holds 2^this words: 2 MiB."""
PAGES_IN_MEMORY = 8
"""An event whose label comes quickly is often done with before its page would be written."""
OPEN_WORDS = 512
"""The last words of a log may still be changed."""


class PageTable(NamedTuple):
    """Where kernels find the pages, from the `first` on. One that is not mapped has address 0."""

    addresses: np.ndarray
    first: int
    bits: int


@inline
def address_of(table: PageTable, position: int) -> int:
    page = position >> table.bits
    return table.addresses[page - table.first] + 4 * (position - (page << table.bits))


@intrinsic
def _moved(typing_context: Any, array: Any, address: Any) -> Any:
    """An array like this one, whose items lie at the address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        moved = context.make_array(array)(context, builder, arguments[0])
        moved.data = builder.inttoptr(arguments[1], moved.data.type)
        return moved._getvalue()

    return array(array, numba.intp), generate


@inline
def expect_word(table: PageTable, position: int) -> None:
    """Say that this word will be read soon."""
    prefetch(_moved(table.addresses, address_of(table, position)), 0)


@kernel
def _gather(
    table: PageTable, positions: np.ndarray, offsets: np.ndarray, span: int, words: np.ndarray
) -> tuple[int, int]:
    """Copy spans from `span` on. Return the span and page that need mapping, or the end."""
    while span < len(positions):
        coming = positions[min(span + 8, len(positions) - 1)]
        expect_word(table, coming)
        position, at = positions[span], offsets[span]
        while at < offsets[span + 1]:
            page = position >> table.bits
            if not table.addresses[page - table.first]:
                return span, page
            count = min(offsets[span + 1] - at, (page + 1 << table.bits) - position)
            source = _moved(words, address_of(table, position))
            position, at = position + count, copy(source, 0, count, words, at)
        span += 1
    return span, 0


class Pages:
    """A word keeps its position for life. With no `folder`, full pages go to temporary files."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self._name, self._folder = name, folder
        self.end = 0
        self.table = PageTable(np.empty(0, np.int64), 0, PAGE_BITS)
        self._pages: list[Any] = []
        self._files: list[str] = []
        """Those of the first pages, if there is a folder."""
        self._temporary = TemporaryPages()
        self._on_disk = self._frozen_end = 0
        self.damaged: dict[int, str] = {}
        """The files that turned out to be damaged, by page. Such a page reads as blank."""

    @property
    def _page_words(self) -> int:
        return 1 << self.table.bits

    @property
    def _sealed(self) -> int:
        """How many of the pages can no longer change."""
        return max((self.end - OPEN_WORDS >> self.table.bits) - self.table.first, 0)

    @property
    def may_be_damaged(self) -> bool:
        return bool(self.damaged) or not self.table.addresses.all()

    def reserve(self, words: int) -> None:
        """Make room after the end."""
        while self.table.first + len(self._pages) << self.table.bits < self.end + words:
            self._add(np.empty(self._page_words, np.int32))

    def _add(self, page: np.ndarray) -> None:
        self._pages.append(page)
        addresses = np.append(self.table.addresses, page.ctypes.data)
        self.table = self.table._replace(addresses=addresses)

    def append(self, words: np.ndarray) -> None:
        self.reserve(len(words))
        while len(words):
            page, start = divmod(self.end, self._page_words)
            room = self._pages[page - self.table.first][start : start + len(words)]
            room[:], words = words[: len(room)], words[len(room) :]
            self.end += len(room)

    def read(self, positions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Some spans, end to end: the one at positions[i] fills offsets[i]:offsets[i + 1]."""
        words, span = np.empty(offsets[-1], np.int32), 0
        while True:
            span, page = _gather(self.table, positions, offsets, span, words)
            if span == len(positions):
                return words
            self._open(page - self.table.first, np.zeros(1, np.int32))

    def are_damaged(self, positions: np.ndarray, sizes: Any) -> np.ndarray:
        """For spans that have been read: whether each touches a damaged page."""
        first, last = (at >> self.table.bits for at in (positions, positions + sizes - 1))
        pages = np.array([*self.damaged], np.int64)[:, None]
        return ((first <= pages) & (pages <= last)).any(axis=0)

    def scan(self, blank: np.ndarray) -> Iterator[int]:
        """Make each page readable in turn, and yield the position at which it ends."""
        for index in range(len(self._pages)):
            if self._pages[index] is None:
                self._open(index, blank)
            yield min(self.table.first + index + 1 << self.table.bits, self.end)
            if self._folder and index < len(self._files) and not self.damaged:
                # A new mapping leaves what has been read to the system's cache alone.
                self._map(index, self._folder / self._files[index])

    def _open(self, index: int, blank: np.ndarray) -> None:
        assert self._folder
        path = self._folder / self._files[index]
        try:
            self._map(index, path)
        except OSError as error:
            raise UserError(f"cannot read waiting events: {error}") from None
        if self._file_name(index) != path.name:
            self.damaged[self.table.first + index] = str(path)
            self._set(index, np.resize(blank, self._page_words))

    def _map(self, index: int, path: Path) -> None:
        # Unlike Python's mappings, Arrow's do not keep their files open.
        with pa.memory_map(os.fsencode(path)) as file:
            self._set(index, np.frombuffer(file.read_buffer(), np.int32, file.size() // 4))

    def _set(self, index: int, page: np.ndarray) -> None:
        self._pages[index], self.table.addresses[index] = page, page.ctypes.data

    def _file_name(self, index: int) -> str:
        return f"{self._name}-{self.table.first + index}-{crc32c.crc32c(self._pages[index]):08x}"

    def tidy(self, start: int) -> None:
        """Drop the pages before the position `start`, and write out all but the newest."""
        count = (start >> self.table.bits) - self.table.first
        if count > 0:
            # The files that a checkpoint may have named are for its writer to delete.
            unsaved = self._files[max(self._frozen_end - self.table.first, 0) : count]
            del self._pages[:count], self._files[:count]  # This unmaps them.
            self._temporary.drop(count)
            for name in unsaved:
                assert self._folder
                (self._folder / name).unlink(missing_ok=True)
            self._on_disk = max(self._on_disk - count, 0)
            addresses, first, bits = self.table
            self.table = PageTable(addresses[count:], first + count, bits)
        self._write(self._sealed - PAGES_IN_MEMORY)

    def _write(self, count: int) -> None:
        """Put the first `count` pages on disk."""
        for index in range(self._on_disk, count):
            try:
                if self._folder:
                    self._folder.mkdir(mode=0o700, exist_ok=True)
                    name = self._file_name(index)
                    write_page(self._folder / name, self._pages[index])
                    self._map(index, self._folder / name)
                    self._files.append(name)
                else:
                    self._set(index, self._temporary.add(self._pages[index]))
            except OSError as error:
                raise UserError(
                    f"cannot write waiting events in {self._folder or tempfile.gettempdir()}: "
                    f"{error.strerror}; make room, or lower --pending-megabytes"
                ) from None
            self._on_disk = index + 1

    def freeze(self) -> dict[str, Any]:
        """The names of the files, which are not yet synced, and the pages that have none."""
        if self._folder:
            self._write(self._sealed)
        _, first, bits = self.table
        self._frozen_end = first + len(self._files)
        tail = [
            page[: self.end - (number << bits)].copy()
            for number, page in enumerate(self._pages[len(self._files) :], self._frozen_end)
            if number << bits < self.end
        ]
        return {"bits": bits, "first": first, "files": list(self._files), "tail": tail}

    def restore(self, state: dict[str, Any]) -> None:
        """Touches no file."""
        self._files = list(state["files"])
        self._pages, self._on_disk = [None] * len(self._files), len(self._files)
        self.table = PageTable(np.zeros(self._on_disk, np.int64), state["first"], state["bits"])
        self._frozen_end = state["first"] + self._on_disk
        self.end = self._frozen_end << state["bits"]
        for page in state["tail"]:
            self.append(page)


def write_page(path: Path, page: np.ndarray) -> None:
    path.touch(0o600)
    # After a step back to an older checkpoint, a snapshot may link to this very file.
    with path.open("r+b") as file:
        file.write(page.data)


def without_files(state: dict[str, Any]) -> dict[str, Any]:
    """A frozen log that starts after its last file."""
    return state | {"first": state["first"] + len(state["files"]), "files": []}
