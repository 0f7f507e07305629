"""Puts the late labels of `--labels` among the events, as a topic of labels would bring them."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamlin.connectors.merge import release
from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.events.clock import LOOKAHEAD_ROWS
from streamlin.findings import Finding
from streamlin.pipeline import Pipeline
from streamlin.service.files.feed import Feed
from streamlin.service.files.pieces import Piece, pieces_of
from streamlin.settings.base import seconds


def with_labels(feed: Feed, pipeline: Pipeline, events: Iterator[Piece]) -> Iterator[Piece]:
    """Merged by --time. Without it, the labels follow the last event."""
    labels = [_labels(feed, index, pipeline) for index in feed.label_indices]
    if labels and pipeline.settings.events.time:
        return _merged([_Queue(pieces) for pieces in (events, *labels)])
    return itertools.chain(events, *labels)


def _labels(feed: Feed, index: int, pipeline: Pipeline) -> Iterator[Piece]:
    settings, name = pipeline.settings, feed.inputs[index].name
    age = seconds(settings.join.pending_age, "pending_age")
    has_times = False
    for piece in pieces_of(feed.chunks([index]), pipeline):
        batch = piece.batch.as_labels(np.ones(len(piece.batch), bool))
        has_times |= not np.isnan(batch.times).all()
        if settings.events.time and len(batch) and not has_times:
            raise UserError(
                f"{name} has no times in {settings.events.time!r}: to be merged with the events, "
                "each label needs the time at which it became known"
            )
        are_held_up = np.fmax.accumulate(batch.times) - batch.times > age
        if 2 * np.count_nonzero(are_held_up) > len(batch):
            text = f"{name} is not in order of time, so labels will miss their events: sort it."
            pipeline.findings.add(Finding("labels_out_of_order", text, subject=name))
        yield Piece(batch, piece.chunks)


class _Queue:
    """The pieces of one input that have been read and not yet merged."""

    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces, self.has_more = pieces, True
        self._waiting: list[Piece] = []

    def times(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *(piece.batch.times for piece in self._waiting)])

    def read(self) -> None:
        if self.has_more and sum(len(piece.batch) for piece in self._waiting) <= LOOKAHEAD_ROWS:
            piece = next(self._pieces, None)
            self.has_more = piece is not None
            self._waiting += [piece] if piece else []

    def take(self, rows: int) -> list[Piece]:
        taken = []
        while self._waiting and len(self._waiting[0].batch) <= rows:
            taken.append(self._waiting.pop(0))
            rows -= len(taken[-1].batch)
        if rows:
            first, self._waiting[0] = self._waiting[0].split(rows)
            taken.append(first)
        return taken


def _merged(queues: list[_Queue]) -> Iterator[Piece]:
    while any(queue.has_more for queue in queues):
        for queue in queues:
            queue.read()
        counts, order = release([q.times() for q in queues], [q.has_more for q in queues])
        pieces = [piece for q, count in zip(queues, counts, strict=True) for piece in q.take(count)]
        if pieces:
            yield _in_order(pieces, order)


def _in_order(pieces: list[Piece], order: np.ndarray) -> Piece:
    """Batches merge by position, so for a moment each row's position is its rank."""
    batches = [piece.batch for piece in pieces]
    ranks = np.split(np.argsort(order), np.cumsum([len(batch) for batch in batches]))
    ranked = [replace(batch, positions=own) for batch, own in zip(batches, ranks, strict=False)]
    positions = np.concatenate([batch.positions for batch in batches])[order]
    chunks = [chunk for piece in pieces for chunk in piece.chunks]
    return Piece(replace(Batch.merged(ranked), positions=positions), chunks)
