"""The learner: runs its loop, and starts it again after each rollback."""

import functools
import logging
import time
from typing import Any, NamedTuple

import msgspec

from streamlin.connectors.kafka.client import START, UNKNOWN_TOPIC_ID
from streamlin.connectors.kafka.reader import TopicReader
from streamlin.connectors.kafka.truncation import truncations
from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.scoring.snapshot import Snapshot
from streamlin.service.kafka.announcements import Announcer
from streamlin.service.kafka.learner_loop import LearnerLoop
from streamlin.service.kafka.offsets import Progress
from streamlin.service.kafka.startup import Service
from streamlin.settings.base import build
from streamlin.settings.kafka import AnswerOptions
from streamlin.settings.state import StateOptions
from streamlin.state.checkpoint import dumps
from streamlin.state.requests import Inbox
from streamlin.state.store import Sources, Store

log = logging.getLogger(__name__)

DEFAULT_STATE = "streamlin-state"


class LearnOutcome(NamedTuple):
    pipeline: Pipeline
    this_run: Snapshot
    seconds: float
    skipped_offsets: int


def learn(service: Service) -> LearnOutcome:
    given, stack, subscription = service.given, service.stack, service.subscription
    state, goals, seconds = build(StateOptions, given), None, 0.0
    # Closed after the store, whose last write may still publish.
    announcer = Announcer(service, build(AnswerOptions, given).model_topic)
    store = stack.enter_context(Store(state.state or DEFAULT_STATE, state))
    inbox = stack.enter_context(Inbox(store))
    service.outputs.open(given)
    runs: list[Snapshot] = []
    while True:
        loop = LearnerLoop(service, store, announcer, given)
        with TopicReader(service.cluster, subscription, loop.progress.positions, goals) as reader:
            events = loop.pipeline.snapshot(brief=True).events
            log.info("reading %s, after %d events", " and ".join(subscription.topics), events)
            started_at = time.perf_counter()
            is_over = loop.run(reader, inbox.has_request)
            seconds, goals = seconds + time.perf_counter() - started_at, reader.goals
        runs.append(loop.pipeline.snapshot(this_run=True))
        if is_over:
            return LearnOutcome(loop.pipeline, _total(runs), seconds, loop.progress.skipped_offsets)
        given = inbox.serve(given, functools.partial(_check, service, announcer, loop.progress))


def _total(runs: list[Snapshot]) -> Snapshot:
    """Of the loops between rollbacks. Their counts add up, and their scores do not."""
    if len(runs) == 1:
        return runs[0]
    total: dict[str, Any] = {"models": {}, "compared": {}, "baselines": {}}
    for name in ("events", "labelled", "drifts"):
        total[name] = sum(getattr(run, name) for run in runs)
    for name in ("kinds", "rejected", "joins"):
        counts = [getattr(run, name) for run in runs]
        total[name] = {key: sum(one[key] for one in counts) for key in counts[0]}
    return msgspec.structs.replace(runs[-1], **total)


def _check(
    service: Service, announcer: Announcer, present: Progress, pipeline: Pipeline, sources: Sources
) -> None:
    """Raises if the loop could not go on from this state."""
    pipeline.prepare(pipeline.decoder.objects([]))
    if announcer.publisher:
        dumps(pipeline)
    if Progress(sources).positions != present.positions:
        _check_rewind(service, present, sources)


def _check_rewind(service: Service, present: Progress, sources: Sources) -> None:
    """Raises unless the brokers still hold all that would be read again."""
    cluster, advice = service.cluster, "roll back without it"
    topics, reached = cluster.topics(service.subscription.topics), present.positions
    wanted = {}
    for source, position in Progress(sources).positions.items():
        if source.topic in topics and position != reached.get(source):
            if len({source.topic_id, topics[source.topic].id} - {UNKNOWN_TOPIC_ID}) > 1:
                raise UserError(f"--rewind needs {source.place} before it was recreated: {advice}")
            wanted[source.place] = position
    for partition, (start, _) in cluster.offsets(wanted, START).items():
        if (offset := wanted[partition].offset) < start:
            gone = f"offsets {offset} to {start - 1} of {partition}, which have been deleted"
            raise UserError(f"--rewind needs {gone}: {advice}")
    if lost := truncations(cluster, wanted):
        raise UserError(f"--rewind needs records that {min(lost)} has lost: {advice}")
