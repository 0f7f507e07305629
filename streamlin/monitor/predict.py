"""POST /predict: scores one event or a list with the served model, and learns nothing.

A single event of the usual kind is answered at once, in microseconds, if the pipeline is free.
Other single events wait together, and share one turn of the pipeline. Those of an unusual kind
also share a batch, which costs little more for dozens of events than for one.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import msgspec

from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Batch
from streamlin.monitor.messages import HttpError, Response, unavailable
from streamlin.monitor.status import Served, Status
from streamlin.settings.audit import MAX_EXPLAINED_FEATURES, NO_AUDIT, AuditOptions

MAX_QUEUED = 250
MAX_EVENTS = 10_000
MAX_SHARED_BYTES = 16 << 10
"""A full queue of such events is no larger than one list may be."""
WORKERS = 4
"""Few, since a body takes many times its size to decode."""
TURN_SECONDS = 0.01
"""The event loop waits so long for the pipeline. Each change of thread would wait for the GIL."""
BLOCKING_SECONDS = 0.003
"""The event loop stands still so long for a worker. Running beside it, the two threads would
pass the GIL back and forth at every kernel."""


class Predictions:
    """Used only on the server's event loop. The pipeline is called on worker threads."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._workers = ThreadPoolExecutor(WORKERS, "predict")
        self._waiting: list[tuple[bytes, asyncio.Future[bytes | None]]] = []
        self._sharing: asyncio.Task[None] | None = None
        self._counting: Future[None] | None = None
        self._slow_call: Future[Any] | None = None
        self._queued = 0

    def answer(self, query: dict[str, str], body: bytes) -> Response | Awaitable[Response]:
        status = self._status
        audit = _audit(query, status.audit) if query else status.audit
        is_single = audit == status.audit and body[:1] == b"{" and len(body) <= MAX_SHARED_BYTES
        if is_single and (answers := self._answer_singly(self._served(), [body], 0)):
            return Response(answers[0])
        if self._queued >= MAX_QUEUED:
            raise unavailable("too many requests are waiting")
        self._queued += 1
        return self._answer_later(body, audit, is_single)

    async def _answer_later(self, body: bytes, audit: AuditOptions, is_single: bool) -> Response:
        loop = asyncio.get_running_loop()
        try:
            if is_single:
                self._waiting.append((body, shared := loop.create_future()))
                self._sharing = self._sharing or loop.create_task(self._share_calls())
                if answer := await shared:
                    return Response(answer)
            return Response(await _result(self._on_a_worker(self._answer_alone, body, audit)))
        finally:
            self._queued -= 1

    async def _share_calls(self) -> None:
        """A request that gets no answer here is tried alone, which names its fault."""
        while self._waiting:
            await asyncio.sleep(0)  # Requests that have arrived meanwhile join the queue.
            waiting, self._waiting, answers = self._waiting, [], {}
            with contextlib.suppress(Exception):
                bodies = [body for body, _ in waiting]
                answers = self._answer_singly(self._served(), bodies, TURN_SECONDS)
                if left := {at: body for at, body in enumerate(bodies) if at not in answers}:
                    answers |= await _result(self._on_a_worker(self._answer_all, left))
            for position, (_, shared) in enumerate(waiting):
                if not shared.cancelled():
                    shared.set_result(answers.get(position))
        self._sharing = None

    def _on_a_worker(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """After a call that outlasted the wait, the loop waits for no other until that is done."""
        call = self._workers.submit(work, *arguments)
        if self._slow_call is None or self._slow_call.done():
            self._slow_call = call
            wait([call], BLOCKING_SECONDS)
        return call

    def _answer_singly(
        self, served: Served, bodies: list[bytes], seconds: float
    ) -> dict[int, bytes]:
        """By position, for the events that need no batch."""
        status, answers = self._status, {}
        if status.audit != NO_AUDIT or not (held_out := status.held_out):
            return {}
        for position, answer in enumerate(served.pipeline.answer_singly(bodies, held_out, seconds)):
            if answer:
                if served.version is not None:
                    answer["model_version"] = served.version
                answers[position] = msgspec.json.encode(answer)
        status.count("http_predictions", len(answers))
        if held_out.is_behind and (self._counting is None or self._counting.done()):
            self._counting = self._on_a_worker(held_out.catch_up)
        return answers

    def _answer_all(self, bodies: dict[int, bytes]) -> dict[int, bytes]:
        (served := self._served()).pipeline.expect_single_events()
        from streamlin.decode.slices import decoded  # Not above: probes answer before numba loads.

        positions, events, answers = [*bodies], [*bodies.values()], {}
        decode = served.pipeline.decoder.records
        for rows, batch in decoded(lambda rows: decode(events[rows]), slice(0, len(events))):
            for at, answer in self._score(served, batch, self._status.audit)[0].items():
                answers[positions[rows.start + at]] = msgspec.json.encode(answer)
        self._status.count("http_predictions", len(answers))
        return answers

    def _answer_alone(self, body: bytes, audit: AuditOptions) -> bytes:
        """All events or none, so that an answer's place in the list always names its event."""
        served = self._served()
        from streamlin.decode.codecs import Codecs, TooManyEvents

        codecs = self._status.codecs or Codecs()
        try:
            batch, count, is_list = codecs.document(served.pipeline.decoder, body, MAX_EVENTS)
        except TooManyEvents as error:
            raise HttpError(413, str(error)) from None
        except BadRecord as error:
            cause = f"the body is not an event or a list of them: {error}"
            raise HttpError(400, cause) from None
        except UserError as error:  # The schema registry is down, or refuses us.
            raise unavailable(str(error)) from None
        answers, faults = self._score(served, batch, audit) if count else ({}, {})
        if len(answers) < count:
            first = min(set(range(count)) - answers.keys())
            raise HttpError(422, f"event {first}: {faults.get(first, 'it has no features')}")
        self._status.count("http_predictions", count)
        return msgspec.json.encode(list(answers.values()) if is_list else answers[0])

    def _served(self) -> Served:
        if (served := self._status.served) is None:
            raise unavailable("there is no model yet")
        return served

    def _score(
        self, served: Served, batch: Batch, audit: AuditOptions
    ) -> tuple[dict[int, Any], dict[int, str]]:
        """The answers, and why other events were rejected, both by position in the batch."""
        pipeline, held_out = served.pipeline, self._status.held_out
        result = pipeline.predict(batch, served_only=True, held_out=held_out, audit=audit)
        faults = {rejection.position: rejection.detail for rejection in result.rejections}
        if not (count := len(result.rows)):
            return {}, faults
        columns = result.table().drop_columns("label").to_pydict()
        columns |= {"model": [result.served] * count} | result.audit_values()
        if served.version is not None:  # A model in format 1 has its version only in Kafka's key.
            columns["model_version"] = [served.version] * count
        rows = zip(batch.positions[result.rows].tolist(), *columns.values(), strict=True)
        answers = {
            at: dict(zip(columns, row, strict=True)) for at, *row in rows if at not in faults
        }
        return answers, faults


async def _result(call: Future[Any]) -> Any:
    return call.result() if call.done() else await asyncio.wrap_future(call)


def _audit(query: dict[str, str], default: AuditOptions) -> AuditOptions:
    explain = query.get("explain", str(default.explain))
    probabilities = query.get("probabilities", str(default.class_probabilities)).lower()
    if explain not in map(str, range(MAX_EXPLAINED_FEATURES + 1)):
        raise HttpError(400, f"explain is a number of features, 0 to {MAX_EXPLAINED_FEATURES}")
    if probabilities not in ("true", "false"):
        raise HttpError(400, "probabilities is true or false")
    return AuditOptions(explain=int(explain), class_probabilities=probabilities == "true")
