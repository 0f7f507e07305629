"""POST /predict: scores one event or a list with the served model, and learns nothing.

A single event of the usual kind is answered at once, in microseconds, if the pipeline is free.
Other requests in JSON wait together, and share one turn of the pipeline and one batch, since a
batch costs as much as hundreds of its events.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import accumulate, repeat
from typing import Any

import msgspec

from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Batch
from streamlin.monitor.messages import HttpError, Response, unavailable
from streamlin.monitor.status import Served, Status
from streamlin.settings.audit import MAX_EXPLAINED_FEATURES, NO_AUDIT, AuditOptions

MAX_QUEUED = 250
MAX_EVENTS = 10_000
MAX_SINGLE_BYTES, MAX_SHARED_BYTES = 16 << 10, 1 << 20
"""Of an event that the event loop answers itself, and of the requests that share a batch."""
WORKERS = 4
"""Few, since a body takes many times its size to decode."""
TURN_SECONDS = 0.01
"""The event loop waits so long for the pipeline. Each change of thread would wait for the GIL."""
BLOCKING_SECONDS = 0.003
"""The event loop stands still so long for a worker. Running beside it, the two threads would
pass the GIL back and forth at every kernel."""


_encode = msgspec.json.Encoder().encode


class Answer(msgspec.Struct, gc=False):
    id: str | None
    prediction: int | str | None
    probability: float | None
    score: float | None
    model: str
    model_version: int
    probabilities: Any = msgspec.UNSET
    explanation: Any = msgspec.UNSET


class Predictions:
    """Used only on the server's event loop. The pipeline is called on worker threads."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._workers = ThreadPoolExecutor(WORKERS, "predict")
        self._waiting: deque[tuple[bytes, asyncio.Future[Response | None]]] = deque()
        self._sharing: asyncio.Task[None] | None = None
        self._counting: Future[None] | None = None
        self._slow_call: Future[Any] | None = None
        self._queued = 0

    def answer(self, query: dict[str, str], body: bytes) -> Response | Awaitable[Response]:
        status = self._status
        audit = _audit(query, status.audit) if query else status.audit
        is_usual = audit == status.audit
        if is_usual and (responses := self._answer_singly(self._served(), [body], 0)):
            return responses[0]
        if self._queued >= MAX_QUEUED:
            raise unavailable("too many requests are waiting")
        self._queued += 1
        return self._answer_later(body, audit, is_usual and body[:1] in (b"{", b"["))

    async def _answer_later(self, body: bytes, audit: AuditOptions, may_share: bool) -> Response:
        loop = asyncio.get_running_loop()
        try:
            if may_share:
                self._waiting.append((body, shared := loop.create_future()))
                self._sharing = self._sharing or loop.create_task(self._share_calls())
                if response := await shared:
                    return response
            return await _result(self._on_a_worker(self._answer_alone, body, audit))
        finally:
            self._queued -= 1

    async def _share_calls(self) -> None:
        """A request that gets no response here is tried alone, which names its fault."""
        while self._waiting:
            await asyncio.sleep(0)  # Requests that have arrived meanwhile join the queue.
            sizes = accumulate(len(body) for body, _ in self._waiting)
            count = max(sum(size <= MAX_SHARED_BYTES for size in sizes), 1)
            waiting, responses = [self._waiting.popleft() for _ in range(count)], {}
            with contextlib.suppress(Exception):
                bodies = [body for body, _ in waiting]
                responses = self._answer_singly(self._served(), bodies, TURN_SECONDS)
                if left := {at: body for at, body in enumerate(bodies) if at not in responses}:
                    responses |= await _result(self._on_a_worker(self._answer_all, left))
            for position, (_, shared) in enumerate(waiting):
                if not shared.cancelled():
                    shared.set_result(responses.get(position))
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
    ) -> dict[int, Response]:
        """By position, for the events that need no batch."""
        status, responses = self._status, {}
        singles = {
            at: body
            for at, body in enumerate(bodies)
            if body[:1] == b"{" and len(body) <= MAX_SINGLE_BYTES
        }
        if not (singles and status.audit == NO_AUDIT and (held_out := status.held_out)):
            return {}
        for at, answer in served.pipeline.answer_singly(singles, held_out, seconds).items():
            if served.version is not None:
                answer["model_version"] = served.version
            responses[at] = Response(_encode(answer))
        status.count("http_predictions", len(responses))
        if held_out.is_behind and (self._counting is None or self._counting.done()):
            self._counting = self._on_a_worker(held_out.catch_up)
        return responses

    def _answer_all(self, bodies: dict[int, bytes]) -> dict[int, Response]:
        """By position, for those that are strictly valid JSON."""
        (served := self._served()).pipeline.expect_single_events()
        from streamlin.decode.json_text import items_of
        from streamlin.decode.slices import decoded  # Not above: probes answer before numba loads.

        events: list[bytes] = []
        places, answers = {}, []
        for at, body in bodies.items():
            with contextlib.suppress(ValueError, RecursionError):
                text = body.decode()
                own = items_of(text if text[0] == "[" else f"[{text}]")
                if len(own) <= (MAX_EVENTS if text[0] == "[" else 1):
                    places[at] = slice(len(events), len(events) + len(own))
                    events += own
        decode, every = served.pipeline.decoder.records, slice(0, len(events))
        for rows, batch in decoded(lambda rows: decode(events[rows]), every) if events else ():
            answers += self._score(served, batch, rows.stop - rows.start, self._status.audit)
        return {
            at: self._response(answers[own], bodies[at][:1] == b"[") for at, own in places.items()
        }

    def _answer_alone(self, body: bytes, audit: AuditOptions) -> Response:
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
        return self._response(self._score(served, batch, count, audit) if count else [], is_list)

    def _response(self, answers: list[Answer | str], is_list: bool) -> Response:
        """All events or none, so that an answer's place in the list always names its event."""
        for at, answer in enumerate(answers):
            if isinstance(answer, str):
                return HttpError(422, f"event {at}: {answer}").response(is_for_a_person=False)
        self._status.count("http_predictions", len(answers))
        return Response(_encode(answers if is_list else answers[0]))

    def _served(self) -> Served:
        if (served := self._status.served) is None:
            raise unavailable("there is no model yet")
        return served

    def _score(
        self, served: Served, batch: Batch, count: int, audit: AuditOptions
    ) -> list[Answer | str]:
        """For each of the batch's `count` positions: its answer, or why it has none."""
        pipeline, held_out = served.pipeline, self._status.held_out
        result = pipeline.predict(batch, served_only=True, held_out=held_out, audit=audit)
        answers: list[Answer | str] = ["it has no features"] * count
        if len(result.rows):
            columns = result.table().drop_columns("label").to_pydict() | result.audit_values()
            columns["model"] = repeat(result.served)
            if served.version is not None:  # A model in format 1 has it only in Kafka's key.
                columns["model_version"] = repeat(served.version)
            fields = (columns.get(name, repeat(msgspec.UNSET)) for name in Answer.__struct_fields__)
            positions = batch.positions[result.rows].tolist()
            for at, answer in zip(positions, map(Answer, *fields), strict=True):
                answers[at] = answer
        for rejection in result.rejections:
            answers[rejection.position] = rejection.detail
        return answers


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
