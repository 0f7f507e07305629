"""Decides which model is served: the first of --model that is no newcomer."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from streamlin.parts import Fate, Part, Parts
from streamlin.scoring.tallies import DEFAULT_EVENTS, DEFAULT_OF_EACH_LABEL
from streamlin.settings.pipeline import Settings

MOST_LABELS = 100_000
"""A newcomer has learned enough after so many, however rare one label is."""

log = logging.getLogger(__name__)


class Serving:
    """A newcomer was added beside trained models, and has yet to learn a default window of labels.

    `tell` is called with the served model's name whenever that changes.
    """

    def __init__(self, settings: Settings, tell: Callable[[str], None]) -> None:
        self._settings, self._tell = settings, tell
        self._newcomers: dict[str, list[int]] = {}
        """The labels that each has learned, and the positives among them."""
        self._of_each_label = 0 if settings.events.multiclass else DEFAULT_OF_EACH_LABEL

    @property
    def name(self) -> str:
        models = self._settings.run.model
        return next((name for name in models if name not in self._newcomers), models[0])

    def stretches(self, labels: np.ndarray) -> Iterator[tuple[int, int]]:
        """Cut steps where a newcomer has learned enough. Work through each before the next."""
        start = 0
        while self._newcomers and self._settings.run.learn and start < len(labels):
            gained = np.cumsum([labels[start:] >= 0, labels[start:] == 1], axis=1)
            counts = {name: gained.T + own for name, own in self._newcomers.items()}
            ready = {name: self._is_enough(*counts[name].T) for name in counts}
            last = min(int(np.argmax(np.append(flags[:-1], True))) for flags in ready.values())
            yield start, start + last + 1
            before, start = self.name, start + last + 1
            self._keep(
                {name: counts[name][last].tolist() for name in ready if not ready[name][last]}
            )
            if self.name != before:
                learned = f"{counts[self.name][last, 0]:,}"
                log.info("%s takes over from %s, after %s labels", self.name, before, learned)
        if start < len(labels):
            yield start, len(labels)

    def _is_enough(self, labels: np.ndarray, positives: np.ndarray) -> np.ndarray:
        has_both = np.minimum(positives, labels - positives) >= self._of_each_label
        return (labels >= DEFAULT_EVENTS) & has_both | (labels >= MOST_LABELS)

    def parts(self) -> Parts:
        return {"newcomers": Part(Fate.ROLLED_BACK, lambda: self._newcomers, self._resume)}

    def _resume(self, newcomers: dict[str, list[int]]) -> None:
        self._keep(newcomers)
        if self.name != (first := self._settings.run.model[0]):
            log.info("%s is served until %s has learned enough to be compared", self.name, first)

    def _keep(self, newcomers: dict[str, list[int]]) -> None:
        """With no trained model beside them, there is nothing to wait for."""
        models = self._settings.run.model
        own = {name: newcomers[name] for name in models if name in newcomers}
        self._newcomers = own if len(own) < len(models) else {}
        self._tell(self.name)
