"""Counts what `Pipeline.predict` answers, apart from the pipeline's own state."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from operator import itemgetter

from streamlin.findings import Findings
from streamlin.scoring.fields.watch import FieldWatch
from streamlin.scoring.scoreboard import Scoreboard
from streamlin.scoring.scorers import Moment
from streamlin.scoring.snapshot import Snapshot
from streamlin.settings.pipeline import Settings

COUNTED_AT_ONCE = 1000

Counter = Callable[["HeldOut", list[bytes], list[bytes]], None]


class HeldOut:
    """Safe from any thread. It carries on from one version of a model to the next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._settings: Settings | None = None
        self._classes: list[str] | None = None
        self.findings = Findings()
        self.uncounted: deque[tuple[Counter, bytes, bytes]] = deque()
        """Counting costs far more than a single answer, so those are counted later, in batches.
        Each has what will count it, its JSON and its margins."""
        self._catching_up = threading.Lock()

    @property
    def is_behind(self) -> bool:
        return len(self.uncounted) >= COUNTED_AT_ONCE

    def catch_up(self) -> None:
        with self._catching_up:
            taken = [self.uncounted.popleft() for _ in range(len(self.uncounted))]
            for count, group in itertools.groupby(taken, itemgetter(0)):
                _, bodies, margins = map(list, zip(*group, strict=True))
                count(self, bodies, margins)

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
        self.catch_up()
        with self._lock:
            if self._settings is None:
                return None
            return self._scoreboard.snapshot(Moment(self._classes, now=0.0), {})
