"""Looks at a few records, beside the consumer that reads them all."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import zstandard

from streamlin.connectors.kafka.client import (
    END,
    FETCH_WAIT_SECONDS,
    START,
    Fetched,
    Offsets,
    Partition,
    Positions,
    ReadPlan,
    Unavailable,
)
from streamlin.connectors.kafka.cluster import Cluster

PEEK_RECORDS = 16
PEEK_SECONDS = 30.0
SAMPLE_BYTES = 512 << 10
USUAL_COMPRESSION = 32
"""Ordinary records compress less than this. Those that repeat their schema do far more."""
BACKLOG_RECORDS = 1000


@contextlib.contextmanager
def peeking(
    cluster: Cluster, ends: Positions
) -> Iterator[Callable[[Offsets], dict[Partition, Fetched]]]:
    """Gives a function that finds the first records from given offsets on, where there are any."""

    def peek(offsets: Offsets) -> dict[Partition, Fetched]:
        found: dict[Partition, Fetched] = {}
        deadline = time.monotonic() + PEEK_SECONDS
        with cluster.explained("read"):
            consumer.seek(offsets)
            while any(p not in found and consumer.position(p) < ends[p].offset for p in offsets):
                if time.monotonic() > deadline or cluster.stop.is_set():
                    raise Unavailable("the brokers send no records")
                for fetched in consumer.poll(FETCH_WAIT_SECONDS, PEEK_RECORDS):
                    found.setdefault(fetched.partition, fetched)
                    consumer.pause([fetched.partition])
        return found

    consumer = cluster.consumer(ReadPlan(len(ends), with_keys=True))
    try:
        yield peek
    finally:
        cluster.close(consumer)


def compress_well(values: np.ndarray) -> bool:
    """Whether such records, were they sent compressed, would unpack to many times their size."""
    sample = b""
    for value in values[:PEEK_RECORDS]:
        sample += (value or b"")[: SAMPLE_BYTES - len(sample)]
    # In a long batch, what counts is how much a record adds to those before it.
    whole, half = (len(zstandard.compress(sample[: len(sample) // n], 1)) for n in (1, 2))
    return len(sample) // 2 > USUAL_COMPRESSION * (whole - half + len(values[:PEEK_RECORDS]))


def any_compress_well(cluster: Cluster, offsets: Mapping[Partition, int]) -> bool:
    """Judges the newest records, and those at the offsets. True if there are none yet."""
    starts, ends = (cluster.offsets(offsets, time_ms) for time_ms in (START, END))
    spans = {p: (starts[p].offset, end) for p, (end, _) in ends.items() if starts[p].offset < end}
    if not spans:
        return True
    oldest = {p: max(start, offsets[p]) for p, (start, _) in spans.items()}
    oldest = {p: offset for p, offset in oldest.items() if offset + BACKLOG_RECORDS < spans[p][1]}
    newest = {p: max(start, end - PEEK_RECORDS) for p, (start, end) in spans.items()}
    with peeking(cluster, ends) as peek:
        samples = (fetched for at in (oldest, newest) if at for fetched in peek(at).values())
        return any(compress_well(fetched.values) for fetched in samples)
