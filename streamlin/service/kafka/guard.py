"""Keeps the offsets from moving past a stream that is being misread."""

import logging
from collections.abc import Sequence

from streamlin.connectors.files.layout import listed
from streamlin.errors import UserError
from streamlin.events.batch import Rejection
from streamlin.service.kafka.parts import Part
from streamlin.service.rejections import printable

log = logging.getLogger(__name__)

MEMORY_RECORDS = 1000
"""All records since the offsets last moved are judged. Earlier ones count as this many."""
DOUBT_RECORDS = 10
PROOF_RECORDS = 100
LABEL_NAMES = ("y", "label")
ADVICE = "The offsets have not moved past them; to carry on regardless, give --max-rejected 1"


class Guard:
    def __init__(self, max_rejected: float, is_new: bool, label: str | None) -> None:
        """`is_new`: nothing was ever accepted. `label`: the field of a first label to come."""
        self._max_rejected, self._is_new, self._label = max_rejected, is_new, label
        self._past = (0, 0)
        self._records = self._rejected = self._unlabelled = 0
        self._example = self._missing_label = ""
        self._may_get_labels = False

    def see(self, part: Part, rejections: Sequence[Rejection]) -> None:
        # Tombstones are how a compacted topic deletes, and say nothing about the settings.
        faults = [rejection for rejection in rejections if rejection.reason != "tombstone"]
        accepted = len(part.origins) - len(rejections)
        self._records += accepted + len(faults)
        self._rejected += len(faults)
        self._is_new &= not accepted
        if faults:
            position, _, detail = faults[len(faults) // 2]
            self._example = f"{part.origins.place(position)}: {printable(detail)}"
        if self._label and len(part.batch):
            self._look_for_labels(part, self._label)

    def _look_for_labels(self, part: Part, label: str) -> None:
        batch = part.batch
        if batch.labels.null_count < len(batch):
            self._label, self._unlabelled = None, 0
            return
        self._unlabelled += len(batch)
        names = [*batch.names, *batch.dropped_names]
        rivals = {str(name).lower() for name in names} & set(LABEL_NAMES) - {label.lower()}
        self._may_get_labels |= batch.ids.null_count < len(batch) and not rivals
        if not self._missing_label:
            self._missing_label = (
                f"no event has a label in {label!r}: name its field with --label, or give "
                f"--labels-topic; the fields are {listed(sorted({*batch.names, *rivals}))}"
            )

    def allows_commit(self, is_final: bool) -> bool:
        """False while it is too early to tell. Raises once the cause is plain."""
        records, rejected = self._past[0] + self._records, self._past[1] + self._rejected
        if self._rejected and rejected > self._max_rejected * records:
            if rejected >= PROOF_RECORDS or (is_final and self._is_new):
                raise UserError(
                    f"{rejected:,} of the last {records:,} records were rejected, such as "
                    f"{self._example}. {ADVICE}"
                )
            if not is_final and (rejected >= DOUBT_RECORDS or self._is_new):
                return False
        if self._unlabelled and not self._may_get_labels and self._max_rejected < 1:
            if is_final or self._unlabelled >= PROOF_RECORDS:
                raise UserError(f"{self._missing_label}. {ADVICE}")
            return False
        if self._label and self._unlabelled >= PROOF_RECORDS:
            log.warning("so far %s", self._missing_label)
            self._label, self._unlabelled = None, 0
        # Shrink the past, so that a long clean one never hides a change.
        weight = MEMORY_RECORDS / max(records, MEMORY_RECORDS)
        self._past = round(records * weight), round(rejected * weight)
        self._records = self._rejected = 0
        return True
