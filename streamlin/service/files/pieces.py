"""Chunks as decoded batches, which remember how far into the files they reach."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamlin.connectors.files.chunk import Chunk
from streamlin.decode.decoder import Decoder
from streamlin.decode.slices import cut, decoded, slice_rows
from streamlin.events.batch import Batch
from streamlin.pipeline import Pipeline, Prepared
from streamlin.read_ahead import ahead

CELLS_AT_ONCE = 1 << 18
"""A cell and its tokens take several times the memory of a number in a block, and the threads hold
up to seven batches between them."""


class Piece(NamedTuple):
    """A batch, and the input that it was decoded from."""

    batch: Batch
    chunks: list[Chunk]

    def quote(self, position: int) -> bytes | None:
        return next(filter(None, (chunk.quote(position) for chunk in self.chunks)), None)

    def split(self, rows: int) -> tuple["Piece", "Piece"]:
        """The first rows of a piece of one chunk, with the rejections among them, and the rest."""
        batch, [chunk] = self
        last = batch.positions[rows - 1]
        is_early = batch.positions <= last
        early = [rejection for rejection in batch.rejections if rejection.position <= last]
        late, (before, after) = batch.rejections[len(early) :], chunk.split(last)
        return (
            Piece(replace(batch.select(is_early), rejections=early), [before]),
            Piece(replace(batch.select(~is_early), rejections=late), [after]),
        )


def pieces_of(
    chunks: Iterable[Chunk], pipeline: Pipeline, growing: bool = False
) -> Iterator[Piece]:
    """With `growing`, the first pieces are small, so that even a short run has points to chart."""
    most_rows = fitting_rows = slice_rows(pipeline.settings.events)
    done, cells_per_row = 0, 1.0

    def rows_next() -> int:
        charted = max(5, min(done // 20, 200), done // 100) if growing else most_rows
        by_cells = math.ceil(CELLS_AT_ONCE / cells_per_row)
        return min(fitting_rows, charted, by_cells, pipeline.rows_at_once())

    for chunk in chunks:
        decode = functools.partial(_decode, chunk, pipeline.input_decoder)
        for tried in cut(np.zeros(len(chunk)), rows_next) if len(chunk) else [slice(0, 0)]:
            for rows, piece in decoded(decode, tried):
                if rows.stop < tried.stop:  # It had to be halved, so try fewer rows next time.
                    fitting_rows = rows.stop - rows.start
                done += len(piece.batch)
                cells_per_row = max(len(piece.batch.cells.items) / (len(piece.batch) + 1), 1.0)
                yield piece
        fitting_rows = min(2 * fitting_rows, most_rows)


def _decode(chunk: Chunk, decoder: Decoder, rows: slice) -> Piece:
    part = chunk[rows]
    return Piece(part.decode(decoder), [part])


@contextlib.contextmanager
def prepared(
    pipeline: Pipeline,
    chunks: Iterable[Chunk],
    stop: threading.Event,
    idle: Callable[[], None] = lambda: None,
    add_labels: Callable[[Iterator[Piece]], Iterator[Piece]] = iter,
    growing: bool = False,
) -> Iterator[Iterator[tuple[Piece, Prepared]]]:
    """One thread reads and decodes the chunks, and another prepares their features."""

    def prepare(piece: Piece) -> tuple[Piece, Prepared]:
        if pipeline.settings.events.time is None:
            piece.batch.times[:] = time.time()
        return piece, pipeline.prepare_input(piece.batch)

    done = threading.Event()
    pieces = add_labels(ahead(pieces_of(chunks, pipeline, growing), 2, done))
    with contextlib.closing(ahead(map(prepare, pieces), 1, stop, idle)) as batches:
        try:
            yield batches
        finally:
            done.set()
