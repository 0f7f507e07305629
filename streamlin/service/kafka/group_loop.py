"""The loop of a stateless member of a consumer group, as `pack` and `serve` are."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamlin.connectors.kafka.group import GroupReader
from streamlin.events.batch import Rejection
from streamlin.monitor.status import Status
from streamlin.service.kafka.guard import Guard
from streamlin.service.kafka.health import report
from streamlin.service.kafka.intake import Intake
from streamlin.service.kafka.outputs import Outlets
from streamlin.service.kafka.parts import Part
from streamlin.settings.events import EventOptions

COMMIT_SECONDS = 1.0


@dataclass
class Member:
    reader: GroupReader
    outlets: Outlets
    guard: Guard
    status: Status
    options: Callable[[], EventOptions]
    handle: Callable[[Part], Sequence[Rejection]]
    """Sends what a part gives, and returns what it rejected."""

    def __post_init__(self) -> None:
        self._held: list[Part] = []

    def run(self, stop: threading.Event) -> None:
        due_at = time.monotonic() + COMMIT_SECONDS
        for delivery in self.reader.deliveries(stop):
            taken = Intake(self.options(), self.reader, None).take(delivery)
            for part in taken.parts:
                self.guard.see(part, part.batch.rejections)
            self._held += taken.parts
            report(self.status, delivery, taken)
            is_final = self.reader.has_read_its_share
            if self._send(is_final) and (is_final or time.monotonic() >= due_at):
                self._commit()
                due_at = time.monotonic() + COMMIT_SECONDS
        self._send(is_final=True)
        self._commit()

    def _send(self, is_final: bool) -> bool:
        """The guard comes first: the learner would take a corrected copy for a repeat."""
        if not self.guard.allows_commit(is_final):
            return False
        for part in self._held:
            self.status.count_rejected([rejection.reason for rejection in self.handle(part)])
        self._held.clear()
        return True

    def _commit(self) -> None:
        self.outlets.verify()
        self.reader.commit()
