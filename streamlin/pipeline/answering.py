"""Answers a batch as the models stand: nothing is joined, and nothing waits."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamlin.decode.slices import decoded, slice_rows
from streamlin.events.batch import Batch, Rejection
from streamlin.events.examples import REJECTED, Examples
from streamlin.learn.decisions import activate, answers_of, choose_classes, logistic
from streamlin.learn.horizon import LASTING
from streamlin.learn.single import Single
from streamlin.native.arrow import is_valid
from streamlin.pipeline.audit import Auditor
from streamlin.pipeline.held_out import HeldOut
from streamlin.pipeline.one_event import OneEventReader
from streamlin.pipeline.predictor import Predictor, Prepared
from streamlin.pipeline.result import Answered, Result
from streamlin.scoring.fields.known import KnownFields
from streamlin.scoring.scoreboard import Scoreboard
from streamlin.settings.audit import NO_AUDIT, AuditOptions
from streamlin.settings.pipeline import Settings


class Answerer(Predictor):
    """Any thread may use it."""

    def __init__(self, settings: Settings, folder: Path | None) -> None:
        super().__init__(settings, folder)
        self._scores = Scoreboard(settings, labels=self._learners.labels)
        self.findings = self._scores.findings
        self._known_fields = KnownFields(self._learners.encoder)
        self._one_event = OneEventReader(settings.events)
        self._single: Single | None = None
        if self._learners.encoder.mixer or any(
            o.river or o.network for o in self._options.values()
        ):
            self._turns.expect_slow_rows()

    def rows_at_once(self) -> int:
        """The size of the stream's next batch, so that no stop and no request waits long."""
        return min(self._turns.fitting_rows(), slice_rows(self.settings.events))

    def predict(
        self,
        batch: Batch | Prepared,
        served_only: bool = False,
        held_out: HeldOut | None = None,
        audit: AuditOptions = NO_AUDIT,
        advances: bool = False,
    ) -> Result:
        """Score events with every model or, for a request, only the served one. Nothing changes
        but `held_out` and, if it `advances`, the past of their entities.

        A request's events with no known field are scored, and also rejected: that takes one turn.
        """
        prepared = Predictor.prepare(self, batch)  # The join's hashes are not needed.
        batch = prepared.batch
        with self._turns.for_request() if served_only else self._turns.for_stream(len(batch)):
            labels, examples = self._learners.labels.encode_known(batch), self._unlabelled(prepared)
            if self.entities:
                examples = self.entities.add_past_to_rows(examples, prepared.arrivals, advances)
            unknown = self._known_fields.rejections(batch) if served_only else []
            rejections = unknown + batch.rejections
            if held_out is None:
                parts = self._unjoined(prepared, examples, audit, served_only)
                return self._result(batch, rejections, labels, parts)
            with held_out.counting(self.settings, self._scores, self._classes()) as scores:
                scores.begin(prepared, labels, batch.rejections)
                parts = self._unjoined(prepared, examples, audit, served_only, scores)
                return self._result(batch, rejections, labels, parts)

    def expect_single_events(self) -> None:
        """Get ready for `answer_singly`. The first call may compile a kernel."""
        is_ready = self._single and self._single.fits()
        if is_ready or self._served.options.river or not Single.serves(self._learners):
            return
        with self._turns:
            single = Single(self._learners, LASTING)
        single.load()
        self._single = single

    def answer_singly(
        self, bodies: dict[int, bytes], held_out: HeldOut, seconds: float
    ) -> dict[int, dict[str, Any]]:
        """What `predict` would answer to JSON events, in microseconds. Those of an unusual kind
        are left out; and all, if the stream keeps its turn for over so many `seconds`."""
        single, answers = self._single, {}
        if single and self._turns.take_for_request(seconds):
            try:
                for at, body in bodies.items():
                    if answer := self._answer_one(single, body, held_out):
                        answers[at] = answer
            finally:
                self._turns.release()
        return answers

    def _answer_one(self, single: Single, body: bytes, held_out: HeldOut) -> dict[str, Any] | None:
        read, learners = single.fits() and self._one_event.read(body), self._learners
        if not (read and single.test_then_train(read[1]) and single.is_understood):
            return None
        name, margins = learners.served, single.margins
        held_out.uncounted.append((self._count_answers, body, margins.tobytes()))
        margin: Any = margins.max() if learners.multiclass else margins.item()
        if learners.multiclass:
            answers, shares = choose_classes(margins)
            code, probability = int(answers.classes[0]), float(shares.max())
            prediction: Any = learners.labels.classes[code] if code >= 0 else None
        else:
            prediction = int(margin > self._scores.models[name].threshold.cut)
            probability = float(logistic(margin))
        activation = self._options[name].activation
        score = probability if activation == "logistic" else float(activate(margin, activation))
        answer = {"id": read[0], "prediction": prediction, "probability": probability}
        return answer | {"score": score, "model": name, "model_version": learners.version}

    def _count_answers(self, held_out: HeldOut, bodies: list[bytes], margins: list[bytes]) -> None:
        everything = slice(0, len(bodies))
        for place, batch in decoded(lambda own: self.decoder.records(bodies[own]), everything):
            prepared, rows = Predictor.prepare(self, batch), len(batch)
            blank = np.full(self._learners.columns, -np.inf).tobytes()  # Classes may have come.
            padded = bytearray().join([own + blank[len(own) :] for own in margins[place]])
            said = np.frombuffer(padded).reshape(-1, len(blank) // 8)[batch.positions]
            with (
                self._turns.for_request(),
                held_out.counting(self.settings, self._scores, self._classes()) as scores,
            ):
                scores.begin(prepared, self._learners.labels.encode_known(batch), [])
                scores.count_held_out({self.served: said}, np.arange(rows), np.zeros(rows, bool))

    def _unjoined(
        self,
        prepared: Prepared,
        examples: Examples,
        audit: AuditOptions,
        served_only: bool = False,
        scores: Scoreboard | None = None,
        use: int = LASTING,
    ) -> Iterator[Answered]:
        """Run the models on all but the late labels, which have nothing to join here."""
        batch = prepared.batch
        is_late = ~prepared.stated & is_valid(batch.ids) & is_valid(batch.labels)
        examples = examples._replace(labels=np.where(is_late, REJECTED, examples.labels))
        auditor = Auditor(self._learners, audit)
        if auditor.explainer:
            auditor.explainer.reading = prepared.reading
        for place, part, margins in self._learners.test_then_train(
            examples, served_only, auditor.explainer, use=use
        ):
            rows = np.arange(place.start, place.stop)
            if scores:
                answers = scores.count_held_out(margins, rows, part.labels == REJECTED)
            else:
                cuts = {name: self._scores.models[name].threshold.cut for name in margins}
                answers = {name: answers_of(margins[name], cut) for name, cut in cuts.items()}
            trail = auditor.trail(part.labels, margins)
            yield Answered(rows, answers, trail, self.served).of_arrivals(part.labels)

    def _result(
        self,
        batch: Batch,
        rejections: list[Rejection],
        labels: np.ndarray,
        answered: Iterable[Answered],
    ) -> Result:
        parts = list(answered)
        rows = np.concatenate([np.empty(0, np.int64), *(part.rows for part in parts)])
        models = self._options, self._classes(), self.served
        return Result(batch, rejections, rows, labels[rows], parts, *models)

    def unknown_positions(self, batch: Batch) -> np.ndarray:
        """Of the events that have no field which the models know."""
        with self._turns:
            return batch.positions[self._known_fields.unknown_rows(batch)]
