"""What a service sends for the events that it reads: predictions and dead letters."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from streamlin.connectors.kafka.client import Headers
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.sender import Sender
from streamlin.decode.arrow_stream import serialized
from streamlin.decode.registered import KEY_HEADER, VALUE_HEADER
from streamlin.decode.slices import halved
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Rejection
from streamlin.monitor.status import Status
from streamlin.native.arrow import is_valid, number_array, single_array, strings_of, text_of
from streamlin.service.kafka.health import report_wait
from streamlin.service.kafka.origins import WHOLE_RECORD, KafkaBatch, Origins
from streamlin.service.kafka.packing import DETAIL_CHARACTERS
from streamlin.service.rejections import RejectionLog
from streamlin.settings.audit import NO_AUDIT
from streamlin.settings.base import Given, build
from streamlin.settings.kafka import AnswerOptions, StreamOptions

if TYPE_CHECKING:
    from streamlin.pipeline import Result

ROOMY_TOPIC = {"max.message.bytes": str(8 << 20)}
"""For the topics that we create to hold users' records, plus headers or columns of our own."""
TEXT_SHARE = 32
"""An id or a class name may take one part in so many of a record. A prediction holds four such
texts, counting its key, and JSON may escape one byte as six."""
EXTRAS = ("probabilities", "explanation")
"""A prediction that these would make too large for its topic goes without them."""
SCHEMA_HEADERS = (KEY_HEADER, VALUE_HEADER)
"""Without these, a record that names its schema there could not be read again."""


class Prediction(msgspec.Struct, gc=False):
    id: str | None
    label: int | str | None
    prediction: int | str | None
    probability: float | None
    score: float | None
    model: str
    model_version: int
    topic: str
    partition: int
    offset: int
    probabilities: Any = msgspec.UNSET
    explanation: Any = msgspec.UNSET


class Outputs(contextlib.ExitStack):
    """Everything sent is only known to have arrived once `verify` returns."""

    def __init__(self, cluster: Cluster, status: Status) -> None:
        super().__init__()
        self._cluster, self._status = cluster, status
        self._log = RejectionLog(status)
        self._senders: list[Sender] = []
        self.predictions: Sender | None = None
        self.dead_letters: Sender | None = None
        self.audit = NO_AUDIT
        """What the results that are given to `answer` should carry."""

    def open(self, given: Given) -> None:
        if predictions_topic := build(AnswerOptions, given).predictions_topic:
            self.predictions = self.sender(predictions_topic, {})
            self.audit = self._status.audit
        if dead_letter_topic := build(StreamOptions, given).dead_letter_topic:
            self.dead_letters = self.sender(dead_letter_topic, ROOMY_TOPIC)

    def sender(self, topic: str, config: dict[str, str]) -> Sender:
        sender = self.enter_context(Sender(self._cluster, topic, config))
        sender.on_outage = lambda fault: report_wait(self._status, fault)
        self._senders.append(sender)
        return sender

    def verify(self) -> None:
        for sender in self._senders:
            sender.verify()

    def reject(self, part: KafkaBatch, rejections: Sequence[Rejection]) -> None:
        self._log.note(rejections, part.origins.place, lambda at: _quote(part, at))
        if not (sender := self.dead_letters):
            return
        for rejection in rejections:
            if original := part.original(rejection.position):
                headers = _headers(part, rejection)
                room = sender.room_bytes - sum(len(name) + len(text) for name, text in headers) - 64
                key, value = original
                if len(key or b"") + len(value or b"") > room:
                    # The headers still say where the whole record lies.
                    key, value = None, (value or b"")[:room]
                    headers.append(("streamlin.truncated", b"true"))
                sender.send([value], [key], headers)
                self._status.count("dead_letters", 1)

    def answer(self, part: KafkaBatch, result: "Result") -> None:
        """Send the served model's predictions, in the form in which the events came."""
        if self.predictions:
            for own in (own for own in result.by_served() if len(own.rows)):
                self._answer(self.predictions, part, own)

    def _answer(self, sender: Sender, part: KafkaBatch, result: "Result") -> None:
        positions = result.batch.positions[result.rows]
        origins, model = part.origins[positions], result.served
        most_bytes = sender.room_bytes // TEXT_SHARE
        table = _without_long_text(result.table(), most_bytes)
        if part.is_arrow and part.keys is None:
            _send_arrow(sender, table, origins, model, result.audit_arrays())
        else:
            if part.keys is None:
                keys = table["id"].cast(pa.binary()).to_pylist()
            else:
                keys = [k if k and len(k) <= most_bytes else None for k in part.keys[positions]]
            audit, room_bytes = result.audit_values(), sender.room_bytes - most_bytes
            sender.send(_as_json(table, origins, model, audit, room_bytes), keys)
        self._status.count("predictions_sent", len(origins))


