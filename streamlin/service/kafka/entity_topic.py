"""Carries the past of the entities from the learner to replicas, on a topic beside the models'."""

import logging
import threading
from collections.abc import Callable, Iterable

from streamlin.connectors.kafka.reader import TopicReader
from streamlin.connectors.kafka.sender import Sender
from streamlin.connectors.kafka.starts import Subscription
from streamlin.features.entities.history import History
from streamlin.features.entities.table import ACTIVITY, LABELS
from streamlin.features.entities.updates import Update, Updates, apply, encoded
from streamlin.service.kafka.startup import Service

log = logging.getLogger(__name__)

TOPIC_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(1 << 27),
    "segment.ms": str(86_400_000),
}
"""Only closed segments are compacted."""
SEND_SECONDS = 0.25


def topic_of(model_topic: str) -> str:
    return f"{model_topic}-entities"


class EntitySender:
    """Sends changes as they happen. They need not be durable: a new start sends every row."""

    def __init__(self, service: Service, model_topic: str) -> None:
        self._service, self._topic = service, topic_of(model_topic)
        self._lock = threading.RLock()
        self._sender: Sender | None = None
        self._history: History | None = None
        self._updates: dict[int, Updates] = {}
        self._is_guarded = False
        self._closing = threading.Event()
        service.on_a_thread(self._keep_sending, until=self._closing)

    def prepared(self, history: History, is_guarded: bool, has_model: bool) -> Callable[[], None]:
        """Gives the function that sends all that must precede a checkpoint's model.

        Under --guard, labels may yet prove bad, so what they changed is sent only with a model.
        """
        if history is not self._history:
            with self._lock:
                self._history, self._is_guarded = history, is_guarded
                self._updates = {kind: Updates(history, kind) for kind in (ACTIVITY, LABELS)}
        labels, held = self._updates[LABELS], list[list[Update]]()
        while is_guarded and has_model and (labels.is_in_first_round or not held):
            held.append(list(labels.take()))
        return lambda: self._send_changes(*held)

    def _keep_sending(self) -> None:
        try:
            while not self._closing.wait(SEND_SECONDS) or self._owes_rows():
                self._send_changes()
        finally:
            if self._sender:
                self._sender.__exit__()

    def _owes_rows(self) -> bool:
        """A run that ends by itself leaves the whole table in the topic."""
        is_unsent = any(updates.is_in_first_round for updates in self._live_updates())
        return is_unsent and not self._service.stop.is_set()

    def _live_updates(self) -> list[Updates]:
        return [
            one for kind, one in self._updates.items() if not self._is_guarded or kind != LABELS
        ]

    def _send_changes(self, *held: Iterable[Update]) -> None:
        with self._lock:
            if not self._history:
                return
            cluster = self._service.cluster
            sender = self._sender = self._sender or Sender(cluster, self._topic, TOPIC_CONFIG)
            for updates in (*(live.take() for live in self._live_updates()), *held):
                for key, value in (encoded(self._history, update) for update in updates):
                    sender.send([value], [key], [], 0)
            sender.verify()


def follow(service: Service, model_topic: str, history: History) -> None:
    """Keep the history up to date from now on. Return once it is, or the service stops."""
    subscription = Subscription([topic_of(model_topic)], skip_gaps=True)
    is_current = threading.Event()

    def keep_reading() -> None:
        with TopicReader(service.cluster, subscription, {}) as reader:
            for delivery in reader.deliveries():
                for value in delivery.records.values:
                    try:
                        apply(history, value or b"")
                    except Exception as error:  # Its content may be anything.
                        log.warning("passing over a record of entities: %s", error)
                if delivery.is_caught_up:
                    is_current.set()

    service.on_a_thread(keep_reading, until=service.stop)
    while not (is_current.wait(SEND_SECONDS) or service.stop.is_set()):
        pass
