"""What a label means: positive, negative or one of many classes."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.events.batch import LABEL_SEPARATOR, BadRecord, Batch, Rejection
from streamlin.events.examples import REJECTED, UNLABELLED, VOID
from streamlin.events.limits import MAX_CLASSES, MAX_NAME_BYTES
from streamlin.events.values import MISSING_WORDS
from streamlin.findings import Finding, Findings
from streamlin.names import folded
from streamlin.native.arrow import number_array, text_of, values_of
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.events import EventOptions

BOOLEANS = {"true": "1", "false": "0"}
"""JSON's true and false are numbers, and must be the same labels in a table."""
ANSWERS = {"yes": "1", "no": "0"}
"""Only in a binary task: among many classes, NO is a country."""
BINARY = {"1": 1, "0": 0, "-1": 0}
NEGATIVE_VOTES = {"0": 1, "-1": -1}
QUOTE = "[\"'`\u2018-\u201f\u00ab\u00bb]"
LISTED = 12
ADVICE = "name the positive one with --positive, or use --multiclass"


def spelling(label: Any, is_binary: bool = True) -> str:
    """One spelling for all the ways to write a label: ` "Yes."`, True, 1.0 and `+1` give `1`."""
    text = _lowered(unicodedata.normalize("NFKC", str(label)))
    if quoted := re.fullmatch(rf"{QUOTE}(.+){QUOTE}\.?", text):
        text = quoted[1].strip() or text
    text = text.removesuffix(".").rstrip() or text
    if whole := re.fullmatch(r"\+?(-?\d+)(\.0*)?", text):
        return whole[1]
    return ANSWERS[text] if is_binary and text in ANSWERS else BOOLEANS.get(text, text)


def _lowered(label: Any) -> str:
    return unicodedata.normalize("NFC", str(label)).strip().lower()


def are_a_pair(labels: Iterable[str]) -> bool:
    """Whether both classes of a plain binary task are among the labels."""
    return {0, 1} <= {BINARY.get(spelling(label)) for label in labels}


