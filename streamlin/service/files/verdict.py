"""Decides whether a replay is learning what the user meant it to, and names the cause if not."""

import logging

import numpy as np

from streamlin.connectors.files.inputs import Input
from streamlin.connectors.files.layout import listed
from streamlin.errors import UserError
from streamlin.events.batch import Batch, Rejection
from streamlin.pipeline import Pipeline, Result
from streamlin.service.files.feed import PLACES_PER_FILE, Feed
from streamlin.service.rejections import RejectionLog, printable

PATIENCE = 1000
"""Rejections after which a run that is going wrong stops without reading the rest."""
STRAY_LABELS = 10
"""So many bad labels beside a single good one are the other class, not a slip."""

log = logging.getLogger(__name__)


class Verdict:
    """Holds rejections back while the run is in doubt, so that one cause gets one line."""

    def __init__(
        self, pipeline: Pipeline, feed: Feed, rejections: RejectionLog, saving: bool
    ) -> None:
        self._pipeline, self._feed, self._saving = pipeline, feed, saving
        self._rejections = rejections
        self._learned_before = pipeline.snapshot().labelled
        self._held: list[Rejection] = []
        self._fields: list[str] = []
        self._bad_label: Rejection | None = None
        self._first: Rejection | None = None
        self._accepted = self._labels = self._bad_labels = 0
        self._sound = False
        """Both classes have been learned from, which nothing later can undo."""

    def see(self, batch: Batch, result: Result) -> None:
        self._fields = self._fields or batch.names
        self._accepted += len(batch)
        self._labels += len(batch) - batch.labels.null_count
        if len(batch) == batch.labels.null_count:
            for index in np.unique(batch.positions // PLACES_PER_FILE).tolist():
                self._check_header(self._feed.inputs[index])
        if rejections := result.rejections:
            bad_labels = [rejection for rejection in rejections if rejection.reason == "bad_label"]
            self._bad_labels += len(bad_labels)
            self._first = self._first or rejections[0]
            self._bad_label = self._bad_label or next(iter(bad_labels), None)
            self._held += rejections
        if not self._held:
            return
        fault = self.fault()
        if fault and len(self._held) < PATIENCE:
            return
        if fault and (self._bad_labels >= PATIENCE or not self._accepted):
            raise UserError(fault)
        self._release()

    def conclude(self) -> None:
        """Say what is left to say about a run that has no fault, or was stopped."""
        self._release()
        snapshot = self._pipeline.snapshot()
        if self._accepted and snapshot.labelled == self._learned_before:
            log.warning(
                "nothing is learned yet: %d events wait for a label in %r (see --label)",
                *(snapshot.pending, self._pipeline.settings.events.label),
            )

    def _release(self) -> None:
        self._rejections.note(self._held, self._feed.place)
        self._held = []

    def fault(self) -> str | None:
        """What would be wrong if the input ended here."""
        if self._sound:
            return None
        try:
            self._pipeline.check_labels()
        except UserError as error:
            return str(error)
        snapshot = self._pipeline.snapshot()
        learned = snapshot.labelled - self._learned_before
        scores = next(iter(snapshot.models.values())).lifetime
        self._sound = bool(learned and scores.tp + scores.fn and scores.tn + scores.fp)
        many = self._bad_labels >= min(STRAY_LABELS, max(2, learned / 4))
        if self._bad_label and not self._sound and (many or not learned):
            return self._words(self._bad_label)
        if learned:
            return None
        if not self._accepted:
            if self._first:
                return f"every record was rejected, starting with {self._words(self._first)}"
            return None if any(self._feed.skipped) else f"there are no events in {self._feed.names}"
        if self._saving and (snapshot.pending or snapshot.early_labels):
            return None
        if self._labels:
            return f"no label in {self._feed.names} has the id of an event: nothing was learned"
        label = self._pipeline.settings.events.label
        return (
            f"no event in {self._feed.names} has a label in {label!r}: name its field with "
            f"--label; the other fields are {listed(self._fields)}"
        )

    def _check_header(self, source: Input) -> None:
        """Without a label column, a table is of use only if its events can get labels by id."""
        events = self._pipeline.settings.events
        names = {name.strip().lower().partition(".")[0] for name in source.columns or ()}
        if not names or events.event_path or events.label.lower().partition(".")[0] in names:
            return
        labels_follow = len(self._feed.inputs) > 1 or self._learned_before
        if not (labels_follow and events.id.lower().partition(".")[0] in names):
            raise UserError(
                f"{source.name} has no column {events.label!r}: name the label's column with "
                f"--label, or give --columns if there is no header; "
                f"the columns are {listed(source.columns or [])}"
            )

    def _words(self, rejection: Rejection) -> str:
        return f"{self._feed.place(rejection.position)}: {printable(rejection.detail)}"
