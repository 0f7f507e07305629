"""Counts what `Pipeline.predict` answers, apart from the pipeline's own state."""

import contextlib
import threading
from collections.abc import Iterator

from streamlin.findings import Findings
from streamlin.scoring.fields.watch import FieldWatch
from streamlin.scoring.scoreboard import Scoreboard
from streamlin.scoring.scorers import Moment
from streamlin.scoring.snapshot import Snapshot
from streamlin.settings.pipeline import Settings


class HeldOut:
    """Safe from any thread. It carries on from one version of a model to the next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._settings: Settings | None = None
        self._classes: list[str] | None = None
        self.findings = Findings()

    @contextlib.contextmanager
    def counting(
        self, settings: Settings, own: Scoreboard, classes: list[str] | None
    ) -> Iterator[Scoreboard]:
        """Where to count the answers of a pipeline.

        Its `own` scores give the thresholds, and what its fields have been like.
        """
        with self._lock:
            # Classes keep their codes as more are added, but an older model may lack some.
            known = self._classes or []
            if settings != self._settings or (classes or [])[: len(known)] != known:
                self._scoreboard = Scoreboard(settings, learns=False, findings=self.findings)
                self._watched = 0
            # Copy what the learner knows of its fields, again whenever it has seen twice as much.
            fields = self._scoreboard.fields
            if own.fields.events > 2 * self._watched and not fields.problems(0):
                self._scoreboard.fields = fields = FieldWatch(learns=False)
                fields.restore(own.fields.freeze())
                self._watched = own.fields.events
            self._settings, self._classes = settings, classes
            self._scoreboard.answer_as(own)
            yield self._scoreboard

    def snapshot(self) -> Snapshot | None:
        """None before the first batch."""
        with self._lock:
            if self._settings is None:
                return None
            return self._scoreboard.snapshot(Moment(self._classes, now=0.0), {})
