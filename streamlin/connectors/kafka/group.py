"""Reads the share of some topics that a consumer group assigns, from the group's offsets."""

import logging

from streamlin.connectors.kafka.client import Consumer, Fetched, Offsets, Partition, Unavailable
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.reader import Subscription, TopicReader

log = logging.getLogger(__name__)


class GroupReader(TopicReader):
    """For one thread. After any change of assignment it starts again from what is committed.

    So whatever this member delivers follows on from records that some member has dealt with.
    """

    group: str

    def __init__(self, cluster: Cluster, subscription: Subscription, group: str) -> None:
        self.group = group
        self._assigned: list[Partition] | None = None
        self._committed: Offsets = {}
        self._has_reached_goals = False
        super().__init__(cluster, subscription, {})

    def _begin(self, consumer: Consumer) -> None:
        self._place(consumer, {})
        with self._cluster.explained(f"join group {self.group}"):
            consumer.join(self.subscription.topics, self._on_change)

    def _on_change(self, partitions: list[Partition]) -> None:
        self._assigned = partitions

    def _fetch(self, consumer: Consumer, timeout_seconds: float) -> list[Fetched]:
        fetched = super()._fetch(consumer, timeout_seconds)
        assigned, self._assigned = self._assigned, None
        if assigned is None:
            return fetched
        self._lanes = {}
        if assigned:
            self._current |= {p: s for p, s in self._describe().items() if p not in self._current}
            self._committed = self._ask_committed(assigned)
            self._place(consumer, {p: self._committed.get(p) for p in assigned})
            self._offsets |= {self._current[p]: lane.position for p, lane in self._lanes.items()}
            log.info("reading %s", ", ".join(map(str, sorted(assigned))))
        return []

    def _ask_committed(self, partitions: list[Partition]) -> Offsets:
        with self._cluster.admin(f"look up group {self.group}") as admin:
            return admin.committed(self.group, partitions)

    @property
    def has_read_its_share(self) -> bool:
        """Of the records up to the subscription's end, if it has one."""
        return self._goals is not None and all(
            self._offsets[self.sources[lane.source]] >= (lane.goal or 0)
            for lane in self._lanes.values()
        )

    def commit(self) -> None:
        """Commit all that was delivered. If that fails, it is delivered again to some member."""
        offsets = {p: self._offsets[self.sources[lane.source]] for p, lane in self._lanes.items()}
        try:
            if self._consumer and offsets and offsets != self._committed:
                with self._cluster.explained(f"commit for group {self.group}"):
                    if self._consumer.commit(offsets):
                        self._committed = offsets
            if self._goals is not None and self.has_read_its_share:
                # Another member may die before it finishes, and leave its share to this one.
                done = self._ask_committed(list(self._goals))
                self._has_reached_goals = all(done.get(p, -1) >= o for p, o in self._goals.items())
        except Unavailable as error:
            log.warning("%s", error)

    def _is_finished(self) -> bool:
        return self._has_reached_goals
