"""Samples a live process each second for the page, and keeps that history beside its checkpoint."""

import logging
import threading

import msgspec

from streamlin.monitor import history
from streamlin.monitor.history import ChartHistory, Point
from streamlin.monitor.status import KEPT_MARKS, ChartMark, Status

SAMPLE_SECONDS = 1.0
SAVED_POINTS_PER_SECOND = 10
"""The longer the history, the less often it is saved, so that it does not wear a disk."""

log = logging.getLogger(__name__)


class Sampler:
    """One thread calls `run`. Any thread may call `recall`."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._lock = threading.Lock()
        self._history: ChartHistory | None = None
        self._saved_with = 0.0
        """The time of the checkpoint after which the history was last saved."""
        self._has_started = self._has_warned = False
        self._accepted = self._rejected_before = 0
        self.rejected_in_a_row = 0
        """Records rejected since the last sample in which one was accepted."""

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(SAMPLE_SECONDS):
            self.sample()
        self.sample(is_last=True)

    def sample(self, is_last: bool = False) -> None:
        figures = self._status.read(brief=True)
        rejected = sum(figures.rejected.values())
        if figures.accepted != self._accepted:
            self._accepted, self._rejected_before = figures.accepted, rejected
        self.rejected_in_a_row = rejected - self._rejected_before
        # The time that it takes to start would only be a blank on the charts.
        self._has_started |= figures.ready or figures.accepted > 0
        if not self._has_started:
            return
        with self._lock:
            kept = self._opened()
            kept.add(Point.of(figures, figures.time))
        if (checkpoint := figures.last_checkpoint_at) is None:
            return  # A folder that has no checkpoint stays empty.
        gap_seconds = len(kept.whole_run) / SAVED_POINTS_PER_SECOND
        if is_last or abs(checkpoint - self._saved_with) > gap_seconds:
            self._saved_with = checkpoint
            self._save(kept)

    def recall(self, span: str | None) -> tuple[list[Point], list[ChartMark]]:
        if not (self._has_started or self._status.learner):
            return [], []  # Its state folder is not known yet.
        with self._lock:
            kept = self._opened()
            return kept.points(span), [*kept.marks, *self._status.marks][-KEPT_MARKS:]

    def _opened(self) -> ChartHistory:
        if self._history is None:
            learner, self._history = self._status.learner, ChartHistory()
            # If the state is new, a file that lies there belongs to one that was deleted.
            if learner and learner.folder and learner.start.events:
                self._history = history.load(learner.folder)
        return self._history

    def _save(self, kept: ChartHistory) -> None:
        learner = self._status.learner
        if not (learner and learner.folder):
            return
        _, marks = self.recall("recent")
        try:
            history.save(msgspec.structs.replace(kept, marks=marks), learner.folder)
        except OSError as error:
            if not self._has_warned:
                log.warning("the dashboard's charts will not outlast a restart: %s", error)
            self._has_warned = True
