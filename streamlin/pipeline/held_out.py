"""Counts what `Pipeline.predict` answers, apart from the pipeline's own state."""

import contextlib
import threading
from collections.abc import Iterator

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
                self._scoreboard = Scoreboard(settings, learns=False)
                self._scoreboard.fields.restore(own.fields.freeze())
            self._settings, self._classes = settings, classes
            for name, scorer in self._scoreboard.models.items():
                scorer.threshold = own.models[name].threshold
            yield self._scoreboard

    def snapshot(self) -> Snapshot | None:
        """None before the first batch."""
        with self._lock:
            if self._settings is None:
                return None
            return self._scoreboard.snapshot(Moment(self._classes, now=0.0), {})
