"""Arrays that have their full size from the start, and cost only what is used of them."""

import contextlib
import math
import mmap
from typing import Any

import numpy as np

HUGE_PAGE_BYTES = 1 << 21


def aligned_zeros(shape: tuple[int, ...], kind: Any, is_scattered: bool = False) -> np.ndarray:
    """Fresh pages, where `np.zeros` may clear old ones at once. They start on a cache line.

    An array whose use `is_scattered` is faster on huge pages.
    """
    size = math.prod(shape) * np.dtype(kind).itemsize
    has_huge_pages = is_scattered and size >= HUGE_PAGE_BYTES // 2
    size += -size % HUGE_PAGE_BYTES * has_huge_pages
    memory = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    if has_huge_pages:
        with contextlib.suppress(AttributeError, OSError):  # Not every system has them.
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, kind, memory)
