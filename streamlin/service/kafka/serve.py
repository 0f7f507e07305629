"""A replica: answers from the newest published model, and learns nothing."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.models import follow
from streamlin.errors import UserError
from streamlin.events.batch import Rejection
from streamlin.monitor.status import Served, Status
from streamlin.service.kafka.outputs import Outlets
from streamlin.service.kafka.parts import Part
from streamlin.settings.events import EventOptions
from streamlin.state.checkpoint import loads

log = logging.getLogger(__name__)


@dataclass
class Replica:
    status: Status
    outlets: Outlets

    def follow(self, cluster: Cluster, topic: str, stop: threading.Event, beats: bool) -> None:
        """Swap in each new model. `beats`: no other loop answers for this process's health."""
        tried = None
        for model in follow(cluster, topic, stop):
            if model and model is not tried:
                tried = model
                try:
                    pipeline = loads(model.data)
                except UserError as error:
                    log.warning("passing over model version %d: %s", model.version, error)
                    continue
                if not self.status.served:
                    pipeline.warm_up()
                    log.info("serving model version %d", model.version)
                self.status.swap(pipeline, model.version, model.time)
                self.status.ready = True
            if beats and self.status.ready:
                self.status.beat()

    def options(self) -> EventOptions:
        """Takes the newest model for the next records, which are then decoded as it expects."""
        assert self.status.served
        self._served: Served = self.status.served
        return self._served.pipeline.settings.events

    def handle(self, part: Part) -> Sequence[Rejection]:
        result = self._served.pipeline.predict(part.batch)
        self.outlets.reject(part, result.rejections)
        self.outlets.answer(part, result, self._served.version)
        return result.rejections
