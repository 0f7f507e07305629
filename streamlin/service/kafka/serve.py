"""A replica: answers from the newest published model, and learns nothing."""

import logging
from collections.abc import Sequence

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
    if not service.subscription.topics:
        return _follow(service)
    service.on_a_thread(lambda: _follow(service), until=service.stop)
    while not service.status.served:
        if service.stop.wait(WAIT_SECONDS):
            return None
    return _score_stream(service, service.status.served)


def _follow(service: Service) -> None:
    """Swap in each new model, until a stop."""
    topic = str(build(AnswerOptions, service.given).model_topic)
    status, rivals = service.status, RivalWarning(service.status, topic)
    history: History | None = None

    def use(model: Published) -> bool:
        nonlocal history
        try:
            pipeline = loads(model.data, model.version)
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

    for news in follow(service.cluster, topic, use):
        status.trouble("models", news.fault and f"no new model can come: {news.fault}")
        rivals.note(news.has_rivals)
        # If a stream is scored, its loop answers for the process's health.
        if status.ready and not service.subscription.topics:
            status.beat()


def _score_stream(service: Service, served: Served) -> None:
    given, status, outputs = service.given, service.status, service.outputs
    outputs.open(given)
    settings, max_rejected = served.pipeline.settings, build(MisreadOptions, given).max_rejected
    check = MisreadCheck(settings.flat(), max_rejected, given=given, findings=status.findings)

    def take_newest() -> Decoder:
        """The model for the next records, which are then decoded as it expects."""
        nonlocal served
        served = status.served or served
        return served.pipeline.decoder

    def score(part: KafkaBatch) -> Sequence[Rejection]:
        result = served.pipeline.predict(part.batch, held_out=status.held_out, audit=outputs.audit)
        check.see_scores(result, part.origins, served.pipeline)
        outputs.reject(part, result.rejections)
        outputs.answer(part, result)
        return result.rejections

    GroupLoop(service, service.subscription, check, take_newest, score).run()
