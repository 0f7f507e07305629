"""A packer: turns the records of its partitions into Arrow batches for the one learner."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from streamlin.connectors.kafka.sender import Sender
from streamlin.decode.decoder import Decoder
from streamlin.errors import UserError
from streamlin.events.batch import Rejection
from streamlin.events.labels import Labels
from streamlin.monitor.status import Status
from streamlin.service.kafka import packing
from streamlin.service.kafka.group_loop import GroupLoop
from streamlin.service.kafka.origins import KafkaBatch
from streamlin.service.kafka.outputs import ROOMY_TOPIC, Outputs
from streamlin.service.kafka.packing import DETAIL_CHARACTERS, Note
from streamlin.service.kafka.startup import Service
from streamlin.service.misread import MisreadCheck
from streamlin.settings.base import build
from streamlin.settings.events import EventOptions, MisreadOptions
from streamlin.settings.kafka import PackOptions

ORIGINAL_SHARE = 2
"""An original record is packed beside its row only if it takes under half of the room."""


class PackOutcome(NamedTuple):
    events: int
    rejected: int
    seconds: float


def pack(service: Service) -> PackOutcome:
    given, status, outputs = service.given, service.status, service.outputs
    options, events = build(PackOptions, given), build(EventOptions, given)
    max_rejected = build(MisreadOptions, given).max_rejected
    check = MisreadCheck(msgspec.structs.asdict(events), max_rejected, findings=status.findings)
    outputs.open(given)
    packer = Packer(outputs.sender(str(options.packed_topic), ROOMY_TOPIC), outputs, status, events)
    decoder = Decoder(events)
    decoder.objects([{"": 0}])  # Compile before the group waits for this member.
    # A record that the learner may reject travels along, key and all.
    subscription = service.subscription._replace(
        linger_seconds=options.linger_seconds, with_keys=True
    )
    loop = GroupLoop(service, subscription, check, lambda: decoder, packer.handle)
    started_at = time.perf_counter()
    loop.run()
    seconds, reading = time.perf_counter() - started_at, status.read()
    return PackOutcome(reading.counters["packed_events"], sum(reading.rejected.values()), seconds)


@dataclass
class Packer:
    sender: Sender
    outputs: Outputs
    status: Status
    options: EventOptions

    def __post_init__(self) -> None:
        self._labels = Labels(self.options, categorical=[self.options.label])

    def handle(self, part: KafkaBatch) -> list[Rejection]:
        # Only the learner can judge a label. In case it rejects one, the record goes along.
        notes = {
            doubt.position: self._note(part, doubt.position, None)
            for doubt in self._labels.encode(part.batch)[1]
        }
        notes |= {r.position: self._note(part, r.position, r) for r in part.batch.rejections}
        rejections = list(part.batch.rejections)
        self.outputs.reject(part, rejections)
        for value in packing.values(part, notes, self.options, self.sender.room_bytes):
            if isinstance(value, int):
                rejections.append(self._too_large(part, value))
            else:
                self._send(value)
        self.status.count("packed_events", len(part.origins) - len(rejections))
        return rejections

    def _note(self, part: KafkaBatch, position: int, rejection: Rejection | None) -> Note:
        fault = rejection and (rejection.reason, rejection.detail[:DETAIL_CHARACTERS])
        if fault and self.outputs.dead_letters:
            return Note(fault, None, is_sent=True)
        original = part.original(position)
        size_bytes = sum(map(len, filter(None, original or ())))
        return Note(
            fault, original if size_bytes < self.sender.room_bytes / ORIGINAL_SHARE else None
        )

    def _too_large(self, part: KafkaBatch, position: int) -> Rejection:
        advice = f"does not fit in a record of {self.sender.topic}: raise its max.message.bytes"
        rejection = Rejection(0, "too_large", f"the event {advice}")
        alone = replace(
            part,
            batch=packing.between(part.batch, 0, 0),
            origins=part.origins[position : position + 1],
            original=lambda _: part.original(position),
        )
        self.outputs.reject(alone, [rejection])
        notes = {0: self._note(alone, 0, rejection)}
        [value] = packing.values(alone, notes, self.options, self.sender.room_bytes)
        if isinstance(value, int):
            raise UserError(f"even an empty event {advice}")
        self._send(value)
        return rejection._replace(position=position)

    def _send(self, value: bytes) -> None:
        # The learner takes whatever lies below the highest offset that it has seen for a repeat.
        # So all goes to one partition, and a record leaves only once the one before has arrived.
        self.sender.verify()
        self.sender.send([value], partition=0)
