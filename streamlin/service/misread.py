"""Decides whether a stream is read as the user meant it, and names the cause if not.

Files and Kafka share these rules. Each input, a file or a topic, is judged alone, so that a sound
one cannot hide a broken one. A sign that the settings are wrong is a *doubt*. While there is one,
no position is committed, so the input can be read again with better settings.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamlin.errors import UserError
from streamlin.events.batch import Batch, Rejection
from streamlin.events.labels import are_a_pair
from streamlin.findings import Finding, Findings, listed
from streamlin.names import folded
from streamlin.native.arrow import is_valid
from streamlin.pipeline import Pipeline, Result
from streamlin.scoring.notices import findings_of
from streamlin.service.evidence import MEMORY_ROWS, Evidence, Origins
from streamlin.service.field_names import FieldNames
from streamlin.service.leaks import LeakCheck
from streamlin.service.renamed_label import RenamedLabelCheck
from streamlin.settings.base import Given

DOUBT_ROWS, PROOF_ROWS = 10, 100
"""So many bad rows hold back a commit, and so many end the process."""
REFRESH_SECONDS = 1.0
LABEL_NAMES = {"y", "label"}


class _Doubt(NamedTuple):
    """It holds back commits and, once certain, ends the process with its error."""

    error: str
    is_certain: bool


_Signs = Iterator[Finding | _Doubt]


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
        self._inputs: dict[str, Evidence] = defaultdict(Evidence)
        self._names = FieldNames(self.settings, self.given)
        self._shown: list[Finding] = []
        self._logged, self._refreshed_at = Findings(), 0.0
        checks = LeakCheck, RenamedLabelCheck
        self._label_checks = [check(self.learner) for check in checks if self.learner]
        self.findings = self.learner.findings if self.learner else self.findings
        self._uncommitted = 0
        before = self.learner.snapshot(brief=True) if self.learner else None
        self._is_new = not self.is_live or bool(before and not before.events)
        self._learned_before = before.labelled if before else 0
        self.labels_follow |= bool(before and before.pending)

    def _by_input(
        self, positions: np.ndarray, origins: Origins
    ) -> Iterator[tuple[Evidence, np.ndarray]]:
        """Each input that some of the positions came from, and flags for those."""
        indices = origins.input_indices(positions)
        for index in np.flatnonzero(np.bincount(indices)).tolist():
            yield self._inputs[origins.input_names[index]], indices == index

    def see(
        self,
        batch: Batch,
        rejections: Sequence[Rejection],
        origins: Origins,
        table_rows: int = 0,
        is_packed: bool = False,
    ) -> None:
        """If the records held Arrow tables, `table_rows` is the length of the longest, and
        `is_packed` says whether `streamlin pack` wrote them."""
        self._names.see(batch, is_packed)
        self._uncommitted += len(batch)
        for evidence, rows in self._by_input(batch.positions, origins):
            evidence.accept(int(np.count_nonzero(rows)))
            evidence.table_rows = max(evidence.table_rows, min(table_rows, len(batch)))
            if self.learner and not evidence.has_labels:
                evidence.has_labels = bool(is_valid(batch.labels)[rows].any())
                evidence.has_ids |= bool(is_valid(batch.ids)[rows].any())
                evidence.fields = evidence.fields or self._fields(batch)
        # Tombstones are how a compacted topic deletes, and say nothing about the settings.
        if faults := [rejection for rejection in rejections if rejection.reason != "tombstone"]:
            for evidence, own in self._by_input(np.array([f.position for f in faults]), origins):
                evidence.reject(list(itertools.compress(faults, own)), batch, origins)
                evidence.counts["tables"] += table_rows > 0 and not len(batch) and len(faults) == 1
        if time.monotonic() - self._refreshed_at > REFRESH_SECONDS:
            self._show(list(self._signs()))

    def see_scores(self, result: Result, origins: Origins, model: Pipeline | None = None) -> None:
        """After `see`. Where nothing is learned, give the `model` that scored these events."""
        for check in self._label_checks:
            check.see(result)
        if model is None:
            return
        positions = result.batch.positions[result.rows]
        for evidence, own in self._by_input(positions, origins):
            if evidence.unknown_fields != []:
                is_unknown = np.isin(positions[own], model.unknown_positions(result.batch)).all()
                evidence.unknown_fields = result.batch.names if is_unknown else []

    @property
    def is_in_doubt(self) -> bool:
        """Whether the rejections so far could be a fault of the settings. Changes nothing."""
        return any(
            evidence.rejected_share > self.max_rejected or self._may_hold_other_class(evidence)
            for evidence in self._inputs.values()
        )

    def allows_commit(self, is_final: bool = False, has_read_all: bool = False) -> bool:
        """False while it is too early to tell. Raises once the cause is plain.

        `is_final`: the process is about to end. `has_read_all`: so is the input.
        """
        is_final |= has_read_all
        signs = list(self._signs(is_final, has_read_all))
        doubts = [sign for sign in signs if isinstance(sign, _Doubt)]
        if errors := [doubt.error for doubt in doubts if doubt.is_certain]:
            raise UserError(errors[0])
        if self.learner and self.learner.settings.run.learn and has_read_all and not self.is_live:
            self._check_learned(self.learner)
        self._show(signs)
        if self.is_live or not doubts:
            self._log()
        # A slow input that is in doubt must not hold up a busy one for ever.
        if doubts and not (self.is_live and (is_final or self._uncommitted > MEMORY_ROWS)):
            return False
        if self.is_live:
            self._uncommitted = 0
            for evidence in self._inputs.values():
                evidence.fade()
        return True

    def _show(self, signs: list[Finding | _Doubt]) -> None:
        """The page shows a finding at once. The log waits for the next commit, so that a finding
        which ends the process is not printed twice."""
        found = [sign for sign in signs if isinstance(sign, Finding)]
        self.findings.replace(found, among=self._shown, logs=False)
        self._shown, self._refreshed_at = found, time.monotonic()

    def _log(self) -> None:
        """Log the findings about the scores too. Those about a field are logged where they are
        found, and after a file the summary prints the hints."""
        learner = self.learner
        others = findings_of(learner.snapshot(), learner.settings) if learner else ()
        logged = [f for f in others if f.kind != "field" and (self.is_live or f.severity != "hint")]
        self._logged.replace(self._shown + logged)

    def _signs(self, is_final: bool = False, has_read_all: bool = False) -> _Signs:
        """The likeliest cause comes first."""
        yield from self._names.findings(has_read_all)
        for check in self._label_checks:
            yield from check.findings(is_final)
        for name, evidence in self._inputs.items():
            yield from self._rejected(name, evidence, is_final, has_read_all)
            if evidence.unknown_fields:
                text = (
                    f"The events of {name} all get one score: the model knows none of their "
                    f"fields, {listed(evidence.unknown_fields)}. Give the names that it learned."
                )
                yield Finding("unknown_events", text, "error", name)
        if not self.learner:
            return
        try:
            self.learner.check_labels()
        except UserError as error:
            yield Finding("useless_labels", f"So far, {error}.")
            if has_read_all or not self.is_live:  # On a topic, a rare positive may yet come.
                yield _Doubt(str(error), has_read_all)
        for name, evidence in self._inputs.items():
            if self._may_hold_other_class(evidence):
                yield from self._other_class(evidence, has_read_all)
            if self.learner.settings.run.learn and evidence.events and not evidence.has_labels:
                yield from self._unlabelled(self.learner, name, is_final, has_read_all)

    def _doubt(self, cause: str, is_certain: bool) -> _Doubt:
        unmoved = "The offsets have not moved past them; to" if self.is_live else "To"
        error = f"{cause}. {unmoved} carry on regardless, give --max-rejected 1"
        return _Doubt(error, is_certain)

    def _rejected(self, name: str, seen: Evidence, is_final: bool, has_read_all: bool) -> _Signs:
        """A new model that ends without one event is misread, however few the records were."""
        rejected, rows = seen.counts["rejected"], seen.counts["accepted"]
        are_many, is_new = rejected >= DOUBT_ROWS, self._is_new and not seen.events
        if seen.rejected_share > 0.5 and are_many:
            text = f"Most records of {name} are rejected, such as {seen.example}."
            yield Finding("rejected", text, "error", name)
        if seen.has_new_rejections and seen.rejected_share > self.max_rejected:
            has_no_event = (is_final and is_new) or (has_read_all and are_many and not seen.events)
            is_certain = rejected >= PROOF_ROWS or has_no_event
            lost = f"{rejected:,} of the last {rejected + rows:,} records were rejected"
            lost = lost if rows or self.is_live else "every record was rejected"
            if is_certain or (not has_read_all and (is_new or are_many)):
                yield self._doubt(f"{lost}, such as {seen.example}", is_certain)

    def _may_hold_other_class(self, evidence: Evidence) -> bool:
        """Whether labels were rejected in a plain binary task that still lacks a class."""
        if not (self.learner and evidence.counts["labels"]):
            return False
        has_names = self.settings["multiclass"] or self.settings["positive"] is not None
        return not (has_names or are_a_pair(self.learner.labels_seen))

    def _other_class(self, evidence: Evidence, has_read_all: bool) -> _Signs:
        """Many bad labels beside a single good one are the other class, not typing errors."""
        bad = evidence.counts["labels"]
        are_many = bad >= max(2, evidence.counts["accepted"] / 4) and self.max_rejected < 1
        if has_read_all:
            if are_many or (bad >= DOUBT_ROWS and self.max_rejected < 1):
                yield self._doubt(evidence.label_example, is_certain=True)
        elif are_many or not self.is_live:
            yield self._doubt(evidence.label_example, are_many and bad >= PROOF_ROWS)

    def _unlabelled(
        self, learner: Pipeline, name: str, is_final: bool, has_read_all: bool
    ) -> _Signs:
        """For an input with no label so far. Its events may get late ones only if they have ids."""
        evidence, cause = self._inputs[name], self._no_label(name)
        has_many = evidence.events >= PROOF_ROWS
        is_only_source = not (self.labels_follow or learner.labels_seen)
        has_other_label = not LABEL_NAMES.isdisjoint(map(folded, evidence.fields))
        if not evidence.has_ids or (has_other_label and not self.labels_follow):
            if is_only_source or has_many or has_read_all:
                text = f"These events teach nothing: so far {cause}."
                yield Finding("no_label", text, "error", name)
            if is_only_source and self.max_rejected < 1:
                yield self._doubt(cause, has_read_all or (self.is_live and (is_final or has_many)))
        elif self.is_live and is_only_source and has_many and not self.settings["expire_negative"]:
            is_overdue = learner.snapshot(brief=True).joins["expired"] > 0
            text = f"Events wait for their labels. If none are on their way: so far {cause}."
            kind = "no_label" if is_overdue else "no_label_yet"
            yield Finding(kind, text, "error" if is_overdue else "hint", name)

    def _check_learned(self, learner: Pipeline) -> None:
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
            label = self.settings["label"]
            cause = f": {join.events:,} events wait for a label in {label!r} (see --label)"
        elif join.reused_ids:
            raise UserError(
                f"the ids in {names[0]} were already used by other events: nothing was learned. "
                "Give each event an id of its own"
            )
        elif snapshot.joins["repeated_event"]:
            cause = ": its events had all come before"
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