def _quote(part: KafkaBatch, position: int) -> bytes | None:
    original = None if part.is_arrow else part.original(position)
    return original[1] if original else None


def _without_long_text(table: pa.Table, most_bytes: int) -> pa.Table:
    """Makes long text null. If the topic refused a prediction, every restart would fail on it."""
    for index, field in enumerate(table.schema):
        if field.type == pa.string():
            column = single_array(table[index])
            if (is_long := np.diff(text_of(column)[0]) > most_bytes).any():
                rows = number_array(np.arange(len(column)), is_valid(column) & ~is_long)
                table = table.set_column(index, field, column.take(rows))
    return table


def _headers(part: KafkaBatch, rejection: Rejection) -> Headers:
    origins, position = part.origins, rejection.position
    source, row = origins.sources[origins.indices[position]], origins.rows[position]
    headers = {
        "reason": rejection.reason,
        "detail": rejection.detail[:DETAIL_CHARACTERS],
        "topic": source.topic,
        "partition": source.partition,
        "offset": origins.offsets[position],
    } | ({} if row == WHOLE_RECORD else {"row": row})
    ours = [(f"streamlin.{name}", str(v).encode(errors="replace")) for name, v in headers.items()]
    theirs = dict(part.headers[position] or ()) if part.headers is not None else {}
    return ours + [(name, theirs[name][:64]) for name in SCHEMA_HEADERS if theirs.get(name)]


def _as_json(
    table: pa.Table, origins: Origins, model: str, audit: dict[str, list[Any]], most_bytes: int
) -> list[bytes]:
    topics, partitions, _ = np.array(origins.sources, object)[origins.indices].T.tolist()
    columns: list[list[Any]] = [
        *(table[name].to_pylist() for name in Prediction.__struct_fields__[:5]),
        *([model] * len(origins), audit["model_version"]),
        *(topics, partitions, origins.offsets.tolist()),
    ]
    extras = [audit.get(name, itertools.repeat(msgspec.UNSET)) for name in EXTRAS]
    # JSON holds no raw line break, so one call can encode them all.
    lines = msgspec.json.Encoder().encode_lines(map(Prediction, *columns, *extras))
    values = lines.split(b"\n")[:-1]
    if audit.keys() & EXTRAS:
        for row in [row for row, value in enumerate(values) if len(value) > most_bytes]:
            values[row] = msgspec.json.encode(Prediction(*(column[row] for column in columns)))
    return values


def _send_arrow(
    sender: Sender, table: pa.Table, origins: Origins, model: str, audit: dict[str, pa.Array]
) -> None:
    partitions = np.array([source.partition for source in origins.sources], np.int32)
    extras = {name: audit[name] for name in EXTRAS if name in audit}
    columns = {
        "model": _named([model], np.zeros(len(origins))),
        "model_version": audit["model_version"],
        "topic": _named([source.topic for source in origins.sources], origins.indices),
        "partition": number_array(partitions[origins.indices]),
        "offset": number_array(origins.offsets),
        "row": number_array(origins.rows, origins.rows != WHOLE_RECORD),
    }
    for name, column in (columns | extras).items():
        table = table.append_column(name, column)

    def encode(rows: slice) -> bytes:
        value = serialized(table[rows])
        if len(value) > sender.room_bytes and rows.stop - rows.start == 1:
            value = serialized(table[rows].drop_columns(list(extras)))
        if len(value) > sender.room_bytes:
            advice = f"no prediction fits in {sender.topic}: raise its max.message.bytes"
            raise BadRecord("too_large", advice)
        return value

    for _, value in halved(encode, slice(0, len(origins))):
        if isinstance(value, BadRecord):
            raise UserError(str(value))
        sender.send([value])


def _named(names: list[str], indices: np.ndarray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(number_array(indices.astype(np.int32)), strings_of(names))
