"""`--compare FIELD`: reads what another system said of each event, to score it like a model."""

import functools
import math
import zlib
from typing import Any

import msgspec
import numpy as np

from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.events.labels import BINARY, Labels, distinct, spelling
from streamlin.events.limits import MAX_CLASSES
from streamlin.events.roles import field_text, field_values
from streamlin.events.values import EXACT_INTEGERS
from streamlin.findings import Finding, Findings, shortened
from streamlin.join.steps import Steps
from streamlin.learn.decisions import NO_CLASS
from streamlin.scoring.scorers import Counted, ModelScorer, Moment, Scorer
from streamlin.scoring.snapshot import ModelSnapshot
from streamlin.scoring.tallies import Window
from streamlin.settings.models import BASELINES
from streamlin.settings.pipeline import Settings

CERTAIN = 1e6
"""The margin of a probability of 1, or of a positive decision."""
UNUSABLE = -1.0
"""In place of a probability, for a word that is no label."""
MENDED_AFTER_ROWS = 10_000
"""The notice about an unusable value goes after this many rows without one."""


class ComparedScores(ModelScorer):
    """In a binary task. The verdict is a margin, and --threshold applies to it."""

    def __init__(self, field: str, settings: Settings, window: Window, findings: Findings) -> None:
        super().__init__(settings.learner.threshold, window, multiclass=False)
        self.field, self._findings, self._labels = field, findings, Labels(settings.events)
        positive = settings.events.positive
        self._is_word = positive is not None and not _is_number(spelling(positive))
        self._sound_rows = 0

    def read(self, batch: Batch) -> None:
        """From now on, `verdicts(rows)` gives the margins in those rows of this batch."""
        cells, values = field_values(batch, self.field)
        present = values[values >= 0]
        if (cells.offsets[present + 1] > cells.offsets[present]).any():
            texts, indices = distinct(field_text(batch, self.field))
            chances = np.array([*map(self._probability, texts), math.nan])[indices]
        else:
            chances = np.append(cells.numbers, math.nan)[values]
            is_whole = (chances == np.floor(chances)) & (abs(chances) < EXACT_INTEGERS)
            wholes, indices = np.unique(chances[is_whole], return_inverse=True)
            chances[is_whole] = np.array([self._probability(f"{n:.0f}") for n in wholes])[indices]
        self._note_unusable(batch, np.flatnonzero((chances < 0) | (chances > 1)))
        with np.errstate(divide="ignore", invalid="ignore"):
            margins = (np.log(chances) - np.log1p(-chances)).clip(-CERTAIN, CERTAIN)
        self.verdicts = margins.take

    def _probability(self, text: str) -> float:
        """A decision is spelled as a label. Where labels are words, 0 and 1 are decisions too."""
        if _is_number(text) and 0 < float(text) < 1:  # Spelling each would take most of a replay.
            return float(text)
        word = spelling(text)
        if _is_number(word) and (self._is_word or not word.lstrip("-").isdecimal()):
            return BINARY.get(word, float(word))
        return UNUSABLE if (code := self._labels.known_code(text)) is None else code

    def _note_unusable(self, batch: Batch, rows: np.ndarray) -> None:
        self._sound_rows += len(batch)
        if len(rows):
            self._sound_rows = len(batch) - 1 - int(rows[-1])
            value = shortened(field_text(batch, self.field)[rows[-1]].as_py(), 60)
            text = (
                f"--compare {self.field}: {value!r} is neither a probability from 0 to 1 nor a "
                "label, so its event is not compared. Send one of those."
            )
            self._findings.add(Finding("not_comparable", text, subject=self.field))
        if self._sound_rows >= MENDED_AFTER_ROWS:
            self._findings.remove("not_comparable", self.field)

    def decide(self, margins: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """No threshold overrules a system that is certain."""
        return np.where(abs(margins) == CERTAIN, margins > 0, super().decide(margins, rows, labels))

    def snapshot(self, moment: Moment, has_loss: bool = True) -> ModelSnapshot:
        """Decisions alone have no log loss, and no threshold."""
        if self.histograms("lifetime")[:, 1:-1].any():
            return super().snapshot(moment)
        scores = super().snapshot(moment, has_loss=False)
        return msgspec.structs.replace(scores, threshold=None, threshold_rule=None)


class ComparedClasses(Scorer):
    """With many classes. The verdict is a checksum, since no label may have named the class yet."""

    def __init__(self, field: str, window: Window, labels: Labels) -> None:
        super().__init__(window, multiclass=True)
        self.field, self.labels, self._highest_class = field, labels, NO_CLASS

    def read(self, batch: Batch) -> None:
        texts, indices = distinct(field_text(batch, self.field))
        self.verdicts = np.array([*map(_checksum, texts), math.nan])[indices].take

    def count(
        self, verdicts: np.ndarray, decisions: np.ndarray | None, steps: Steps, arrives: np.ndarray
    ) -> Counted:
        codes = {_checksum(name): code for code, name in enumerate(self.labels.classes)}
        classes = np.array([codes.get(one, NO_CLASS) for one in verdicts.ravel().tolist()], float)
        classes[is_absent := np.isnan(verdicts.ravel())] = math.nan
        # A class counts only from its first label on. The batch has already added the classes of
        # its later rows, so without this the scores would depend on the batch size.
        labels = np.append(self._highest_class, np.where(is_absent, NO_CLASS, steps.labels))
        highest = np.maximum.accumulate(labels)
        classes[classes > highest[1:]], self._highest_class = NO_CLASS, highest[-1]
        return super().count(classes, None, steps, arrives)

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        labelled = self.tally.lifetime(MAX_CLASSES).cells.any(axis=(1, 2))
        self._highest_class = np.flatnonzero(labelled).max(initial=NO_CLASS)


def compared_scorer(
    field: str, settings: Settings, window: Window, labels: Labels, findings: Findings
) -> ComparedScores | ComparedClasses:
    if field in (*BASELINES, *settings.run.model):
        raise UserError(f"--compare: {field!r} is the name of a model; write it as x.{field}")
    if settings.events.multiclass:
        return ComparedClasses(field, window, labels)
    return ComparedScores(field, settings, window, findings)


@functools.lru_cache(4 * MAX_CLASSES)
def _checksum(label: str) -> int:
    return zlib.crc32(spelling(label, is_binary=False).encode())


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
