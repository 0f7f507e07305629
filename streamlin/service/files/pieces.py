"""Chunks as decoded batches, which remember how far into the files they reach."""

import contextlib
import functools
import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from streamlin.connectors.files.chunk import Chunk
from streamlin.decode.decoder import Decoder
from streamlin.decode.slices import decoded
from streamlin.events.batch import Batch
from streamlin.pipeline import Pipeline, Prepared
from streamlin.read_ahead import ahead
from streamlin.service.pace import limited

CELLS_AT_ONCE = 1 << 18
"""A cell and its tokens take several times the memory of a number in a block, and the threads hold
up to seven batches between them."""


class Piece(NamedTuple):
    batch: Batch
    chunks: list[Chunk]
    """The input that it was decoded from."""

    def quote(self, position: int) -> bytes | None:
        return next(filter(None, (chunk.quote(position) for chunk in self.chunks)), None)

    def split(self, rows: int) -> tuple["Piece", "Piece"]:
        """The first rows of a piece of one chunk, with the rejections among them, and the rest."""
        batch, [chunk] = self
        last = batch.positions[rows - 1]
        is_early = batch.positions <= last
        early = [rejection for rejection in batch.rejections if rejection.position <= last]
        return (
            Piece(replace(batch.select(is_early), rejections=early), [chunk.until(last)]),
            Piece(
                replace(batch.select(~is_early), rejections=batch.rejections[len(early) :]),
                [chunk.after(last)],
            ),
        )


def pieces_of(chunks: Iterable[Chunk], decoder: Decoder) -> Iterator[Piece]:
    """One for each chunk, or several where its cells or its unfolded names are too many."""
    most_rows, cells_per_row = sys.maxsize, 1.0
    for chunk in chunks:
        parts = limited([chunk], min(most_rows, math.ceil(CELLS_AT_ONCE / cells_per_row)))
        most_rows = min(2 * most_rows, sys.maxsize)
        for part in parts:
            for rows, batch in decoded(
                functools.partial(_decode, part, decoder), slice(0, len(part))
            ):
                if rows.stop < len(part):  # Finding that out takes much memory, so remember it.
                    most_rows = rows.stop - rows.start
                cells_per_row = max(len(batch.cells.items) / (len(batch) + 1), 1.0)
                yield Piece(batch, [part[rows]])


def _decode(chunk: Chunk, decoder: Decoder, rows: slice) -> Batch:
    return chunk[rows].decode(decoder)


@contextlib.contextmanager
def prepared(
    pipeline: Pipeline,
    chunks: Iterable[Chunk],
    stop: threading.Event,
    idle: Callable[[], None] = lambda: None,
    add_labels: Callable[[Iterator[Piece]], Iterator[Piece]] = iter,
) -> Iterator[Iterator[tuple[Piece, Prepared]]]:
    """One thread reads and decodes the chunks, and another prepares their features."""

    def prepare(piece: Piece) -> tuple[Piece, Prepared]:
        if pipeline.settings.events.time is None:
            piece.batch.times[:] = time.time()
        return piece, pipeline.prepare_input(piece.batch)

    done = threading.Event()
    pieces = add_labels(ahead(pieces_of(chunks, pipeline.input_decoder), 2, done))
    with contextlib.closing(ahead(map(prepare, pieces), 1, stop, idle)) as batches:
        try:
            yield batches
        finally:
            done.set()
