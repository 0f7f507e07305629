"""`--compare FIELD`: reads what another system said of each event, to score it like a model."""

import math
from typing import Any

import msgspec
import numpy as np

from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.events.labels import BINARY, Labels, spelling
from streamlin.events.limits import MAX_CLASSES
from streamlin.events.roles import field_text, field_values
from streamlin.events.values import EXACT_INTEGERS
from streamlin.findings import Finding, Findings, listed, shortened
from streamlin.learn.decisions import NO_CLASS
from streamlin.native.arrow import values_of
from streamlin.scoring.scorers import ClassScorer, ModelScorer, Moment, Truth
from streamlin.scoring.snapshot import ModelSnapshot
from streamlin.scoring.tallies import Span
from streamlin.settings.models import BASELINES
from streamlin.settings.pipeline import Settings

CERTAIN = 1e6
"""The margin of a probability of 1, or of a positive decision."""
MOST_ANSWERS, TELLING_WORDS = 4 * MAX_CLASSES, 100


class ComparedScores(ModelScorer):
    """In a binary task. The verdict is a margin, and --threshold applies to it."""

    def __init__(self, field: str, settings: Settings, span: Span, findings: Findings) -> None:
        super().__init__(settings.learner.threshold, span, multiclass=False)
        self._field, self._findings, self._labels = field, findings, Labels(settings.events)
        self._positive = settings.events.positive
        self._is_word = self._positive is not None and not _is_number(spelling(self._positive))
        self._words_before_positive = 0
        """Decisions in words since the process started, or -1 once any has been positive."""

    def read(self, batch: Batch) -> None:
        """Set `verdicts`, with an item for each row."""
        cells, values = field_values(batch, self._field)
        present = values[values >= 0]
        if (cells.offsets[present + 1] > cells.offsets[present]).any():
            texts, indices = _distinct(batch, self._field)
            chances = np.array([*map(self._probability, texts), math.nan])[indices]
            self._check_words([text for text in texts if not _is_number(spelling(text))], indices)
        else:
            chances = np.append(cells.numbers, math.nan)[values]
            is_whole = (chances == np.floor(chances)) & (abs(chances) < EXACT_INTEGERS)
            wholes, indices = np.unique(chances[is_whole], return_inverse=True)
            chances[is_whole] = np.array([self._probability(f"{n:.0f}") for n in wholes])[indices]
        if (is_outside := (chances < 0) | (chances > 1)).any():
            self._refuse(f"{chances[is_outside][0]:g}")
        with np.errstate(divide="ignore", invalid="ignore"):
            self.verdicts = (np.log(chances) - np.log1p(-chances)).clip(-CERTAIN, CERTAIN)

    def _probability(self, text: str) -> float:
        """A decision is spelled as a label is. Beside labels that are words, so is 0 or 1."""
        word = spelling(text)
        if _is_number(word) and (self._is_word or not word.lstrip("-").isdecimal()):
            return BINARY.get(word, float(word))
        if (code := self._labels.known_code(text)) is None:
            self._refuse(text)
            return math.nan
        return code

    def _check_words(self, words: list[str], indices: np.ndarray) -> None:
        """Under --positive every other word is negative, even one that means to say positive."""
        if not words or self._positive is None or self._words_before_positive < 0:
            return
        self._words_before_positive += int(np.count_nonzero(indices >= 0))
        if any(map(self._labels.known_code, words)):
            self._words_before_positive = -1
            self._findings.remove("never_positive", self._field)
        elif self._words_before_positive >= TELLING_WORDS:
            text = (
                f"--compare {self._field}: so far no decision is {str(self._positive)!r}, and "
                f"{listed(words, 5)} count as negative. Write a positive decision as the label is "
                "written, or as 1."
            )
            self._findings.add(Finding("never_positive", text, subject=self._field))

    def _refuse(self, text: str) -> None:
        words = (
            f"--compare {self._field}: {shortened(text, 60)!r} is neither a probability from 0 to "
            "1 nor a label, so its event is not compared. Send one of those."
        )
        self._findings.add(Finding("not_comparable", words, subject=self._field))

    def decide(self, margins: np.ndarray, arrives: np.ndarray) -> np.ndarray:
        """No threshold overrules a system that is certain."""
        return np.where(abs(margins) == CERTAIN, margins > 0, super().decide(margins, arrives))

    def snapshot(self, moment: Moment) -> ModelSnapshot:  # type: ignore[override]
        """Decisions alone have no log loss, and no threshold."""
        if self.histograms("lifetime")[:, 1:-1].any():
            return super().snapshot(moment)
        scores = super().snapshot(moment, has_loss=False)
        return msgspec.structs.replace(scores, threshold=None, threshold_rule=None)


class ComparedClasses:
    """With many classes. The verdict numbers the answer, since no label may have named it yet."""

    def __init__(self, field: str, span: Span, labels: Labels) -> None:
        self._field, self.labels = field, labels
        self._scorer = ClassScorer(span, multiclass=True)
        self._answers: dict[str, int] = {}
        self._highest_class = NO_CLASS

    def read(self, batch: Batch) -> None:
        texts, indices = _distinct(batch, self._field)
        for text in texts:
            if len(self._answers) < MOST_ANSWERS:
                self._answers.setdefault(text, len(self._answers))
        self.verdicts = np.array([*(self._answers.get(t, -1) for t in texts), math.nan])[indices]

    def count(self, numbers: np.ndarray, _: np.ndarray | None, truth: Truth) -> None:
        answers, classes = list(self._answers), numbers.ravel().copy()
        said = np.flatnonzero(classes >= 0)
        distinct, indices = np.unique(classes[said].astype(int), return_inverse=True)
        codes = [self.labels.known_code(answers[number]) for number in distinct]
        classes[said] = np.array([NO_CLASS if code is None else code for code in codes])[indices]
        # The batch has already added the classes of its later rows, which must make no difference.
        highest = np.maximum.accumulate(np.append(self._highest_class, truth.labels))
        classes[classes > highest[1:]] = NO_CLASS
        self._highest_class = int(highest[-1])
        self._scorer.count(classes, truth)

    def snapshot(self, moment: Moment) -> ModelSnapshot:
        return self._scorer.snapshot(moment)

    def freeze(self) -> dict[str, Any]:
        tally = self._scorer.tally.freeze()
        return {"tally": tally, "answers": list(self._answers), "highest": self._highest_class}

    def restore(self, state: dict[str, Any]) -> None:
        self._scorer.tally.restore(state["tally"])
        self._answers = {text: number for number, text in enumerate(state["answers"])}
        self._highest_class = state["highest"]


def compared_scorer(
    field: str, settings: Settings, span: Span, labels: Labels, findings: Findings
) -> ComparedScores | ComparedClasses:
    if field in (*BASELINES, *settings.run.model):
        raise UserError(f"--compare: {field!r} is the name of a model; write it as x.{field}")
    if settings.events.multiclass:
        return ComparedClasses(field, span, labels)
    return ComparedScores(field, settings, span, findings)


def _distinct(batch: Batch, field: str) -> tuple[list[str], np.ndarray]:
    """A field's values, and each event's index among them; -1 where it has none."""
    encoded = field_text(batch, field).dictionary_encode()
    return encoded.dictionary.to_pylist(), values_of(encoded.indices, np.int32, -1)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
