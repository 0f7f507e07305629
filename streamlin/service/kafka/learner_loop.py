"""The learner's loop: reads Kafka, predicts, learns, sends and checkpoints."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamlin.connectors.kafka.reader import Delivery, TopicReader
from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.pipeline import Prepared
from streamlin.read_ahead import ahead
from streamlin.service.kafka.announcements import Announcer
from streamlin.service.kafka.health import report, report_doubt
from streamlin.service.kafka.intake import Intake, Taken
from streamlin.service.kafka.offsets import Progress
from streamlin.service.kafka.origins import KafkaBatch
from streamlin.service.kafka.startup import Service
from streamlin.service.misread import MisreadCheck
from streamlin.service.rehearsal import warm_up
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.state import StateOptions
from streamlin.state.checkpoint import dumps
from streamlin.state.store import Store

IDLE_SECONDS = CHECK_SECONDS = 1.0


class Slice(NamedTuple):
    """A slice of a delivery, ready to learn."""

    delivery: Delivery
    taken: Taken
    batches: list[Batch | Prepared]
    """One for each of the parts taken."""


class LearnerLoop:
    """From one opening of the store until the process stops, or a rollback is asked for."""

    def __init__(self, service: Service, store: Store, announcer: Announcer, given: Given) -> None:
        self._service, self._status, self._outputs = service, service.status, service.outputs
        self._store, self._announcer = store, announcer
        self._checkpoint_seconds = build(StateOptions, given).checkpoint_seconds
        pipeline, sources = store.open(given, is_start=self._status.learner is None)
        self.pipeline, self.progress = pipeline, Progress(sources)
        if announcer.publisher:
            dumps(pipeline)  # Refuses now a model that could never be published.
        warm_up(pipeline.settings)
        self._status.attach(pipeline, store.folder)
        for kind, text in store.marks:
            self._status.mark("rollback" if kind == "rollback" else "change", text)
        self._check = MisreadCheck(
            pipeline.settings.flat(),
            build(MisreadOptions, given).max_rejected,
            pipeline,
            labels_follow=bool(service.subscription.labels_topic),
        )
        lacks_name = announcer.publisher and pipeline.version and not self.progress.is_named
        self._is_unsaved = bool(store.marks or lacks_name)
        self._read_fault: UserError | None = None
        self._active_at = self._checked_at = time.monotonic()
        self._checked_version, self._falls = -1, 0

    def run(self, reader: TopicReader, is_interrupted: Callable[[], bool]) -> bool:
        """Whether it ran to the end or to a stop. Either way, all that it learned is then saved."""
        self._reader, was_interrupted = reader, False
        self._advance(idle_seconds=0.0)  # Changed options may make waiting events due.
        is_trusted = self._check_model()
        if self._is_unsaved:
            self._checkpoint()
        else:
            self._announcer.prepared(self.pipeline, self.progress, [], is_trusted)()
        due_at = time.monotonic() + self._checkpoint_seconds
        with contextlib.closing(ahead(self._read())) as slices:
            for one in slices:
                report(self._status, one.delivery, one.taken)
                self._learn(one)
                self._pass_idle_time(one.delivery)
                if was_interrupted := is_interrupted():
                    break
                is_due = time.monotonic() >= due_at and not self._store.busy
                is_urgent = self._has_guard_stopped() or self._store.room.is_filling
                if is_due or is_urgent or one.delivery.is_start:
                    self._checkpoint()
                    due_at = time.monotonic() + self._checkpoint_seconds
        # What was read before a fault in the input is sound, and may not be there to read again.
        is_cut_short = was_interrupted or self._service.stop.is_set() or self._read_fault
        if not is_cut_short:
            self._advance(idle_seconds=0.0, is_over=True)
        self._checkpoint(is_final=True, has_read_all=not is_cut_short)
        self._store.wait()
        if self._read_fault and not was_interrupted:
            raise self._read_fault
        return not was_interrupted

    def _read(self) -> Iterator[Slice]:
        """Runs on a thread of its own."""
        decoder, codecs = self.pipeline.input_decoder, self._service.codecs
        marks, most_rows = self.progress.marks, self.pipeline.rows_at_once
        intake = Intake(decoder, self._reader, marks, codecs, most_rows)
        try:
            for delivery in self._reader.deliveries():
                for taken in intake.take(delivery):
                    batches = [self._prepared(part) for part in taken.parts]
                    yield Slice(delivery, taken, batches)
                    if self._service.stop.is_set():
                        return
        except UserError as error:
            self._read_fault = error

    def _prepared(self, part: KafkaBatch) -> Batch | Prepared:
        """Hash the features on the reading thread, unless decoding JSON makes it the slower one."""
        has_time = part.is_arrow or self._outputs.predictions
        return self.pipeline.prepare_input(part.batch) if has_time else part.batch

    def _learn(self, one: Slice) -> None:
        delivery, taken, batches = one
        for part, batch in zip(taken.parts, batches, strict=True):
            result = self.pipeline.process(batch, audit=self._outputs.audit)
            form = part.table_rows, part.is_packed
            self._check.see(part.batch, result.rejections, part.origins, *form)
            self._check.see_scores(result, part.origins)
            self._outputs.reject(part, result.rejections)
            self._outputs.answer(part, result)
            self.progress.is_direct = not part.is_packed
            self._is_unsaved, self._active_at = True, time.monotonic()
        self.progress.note_beginnings(delivery.positions)
        self.progress.marks.take_over(taken.marks)
        self.progress.skipped_offsets += taken.skipped
        # A new state stays unsaved until its first record, so that its settings can still change.
        if taken.marks and not self._is_unsaved:
            self._is_unsaved = delivery.is_start or self._store.has_checkpoint

    def _pass_idle_time(self, delivery: Delivery) -> None:
        """Move the stream's clock on while no event comes, so that waiting events expire."""
        idle_seconds = time.monotonic() - self._active_at
        is_idle = delivery.is_caught_up and not delivery.records and idle_seconds > IDLE_SECONDS
        if is_idle and self.progress.is_direct:
            self._advance(idle_seconds)

    def _advance(self, idle_seconds: float, is_over: bool = False) -> None:
        before = self.pipeline.snapshot(brief=True)
        self.pipeline.advance(self.pipeline.now(idle_seconds), is_over)
        after = self.pipeline.snapshot(brief=True)
        self._is_unsaved |= (after.joins, after.labelled) != (before.joins, before.labelled)

    def _check_model(self) -> bool:
        """Let the guard judge the model, and say whether it may be published."""
        version, is_trusted = self.pipeline.version, self.pipeline.check_model()
        self._is_unsaved |= self.pipeline.version != version
        self._checked_at, self._checked_version = time.monotonic(), version
        return is_trusted

    def _has_guard_stopped(self) -> bool:
        """Since the last call. The guard checks by events; this adds a check each second."""
        pipeline, waited = self.pipeline, time.monotonic() - self._checked_at
        if waited > CHECK_SECONDS and pipeline.version != self._checked_version:
            self._check_model()
        falls, self._falls = pipeline.falls - self._falls, pipeline.falls
        self._status.count("guard_falls", falls)
        if has_stopped := falls > 0 and pipeline.is_stopped:
            self._status.mark("rollback", "--guard put the last sound model back")
        return has_stopped

    def _checkpoint(self, is_final: bool = False, has_read_all: bool = False) -> None:
        """A crash between any two steps loses nothing, and learns nothing twice."""
        # 1. The last checkpoint is durable, and the brokers have every prediction and dead letter.
        self._store.wait()
        self._outputs.verify()
        # 2. Nothing suggests that wrong settings are misreading the stream.
        is_sound = self._check.allows_commit(is_final, has_read_all)
        report_doubt(self._status, not is_sound)
        if not is_sound:
            return
        is_trusted = self._check_model()
        is_saved = self._is_unsaved or self._store.has_checkpoint
        read = self._reader.sources if is_saved else []
        announce = self._announcer.prepared(self.pipeline, self.progress, read, is_trusted)

        def once_durable() -> None:
            self._status.checkpointed()
            # 4. Lag tools are told, and replicas get a model that no restart can take back.
            announce()

        # 3. Weights, counts, waiting events and offsets are replaced in one atomic step.
        if self._is_unsaved:
            self._store.save(self.pipeline, self.progress.sources(), once_durable)
        else:
            once_durable()
        self._is_unsaved = False
