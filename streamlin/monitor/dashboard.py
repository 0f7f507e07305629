"""The dashboard's files, and the data that its script draws."""

import functools
import time
from importlib import resources
from typing import Any

import msgspec

from streamlin.monitor.history import Point
from streamlin.monitor.status import Status

STRONGEST_WEIGHTS = 12
DETAIL_TIME_SHARE = 0.01
PLOTLY = "plotly.js"
MEDIA_TYPES = {
    "page.css": "text/css",
    **dict.fromkeys((PLOTLY, "tables.js", "charts.js", "page.js"), "text/javascript"),
}


@functools.cache
def page_file(name: str) -> str:
    if name == PLOTLY:
        from plotly.offline import get_plotlyjs  # Slow to import, and many runs show no page.

        return get_plotlyjs()
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")


class Dashboard:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._details: dict[str, Any] = {}
        self._details_due = 0.0

    def data(self, history: list[Point]) -> bytes:
        reading = self._status.read()  # First, so that a snapshot never comes without details.
        self._refresh_details()
        return msgspec.json.encode(
            msgspec.structs.asdict(reading)
            | self._details
            | {"history": history, "rejections": self._status.latest_rejections()}
        )

    def _refresh_details(self) -> None:
        """These scan the weights and the window, so the slower they are the longer they last."""
        learner = self._status.learner
        if learner is None or time.monotonic() < self._details_due:
            return
        started = time.thread_time()
        self._details = {
            "curves": learner.pipeline.curves(self._status.idle_seconds),
            "weights": learner.pipeline.strongest(STRONGEST_WEIGHTS),
            "model_names": learner.pipeline.settings.run.model,
            "window": learner.pipeline.settings.scoring.window,
        }
        self._details_due = time.monotonic() + (time.thread_time() - started) / DETAIL_TIME_SHARE
