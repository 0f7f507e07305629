"""Test-then-train over files."""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.predictions import PredictionsFile
from streamlin.connectors.files.shuffle import shuffled
from streamlin.errors import UserError
from streamlin.events.batch import Batch, Rejection
from streamlin.findings import listed
from streamlin.monitor.status import Status
from streamlin.names import folded
from streamlin.pipeline import Pipeline, Prepared
from streamlin.service.files.feed import Feed
from streamlin.service.files.label_files import with_labels
from streamlin.service.files.label_order import OrderCheck
from streamlin.service.files.pieces import Piece, prepared
from streamlin.service.files.resume import Bookmark
from streamlin.service.files.units import point_out_units
from streamlin.service.misread import MisreadCheck
from streamlin.service.pace import paced
from streamlin.service.rejections import RejectionLog
from streamlin.settings.audit import NO_AUDIT, AuditOptions
from streamlin.settings.files import PaceOptions, ReplayOptions

MOST_HELD_REJECTIONS = 1000
"""Rejections after which a run that is going wrong stops without reading the rest."""


@dataclass
class Epoch:
    number: int
    records: int = 0
    labelled: int = 0
    mistakes: Counter[str] = field(default_factory=Counter)


@dataclass
class Replay:
    pipeline: Pipeline
    feed: Feed
    options: ReplayOptions
    pace: PaceOptions
    status: Status
    stop: threading.Event
    check: MisreadCheck
    bookmark: Bookmark | None = None
    audit: AuditOptions = NO_AUDIT
    predictions: PredictionsFile | None = None
    watchers: list[Callable[[Epoch, int], None]] = field(default_factory=list)
    """Called after each batch, with the number of its records."""

    @property
    def _may_save_part(self) -> bool:
        """A checkpoint needs a position in the files that says all that has been learned."""
        return self.options.epochs == 1 and not (self.options.shuffle or self._order.is_in_doubt)

    def __post_init__(self) -> None:
        settings, options = self.pipeline.settings, self.options
        if settings.entities.names and (options.shuffle or options.epochs > 1):
            raise UserError(
                "--entity needs each event once and in order: with --shuffle or --epochs, "
                "an entity's past would hold labels from its future"
            )
        self._log = RejectionLog(self.status)
        self._was_warm = self.pipeline.snapshot(brief=True).labelled > 0
        self._order = OrderCheck(self.feed, settings, options.shuffle or options.keep_order)
        self._held: list[Rejection] = []
        """Not logged while the run is in doubt, so that one cause gets one line."""

    def run(self) -> list[Epoch]:
        epochs = [self._first_pass()]
        # New options may make waiting events expire, even if no row is new.
        self.pipeline.advance(self.pipeline.now(), is_over=not self.stop.is_set())
        self._order.refuse_if_sorted()  # First, as the findings about its scores would mislead.
        is_sound = self.check.allows_commit(has_read_all=not self.stop.is_set())
        self._log.note(self._held, self.feed.place)
        if not (epochs[0].records or any(self.feed.skipped) or self.stop.is_set()):
            raise UserError(f"there are no events in {self.feed.names}")
        while len(epochs) < self.options.epochs and not self._settled(epochs[-1]):
            epochs.append(self._training_pass(len(epochs) + 1))
        finished = not self.stop.is_set()
        if self.status.coverage:
            self.status.coverage.ending = "finished" if finished else "stopped"
        if self.bookmark and is_sound and (finished or self._may_save_part):
            self.bookmark.save_last(self.predictions, self.status, finished)
        return epochs

    def _first_pass(self) -> Epoch:
        epoch, bookmark, settings = Epoch(1), self.bookmark, self.pipeline.settings
        labels = functools.partial(with_labels, self.feed, self.pipeline)

        def checkpoint() -> None:
            if bookmark and bookmark.due and self._may_save_part and self.check.allows_commit():
                bookmark.save(self.predictions, self.status)

        chunks, charted = self._chunks(1), bool(self.options.report)
        with prepared(self.pipeline, chunks, self.stop, checkpoint, labels, charted) as batches:
            for piece, batch in batches:
                is_tail = any(chunk.tail for chunk in piece.chunks)
                if bookmark and is_tail and self._may_save_part and self.check.allows_commit():
                    bookmark.save_ahead_of_tail(self.predictions, self.status)
                if not epoch.records:
                    point_out_units(batch.batch, settings.features, self.pipeline.findings)
                result = self.pipeline.process(batch, audit=self.audit)
                # Half a line may be all that a file has gained, and says nothing of the settings.
                if not (is_tail and any(self.feed.skipped)):
                    self._judge(batch.batch, result.rejections)
                    self.check.see_scores(result, self.feed)
                self._report(result.rejections, piece)
                self._order.see(result)
                if self.predictions:
                    self.predictions.write(result)
                if self.options.epochs > 1:
                    epoch.mistakes.update(result.mistakes())
                epoch.labelled += result.labelled
                self._tell(epoch, batch)
                if bookmark and not self.options.shuffle:
                    bookmark.reach(piece.chunks)
                checkpoint()
        return epoch

    def _judge(self, batch: Batch, rejections: list[Rejection]) -> None:
        self.check.see(batch, rejections, self.feed)
        if len(batch) == batch.labels.null_count and self.pipeline.settings.run.learn:
            for index in np.unique(self.feed.input_indices(batch.positions)).tolist():
                self._check_header(self.feed.inputs[index].name, self.feed.inputs[index].columns)

    def _report(self, rejections: list[Rejection], piece: Piece) -> None:
        self._held += rejections
        if len(self._held) >= MOST_HELD_REJECTIONS:
            self.check.allows_commit()
        elif not self._held or self.check.is_in_doubt:
            return
        self._log.note(self._held, self.feed.place, piece.quote)
        self._held = []

    def _check_header(self, name: str, columns: list[str] | None) -> None:
        """Without a label column, a table is of use only if its events can get labels by id."""
        events = self.pipeline.settings.events
        names = {folded(column).partition(".")[0] for column in columns or ()}
        if not columns or events.event_path or folded(events.label).partition(".")[0] in names:
            return
        labels_follow = len(self.feed.inputs) > 1 or self._was_warm
        if labels_follow and folded(events.id).partition(".")[0] not in names:
            raise UserError(
                f"{name} has no column {events.label!r}, nor {events.id!r} to join labels by: "
                f"name one with --label or --id; the columns are {listed(columns)}"
            )
        if not labels_follow:
            raise UserError(
                f"{name} has no column {events.label!r}: name the label's column with --label, "
                f"or give --columns if there is no header; the columns are {listed(columns)}"
            )

    def _training_pass(self, number: int) -> Epoch:
        epoch = Epoch(number)
        if self.status.coverage:
            self.status.coverage.passes = number
        with prepared(self.pipeline, self._chunks(number), self.stop) as batches:
            for _, batch in batches:
                result = self.pipeline.process(batch, training=True)
                epoch.mistakes.update(result.mistakes())
                epoch.labelled += result.labelled
                self._tell(epoch, batch)
        return epoch

    def _chunks(self, number: int) -> Iterator[Chunk]:
        chunks, random = self.feed.chunks(), np.random.default_rng([self.pace.seed, number])
        if self.options.shuffle:
            chunks = shuffled(map(self._bookmarked, chunks), random)
        return paced(chunks, self.pace.rate)

    def _bookmarked(self, chunk: Chunk) -> Chunk:
        """Reading may run ahead of learning here, since such a run is saved only when whole."""
        if self.bookmark:
            self.bookmark.reach([chunk])
        return chunk

    def _tell(self, epoch: Epoch, batch: Prepared) -> None:
        epoch.records += len(batch.batch)
        if len(batch.batch):
            self.status.saw_events()
        for watcher in self.watchers:
            watcher(epoch, len(batch.batch))

    def _settled(self, epoch: Epoch) -> bool:
        settings = self.pipeline.settings
        perceptrons = [m for m in settings.run.model if settings.model(m).loss == "perceptron"]
        converged = any(not epoch.mistakes[name] for name in perceptrons)
        return converged or not (epoch.labelled and settings.run.learn) or self.stop.is_set()
