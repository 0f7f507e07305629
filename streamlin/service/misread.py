"""Decides whether a stream is read as the user meant it, and names the cause if not.

Files and Kafka share these rules. Each input, a file or a topic, is judged alone, so that a sound
one cannot hide a broken one.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from streamlin.errors import UserError
from streamlin.events.batch import Batch, Rejection
from streamlin.events.labels import are_a_pair
from streamlin.events.values import MISSING_WORDS
from streamlin.findings import Finding, Findings, listed, printable
from streamlin.names import folded
from streamlin.native.arrow import is_valid, number_array
from streamlin.pipeline import Pipeline, Result
from streamlin.scoring.notices import findings_of
from streamlin.service.field_names import FieldNames
from streamlin.service.leaks import LeakCheck
from streamlin.service.renamed_label import RenamedLabelCheck
from streamlin.settings.base import Given

MEMORY_ROWS = 1000
"""A live input is judged on its rows since the last commit. Earlier ones count as this many."""
DOUBT_ROWS, PROOF_ROWS = 10, 100
"""So many bad rows hold back a commit, and so many end the process."""
REFRESH_SECONDS = 1.0
LABEL_NAMES = {"y", "label"}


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
class _Evidence:
    """What one input has given."""

    counts: Counter[str] = field(default_factory=Counter)
    """Rows `accepted` and `rejected`. Of the latter: whole `tables`, and `labels` of no class."""
    example: str = ""
    has_new_rejections: bool = False
    """Since the last commit."""
    label_example: str = ""
    table_rows: int = 1
    events: int = 0
    has_labels: bool = False
    has_ids: bool = False
    fields: list[str] = field(default_factory=list)
    is_known: bool = False
    """Whether the model has known a field of some event."""
    unknown_fields: list[str] = field(default_factory=list)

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
        self.has_new_rejections = False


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
    findings: Findings = field(default_factory=Findings)
    """Where its findings go if there is no learner, which has a list of its own."""

    def __post_init__(self) -> None:
        self._inputs: dict[str, _Evidence] = defaultdict(_Evidence)
        self._names = FieldNames(self.settings, self.given)
        self._shown: list[Finding] = []
        self._logged, self._refreshed_at = Findings(), 0.0
        self._leaks = LeakCheck(self.learner) if self.learner else None
        self._label_checks: list[LeakCheck | RenamedLabelCheck] = (
            [self._leaks, RenamedLabelCheck(self.learner)] if self.learner and self._leaks else []
        )
        self.findings = self.learner.findings if self.learner else self.findings
        self._uncommitted = 0
        before = self.learner.snapshot(brief=True) if self.learner else None
        self._is_new = not self.is_live or bool(before and not before.events)
        self._learned_before = before.labelled if before else 0
        self.labels_follow |= bool(before and before.pending)

    def see(
        self,
        batch: Batch,
        rejections: Sequence[Rejection],
        origins: Origins,
        table_rows: int = 0,
        is_packed: bool = False,
    ) -> None:
        """`table_rows`: those of the longest table in a record. `is_packed`: a packer's."""
        self._names.see(batch, is_packed)
        self._uncommitted += len(batch)
        indices = origins.input_indices(batch.positions)
        for index in np.flatnonzero(np.bincount(indices)).tolist():
            evidence, rows = self._inputs[origins.input_names[index]], indices == index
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
            self._count(faults, batch, origins, is_table)
        if time.monotonic() - self._refreshed_at > REFRESH_SECONDS:
            self._refresh(has_read_all=False, logs=False)

    def _count(
        self, faults: list[Rejection], batch: Batch, origins: Origins, is_table: bool
    ) -> None:
        positions, by_input = np.array([fault.position for fault in faults]), defaultdict(list)
        # The learner rejects a label after its row has been decoded, and counted above.
        decoded = np.isin(positions, batch.positions).tolist()
        for fault, index, was_counted in zip(
            faults, origins.input_indices(positions).tolist(), decoded, strict=True
        ):
            evidence = self._inputs[origins.input_names[index]]
            evidence.counts["accepted"] -= was_counted
            evidence.events -= was_counted
            by_input[origins.input_names[index]].append(fault)
        stated = self._other_labels(batch, positions)
        for name, own in by_input.items():
            evidence = self._inputs[name]
            labels = [f for f in own if f.reason == "bad_label" and f.position in stated]
            evidence.has_new_rejections = True
            evidence.counts.update(rejected=len(own), tables=is_table, labels=len(labels))
            [(reason, _)] = Counter(fault.reason for fault in own).most_common(1)
            evidence.example = _words(next(f for f in own if f.reason == reason), origins)
            if labels:
                evidence.label_example = _words(labels[0], origins)

    def _other_labels(self, batch: Batch, positions: np.ndarray) -> set[int]:
        """Of some rejected rows, those that were read and state a label. Only in a plain binary
        task is that of a class which the task lacks."""
        if self.settings["multiclass"] or self.settings["positive"] is not None:
            return set()
        rows = np.flatnonzero(np.isin(batch.positions, positions) & is_valid(batch.labels))
        labels = batch.labels.take(number_array(rows)).to_pylist()
        is_word = [folded(label or "") not in MISSING_WORDS for label in labels]
        return set(batch.positions[rows][is_word].tolist())

    def see_scores(self, result: Result, origins: Origins, model: Pipeline | None = None) -> None:
        """After `see`. Where nothing is learned, give the `model` that scored these events."""
        for check in self._label_checks:
            check.see(result)
        if model is None:
            return
        positions = result.batch.positions[result.rows]
        inputs = origins.input_indices(positions)
        for index in np.flatnonzero(np.bincount(inputs)).tolist():
            evidence = self._inputs[origins.input_names[index]]
            if not evidence.is_known:
                unknown = [event.position for event in model.unknown_events(result.batch)]
                evidence.is_known = not np.isin(positions[inputs == index], unknown).all()
                evidence.unknown_fields = [] if evidence.is_known else result.batch.names

    def _found(self, has_read_all: bool) -> Iterator[Finding]:
        """What holds now. None of it is sure enough to end the process."""
        yield from self._names.findings(has_read_all)
        for check in self._label_checks:
            yield from check.found
        for name, evidence in self._inputs.items():
            if evidence.unknown_fields:
                text = (
                    f"The events of {name} all get one score: the model knows none of their "
                    f"fields, {listed(evidence.unknown_fields)}. Give the names that it learned."
                )
                yield Finding("unknown_events", text, "error", name)
            if evidence.rejected_share > 0.5 and evidence.counts["rejected"] >= DOUBT_ROWS:
                text = f"Most records of {name} are rejected, such as {evidence.example}."
                yield Finding("rejected", text, "error", name)
            if self.learner and self._is_unlabelled(evidence):
                yield from self._lacking_labels(self.learner, name, has_read_all)
        if self.learner and (cause := _useless_labels(self.learner)):
            yield Finding("useless_labels", f"So far, {cause}.")

    def _refresh(self, has_read_all: bool, logs: bool) -> None:
        """Readers see a finding at once. It is logged later, unless it has become the error."""
        found, self._refreshed_at = list(self._found(has_read_all)), time.monotonic()
        self.findings.replace(found, among=self._shown, logs=False)
        self._shown = found
        if logs and self.learner:
            # The watch on fields logs for itself, and a summary follows a file at once.
            found = found + [
                one
                for one in findings_of(self.learner.snapshot(), self.learner.settings)
                if one.kind != "field" and (self.is_live or one.severity != "hint")
            ]
        if logs:
            self._logged.replace(found)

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
        is_held = any(doubts) and not (
            self.is_live and (is_final or self._uncommitted > MEMORY_ROWS)
        )
        if is_final and self._leaks:
            self._leaks.judge()
        self._refresh(has_read_all, logs=self.is_live or not is_held)
        if is_held:
            return False
        if self.is_live:
            self._uncommitted = 0
            for evidence in self._inputs.values():
                evidence.fade()
        return True

    def _judge_rejected(self, evidence: _Evidence, is_final: bool, has_read_all: bool) -> bool:
        """Each `_judge` method raises, or says whether there is doubt."""
        rejected, rows = evidence.counts["rejected"], evidence.counts["accepted"]
        if not evidence.has_new_rejections or evidence.rejected_share <= self.max_rejected:
            return False
        is_new = self._is_new and not evidence.events
        has_no_event = has_read_all and rejected >= DOUBT_ROWS and not evidence.events
        if rejected >= PROOF_ROWS or (is_final and is_new) or has_no_event:
            lost = f"{rejected:,} of the last {rejected + rows:,} records were rejected"
            lost = lost if rows or self.is_live else "every record was rejected"
            raise self._fault(f"{lost}, such as {evidence.example}")
        return not has_read_all and (is_new or rejected >= DOUBT_ROWS)

    def _judge_labels(self, learner: Pipeline, is_final: bool, has_read_all: bool) -> list[bool]:
        if (cause := _useless_labels(learner)) and has_read_all:
            raise UserError(cause)
        doubts = [bool(cause) and not self.is_live]  # A rare positive may yet come.
        for name, evidence in self._inputs.items():
            if evidence.counts["labels"] and not are_a_pair(learner.labels_seen):
                doubts.append(self._judge_other_class(evidence, has_read_all))
            if (
                self._is_unlabelled(evidence)
                and self._expects_own_labels
                and self._cannot_be_joined(evidence)
            ):
                doubts.append(self._judge_unlabelled(name, is_final, has_read_all))
        if has_read_all and not self.is_live and learner.settings.run.learn:
            self._judge_learned(learner)
        return doubts

    def _judge_other_class(self, evidence: _Evidence, has_read_all: bool) -> bool:
        """Many bad labels beside a single good one are the other class, not typing errors."""
        bad = evidence.counts["labels"]
        are_many = bad >= max(2, evidence.counts["accepted"] / 4) and self.max_rejected < 1
        is_plain = bad >= (DOUBT_ROWS if has_read_all else PROOF_ROWS) and self.max_rejected < 1
        if (are_many and has_read_all) or (is_plain and (are_many or has_read_all)):
            raise self._fault(evidence.label_example)
        return are_many or (not self.is_live and not has_read_all)

    def _is_unlabelled(self, evidence: _Evidence) -> bool:
        learns = self.learner and self.learner.settings.run.learn
        return bool(learns and evidence.events and not evidence.has_labels)

    @property
    def _expects_own_labels(self) -> bool:
        """Whether no label has come, and none has an input of its own to come from."""
        return not (self.labels_follow or (self.learner and self.learner.labels_seen))

    def _cannot_be_joined(self, evidence: _Evidence) -> bool:
        """Whether its events have no id to get a label by, or have it in another field."""
        has_other_label = not LABEL_NAMES.isdisjoint(map(folded, evidence.fields))
        return not evidence.has_ids or (has_other_label and not self.labels_follow)

    def _judge_unlabelled(self, name: str, is_final: bool, has_read_all: bool) -> bool:
        is_plain = self.is_live and (is_final or self._inputs[name].events >= PROOF_ROWS)
        if self.max_rejected < 1 and (has_read_all or is_plain):
            raise self._fault(self._no_label(name))
        return self.max_rejected < 1

    def _lacking_labels(
        self, learner: Pipeline, name: str, has_read_all: bool
    ) -> Iterator[Finding]:
        evidence, cause = self._inputs[name], self._no_label(name)
        has_many = evidence.events >= PROOF_ROWS
        if self._cannot_be_joined(evidence) and (
            self._expects_own_labels or has_many or has_read_all
        ):
            yield Finding("no_label", f"These events teach nothing: so far {cause}.", "error", name)
        elif (
            self.is_live
            and self._expects_own_labels
            and has_many
            and not self.settings["expire_negative"]
        ):
            # They have ids, so their labels may only be late.
            is_overdue = learner.snapshot(brief=True).joins["expired"] > 0
            text = f"Events wait for their labels. If none are on their way: so far {cause}."
            kind = "no_label" if is_overdue else "no_label_yet"
            yield Finding(kind, text, "error" if is_overdue else "hint", name)

    def _judge_learned(self, learner: Pipeline) -> None:
        """Files that taught nothing were read in vain, unless their events wait in a state."""
        names = [name for name, evidence in self._inputs.items() if evidence.events]
        snapshot = learner.snapshot(brief=True)
        if not names or snapshot.labelled > self._learned_before:
            return
        join, is_kept = snapshot.join, self.is_saved and (snapshot.pending or snapshot.early_labels)
        if self.settings["expire_negative"] and (join.held or join.events):
            young = f"no event has reached --pending-age {self.settings['pending_age']}"
            young += "" if self.settings["time"] else ": give --time"
            if not (join.held or is_kept):
                raise UserError(f"nothing was learned, as {young}")
            cause = f", as {young}"
        elif join.held:
            cause = f": {join.held:,} late labels are held"
        elif is_kept:
            cause = (
                f": {snapshot.pending:,} events wait for a label in {self.settings['label']!r} "
                "(see --label)"
            )
        elif learner.labels_seen and (labelled := [n for n in names if self._inputs[n].has_labels]):
            raise UserError(
                f"no label in {labelled[0]} has the id of an event: nothing was learned"
            )
        else:
            raise UserError(self._no_label(names[0]))
        self.findings.add(
            Finding("nothing_learned", f"The input is read, but nothing is learned yet{cause}.")
        )

    def _fields(self, batch: Batch) -> list[str]:
        """The features, and any field beside `x` that looks like the label."""
        others = LABEL_NAMES - {folded(self.settings["label"])}
        return [*batch.names, *(name for name in batch.dropped_names if folded(name) in others)]

    def _no_label(self, name: str) -> str:
        own_input = "--labels-topic" if self.is_live else "--labels"
        return (
            f"no event has a label in {self.settings['label']!r} in {name}: name its field with "
            f"--label, or give {own_input}; the fields are {listed(self._inputs[name].fields)}"
        )

    def _fault(self, cause: str) -> UserError:
        unmoved = "The offsets have not moved past them; to" if self.is_live else "To"
        return UserError(f"{cause}. {unmoved} carry on regardless, give --max-rejected 1")


def _useless_labels(learner: Pipeline) -> str | None:
    try:
        learner.check_labels()
    except UserError as error:
        return str(error)
    return None


def _words(rejection: Rejection, origins: Origins) -> str:
    return f"{origins.place(rejection.position)}: {printable(rejection.detail)}"
