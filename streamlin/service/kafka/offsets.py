"""How far the learner has come in each partition. It is saved inside every checkpoint."""

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamlin.connectors.kafka.client import UNKNOWN_EPOCH, Position
from streamlin.connectors.kafka.records import PartitionId, last_of_each
from streamlin.service.kafka.origins import WHOLE_RECORD, Origins
from streamlin.state.store import LASTING

KEY = "kafka"


class Mark(NamedTuple):
    """The first event not yet learned. `row` is 0 unless a record of many was cut in two."""

    offset: int
    row: int = 0
    epoch: int = UNKNOWN_EPOCH
    """The leader epoch of the event before."""


class Marks(dict[PartitionId, Mark]):
    """Packed events count under their first topic, so a state can switch to packers and back."""

    def is_new(self, origins: Origins, is_packed: bool) -> np.ndarray:
        """A packer may repeat any row. Otherwise only a record that was cut in two comes again."""
        if not is_packed and not any(mark.row for mark in self.values()):
            return np.ones(len(origins), bool)
        marks = np.array([self.get(s.key_in(self), Mark(0)) for s in origins.sources], np.int64)
        offsets, rows, epochs = marks.reshape(-1, 3)[origins.indices].T
        is_repeat = (origins.offsets == offsets) & (np.maximum(origins.rows, 0) < rows)
        if not is_packed:
            return ~is_repeat | ((origins.epochs > epochs) & (epochs != UNKNOWN_EPOCH))
        # A leader that has lost records uses their offsets again, so the epoch counts first.
        is_other_epoch = (origins.epochs != epochs) & (np.minimum(origins.epochs, epochs) >= 0)
        is_repeat |= origins.offsets < offsets
        return np.where(is_other_epoch, origins.epochs > epochs, ~is_repeat)

    def move_past(self, origins: Origins) -> dict[PartitionId, Mark]:
        """Mark these events as learned. Like `move_to`, it returns the marks that have moved."""
        moved = {}
        for index, at in last_of_each(origins.indices).items():
            offset, row, epoch = (
                int(c[at]) for c in (origins.offsets, origins.rows, origins.epochs)
            )
            after = (offset + 1, 0) if row == WHOLE_RECORD else (offset, row + 1)
            moved[origins.sources[index]] = Mark(*after, epoch)
        return self.take_over(moved)

    def move_to(self, positions: Mapping[PartitionId, Position]) -> dict[PartitionId, Mark]:
        moved = {}
        for source, (offset, epoch) in positions.items():
            if self.get(source.key_in(self), Mark(-1)).offset != offset:
                moved[source] = Mark(offset, 0, epoch)
        return self.take_over(moved)

    def take_over(self, moved: dict[PartitionId, Mark]) -> dict[PartitionId, Mark]:
        for source, mark in moved.items():
            self[source.key_in(self)] = mark
        return moved


class Progress:
    def __init__(self, sources: dict[str, Any]) -> None:
        self._sources = sources
        saved, lasting = sources.get(KEY, {}), sources.get(LASTING, {})
        self.marks = _read(saved.get("offsets", []))
        self._beginnings = _read(lasting.get("beginnings", []))
        """Where each partition was first read. A rewind may go back to before that."""
        places = {source.place for source in self.marks}
        self.marks |= {s: mark for s, mark in self._beginnings.items() if s.place not in places}
        self.skipped_offsets: int = saved.get("skipped_offsets", 0)
        self.is_direct: bool = saved.get("is_direct", saved.get("latest_time") is not None)
        """False if the last event came through a packer. Silence may then be a stalled packer."""
        self.is_named = "learner" in lasting
        self.learner: str = lasting.get("learner", secrets.token_hex(8))
        """A random name in each published model, by which a second learner is noticed."""

    @property
    def positions(self) -> dict[PartitionId, Position]:
        return {source: Position(mark.offset, mark.epoch) for source, mark in self.marks.items()}

    def note_beginnings(self, positions: Mapping[PartitionId, Position]) -> None:
        """Call before a delivery's marks are taken over. The first gives where reading starts."""
        for source, (offset, epoch) in positions.items():
            if source not in self.marks and all(s.place != source.place for s in self.marks):
                self._beginnings[source] = Mark(offset, 0, epoch)

    def sources(self) -> dict[str, Any]:
        """What a checkpoint holds: this progress beside that of other kinds of input."""
        return self._sources | {
            KEY: {
                "offsets": _written(self.marks),
                "skipped_offsets": self.skipped_offsets,
                "is_direct": self.is_direct,
            },
            LASTING: {"learner": self.learner, "beginnings": _written(self._beginnings)},
        }


def _read(saved: list[dict[str, Any]]) -> Marks:
    marks = Marks()
    for at in saved:
        source = PartitionId(at["topic"], at["partition"], at["topic_id"])
        marks[source] = Mark(at["offset"], at["row"], at.get("epoch", UNKNOWN_EPOCH))
    return marks


def _written(marks: Marks) -> list[dict[str, Any]]:
    return [source._asdict() | mark._asdict() for source, mark in marks.items()]
