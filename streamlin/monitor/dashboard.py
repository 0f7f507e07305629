"""The dashboard's files, and the data that its scripts draw."""

import functools
import math
import re
import threading
import time
from importlib import resources
from typing import Any

import msgspec

from streamlin import native
from streamlin.join.status import DELAY_BOUNDS
from streamlin.monitor.history import SPANS, Point
from streamlin.monitor.sampler import Sampler
from streamlin.monitor.status import ChartMark, Learner, Status, excerpt
from streamlin.scoring.notices import FEW_POSITIVES
from streamlin.scoring.snapshot import FEWEST_OF_EACH_LABEL, Snapshot, best

STRONGEST, LEARNED_CURVES = 12, 6
RANKING_TIME_SHARE, MAX_REST_SECONDS = 0.01, 30
"""A large model's weights are ranked less often, so that it takes this share of the time."""
LINGER_SECONDS = 5
"""An open page asks again within this time."""
PLOTLY = "plotly.js"
LINKED_FILE = re.compile(r'<link rel="stylesheet" href="(.+?)">|<script src="(.+?)"></script>')

encode = msgspec.json.Encoder(enc_hook=lambda numpy_number: numpy_number.item()).encode


@functools.cache
def page_file(name: str) -> str:
    if name == PLOTLY:
        from plotly.offline import get_plotlyjs  # Slow to import, and many runs show no page.

        return get_plotlyjs()
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")


def media_types() -> dict[str, str]:
    """The media type of each file that the page loads, by its name."""
    links = LINKED_FILE.findall(page_file("index.html"))
    return {style or script: "text/css" if style else "text/javascript" for style, script in links}


class Dashboard:
    """What a live page is given."""

    def __init__(self, status: Status, sampler: Sampler) -> None:
        self._status, self._sampler = status, sampler
        self._learned: dict[str, Any] = {}
        self._learned_due = self._asked_at = -math.inf
        self._has_told_the_end = threading.Event()

    def live(self, span: str | None) -> bytes:
        status, sampler, self._asked_at = self._status, self._sampler, time.monotonic()
        data = page_data(status, *sampler.recall(span))
        has_ended = data["coverage"] and data["coverage"].ending
        # Ranking the weights runs kernels, so it would hang while any kernel compiles.
        if has_ended or (self._asked_at >= self._learned_due and not native.compiling):
            started, self._learned = time.thread_time(), learned(status)
            rest = min((time.thread_time() - started) / RANKING_TIME_SHARE, MAX_REST_SECONDS)
            self._learned_due = time.monotonic() + rest
        if has_ended:  # The page cannot ask again.
            data["spans"] = {name: sampler.recall(name)[0] for name in SPANS}
            self._has_told_the_end.set()
        return encode(data | self._learned | {"rejected_in_a_row": sampler.rejected_in_a_row})

    def linger(self) -> None:
        """Let a page that is open on a replay fetch its final figures."""
        if self._status.coverage and self._status.coverage.ending:
            self._has_told_the_end.wait(max(0, self._asked_at + LINGER_SECONDS - time.monotonic()))


def page_data(status: Status, history: list[Point], marks: list[ChartMark]) -> dict[str, Any]:
    # Copied before the figures are read, so that an ending comes with final ones.
    if coverage := status.coverage:  # A file's name need not be valid UTF-8.
        coverage = msgspec.structs.replace(coverage, files=list(map(excerpt, coverage.files)))
    figures = status.read()
    data = msgspec.structs.asdict(figures) | {
        "history": history,
        "marks": marks,
        "coverage": coverage,
        "compiling": bool(native.compiling),
        "rejections": status.rejections,
    }
    if status.learner and figures.snapshot:
        data |= _learning(status.learner, figures.snapshot, status.idle_seconds)
    return data


def learned(status: Status) -> dict[str, Any]:
    """What is inside the served model."""
    if not (status.learner and (pipeline := status.learner.pipeline).snapshot(brief=True).labelled):
        return {}
    return {
        "fields": pipeline.strongest_fields(STRONGEST),
        "weights": pipeline.strongest(STRONGEST),
        "learned_curves": pipeline.learned_curves(LEARNED_CURVES),
    }


def _learning(learner: Learner, snapshot: Snapshot, idle_seconds: float) -> dict[str, Any]:
    from streamlin.events.labels import spelling  # Not above: it loads numba.

    pipeline, scoring = learner.pipeline, learner.pipeline.settings.scoring
    this_run = pipeline.snapshot(idle_seconds, this_run=True) if learner.start.events else None
    spelled_positives = (label for label in pipeline.labels_seen if spelling(label) == "1")
    winners = best(snapshot, window=True), best(snapshot), this_run and best(this_run)
    return {
        "this_run": this_run,
        "best": dict(zip(("window", "life", "run"), winners, strict=True)),
        "curves": pipeline.curves(),
        # JavaScript reorders keys that look like numbers.
        "model_names": list(snapshot.models),
        "segment_order": [(field, list(values)) for field, values in snapshot.segments.items()],
        "window_duration": scoring.window if scoring.window_seconds else None,
        "positive": str(pipeline.settings.events.positive or next(spelled_positives, "1")),
        "fewest_of_each_label": FEWEST_OF_EACH_LABEL,
        "few_positives": FEW_POSITIVES,
        "delay_bounds": DELAY_BOUNDS,
    }
