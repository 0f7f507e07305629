"""A replica: answers from the newest published model, and learns nothing."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from streamlin.connectors.kafka.models import Published, follow
from streamlin.decode.decoder import Decoder
from streamlin.events.batch import Rejection
from streamlin.features.entities.history import History
from streamlin.monitor.status import Served
from streamlin.service.kafka import entity_topic
from streamlin.service.kafka.group_loop import GroupLoop
from streamlin.service.kafka.health import RivalWarning
from streamlin.service.kafka.origins import KafkaBatch
from streamlin.service.kafka.startup import Service
from streamlin.service.misread import MisreadCheck
from streamlin.service.rehearsal import warm_up
from streamlin.settings.base import build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.kafka import AnswerOptions
from streamlin.state.checkpoint import loads

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.1


def serve(service: Service) -> None:
    answers, stop = build(AnswerOptions, service.given), service.stop
    pool = service.stack.enter_context(ThreadPoolExecutor(1))
    service.stack.callback(stop.set)
    following = pool.submit(_follow, service, str(answers.model_topic))
    following.add_done_callback(lambda _: stop.set())
    if service.subscription.topics:
        while not (service.status.served or stop.wait(WAIT_SECONDS)):
            pass
        if not stop.is_set():
            service.outputs.open(service.given)
            StreamScorer(service).run()
    following.result()


def _follow(service: Service, topic: str) -> None:
    """Swap in each new model."""
    status, rivals = service.status, RivalWarning(service.status, topic)
    history: History | None = None

    def use(model: Published) -> bool:
        nonlocal history
        try:
            pipeline = loads(model.data)
        except Exception as error:  # Its checksums may hold, and its content be anything.
            log.warning("passing over model version %d: %s", model.version, error)
            return False
        if pipeline.entities and not history:
            entity_topic.follow(service, topic, history := pipeline.entities.history)
        if pipeline.entities and history:
            pipeline.entities.history = history
        if not status.served:
            warm_up(pipeline.settings)
            log.info("serving model version %d", model.version)
        status.swap(pipeline, model.version, model.time)
        status.ready = True
        return True

    for news in follow(service.cluster, topic, service.stop, use):
        status.trouble("models", news.fault and f"no new model can come: {news.fault}")
        rivals.note(news.has_rivals)
        # If a stream is scored, its loop answers for the process's health.
        if status.ready and not service.subscription.topics:
            status.beat()


class StreamScorer:
    def __init__(self, service: Service) -> None:
        self._service, self._outputs = service, service.outputs
        self._take_newest()
        max_rejected = build(MisreadOptions, service.given).max_rejected
        settings = self._served.pipeline.settings.flat()
        self._check = MisreadCheck(
            settings, max_rejected, given=service.given, findings=service.status.findings
        )

    def run(self) -> None:
        service = self._service
        GroupLoop(service, service.subscription, self._check, self._take_newest, self._score).run()

    def _take_newest(self) -> Decoder:
        """The model for the next records, which are then decoded as it expects."""
        assert self._service.status.served
        self._served: Served = self._service.status.served
        return self._served.pipeline.decoder

    def _score(self, part: KafkaBatch) -> Sequence[Rejection]:
        held_out, audit = self._service.status.held_out, self._outputs.audit
        result = self._served.pipeline.predict(part.batch, held_out=held_out, audit=audit)
        self._check.see_scores(result, part.origins, self._served.pipeline)
        self._outputs.reject(part, result.rejections)
        self._outputs.answer(part, result, self._served.version)
        return result.rejections
