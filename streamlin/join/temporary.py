"""Room for pages where there is no state folder."""

import mmap
import tempfile
import weakref
from typing import IO, NamedTuple

import numpy as np


class Slot(NamedTuple):
    file: IO[bytes]
    offset: int
    words: np.ndarray


class TemporaryPages:
    """Its files have no name, so not even a kill leaves one behind.

    A mapping keeps its file open, so there are few: each as large as all before it. The slot of a
    page that is done with is used again.
    """

    def __init__(self) -> None:
        self._free: list[Slot] = []
        self._used: list[Slot] = []

    def add(self, page: np.ndarray) -> np.ndarray:
        """Write a page, and give it back as mapped."""
        if not self._free:
            self._grow(max(len(self._used), 1), page.nbytes)
        self._used.append(slot := self._free.pop())
        # On a full disk a write raises, where a store through the mapping would kill the process.
        slot.file.seek(slot.offset)
        slot.file.write(page.data)
        slot.file.flush()
        return slot.words

    def _grow(self, pages: int, page_bytes: int) -> None:
        file = tempfile.TemporaryFile(prefix="streamlin-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.truncate(pages * page_bytes)
        words = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.int32)
        slots = enumerate(words.reshape(pages, -1))
        self._free = [Slot(file, index * page_bytes, page) for index, page in slots][::-1]

    def drop(self, count: int) -> None:
        """The oldest pages."""
        self._free += self._used[:count]
        del self._used[:count]
