"""Checkpoints of a replay: the model, with how far its files and its predictions have got."""

import os
import time
from typing import IO, Any

from streamlin.connectors.files.positions import Positions
from streamlin.monitor.status import Status
from streamlin.pipeline import Pipeline
from streamlin.service.files.feed import PLACES_PER_FILE, Feed
from streamlin.state.store import Store


class Bookmark:
    """Makes the feed skip what the state has learned."""

    def __init__(
        self, store: Store, pipeline: Pipeline, sources: dict[str, Any], feed: Feed, seconds: float
    ) -> None:
        self._store, self._pipeline, self._sources, self._feed = store, pipeline, sources, feed
        self._saved = sources.get("files", {})
        self._known = Positions(self._saved.get("positions", []), pipeline.settings.events.label)
        self._positions = [self._known.of(source) for source in feed.inputs]
        feed.skipped = [position.done for position in self._positions]
        self._seconds, self._saved_at = seconds, time.monotonic()
        self._moved = False

    def kept_bytes(self, path: str) -> int:
        """How much of this predictions file belongs to the rows that are skipped."""
        same = self._saved.get("predictions") == os.path.realpath(path)
        return self._saved["predictions_bytes"] if same and any(self._feed.skipped) else 0

    def reach(self, position: int) -> None:
        self._moved = True
        index, place = divmod(position, PLACES_PER_FILE)
        self._positions[index].done = max(self._positions[index].done, place)
        self._positions[index].unit = self._feed.inputs[index].unit

    @property
    def due(self) -> bool:
        waited = time.monotonic() - self._saved_at >= self._seconds
        return self._moved and waited and not self._store.busy

    def save(self, predictions: IO[bytes] | None, status: Status, finished: bool) -> None:
        for position in self._positions:
            position.finished = finished
        files: dict[str, Any] = {"positions": self._known.saved()}
        if predictions and os.path.isfile(predictions.name):
            os.fsync(predictions.fileno())
            files["predictions"] = os.path.realpath(predictions.name)
            files["predictions_bytes"] = predictions.tell()
        self._store.save(self._pipeline, self._sources | {"files": files}, status.checkpointed)
        self._saved_at, self._moved = time.monotonic(), False
