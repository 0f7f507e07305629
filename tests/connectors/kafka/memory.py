"""An adapter that keeps its topics in memory, and is as awkward as a client may be."""

import bisect
import copy
import random
from collections import defaultdict

import numpy as np

from streamlin.connectors.kafka.client import START, Fetched, Position, Refused, Topic, Unavailable
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.settings.kafka import BrokerOptions


class Memory:
    """Plays all three clients. `logs` has a timestamp for each offset; None is a marker.

    `elections` has the offsets at which each partition's later epochs begin.
    """

    UNPACKS_WHOLE_FETCHES = False

    def __init__(self, logs, seed=0, fault_rate=0.0):
        self.logs, self.chance, self.fault_rate = logs, random.Random(seed), fault_rate
        self.consumers, self.stalled, self.elections = 0, set(), defaultdict(list)
        self.positions, self.paused, self.value_bytes = {}, set(), 50_000
        self.queued, self.most_queued, self.failure, self.is_down = 0, 0, None, False
        self.cluster = Cluster(BrokerOptions(brokers="memory:1"))
        self.cluster.adapter = self

    def Admin(self, access):
        return self

    def Consumer(self, access, demand):
        if demand.with_keys:  # It only peeks, beside the one that reads.
            return copy.copy(self)
        if self.consumers:
            self.stalled = set()
        self.consumers += 1
        return self

    def Producer(self, access, topic, limit_bytes):
        return self

    def _may_fail(self):
        if self.consumers and self.chance.random() < self.fault_rate:
            raise Unavailable("a passing fault")

    def describe(self, topics):
        sizes = defaultdict(int)
        for partition in self.logs:
            sizes[partition.topic] += 1
        return {name: Topic(name, sizes[name]) for name in topics}

    def config(self, topic):
        return {}

    def offsets(self, partitions, time_ms):
        if time_ms == START:
            return dict.fromkeys(partitions, Position(0))
        return {p: Position(len(self.logs[p]), len(self.elections[p])) for p in partitions}

    def seek(self, offsets):
        self.positions, self.paused = dict(offsets), set()

    def pause(self, partitions):
        self.paused |= set(partitions)

    def resume(self, partitions):
        self.paused -= set(partitions)

    def poll(self, timeout_seconds, most_records):
        """Favours the first partition, as a client that drains one at a time does."""
        awake = [p for p in self.positions if p not in self.paused | self.stalled]
        if not awake:
            return []
        partition = self.chance.choice(awake + awake[:1] * 5)
        log, start = self.logs[partition], self.positions[partition]
        epoch = bisect.bisect(self.elections[partition], start)
        end = [*self.elections[partition], len(log)][epoch]
        count = min(self.chance.randrange(60), most_records)
        self.positions[partition] = stop = min(end, start + count)
        self._may_fail()
        offsets = [offset for offset in range(start, stop) if log[offset] is not None]
        times = np.array([log[offset] for offset in offsets])
        values = np.array([b"v" * self.value_bytes] * len(offsets), object)
        return [Fetched(partition, epoch, np.array(offsets), times, values)] if offsets else []

    def position(self, partition):
        return self.positions[partition]

    def send(self, keys, values, headers, partition):
        self.queued += len(values)
        self.most_queued = max(self.most_queued, self.queued)

    def wait(self, timeout_seconds):
        if self.failure:
            raise Refused(self.failure)
        self.queued *= self.is_down
        return not self.queued

    def close(self):
        pass
