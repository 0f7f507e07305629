"""Where reading starts: at saved positions unless there is a gap, or else where --start says."""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from streamlin.connectors.kafka.client import (
    END,
    START,
    UNKNOWN_TOPIC_ID,
    Partition,
    Position,
    Positions,
)
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.records import PartitionId
from streamlin.connectors.kafka.truncation import truncations
from streamlin.errors import UserError

log = logging.getLogger(__name__)


class Subscription(NamedTuple):
    topics: Sequence[str]
    """Those of events, and then any of late labels."""
    labels_topic: str | None = None
    start_ms: int = START
    """A time, or `START` or `END`."""
    until_end: bool = False
    skip_gaps: bool = False
    linger_seconds: float = 0.0
    """How long the first record waits for more."""
    with_keys: bool = False
    with_headers: bool = False


class Starts:
    def __init__(self, cluster: Cluster, subscription: Subscription) -> None:
        self._cluster, self._subscription = cluster, subscription
        self._skipped = 0

    def chosen(self, partitions: Iterable[Partition], known_topics: Collection[str]) -> Positions:
        """By --start, for the topics never read. A known topic's new partition is read whole."""
        start_ms = self._subscription.start_ms
        new = [partition for partition in partitions if partition.topic not in known_topics]
        if start_ms == START or not new:
            return {}
        # The ends come first, or a record that arrived between the two answers would be missed.
        found = self._cluster.offsets(new, END)
        found |= self._cluster.offsets(new, start_ms) if start_ms != END else {}
        log.info("starting %s", ", ".join(f"{p} at offset {found[p].offset}" for p in new))
        return found

    def checked(self, partitions: Sequence[Partition], wanted: Positions) -> Positions:
        """The wanted positions, moved past any gap. A partition without one is read whole."""
        starts = self._cluster.offsets(partitions, START)
        positions = {p: wanted.get(p) or Position(starts[p].offset) for p in partitions}
        lost = truncations(self._cluster, {p: wanted[p] for p in partitions if p in wanted})
        for partition, (offset, epoch) in positions.items():
            if offset < (start := starts[partition].offset):
                self._skip(f"offsets {offset} to {start - 1} of {partition} were deleted unread")
                self._skipped += start - offset
            elif (cut := lost.get(partition)) is not None:
                self._skip(
                    f"{partition} has lost records, as after an unclean election: offsets {cut} "
                    f"to {offset - 1} were read, and now stand for other records"
                )
            positions[partition] = Position(max(lost.get(partition, offset), start), epoch)
        return positions

    def has_new_topic(self, current: Iterable[PartitionId], read: Iterable[PartitionId]) -> bool:
        """Whether a topic has replaced one that was read."""
        known = {(s.topic, s.topic_id) for s in read if s.topic_id != UNKNOWN_TOPIC_ID}
        present = {(s.topic, s.topic_id) for s in current if s.topic_id != UNKNOWN_TOPIC_ID}
        replaced = {name for name, _ in present - known} & {name for name, _ in known}
        for name in sorted(replaced):
            self._skip(
                f"topic {name} was recreated, or this is another cluster: the offsets that were "
                "read mean nothing in it, and any unread records are gone"
            )
        return bool(replaced)

    def _skip(self, gap: str) -> None:
        if not self._subscription.skip_gaps:
            raise UserError(f"{gap}; to carry on without them, give --skip-gaps")
        log.warning("%s; carrying on", gap)

    def take_skipped(self) -> int:
        """How many unread offsets were skipped since the last call."""
        skipped, self._skipped = self._skipped, 0
        return skipped
