"""A disk that is slow or small, for a store in this process."""

import errno
import os
import shutil
from types import SimpleNamespace

from streamlin.join import pages
from streamlin.state import checkpoint, store
from streamlin.state.folder import stats


class LateWriter:
    """Writes a checkpoint only when it is waited for, which is as late as a thread ever could."""

    def __init__(self, *_):
        self.shutdown = lambda: None

    def submit(self, function, *arguments):
        return SimpleNamespace(result=lambda: function(*arguments), done=lambda: False)


def slow_disk(monkeypatch):
    """Its pages are tiny too, and none stays in memory."""
    monkeypatch.setattr(store, "ThreadPoolExecutor", LateWriter)
    monkeypatch.setattr(pages, "PAGE_BITS", 9)
    monkeypatch.setattr(pages, "PAGES_IN_MEMORY", 0)


class SmallDisk:
    """Holds one folder. A page or a checkpoint that does not fit is cut off, and raises."""

    def __init__(self, monkeypatch, folder, total=10**12):
        self.folder, self.total = folder, total
        write_page, write_checkpoint = pages.write_page, checkpoint.write

        def page(path, words):
            write_page(path, words)
            self._check(path)

        def whole(file, state):
            write_checkpoint(file, state)
            file.flush()
            self._check(file.name)

        monkeypatch.setattr(pages, "write_page", page)
        monkeypatch.setattr(checkpoint, "write", whole)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: self)

    @property
    def used(self):
        return sum({stat.st_ino: stat.st_size for _, stat in stats(self.folder)}.values())

    @property
    def free(self):
        return max(self.total - self.used, 0)

    def _check(self, path):
        if (excess := self.used - self.total) > 0:
            if os.stat(path).st_nlink == 1:
                os.truncate(path, max(os.path.getsize(path) - excess, 0))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
