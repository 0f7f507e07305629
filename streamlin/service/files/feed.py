"""Several files as one stream of chunks, whose places also say which file they are in."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.inputs import Input
from streamlin.errors import UserError
from streamlin.settings.base import Given, build
from streamlin.settings.files import FileOptions
from streamlin.settings.pipeline import Settings

PLACES_PER_FILE = 1 << 40


def batch_events(settings: Settings) -> int:
    """The most to take at once. river's models are slow enough to hold up a stop, and a
    multiclass task works on a margin for every event and class."""
    if any(settings.model(name).river for name in settings.run.model):
        return 256
    return 8192 if settings.events.multiclass else 32_768


class Feed:
    def __init__(self, events: Sequence[Input], labels: Sequence[Input] = ()) -> None:
        self.inputs = [*events, *labels]
        self.label_indices = range(len(events), len(self.inputs))
        self.skipped = [0] * len(self.inputs)
        """For each file, the last place that is left out."""

    @classmethod
    def of(
        cls, events: Sequence[str], labels: Sequence[str], given: Given, settings: Settings
    ) -> "Feed":
        if [*events, *labels].count("-") > 1:
            raise UserError("standard input can be read only once")
        options = build(FileOptions, given)
        # The names of --columns are those of the events.
        label_options = msgspec.structs.replace(options, columns=())
        return cls(
            [Input(path, options, settings) for path in events],
            [Input(path, label_options, settings) for path in labels],
        )

    def chunks(self, indices: Sequence[int] | None = None) -> Iterator[Chunk]:
        """Of the files at these indices; by default, of all that hold events."""
        indices = indices or range(self.label_indices.start)
        for index in indices:
            self.inputs[index].bytes_read = 0
        for index in indices:
            skipped = self.skipped[index]
            for chunk in self.inputs[index].chunks():
                if chunk.end > skipped:
                    rest = chunk.after(skipped) if skipped else chunk
                    yield rest.shifted(index * PLACES_PER_FILE)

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
