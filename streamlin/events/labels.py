"""What a label means: positive, negative or one of many classes."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Batch, Rejection
from streamlin.events.examples import REJECTED, UNLABELLED
from streamlin.events.limits import MAX_CLASSES, MAX_NAME_BYTES
from streamlin.native.arrow import values_of
from streamlin.settings.events import EventOptions

SYNONYMS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
LISTED = 12
ADVICE = "name the positive one with --positive, or use --multiclass"


def spelling(label: Any) -> str:
    """One spelling for all the ways to write a label: ` Yes`, True, 1.0 and `+1` all give `1`."""
    text = unicodedata.normalize("NFC", str(label)).strip().lower()
    if whole := re.fullmatch(r"\+?(-?\d+)(\.0*)?", text):
        return whole[1]
    return SYNONYMS.get(text, text)


class Labels:
    """Gives each label its class index. In a binary task 1 is positive."""

    def __init__(self, options: EventOptions) -> None:
        self._multiclass = options.multiclass
        self._positive = None if options.positive is None else spelling(options.positive)
        self._positive_as_given = options.positive
        self.classes: list[str] = [] if options.multiclass else ["0", "1"]
        self.seen: list[str] = []
        """The first few distinct labels, rejected ones too."""
        self._codes: dict[str, int] = {}
        """The spellings that have been accepted. Labels other than --positive are not kept."""

    def code(self, label: Any) -> int:
        """The class of a label, which is added if it is new. Raises BadRecord."""
        key = spelling(label)
        if key in self._codes:
            return self._codes[key]
        shown = str(label)[:60]
        if len(self.seen) < LISTED and shown not in self.seen:
            self.seen.append(shown)
        if self._multiclass:
            if len(key) > MAX_NAME_BYTES:
                raise BadRecord("too_large", f"a class name is over {MAX_NAME_BYTES:,} characters")
            if len(self.classes) == MAX_CLASSES:
                raise BadRecord("too_many_classes", f"{shown!r} is past {MAX_CLASSES} classes")
            code = len(self.classes)
            self.classes.append(str(label))
        elif self._positive is not None:
            if key != self._positive:
                return 0
            code = 1
        elif key == "1" or (key in ("0", "-1") and 0 not in self._codes.values()):
            code = int(key == "1")
        else:
            raise BadRecord(
                "bad_label",
                f"the label {shown!r} is not one of a pair 0/1, -1/1, true/false or yes/no; "
                f"labels seen: {self._listed()}; {ADVICE}",
            )
        self._codes[key] = code
        return code

    def known_code(self, label: Any) -> int | None:
        """The class of a label, if it has one yet. Changes nothing."""
        key = spelling(label)
        if self._multiclass:
            return self._codes.get(key)
        if self._positive is not None:
            return int(key == self._positive)
        return {"1": 1, "0": 0, "-1": 0}.get(key)

    def weighted_code(self, label: str) -> int | None:
        """The class that --class-weight names. With --positive, 1 is that class and 0 the rest."""
        if self._positive not in (None, "0") and spelling(label) == "1":
            return 1
        return self.known_code(label)

    def encode(self, batch: Batch) -> tuple[np.ndarray, list[Rejection]]:
        """Each row's class, UNLABELLED or REJECTED."""
        labels, indices = _distinct(batch.labels)
        table, faults = [], {}
        for index, label in enumerate(labels):
            try:
                table.append(self.code(label))
            except BadRecord as error:
                table.append(REJECTED)
                faults[index] = (error.reason, str(error))
        codes = np.array([*table, UNLABELLED], np.int32)[indices]
        rows = np.flatnonzero(codes == REJECTED) if faults else ()
        return codes, [Rejection(int(batch.positions[row]), *faults[indices[row]]) for row in rows]

    def encode_known(self, batch: Batch) -> np.ndarray:
        """Each row's class, or UNLABELLED. Changes nothing."""
        labels, indices = _distinct(batch.labels)
        table = [UNLABELLED if code is None else code for code in map(self.known_code, labels)]
        return np.array([*table, UNLABELLED], np.int32)[indices]

    def check(self) -> None:
        """Raise if labels came, and none of them was of any use."""
        if self.seen and not self._codes:
            if self._positive is None:
                raise UserError(f"the labels are {self._listed()}: {ADVICE}")
            raise UserError(
                f"--positive {self._positive_as_given} never occurs; labels seen: {self._listed()}"
            )

    def _listed(self) -> str:
        return ", ".join(map(repr, self.seen)) + (", ..." if len(self.seen) == LISTED else "")

    def freeze(self) -> dict[str, Any]:
        return {
            "classes": list(self.classes),
            "seen": list(self.seen),
            "codes": [*self._codes.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.classes, self.seen, self._codes = state["classes"], state["seen"], dict(state["codes"])


def _distinct(labels: pa.StringArray) -> tuple[list[str], np.ndarray]:
    """The labels in order of first appearance, and each row's index among them; -1 for null."""
    encoded = labels.dictionary_encode()
    return encoded.dictionary.to_pylist(), values_of(encoded.indices, np.int32, -1)