class Labels:
    """Gives each label its class index. In a binary task 1 is positive."""

    def __init__(self, options: EventOptions, categorical: Iterable[str] = ()) -> None:
        """If the label's field is `categorical`, a label such as NA is a class like any other."""
        self._multiclass, self._field = options.multiclass, options.label
        self._positive = None if options.positive is None else spelling(options.positive)
        self._positive_as_given = options.positive
        self._has_names = self._multiclass or self._positive is not None
        self._void = None if options.void_label is None else self._spelling(options.void_label)
        if self._void is not None and self._void == self._positive:
            raise UserError("--void-label and --positive name the same label")
        is_verbatim = self._has_names and folded(options.label) in map(folded, categorical)
        self._missing = set() if is_verbatim else {*MISSING_WORDS} - {self._positive}
        self.findings = Findings()
        self.classes: list[str] = [] if options.multiclass else ["0", "1"]
        self.seen: list[str] = []
        """The first few distinct labels, rejected ones too."""
        self._codes: dict[str, int] = {}
        """The spellings that have been accepted. Labels other than --positive are not kept."""
        self._lead = 0
        """How many more labels have been 0 than -1. The commoner so far is the negative label and
        the other is rejected, so that one stray -1 costs one row even if it comes first."""

    def _spelling(self, label: Any) -> str:
        return spelling(label, not self._multiclass)

    def code(self, label: Any) -> int:
        """The class of a label, which is added if it is new. Raises BadRecord."""
        code = self._add(label)
        if code == REJECTED or self._outvoted(np.array([self._vote(label)]))[0]:
            raise BadRecord(*self._fault(label))
        return code

    def _add(self, label: Any) -> int:
        key, code = self._spelling(label), self.known_code(label)
        if key in self._codes and code is not None:
            return code
        if code is None and self._multiclass:
            is_full = len(self.classes) == MAX_CLASSES
            if is_full or len(key) > MAX_NAME_BYTES or LABEL_SEPARATOR in key:
                return REJECTED
            code = len(self.classes)
            self.classes.append(str(label))
        is_kept = code is not None and (self._positive is None or code == 1)
        shown, is_one_of_few = str(label)[:60], is_kept and not self._multiclass
        if (len(self.seen) < LISTED or is_one_of_few) and shown not in self.seen:
            self.seen.append(shown)
        if is_kept and code is not None:
            self._codes[key] = code
        return REJECTED if code is None else code

    def _vote(self, label: Any) -> int:
        key = spelling(label)
        return 0 if self._has_names or key == self._void else NEGATIVE_VOTES.get(key, 0)

    def _outvoted(self, votes: np.ndarray) -> np.ndarray:
        """Count the votes in turn, and flag each that does not leave its side in the lead."""
        leads = self._lead + np.cumsum(votes)
        self._lead = int(leads[-1])
        return (votes != 0) & (votes * leads <= 0)

    def _fault(self, label: Any) -> tuple[str, str]:
        shown = str(label)[:60]
        if LABEL_SEPARATOR in str(label).strip(LABEL_SEPARATOR):
            several = shown.replace(LABEL_SEPARATOR, ", ")
            return "bad_label", f"the event has several labels ({several}): give --positive"
        if _lowered(label) in self._missing or label == LABEL_SEPARATOR:
            return "bad_label", f"the late label {shown!r} is a missing value"
        if not self._multiclass:
            return "bad_label", (
                f"the label {shown!r} is not one of a pair 0/1, -1/1, true/false or yes/no; "
                f"labels seen: {self._listed()}; {ADVICE}"
            )
        if len(spelling(label)) > MAX_NAME_BYTES:
            return "too_large", f"a class name is over {MAX_NAME_BYTES:,} characters"
        return "too_many_classes", f"{shown!r} is past {MAX_CLASSES} classes"

    def known_code(self, label: Any) -> int | None:
        """The class of a label, if it has one yet. Changes nothing."""
        key = self._spelling(label)
        if self._multiclass:
            # A state of format 1 may hold `high.` as a class beside `high`.
            return self._codes.get(_lowered(label), self._codes.get(key))
        return BINARY.get(key) if self._positive is None else int(key == self._positive)

    def weighted_code(self, label: str) -> int | None:
        """The class that --class-weight names. With --positive, 1 is that class and 0 the rest."""
        if self._positive not in (None, "0") and spelling(label) == "1":
            return 1
        return self.known_code(label)

    def encode(self, batch: Batch) -> tuple[np.ndarray, list[Rejection]]:
        """Each row's class, UNLABELLED, VOID or REJECTED."""
        labels, indices = distinct(batch.labels)
        labels = list(map(self._one_of, labels))
        table = [self._no_class(label) or self._add(label) for label in labels]
        codes = np.array([*table, UNLABELLED], np.int32).take(indices)
        if any(votes := list(map(self._vote, labels))):
            codes[self._outvoted(np.array([*votes, 0], np.int8).take(indices))] = REJECTED
        if UNLABELLED in table:  # A row that has nothing else is no event.
            codes[(codes == UNLABELLED) & (indices >= 0) & batch.is_bare] = REJECTED
        rows = np.flatnonzero(codes == REJECTED)
        faults = {index: self._fault(labels[index]) for index in set(indices[rows].tolist())}
        return codes, [Rejection(int(batch.positions[row]), *faults[indices[row]]) for row in rows]

    def encode_known(self, batch: Batch) -> np.ndarray:
        """Each row's class, or UNLABELLED. Changes no class."""
        labels, indices = distinct(batch.labels)
        labels = list(map(self._one_of, labels))
        codes = (None if self._no_class(label) else self.known_code(label) for label in labels)
        table = [UNLABELLED if code is None else code for code in codes]
        return np.array([*table, UNLABELLED], np.int32).take(indices)

    def _one_of(self, label: str) -> str:
        """With --positive, a list of labels stands for that one if it holds it, else for none."""
        if LABEL_SEPARATOR not in label or self._positive is None:
            return label
        items = label.split(LABEL_SEPARATOR)
        positives = (item for item in items if spelling(item) == self._positive)
        return next(positives, f"[{', '.join(filter(None, items))}]")

    def _no_class(self, label: str) -> int | None:
        if self._void is not None and self._spelling(label) == self._void:
            return VOID
        return UNLABELLED if self._skips(label) else None

    def _skips(self, label: str) -> bool:
        """Whether a label spells a missing value. Where it could name a class, say so once."""
        if label == LABEL_SEPARATOR:
            return True
        if (word := _lowered(label)) not in self._missing or word in self._codes:
            return False
        if self._has_names:
            advice = f"if it is a class, give --categorical {self._field}"
            text = f"the label {label!r} is read as missing: {advice}"
            self.findings.add(Finding("missing_label", text, subject=word))
        return True

    def check(self) -> None:
        """Raise if labels came, and none of them was of any use."""
        if self.seen and not self._codes:
            if self._positive is None:
                raise UserError(f"the labels are {self._listed()}: {ADVICE}")
            raise UserError(
                f"--positive {self._positive_as_given} never occurs; labels seen: {self._listed()}"
            )

    def _listed(self) -> str:
        return ", ".join(map(repr, self.seen)) + (", ..." if len(self.seen) >= LISTED else "")

    def parts(self) -> Parts:
        """Waiting events and snapshots refer to the classes' numbers, so those never go back."""
        return {
            "classes": Part(Fate.PUBLISHED, self._freeze, self._restore, _has_classes_of),
            "negative label": Part.attribute(Fate.REWOUND, self, "_lead"),
        }

    def _freeze(self) -> dict[str, Any]:
        codes = [*self._codes.items()]
        return {"classes": list(self.classes), "seen": list(self.seen), "codes": codes}

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes, self.seen = list(state["classes"]), list(state["seen"])
        self._codes = dict(state["codes"])


def _has_classes_of(new: dict[str, Any], old: dict[str, Any]) -> bool:
    return bool(new["classes"][: len(old["classes"])] == old["classes"])


def distinct(labels: pa.StringArray) -> tuple[list[str], np.ndarray]:
    """The values in order of first appearance, and each row's index among them; -1 for null."""
    if labels.null_count == len(labels):
        return [], np.full(len(labels), -1, np.int32)
    offsets, text = text_of(labels)
    if labels.null_count or (np.diff(offsets) != 1).any():
        encoded = labels.dictionary_encode()
        return encoded.dictionary.to_pylist(), values_of(encoded.indices, np.int32, -1)
    # Most labels are one character, and bytes are told apart several times as fast as strings.
    encoded = number_array(text[offsets[0] : offsets[-1]]).dictionary_encode()
    return [*map(chr, encoded.dictionary.to_pylist())], values_of(encoded.indices, np.int32)
