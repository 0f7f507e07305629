"""The loop of a stateless member of a consumer group, as `pack` and `serve` are."""

import time
from collections.abc import Callable, Sequence

from streamlin.connectors.kafka.group import GroupReader
from streamlin.connectors.kafka.reader import Delivery
from streamlin.connectors.kafka.starts import Subscription
from streamlin.decode.decoder import Decoder
from streamlin.events.batch import Rejection
from streamlin.service.kafka.health import report, report_doubt
from streamlin.service.kafka.intake import Intake
from streamlin.service.kafka.origins import KafkaBatch
from streamlin.service.kafka.startup import Service
from streamlin.service.misread import MisreadCheck

COMMIT_SECONDS = 1.0


class GroupLoop:
    def __init__(
        self,
        service: Service,
        subscription: Subscription,
        check: MisreadCheck,
        decoder: Callable[[], Decoder],
        handle: Callable[[KafkaBatch], Sequence[Rejection]],
    ) -> None:
        """`handle` sends what a part gives, and returns what it rejected."""
        self._service, self._status, self._check = service, service.status, check
        self._decoder, self._handle = decoder, handle
        reader = GroupReader(service.cluster, subscription, str(service.stream.group))
        self._reader = service.stack.enter_context(reader)
        self._held: list[KafkaBatch] = []

    def run(self) -> None:
        due_at = time.monotonic() + COMMIT_SECONDS
        for delivery in self._reader.deliveries():
            if not self._take(delivery):
                return
            is_final = self._reader.has_read_its_share
            if (is_final or time.monotonic() >= due_at) and self._send(is_final):
                self._commit()
                due_at = time.monotonic() + COMMIT_SECONDS
        self._send(is_final=True)
        self._commit()

    def _take(self, delivery: Delivery) -> bool:
        """False if stopped while waiting for the registry. A commit would then skip records."""
        intake = Intake(self._decoder(), self._reader, None, self._service.codecs)
        for taken in intake.take(delivery):
            report(self._status, delivery, taken)
            if taken.is_waiting and self._service.stop.is_set():
                return False
            for part in taken.parts:
                form = part.table_rows, part.is_packed
                self._check.see(part.batch, part.batch.rejections, part.origins, *form)
            self._held += taken.parts
            self._send(is_final=False)
        return True

    def _send(self, is_final: bool) -> bool:
        """Hold back what may be misread: the learner would drop a later, right copy as a repeat."""
        has_read_all = is_final and self._reader.has_read_its_share
        is_sound = self._check.allows_commit(is_final, has_read_all)
        report_doubt(self._status, not is_sound)
        if is_sound:
            for part in self._held:
                self._status.count_rejected([rejection.reason for rejection in self._handle(part)])
            self._held.clear()
        return is_sound

    def _commit(self) -> None:
        self._service.outputs.verify()
        self._reader.commit()
