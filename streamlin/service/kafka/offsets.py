"""How far the learner has come in each partition. It is saved inside every checkpoint."""

from typing import Any, NamedTuple

from streamlin.connectors.kafka.records import PartitionId

KEY = "kafka"


class Mark(NamedTuple):
    """The first event not yet learned. `row` is 0 unless a record of many was cut in two."""

    offset: int
    row: int = 0


Marks = dict[PartitionId, Mark]


class Progress:
    """One set of marks serves direct and packed input, so a state can move between the two."""

    def __init__(self, sources: dict[str, Any]) -> None:
        self._sources = sources
        saved = sources.get(KEY, {})
        self.marks: Marks = {
            PartitionId(at["topic"], at["partition"], at["topic_id"]): Mark(at["offset"], at["row"])
            for at in saved.get("offsets", [])
        }
        self.skipped_offsets: int = saved.get("skipped_offsets", 0)
        self.latest_time: float | None = saved.get("latest_time")
        """Of the events seen. None if they came through packers, whose pace says nothing."""

    @property
    def offsets(self) -> dict[PartitionId, int]:
        return {source: mark.offset for source, mark in self.marks.items()}

    def sources(self) -> dict[str, Any]:
        """What a checkpoint holds: this progress beside that of other kinds of input."""
        return self._sources | {
            KEY: {
                "offsets": [source._asdict() | m._asdict() for source, m in self.marks.items()],
                "skipped_offsets": self.skipped_offsets,
                "latest_time": self.latest_time,
            }
        }
