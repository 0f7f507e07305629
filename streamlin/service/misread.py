"""Decides whether a stream is read as the user meant it, and names the cause if not.

Files and Kafka share these rules. Each input, a file or a topic, is judged alone, so that a sound
one cannot hide a broken one.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from streamlin.connectors.files.layout import listed
from streamlin.errors import UserError
from streamlin.events.batch import Batch, Rejection
from streamlin.events.labels import ADVICE, are_a_pair
from streamlin.native.arrow import is_valid, single_array, values_of
from streamlin.pipeline import Pipeline, Result
from streamlin.service.field_names import FieldNames
from streamlin.service.rejections import printable
from streamlin.settings.base import Given

MEMORY_ROWS = 1000
"""A live input is judged on its rows since the last commit. Earlier ones count as this many."""
DOUBT_ROWS = 10
PROOF_ROWS = 100
TELLING_SCORES = 3
LABEL_NAMES = {"y", "label"}

log = logging.getLogger(__name__)


class Places(Protocol):
    """Where the positions of a batch lie."""

    @property
    def input_names(self) -> Sequence[str]:
        """A name may repeat, as a topic's does for its partitions."""

    def input_indices(self, positions: np.ndarray) -> np.ndarray:
        """For each position, its place in `input_names`."""

    def place(self, position: int) -> str: ...


@dataclass
class _Evidence:
    """What one input has given."""

    counts: Counter[str] = field(default_factory=Counter)
    """Of rows `accepted` and `rejected`; among the latter, unreadable `tables` and `labels`."""
    example: str = ""
    """A rejection since the last commit."""
    label_example: str = ""
    table_rows: int = 1
    events: int = 0
    has_labels: bool = False
    has_ids: bool = False
    fields: list[str] = field(default_factory=list)
    is_scored: bool = False

    @property
    def rejected_share(self) -> float:
        """A table that cannot be read weighs as many rows as one that could."""
        rejected = self.counts["rejected"] + self.counts["tables"] * (self.table_rows - 1)
        return rejected / max(rejected + self.counts["accepted"], 1)

    def fade(self) -> None:
        """So that a long clean past never hides a change."""
        weight = MEMORY_ROWS / max(self.counts["accepted"] + self.counts["rejected"], MEMORY_ROWS)
        self.counts = Counter({kind: round(count * weight) for kind, count in self.counts.items()})
        self.table_rows = max(1, min(self.table_rows, self.counts["accepted"]))
        self.example = ""


