"""What each input, a file or a topic, has shown of whether it is read as the user meant."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from streamlin.events.batch import Batch, Rejection
from streamlin.events.values import MISSING_WORDS
from streamlin.findings import printable
from streamlin.names import folded
from streamlin.native.arrow import number_array

MEMORY_ROWS = 1000
"""A live input is judged on its rows since the last commit. Earlier ones count as this many."""


class Origins(Protocol):
    """Which file or topic each position of a batch came from."""

    @property
    def input_names(self) -> Sequence[str]:
        """A name may repeat, as a topic's does for its partitions."""

    def input_indices(self, positions: np.ndarray) -> np.ndarray:
        """For each position, its index in `input_names`."""

    def place(self, position: int) -> str:
        """In words, such as "a.csv line 7"."""


@dataclass
class Evidence:
    counts: Counter[str] = field(default_factory=Counter)
    """Rows `accepted` and `rejected`. Of the latter: whole Arrow `tables`, and bad `labels`."""
    example: str = ""
    label_example: str = ""
    has_new_rejections: bool = False
    """Since the last commit."""
    table_rows: int = 1
    events: int = 0
    has_labels: bool = False
    has_ids: bool = False
    fields: list[str] = field(default_factory=list)
    unknown_fields: list[str] | None = None
    """Its fields while the model knows none of them, and empty once it has known one."""

    @property
    def rejected_share(self) -> float:
        """A table that cannot be read weighs as many rows as one that could."""
        rejected = self.counts["rejected"] + self.counts["tables"] * (self.table_rows - 1)
        return rejected / max(rejected + self.counts["accepted"], 1)

    def accept(self, rows: int) -> None:
        self.counts["accepted"] += rows
        self.events += rows

    def reject(self, faults: list[Rejection], batch: Batch, origins: Origins) -> None:
        def words(fault: Rejection) -> str:
            return f"{origins.place(fault.position)}: {printable(fault.detail)}"

        # The learner rejects a label after its row has been decoded, and accepted here.
        rows = np.flatnonzero(np.isin(batch.positions, [fault.position for fault in faults]))
        labels = batch.labels.take(number_array(rows)).to_pylist()
        label_at = dict(zip(batch.positions[rows].tolist(), labels, strict=True))
        self.accept(-sum(fault.position in label_at for fault in faults))
        words_at = {at for at, one in label_at.items() if one and folded(one) not in MISSING_WORDS}
        bad_labels = [f for f in faults if f.reason == "bad_label" and f.position in words_at]
        self.counts.update(rejected=len(faults), labels=len(bad_labels))
        [(reason, _)] = Counter(fault.reason for fault in faults).most_common(1)
        self.example = words(next(fault for fault in faults if fault.reason == reason))
        self.label_example = words(bad_labels[0]) if bad_labels else self.label_example
        self.has_new_rejections = True

    def fade(self) -> None:
        """Scale the counts down to `MEMORY_ROWS`, so that a long clean past hides no change."""
        weight = MEMORY_ROWS / max(self.counts["accepted"] + self.counts["rejected"], MEMORY_ROWS)
        self.counts = Counter({kind: round(count * weight) for kind, count in self.counts.items()})
        self.table_rows = max(1, min(self.table_rows, self.counts["accepted"]))
        self.has_new_rejections = False
