"""Checkpoints of a replay: the model, with how far its files and its predictions have got.

A file's *tail* is a last line without a line break, which may be finished or half written. It is
learned, but a checkpoint is taken just before it. If the line then grows, the next replay goes back
to that checkpoint.
"""

import os
import secrets
import time
from pathlib import Path
from typing import Any

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.positions import FilePositions
from streamlin.connectors.files.predictions import PredictionsFile
from streamlin.monitor.status import Status
from streamlin.pipeline import Pipeline
from streamlin.service.files.feed import POSITIONS_PER_FILE, Feed
from streamlin.state.folder import sync
from streamlin.state.store import Store


class Bookmark:
    """Saves how far each file has been learned, and makes the feed skip that much next time."""

    def __init__(
        self, store: Store, pipeline: Pipeline, sources: dict[str, Any], feed: Feed, seconds: float
    ) -> None:
        self.store, self._pipeline, self._sources, self._feed = store, pipeline, sources, feed
        self._saved = sources.get("files", {})
        self.known = FilePositions(self._saved.get("positions", []), pipeline.settings.events.label)
        self._positions = [self.known.of(source) for source in feed.inputs]
        feed.skipped = [position.done for position in self._positions]
        self._seconds, self._saved_at = seconds, time.monotonic()
        self._token = self._saved.get("token")
        """Tells the last checkpoint from all others, even after a rollback."""
        self._moved = self._is_at_tail = False
        self._since_tail: set[int] | None = None
        """If the last checkpoint was taken ahead of a tail: the files that have moved since."""

    def go_back(self) -> bool:
        """Undo the last checkpoint if it holds half a line, and all that it adds is read again."""
        added = set(self._saved.get("undoable", ()))
        if not (self.known.outgrown & added and added <= self.known.recognised):
            return False
        return self.store.go_back(
            lambda sources: sources.get("files", {}).get("token") == self._saved["token_before"]
        )

    def kept_bytes(self, path: str) -> int:
        """How much of this predictions file belongs to the rows that are skipped."""
        same = self._saved.get("predictions") == os.path.realpath(path)
        return self._saved["predictions_bytes"] if same and any(self._feed.skipped) else 0

    def reach(self, chunks: list[Chunk]) -> None:
        self._is_at_tail = any(chunk.tail for chunk in chunks)
        for chunk in chunks:
            if chunk.end:
                index, place = divmod(chunk.end, POSITIONS_PER_FILE)
                position, self._moved = self._positions[index], True
                position.done = max(position.done, place)
                position.unit = self._feed.inputs[index].unit
                position.tail = chunk.tail
                position.tail_line = chunk.last_line_start % POSITIONS_PER_FILE
                if self._since_tail is not None:
                    self._since_tail.add(position.checksum)

    @property
    def due(self) -> bool:
        waited = time.monotonic() - self._saved_at >= self._seconds
        is_due = (waited and not self.store.busy) or self.store.room.is_filling
        return self._moved and is_due and not self._is_at_tail

    def save(self, predictions: PredictionsFile | None, status: Status) -> None:
        self._since_tail = None
        self._write(predictions, status, finished=False)

    def save_ahead_of_tail(self, predictions: PredictionsFile | None, status: Status) -> None:
        """One checkpoint serves the tails of many small files."""
        if self._since_tail is None:
            self._write(predictions, status, finished=False)
            self._since_tail = set()

    def save_last(
        self, predictions: PredictionsFile | None, status: Status, finished: bool
    ) -> None:
        """Save nothing if nothing is new: that would push out the checkpoint before the tail."""
        is_same = self._token == self._saved.get("token") and not (self._moved or self.store.marks)
        if not (is_same and self._saved.get("undoable")):
            self._write(predictions, status, finished)

    def _write(self, predictions: PredictionsFile | None, status: Status, finished: bool) -> None:
        for position in self._positions:
            position.finished = finished
        token_before, self._token = self._token, secrets.token_hex(8)
        files: dict[str, Any] = {
            "positions": self.known.saved(),
            "token": self._token,
            "token_before": token_before,
            "undoable": sorted(self._since_tail or ()),
        }
        if predictions and os.path.isfile(predictions.file.name):
            sync(Path(predictions.file.name))
            files["predictions"] = os.path.realpath(predictions.file.name)
            files["predictions_bytes"] = predictions.file.tell()
        self.store.save(self._pipeline, self._sources | {"files": files}, status.checkpointed)
        self._saved_at, self._moved = time.monotonic(), False