@dataclass
class MisreadCheck:
    settings: Given
    """The options by name. Those that name a field are checked."""
    max_rejected: float
    learner: Pipeline | None = None
    """Labels are judged only where they are learned."""
    is_live: bool = True
    """A topic is judged by its recent rows, and a file as a whole."""
    is_saved: bool = True
    """Whether events that wait for a label outlive the process."""
    labels_follow: bool = False
    """Whether labels have an input of their own."""
    given: Given | None = None
    """If set, only these options' fields must occur: to score, a weight need not be there."""

    def __post_init__(self) -> None:
        self._inputs: dict[str, _Evidence] = defaultdict(_Evidence)
        self._names = FieldNames(self.settings, self.given)
        self._said: set[str] = set()
        self._uncommitted = 0
        before = self.learner.snapshot(brief=True) if self.learner else None
        self._is_new = not self.is_live or bool(before and not before.events)
        self._learned_before = before.labelled if before else 0
        self.labels_follow |= bool(before and before.pending)

    def see(
        self,
        batch: Batch,
        rejections: Sequence[Rejection],
        places: Places,
        table_rows: int = 0,
        is_packed: bool = False,
    ) -> None:
        """`table_rows`: those of the longest table in a record. `is_packed`: a packer's."""
        self._names.see(batch, is_packed)
        self._uncommitted += len(batch)
        indices = places.input_indices(batch.positions)
        for index in np.flatnonzero(np.bincount(indices)).tolist():
            evidence, rows = self._inputs[places.input_names[index]], indices == index
            evidence.counts["accepted"] += int(np.count_nonzero(rows))
            evidence.events += int(np.count_nonzero(rows))
            evidence.table_rows = max(evidence.table_rows, min(table_rows, len(batch)))
            if self.learner and not evidence.has_labels:
                evidence.has_labels = bool(is_valid(batch.labels)[rows].any())
                evidence.has_ids |= bool(is_valid(batch.ids)[rows].any())
                evidence.fields = evidence.fields or self._fields(batch)
        # Tombstones are how a compacted topic deletes, and say nothing about the settings.
        if faults := [rejection for rejection in rejections if rejection.reason != "tombstone"]:
            is_table = table_rows > 0 and not len(batch) and len(faults) == 1
            self._count(faults, batch, places, is_table)

    def _count(self, faults: list[Rejection], batch: Batch, places: Places, is_table: bool) -> None:
        positions, by_input = np.array([fault.position for fault in faults]), defaultdict(list)
        # The learner rejects a label after its row has been decoded, and counted above.
        decoded = np.isin(positions, batch.positions).tolist()
        for fault, index, was_counted in zip(
            faults, places.input_indices(positions).tolist(), decoded, strict=True
        ):
            evidence = self._inputs[places.input_names[index]]
            evidence.counts["accepted"] -= was_counted
            evidence.events -= was_counted
            by_input[places.input_names[index]].append(fault)
        for name, own in by_input.items():
            evidence, labels = self._inputs[name], [f for f in own if f.detail.endswith(ADVICE)]
            evidence.counts.update(rejected=len(own), tables=is_table, labels=len(labels))
            [(reason, _)] = Counter(fault.reason for fault in own).most_common(1)
            evidence.example = _words(next(f for f in own if f.reason == reason), places)
            if labels:
                evidence.label_example = _words(labels[0], places)

    def see_scores(self, result: Result, places: Places) -> None:
        """Unknown features count for nothing, so the wrong input would be scored without a word."""
        indices = places.input_indices(result.batch.positions[result.rows])
        for index in np.flatnonzero(np.bincount(indices) >= TELLING_SCORES).tolist():
            evidence = self._inputs[places.input_names[index]]
            if not evidence.is_scored:
                evidence.is_scored = True
                scores = values_of(single_array(result.table()["probability"]), np.float64)
                if not np.ptp(scores[indices == index]):
                    log.warning(
                        "the first events of %s all get one score: the model may know none of "
                        "their fields, %s",
                        *(places.input_names[index], listed(result.batch.names)),
                    )

    @property
    def is_in_doubt(self) -> bool:
        """Whether the rejections so far could be a fault of the settings. Changes nothing."""
        lacks_class = self.learner and not are_a_pair(self.learner.labels_seen)
        return any(
            evidence.rejected_share > self.max_rejected
            or (evidence.counts["labels"] and lacks_class)
            for evidence in self._inputs.values()
        )

    def allows_commit(self, is_final: bool = False, has_read_all: bool = False) -> bool:
        """False while it is too early to tell. Raises once the cause is plain.

        `is_final`: the process is about to end. `has_read_all`: so is the input.
        """
        is_final |= has_read_all
        doubts = [self._judge_rejected(e, is_final, has_read_all) for e in self._inputs.values()]
        if self.learner:
            doubts += self._judge_labels(self.learner, is_final, has_read_all)
        # A slow input that is in doubt must not hold up a busy one for ever.
        if any(doubts) and not (self.is_live and (is_final or self._uncommitted > MEMORY_ROWS)):
            return False
        self._names.tell(has_read_all)
        if self.is_live:
            self._uncommitted = 0
            for evidence in self._inputs.values():
                evidence.fade()
        return True

    def _judge_rejected(self, evidence: _Evidence, is_final: bool, has_read_all: bool) -> bool:
        """Each `_judge` method raises, or says whether there is doubt."""
        rejected, rows = evidence.counts["rejected"], evidence.counts["accepted"]
        if not evidence.example or evidence.rejected_share <= self.max_rejected:
            return False
        is_new = self._is_new and not evidence.events
        is_barren = has_read_all and rejected >= DOUBT_ROWS and not evidence.events
        if rejected >= PROOF_ROWS or (is_final and is_new) or is_barren:
            lost = f"{rejected:,} of the last {rejected + rows:,} records were rejected"
            lost = lost if rows or self.is_live else "every record was rejected"
            raise self._fault(f"{lost}, such as {evidence.example}")
        return not has_read_all and (is_new or rejected >= DOUBT_ROWS)

    def _judge_labels(self, learner: Pipeline, is_final: bool, has_read_all: bool) -> list[bool]:
        doubts = []
        try:
            learner.check_labels()
        except UserError as error:
            if has_read_all:
                raise
            # A rare positive may yet come.
            doubts.append(not self.is_live)
            if self.is_live:
                self._say("positive", f"so far, {error}")
        for name, evidence in self._inputs.items():
            if evidence.counts["labels"] and not are_a_pair(learner.labels_seen):
                doubts.append(self._judge_other_class(evidence, has_read_all))
            if evidence.events and not evidence.has_labels and learner.settings.run.learn:
                doubts.append(self._judge_unlabelled(learner, name, is_final, has_read_all))
        if has_read_all and not self.is_live and learner.settings.run.learn:
            self._judge_learned(learner)
        return doubts

    def _judge_other_class(self, evidence: _Evidence, has_read_all: bool) -> bool:
        """Many bad labels beside a single good one are the other class, not slips."""
        bad = evidence.counts["labels"]
        are_many = bad >= max(2, evidence.counts["accepted"] / 4) and self.max_rejected < 1
        is_plain = bad >= (DOUBT_ROWS if has_read_all else PROOF_ROWS) and self.max_rejected < 1
        if (are_many and has_read_all) or (is_plain and (are_many or has_read_all)):
            raise self._fault(evidence.label_example)
        return are_many or (not self.is_live and not has_read_all)

    def _judge_unlabelled(
        self, learner: Pipeline, name: str, is_final: bool, has_read_all: bool
    ) -> bool:
        evidence = self._inputs[name]
        has_rival = not self.labels_follow and not LABEL_NAMES.isdisjoint(
            field.lower() for field in evidence.fields
        )
        is_hopeless = has_rival or not evidence.has_ids
        is_first = not (learner.labels_seen or self.labels_follow)
        if is_first and is_hopeless and self.max_rejected < 1:
            if has_read_all or (self.is_live and (is_final or evidence.events >= PROOF_ROWS)):
                raise self._fault(self._no_label(name))
            return True
        if (is_first or is_hopeless) and self.is_live and evidence.events >= PROOF_ROWS:
            self._say(name, f"so far {self._no_label(name)}")
        elif is_hopeless and has_read_all and self._has_learned(learner):
            self._say(name, self._no_label(name))
        return False

    def _has_learned(self, learner: Pipeline) -> bool:
        return learner.snapshot(brief=True).labelled > self._learned_before

    def _judge_learned(self, learner: Pipeline) -> None:
        """Files that taught nothing were read in vain, unless their events wait in a state."""
        names = [name for name, evidence in self._inputs.items() if evidence.events]
        if not names or self._has_learned(learner):
            return
        snapshot = learner.snapshot(brief=True)
        join, is_kept = snapshot.join, self.is_saved and (snapshot.pending or snapshot.early_labels)
        if self.settings["expire_negative"] and (join.held or join.events):
            young = f"no event has reached --pending-age {self.settings['pending_age']}"
            young += "" if self.settings["time"] else ": give --time"
            if not (join.held or is_kept):
                raise UserError(f"nothing was learned, as {young}")
            log.warning("nothing is learned yet, as %s", young)
        elif join.held:
            log.warning("nothing is learned yet: %d late labels are held", join.held)
        elif is_kept:
            log.warning(
                "nothing is learned yet: %d events wait for a label in %r (see --label)",
                *(snapshot.pending, self.settings["label"]),
            )
        elif learner.labels_seen and (labelled := [n for n in names if self._inputs[n].has_labels]):
            raise UserError(
                f"no label in {labelled[0]} has the id of an event: nothing was learned"
            )
        else:
            raise UserError(self._no_label(names[0]))

    def _fields(self, batch: Batch) -> list[str]:
        """The features, and any field beside `x` that looks like the label."""
        rivals = LABEL_NAMES - {self.settings["label"].lower()}
        return [*batch.names, *(name for name in batch.dropped_names if name.lower() in rivals)]

    def _no_label(self, name: str) -> str:
        own_input = "--labels-topic" if self.is_live else "--labels"
        return (
            f"no event has a label in {self.settings['label']!r} in {name}: name its field with "
            f"--label, or give {own_input}; the fields are {listed(self._inputs[name].fields)}"
        )

    def _fault(self, cause: str) -> UserError:
        unmoved = "The offsets have not moved past them; to" if self.is_live else "To"
        return UserError(f"{cause}. {unmoved} carry on regardless, give --max-rejected 1")

    def _say(self, subject: str, message: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            log.warning("%s", message)


def _words(rejection: Rejection, places: Places) -> str:
    return f"{places.place(rejection.position)}: {printable(rejection.detail)}"
