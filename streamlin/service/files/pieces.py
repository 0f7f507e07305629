"""Chunks as decoded batches, which remember how far into the files they reach."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from streamlin.connectors.files.chunk import Chunk
from streamlin.events.batch import Batch
from streamlin.events.decode.decoder import Decoder
from streamlin.pipeline import Pipeline, Prepared
from streamlin.service.read_ahead import ahead


class Piece(NamedTuple):
    batch: Batch
    chunks: list[Chunk]
    """The input that it was decoded from."""

    @classmethod
    def of(cls, chunk: Chunk, decoder: Decoder) -> "Piece":
        return cls(chunk.decode(decoder), [chunk])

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


@contextlib.contextmanager
def prepared(
    pipeline: Pipeline,
    chunks: Iterable[Chunk],
    stop: threading.Event,
    idle: Callable[[], None] = lambda: None,
    add_labels: Callable[[Iterator[Piece]], Iterator[Piece]] = iter,
) -> Iterator[Iterator[tuple[Piece, Prepared]]]:
    """The chunks are read on one thread and decoded on another."""

    def prepare(piece: Piece) -> tuple[Piece, Prepared]:
        if pipeline.settings.events.time is None:
            piece.batch.times[:] = time.time()
        return piece, pipeline.prepare(piece.batch)

    done = threading.Event()
    pieces = add_labels(Piece.of(chunk, pipeline.decoder) for chunk in ahead(chunks, 2, done))
    with contextlib.closing(ahead(map(prepare, pieces), 1, stop, idle)) as batches:
        try:
            yield batches
        finally:
            done.set()
