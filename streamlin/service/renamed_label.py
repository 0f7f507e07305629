"""Under --positive every other label is negative, so a renamed one would pass without a word."""

from collections import Counter

import numpy as np

from streamlin.events.batch import LABEL_SEPARATOR
from streamlin.events.labels import LISTED, distinct, spelling
from streamlin.events.values import MISSING_WORDS
from streamlin.findings import Finding, listed
from streamlin.pipeline import Pipeline, Result

MISSED_POSITIVES, FEWEST_OF_A_NEW_LABEL = 8, 3


class RenamedLabelCheck:
    """Looks for labels that are new, at a time when the positive one has stopped."""

    def __init__(self, learner: Pipeline) -> None:
        self._positive = learner.settings.events.positive
        before = learner.snapshot(brief=True).models[learner.served].lifetime
        self._labels, self._positives = before.labelled, before.positives or 0
        self._last_positive = self._labels
        old = *learner.labels_seen, *MISSING_WORDS, learner.settings.events.void_label
        self._first_seen = dict.fromkeys(map(spelling, old), 0)
        self._counts: Counter[str] = Counter()
        """Only the first few distinct labels are followed. A position is a count of labels."""

    def see(self, result: Result) -> None:
        if self._positive is None:
            return
        labels, indices = distinct(result.batch.labels)
        indices = indices[indices >= 0]
        for index, label in enumerate(map(spelling, labels)):
            if spelling(self._positive) in map(spelling, label.split(LABEL_SEPARATOR)):
                own = np.flatnonzero(indices == index)
                self._positives += len(own)
                self._last_positive = max(self._last_positive, self._labels + int(own[-1]) + 1)
            elif label in self._counts or len(self._counts) < 4 * LISTED:
                is_own = indices == index
                self._first_seen.setdefault(label, self._labels + int(is_own.argmax()))
                self._counts[label] += int(np.count_nonzero(is_own))
        self._labels += len(indices)

    def findings(self, is_final: bool) -> list[Finding]:
        since = self._labels - self._last_positive
        if not self._positives or since * self._positives < MISSED_POSITIVES * self._last_positive:
            return []
        # While a producer is replaced, the old and the new spelling may both come.
        new = [
            label
            for label, count in self._counts.items()
            if count >= FEWEST_OF_A_NEW_LABEL and 2 * self._first_seen[label] > self._last_positive
        ]
        text = (
            f"The label {str(self._positive)!r} has not come in the last {since:,} labels, and new "
            f"ones have: {listed(new, LISTED)}. They are learned as negatives. If the label was "
            "renamed, give it its old name again, and roll back what was learned since."
        )
        return [Finding("renamed_label", text, "error")] if new else []
