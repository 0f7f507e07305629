"""Several files as one stream of chunks, whose places also say which file they are in."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.inputs import Input
from streamlin.settings.pipeline import Settings

PLACES_PER_FILE = 1 << 40


def batch_events(settings: Settings) -> int:
    """The most to take at once. river's models are slow enough to hold up a stop, and a
    multiclass task keeps a margin for every event and class."""
    if any(settings.model(name).river for name in settings.run.model):
        return 256
    return 2048 if settings.events.multiclass else 8192


class Feed:
    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = inputs
        self.skipped = [0] * len(inputs)
        """For each file, the last place that is left out."""

    def chunks(self) -> Iterator[Chunk]:
        for source in self.inputs:
            source.bytes_read = 0
        for index, (source, skipped) in enumerate(zip(self.inputs, self.skipped, strict=True)):
            for chunk in source.chunks():
                if chunk.end > skipped:
                    yield (chunk.after(skipped) if skipped else chunk).shifted(
                        index * PLACES_PER_FILE
                    )

    @property
    def input_names(self) -> list[str]:
        return [source.name for source in self.inputs]

    def input_indices(self, positions: np.ndarray) -> np.ndarray:
        return positions // PLACES_PER_FILE

    def place(self, position: int) -> str:
        index, place = divmod(position, PLACES_PER_FILE)
        return f"{self.inputs[index].name} {self.inputs[index].unit} {place}"

    @property
    def names(self) -> str:
        return self.inputs[0].name if len(self.inputs) == 1 else f"the {len(self.inputs)} files"

    @property
    def share_read(self) -> float | None:
        """None while a pipe's length is unknown."""
        if any(source.size is None for source in self.inputs):
            return None
        size = sum(source.size or 0 for source in self.inputs)
        return sum(source.bytes_read for source in self.inputs) / max(size, 1)
