"""Several files as one stream of chunks, whose positions also say which file they are in."""

import os
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.folders import files_in
from streamlin.connectors.files.inputs import Input
from streamlin.errors import UserError
from streamlin.names import folded
from streamlin.settings.base import Given, build
from streamlin.settings.files import FileOptions
from streamlin.settings.pipeline import Settings

POSITIONS_PER_FILE = 1 << 40


class Feed:
    def __init__(self, events: Sequence[Input], labels: Sequence[Input] = ()) -> None:
        self.inputs = [*events, *labels]
        self.label_indices = range(len(events), len(self.inputs))
        self.skipped = [0] * len(self.inputs)
        """For each file, the last position that is left out."""

    @classmethod
    def of(
        cls, events: Sequence[str], labels: Sequence[str], given: Given, settings: Settings
    ) -> "Feed":
        if [*events, *labels].count("-") > 1:
            raise UserError("standard input can be read only once")

        def inputs(paths: Sequence[str], options: FileOptions) -> list[Input]:
            return [
                Input(file, options, settings, partition=partition)
                for path in paths
                for file, partition in (files_in(path) if os.path.isdir(path) else [(path, {})])
            ]

        options = build(FileOptions, given)
        # The names of --columns are those of the events.
        label_options = msgspec.structs.replace(options, columns=())
        return cls(inputs(events, options), inputs(labels, label_options))

    def declared_categories(self, settings: Settings) -> list[str]:
        """Those of the first file."""
        declared, events = self.inputs[0].declared_categories(), settings.events
        roles = {folded(role) for role in (events.label, events.id, events.time) if role}
        return [name for name in declared if folded(name) not in roles]

    def chunks(self, indices: Sequence[int] | None = None) -> Iterator[Chunk]:
        """Of the files at these indices; by default, of all that hold events."""
        indices = indices or range(self.label_indices.start)
        for index in indices:
            self.inputs[index].bytes_read = 0
        for index in indices:
            skipped = self.skipped[index]
            for chunk in self.inputs[index].chunks():
                if chunk.end > skipped:
                    rest = chunk.split(skipped)[1] if skipped else chunk
                    yield rest.shifted(index * POSITIONS_PER_FILE)

    @property
    def input_names(self) -> list[str]:
        return [source.name for source in self.inputs]

    def input_indices(self, positions: np.ndarray) -> np.ndarray:
        return positions // POSITIONS_PER_FILE

    def place(self, position: int) -> str:
        index, number = divmod(position, POSITIONS_PER_FILE)
        return f"{self.inputs[index].name} {self.inputs[index].unit} {number}"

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
