"""The learner: reads Kafka, predicts, learns, sends and checkpoints."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.models import Published, publish
from streamlin.connectors.kafka.reader import Delivery, TopicReader
from streamlin.connectors.kafka.records import PartitionId
from streamlin.connectors.kafka.sender import Sender
from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.monitor.status import Status
from streamlin.pipeline import Pipeline, Prepared
from streamlin.service.kafka.guard import Guard
from streamlin.service.kafka.health import report
from streamlin.service.kafka.intake import Intake, Taken
from streamlin.service.kafka.offsets import Progress
from streamlin.service.kafka.outputs import Outlets
from streamlin.service.read_ahead import ahead
from streamlin.state.checkpoint import dumps
from streamlin.state.store import Store

log = logging.getLogger(__name__)

IDLE_SECONDS = 1.0
REPUBLISH_SECONDS = 3600.0
"""So that a topic's retention never removes the only model."""

Batches = list[Batch | Prepared]


@dataclass
class LearnerLoop:
    pipeline: Pipeline
    store: Store
    progress: Progress
    cluster: Cluster
    reader: TopicReader
    outlets: Outlets
    guard: Guard
    status: Status
    group: str
    checkpoint_seconds: float
    model_sender: Sender | None
    """Used by the store's thread."""

    def __post_init__(self) -> None:
        self._is_unsaved = False
        self._warned: set[str] = set()
        self._read_fault: UserError | None = None
        self._published = Published(0, 0.0, b"")
        self._active_at = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        self._publish(self._model())
        due_at = time.monotonic() + self.checkpoint_seconds
        with contextlib.closing(ahead(self._read(stop))) as work:
            for delivery, taken, batches in work:
                report(self.status, delivery, taken)
                self._learn(taken, batches)
                self._keep_up(delivery, taken)
                if time.monotonic() >= due_at and not self.store.busy:
                    self._checkpoint(is_final=False)
                    due_at = time.monotonic() + self.checkpoint_seconds
        # What was read before a fault in the input is sound, and may not be there to read again.
        self._checkpoint(is_final=True, has_read_all=not (stop.is_set() or self._read_fault))
        self.store.wait()
        if self._read_fault:
            raise self._read_fault

    def _read(self, stop: threading.Event) -> Iterator[tuple[Delivery, Taken, Batches]]:
        """Runs on a thread of its own."""
        intake = Intake(self.pipeline.settings.events, self.reader, self.progress.marks)
        try:
            for delivery in self.reader.deliveries(stop):
                taken = intake.take(delivery)
                # Reading JSON is the slower half of the work, and reading Arrow the faster.
                prepare = self.pipeline.prepare
                yield (
                    delivery,
                    taken,
                    [prepare(p.batch) if p.is_arrow else p.batch for p in taken.parts],
                )
        except UserError as error:
            self._read_fault = error

    def _learn(self, taken: Taken, batches: Batches) -> None:
        for part, batch in zip(taken.parts, batches, strict=True):
            result = self.pipeline.process(batch)
            self.guard.see(part, result.rejections)
            self.outlets.reject(part, result.rejections)
            self.outlets.answer(part, result)
            latest = np.fmax.reduce(part.batch.times, initial=self.progress.latest_time or 0.0)
            self.progress.latest_time = None if part.is_packed else float(latest)
            self._is_unsaved, self._active_at = True, time.monotonic()
        self.progress.marks |= taken.marks

    def _keep_up(self, delivery: Delivery, taken: Taken) -> None:
        self.progress.skipped_offsets += delivery.skipped
        # A new state stays unsaved until its first record, so that its settings can still change.
        if taken.marks and not self._is_unsaved:
            self._is_unsaved = self.pipeline.snapshot().events > 0
        idle_seconds = time.monotonic() - self._active_at
        if self.progress.latest_time and delivery.is_caught_up and idle_seconds > IDLE_SECONDS:
            joins = self.pipeline.snapshot().joins
            self.pipeline.advance(self.progress.latest_time + idle_seconds)
            self._is_unsaved |= self.pipeline.snapshot().joins != joins

    def _checkpoint(self, is_final: bool, has_read_all: bool = False) -> None:
        """A crash between any two steps loses nothing, and learns nothing twice."""
        # 1. Every prediction and dead letter so far is with the brokers.
        self.outlets.verify()
        # 2. The stream is being understood.
        if not self.guard.allows_commit(is_final):
            return
        self._check_labels(has_read_all)
        model, offsets = self._model(), self.progress.offsets
        if not self._is_unsaved and model is None:
            self.status.checkpointed()
            if "group" in self._warned and self.status.ready:
                self._report_offsets(offsets)
            return

        def once_durable() -> None:
            self.status.checkpointed()
            # 4. Lag tools are told. Nothing is ever resumed from these offsets.
            self._report_offsets(offsets)
            # 5. Replicas get a model that no restart can take back.
            self._publish(model)

        # 3. Weights, counts, waiting events and offsets are replaced in one atomic step.
        self.store.save(self.pipeline, self.progress.sources(), once_durable)
        self._is_unsaved = False

    def _check_labels(self, has_read_all: bool) -> None:
        try:
            self.pipeline.check_labels()
        except UserError as error:
            if has_read_all:
                raise
            # In a live stream a rare positive may yet come.
            self._warn_once("labels", f"so far, {error}")

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            log.warning("%s", message)
        self._warned.add(subject)

    def _report_offsets(self, offsets: dict[PartitionId, int]) -> None:
        try:
            read = [source for source in self.reader.sources if source in offsets]
            self.cluster.report(self.group, {source.place: offsets[source] for source in read})
            self._warned.discard("group")
        except UserError as error:
            self._warn_once("group", f"{error}; only lag tools are affected")

    def _model(self) -> Published | None:
        """The serving model, if it is to be published. Its version counts the labels learned."""
        if not self.model_sender:
            return None
        version, now = self.pipeline.snapshot().labelled, time.time()
        is_old = now - self._published.time > REPUBLISH_SECONDS
        if not version or (version == self._published.version and not is_old):
            return None
        return Published(version, now, dumps(self.pipeline))

    def _publish(self, model: Published | None) -> None:
        if model and self.model_sender:
            publish(self.model_sender, model)
            self._published = model._replace(data=b"")
