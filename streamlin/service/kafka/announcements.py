"""What the learner tells others once a checkpoint is durable: its offsets, and its model."""

import logging
import time
from collections.abc import Callable, Sequence

from streamlin.connectors.kafka.client import Positions
from streamlin.connectors.kafka.models import TOPIC_CONFIG, Published, Publisher
from streamlin.connectors.kafka.records import PartitionId
from streamlin.connectors.kafka.sender import Sender
from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.service.kafka.entity_topic import EntitySender
from streamlin.service.kafka.health import RivalWarning
from streamlin.service.kafka.offsets import Progress
from streamlin.service.kafka.startup import Service
from streamlin.state.checkpoint import dumps

log = logging.getLogger(__name__)

REPUBLISH_SECONDS = 3600.0
"""So that a topic's retention never removes the only model."""


class Announcer:
    """For one thread at a time."""

    def __init__(self, service: Service, model_topic: str | None) -> None:
        self._cluster, self._status = service.cluster, service.status
        self.publisher: Publisher | None = None
        if model_topic:
            sender = Sender(service.cluster, model_topic, TOPIC_CONFIG)
            self.publisher = Publisher(service.cluster, service.stack.enter_context(sender))
            self._entities = EntitySender(service, model_topic)
        self._group = service.stream.group or f"streamlin-{service.subscription.topics[0]}"
        self._rivals = RivalWarning(service.status, str(model_topic))
        self._published = Published(0, 0.0, b"")
        self._reported: Positions = {}
        self._has_warned = False

    def prepared(
        self,
        pipeline: Pipeline,
        progress: Progress,
        read: Sequence[PartitionId],
        is_trusted: bool = True,
    ) -> Callable[[], None]:
        """Takes what is new now, and gives the function that announces it.

        Replicas get no model that is not trusted.
        """
        saved = progress.positions
        model = self._new_model(pipeline, progress.learner) if is_trusted else None
        positions = {source.place: saved[source] for source in read if source in saved}
        send_entities = None
        if self.publisher and pipeline.entities:
            history, is_guarded = pipeline.entities.history, pipeline.settings.flat().get("guard")
            send_entities = self._entities.prepared(history, bool(is_guarded), bool(model))

        def announce() -> None:
            if self._status.ready:
                self._report(positions)
            if send_entities:
                send_entities()
            self._publish(model, progress.learner)

        return announce

    def _new_model(self, pipeline: Pipeline, learner: str) -> Published | None:
        if not self.publisher:
            return None
        version, now = pipeline.version, time.time()
        is_old = now - self._published.time > REPUBLISH_SECONDS
        if not version or (version == self._published.version and not is_old):
            return None
        return Published(version, now, dumps(pipeline), learner)

    def _report(self, positions: Positions) -> None:
        """For lag tools. Nothing is ever resumed from these offsets."""
        try:
            if positions and positions != self._reported:
                self._cluster.report(self._group, positions)
            self._reported, self._has_warned = positions, False
        except UserError as error:
            if not self._has_warned:
                log.warning("%s; only lag tools are affected", error)
            self._has_warned = True

    def _publish(self, model: Published | None, learner: str) -> None:
        if self.publisher and (model or self._status.ready):
            self._rivals.note(self.publisher.has_rival(learner))
            if model:
                self.publisher.publish(model)
                self._published = model._replace(data=b"")
