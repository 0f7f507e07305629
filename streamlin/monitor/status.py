"""What a processing loop tells its readers: the scrapes, the probes and the page."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec

from streamlin.findings import Finding, Findings, most_urgent_first
from streamlin.scoring.snapshot import ModelSnapshot, Snapshot
from streamlin.settings.audit import NO_AUDIT

if TYPE_CHECKING:
    from streamlin.decode.codecs import Codecs
    from streamlin.pipeline import HeldOut, Pipeline

Key = TypeVar("Key")

STUCK_SECONDS = 120.0
EXAMPLES_PER_REASON = 3
KEPT_MARKS = 200
EXCERPT_CHARACTERS = 300

COUNTERS = {
    "skipped_offsets": "Offsets that were gone from the topic, and skipped on request.",
    "repeats_dropped": "Packed events dropped because they had been seen before.",
    "packed_events": "Events and labels sent to the packed topic.",
    "predictions_sent": "Predictions sent to the predictions topic.",
    "dead_letters": "Records sent to the dead letter topic.",
    "http_predictions": "Events scored by POST /predict.",
    "guard_falls": "Times that the served model turned worse than guessing.",
}
HANDLED = ("packed_events", "predictions_sent", "http_predictions")
"""Their sum is the number of records that `pack` or `serve` has accepted."""

MarkKind = Literal["restart", "change", "rollback"]


class Learner(msgspec.Struct, frozen=True):
    """A pipeline that learns in this process, and what it had counted before."""

    pipeline: Pipeline
    start: Snapshot
    folder: Path | None
    """Its state folder, where the page keeps its history."""


class Served(msgspec.Struct, frozen=True):
    """The model that answers requests. A replica knows its version and time from Kafka."""

    pipeline: Pipeline
    version: int | None = None
    published_at: float | None = None


class ChartMark(msgspec.Struct, frozen=True):
    """A moment that the charts point out."""

    kind: MarkKind
    text: str
    time: float
    labelled: int


class Coverage(msgspec.Struct):
    """What a replay has read. Its loop keeps this up to date."""

    files: list[str]
    shuffled: bool = False
    passes: int = 1
    """Begun so far. Only the first is scored."""
    ending: Literal["finished", "stopped"] | None = None


class Figures(msgspec.Struct):
    """The figures of one moment. Times are Unix seconds, or None before the first."""

    role: str
    started_at: float
    time: float = 0.0
    ready: bool = False
    snapshot: Snapshot | None = None
    """None unless this process learns."""
    answered: Snapshot | None = None
    """Of the events that were only scored, by a replica or /predict. None before the first."""
    accepted: int = 0
    rejected: dict[str, int] = {}
    """Like `accepted`, these are records since the process started. They go by reason."""
    counters: dict[str, int] = {}
    lag: list[tuple[str, int, int]] = []
    """Topic, partition and the records still to read."""
    last_event_at: float | None = None
    last_checkpoint_at: float | None = None
    model_version: int | None = None
    model_published_at: float | None = None
    notices: list[Finding] = []


class Status:
    """Safe from any thread: its lists and dicts are replaced, and never changed."""

    def __init__(self, role: str) -> None:
        self.role, self.ready, self.audit = role, False, NO_AUDIT
        self.learner: Learner | None = None
        self.served: Served | None = None
        self.coverage: Coverage | None = None
        self.codecs: Codecs | None = None
        self.held_out: HeldOut | None = None
        self.findings = Findings()
        """About the process. Those about a learner's input and scores are in its snapshot."""
        self.marks: list[ChartMark] = []
        self.rejections: dict[str, list[dict[str, Any]]] = {}
        """The latest examples of each reason, newest first."""
        self._own = Figures(role, time.time(), counters=dict.fromkeys(COUNTERS, 0))
        self._beat = math.inf
        self._counting = threading.Lock()

    def attach(self, pipeline: Pipeline, folder: Path | None = None) -> None:
        """Watch and serve a pipeline that learns. Exported counters count from here.

        After a rollback, which leaves the counts and the models' names alone, they go on counting.
        """
        start, last = pipeline.snapshot(), self.learner
        if last:
            before = last.pipeline.snapshot(brief=True)
            if (before.kinds, scored(before).keys()) == (start.kinds, scored(start).keys()):
                start = last.start
        self.learner = Learner(pipeline, start, folder)
        self.swap(pipeline)
        if start.events and not last:
            self.mark("restart", f"Resumed after {start.events:,} events")

    def mark(self, kind: MarkKind, text: str) -> None:
        """Point out this moment on the charts. Call it after `attach`."""
        labelled = self.learner.pipeline.snapshot(brief=True).labelled if self.learner else 0
        mark = ChartMark(kind, excerpt(text), time.time(), labelled)
        self.marks = [*self.marks, mark][-KEPT_MARKS:]

    def trouble(self, kind: str, cause: str | None) -> None:
        """Show a line of the log as a finding, until it is taken back with None."""
        if cause is None:
            self.findings.remove(kind)
        else:
            sentence = f"{cause[0].upper()}{excerpt(cause[1:]).removesuffix('.')}."
            self.findings.add(Finding(kind, sentence), logs=False)

    def swap(
        self, pipeline: Pipeline, version: int | None = None, published_at: float | None = None
    ) -> None:
        """Serve this model. Requests under way finish on the one that they began with."""
        from streamlin.pipeline import HeldOut  # Not above: probes answer before numba is loaded.

        self.held_out = self.held_out or HeldOut()
        self.served = Served(pipeline, version, published_at)

    def beat(self) -> None:
        self._beat = time.monotonic()

    @property
    def healthy(self) -> bool:
        """False once the loop has stopped calling `beat`. Starting up may take any time."""
        return time.monotonic() - self._beat < STUCK_SECONDS

    def saw_events(self) -> None:
        self._own.last_event_at = time.time()

    def checkpointed(self) -> None:
        self._own.last_checkpoint_at = time.time()

    def set_lag(self, lag: Mapping[tuple[str, int], int]) -> None:
        self._own.lag = sorted((topic, partition, n) for (topic, partition), n in lag.items())

    def count(self, name: str, amount: int) -> None:
        """Add to one of `COUNTERS`."""
        with self._counting:
            self._own.counters = self._own.counters | {name: self._own.counters[name] + amount}

    def count_rejected(self, reasons: Iterable[str]) -> None:
        """For the loop of `pack` or `serve`: a pipeline that learns counts its own rejections."""
        self._own.rejected = dict(Counter(self._own.rejected) + Counter(reasons))

    def rejected(
        self, reason: str, detail: str, where: str, record: bytes | str | None = None
    ) -> None:
        """Keep a rejection as an example for the page, with the start of its record."""
        if isinstance(record, bytes):
            record = record[: 4 * EXCERPT_CHARACTERS].decode(errors="backslashreplace")
        texts = {"detail": detail, "where": where, "record": record}
        note = {key: text and excerpt(text) for key, text in texts.items()} | {"time": time.time()}
        latest = [note, *self.rejections.get(reason, [])][:EXAMPLES_PER_REASON]
        self.rejections = self.rejections | {reason: latest}

    @property
    def idle_seconds(self) -> float:
        return max(0.0, time.time() - (self._own.last_event_at or self._own.started_at))

    def read(self, brief: bool = False) -> Figures:
        """`brief` is quicker, and holds all that the charts over time need."""
        now = msgspec.structs.replace(self._own, time=time.time(), ready=self.ready)
        now.accepted = sum(now.counters[name] for name in HANDLED)
        now.answered = self.held_out.snapshot() if self.held_out else None
        found = now.answered.findings if now.answered else []
        if learner := self.learner:
            now.snapshot = snapshot = learner.pipeline.snapshot(self.idle_seconds, brief=brief)
            now.rejected = since(learner.start.rejected, snapshot.rejected)
            now.accepted = sum(since(learner.start.kinds, snapshot.kinds).values())
            # A learner's scores are its stream's, so of its requests it shows only the fields.
            found = snapshot.findings + [
                msgspec.structs.replace(one, text=f"In requests to /predict: {one.text}")
                for one in found
                if one.kind == "field"
            ]
        if served := self.served:
            now.model_version = served.version or served.pipeline.version
            now.model_published_at = served.published_at
        now.notices = most_urgent_first([*self.findings, *found])
        return now


def scored(snapshot: Snapshot) -> dict[str, ModelSnapshot]:
    """The models, the fields of --compare and the baselines, by name."""
    return snapshot.models | snapshot.compared | snapshot.baselines


def since(start: Mapping[Key, int], now: Mapping[Key, int]) -> dict[Key, int]:
    """How far each count has grown. To Prometheus, a restored total would be a jump or a reset."""
    return {key: count - start.get(key, 0) for key, count in now.items()}


def excerpt(text: str) -> str:
    """A message that quotes users' input, cut short and free of what UTF-8 cannot carry."""
    return text[:EXCERPT_CHARACTERS].encode(errors="replace").decode()
