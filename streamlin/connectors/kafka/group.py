"""Reads the share of some topics that a consumer group assigns, from the group's offsets."""

import logging

from streamlin.connectors.kafka.client import Consumer, Fetched, Partition, Positions, Unavailable
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.reader import TopicReader
from streamlin.connectors.kafka.starts import Subscription

log = logging.getLogger(__name__)


class GroupReader(TopicReader):
    """For one thread. After any change of assignment it starts again from what is committed.

    So whatever this member delivers follows on from records that some member has dealt with.
    """

    group: str

    def __init__(self, cluster: Cluster, subscription: Subscription, group: str) -> None:
        self.group = group
        self._assigned: list[Partition] | None = None
        self._committed: Positions = {}
        self._has_reached_goals = False
        super().__init__(cluster, subscription, {})

    def _begin(self, consumer: Consumer) -> None:
        self._assign(consumer, [], {})
        with self._cluster.explained(f"join group {self.group}"):
            consumer.join(self.subscription.topics, self._on_change)

    def _on_change(self, partitions: list[Partition]) -> None:
        self._assigned = partitions

    def _fetch(self, consumer: Consumer, timeout_seconds: float) -> list[Fetched]:
        fetched = super()._fetch(consumer, timeout_seconds)
        assigned, self._assigned = self._assigned, None
        if assigned is None:
            return fetched
        self._queues = {}
        if assigned:
            self._current |= {p: s for p, s in self._describe().items() if p not in self._current}
            committed = self._ask_committed(consumer)
            chosen = self._starts.chosen(self._current, {p.topic for p in committed})
            # For every partition, or other members would take theirs for newly added ones.
            if chosen and not self._commit(consumer, chosen):
                raise Unavailable(f"group {self.group} changed while it chose where to start")
            self._committed = {p: at for p, at in (committed | chosen).items() if p in assigned}
            self._assign(consumer, assigned, self._committed)
            log.info("reading %s", ", ".join(map(str, sorted(assigned))))
        return []

    def _ask_committed(self, consumer: Consumer) -> Positions:
        action = f"look up group {self.group}"
        return self._cluster.ask(action, lambda: consumer.committed(self._current))

    def _commit(self, consumer: Consumer, positions: Positions) -> bool:
        action = f"commit for group {self.group}"
        return self._cluster.ask(action, lambda: consumer.commit(positions))

    @property
    def has_read_its_share(self) -> bool:
        """Of the records up to the subscription's end, if it has one."""
        return self.goals is not None and all(
            position.offset >= (self._queues[partition].goal or 0)
            for partition, position in self._share().items()
        )

    def _share(self) -> Positions:
        return {p: self._delivered[self._current[p].key_in(self._delivered)] for p in self._queues}

    def commit(self) -> None:
        """Commit all that was delivered. If that fails, it is delivered again to some member."""
        if not self._consumer:
            return
        try:
            share = self._share()
            if share and share != self._committed and self._commit(self._consumer, share):
                self._committed = share
            if self.goals is not None and self.has_read_its_share:
                # Another member may die before it finishes, and leave its share to this one.
                done = {p: at.offset for p, at in self._ask_committed(self._consumer).items()}
                self._has_reached_goals = all(done.get(p, -1) >= o for p, o in self.goals.items())
        except Unavailable as error:
            log.warning("%s", error)

    def _is_finished(self) -> bool:
        return self._has_reached_goals
