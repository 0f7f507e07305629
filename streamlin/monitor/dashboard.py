"""The dashboard's files, and the data that its scripts draw."""

import functools
import re
import threading
import time
from importlib import resources
from typing import TYPE_CHECKING, Any

import msgspec

from streamlin import native
from streamlin.join.status import DELAY_BOUNDS
from streamlin.monitor.history import SPANS, Point
from streamlin.monitor.sampler import Sampler
from streamlin.monitor.status import ChartMark, Coverage, Learner, Status, excerpt
from streamlin.scoring.notices import FEW_POSITIVES
from streamlin.scoring.snapshot import FEWEST_OF_EACH_LABEL, Snapshot, best

if TYPE_CHECKING:
    from streamlin.pipeline import Pipeline

STRONGEST_WEIGHTS = 12
LEARNED_CURVES = 6
DETAIL_TIME_SHARE = 0.01
MAX_DETAIL_AGE_SECONDS = 30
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
    def __init__(self, status: Status) -> None:
        self._status = status
        self._details: dict[str, Any] = {"weights": [], "learned_curves": []}
        self._details_due = self._asked_at = -float("inf")
        self._has_told_the_end = threading.Event()

    def live(self, sampler: Sampler, span: str | None) -> bytes:
        """The last answer holds every span of the charts, as the page cannot ask again."""
        self._asked_at = time.monotonic()
        has_ended = self._has_ended
        data = self.data(*sampler.recall(span), has_ended)
        data["rejected_in_a_row"] = sampler.rejected_in_a_row
        if has_ended:
            data["spans"] = {name: sampler.recall(name)[0] for name in SPANS}
            self._has_told_the_end.set()
        return encode(data)

    def data(self, history: list[Point], marks: list[ChartMark], has_ended: bool) -> dict[str, Any]:
        """`has_ended` was read before the figures are, so that an ending comes with final ones."""
        status, figures = self._status, self._status.read()
        snapshot = figures.snapshot
        data = msgspec.structs.asdict(figures) | {
            "history": history,
            "marks": marks,
            "coverage": status.coverage and _coverage(status.coverage, has_ended),
            "compiling": bool(native.compiling),
            "rejections": status.latest_rejections(),
        }
        if status.learner and snapshot:
            if snapshot.labelled and (has_ended or self._are_details_due):
                self._refresh_details(status.learner.pipeline)
            data |= self._details | _learning(status.learner, snapshot, status.idle_seconds)
        return data

    @property
    def _has_ended(self) -> bool:
        return bool(self._status.coverage and self._status.coverage.ending)

    @property
    def _are_details_due(self) -> bool:
        """Ranking the weights runs kernels, so it would hang while any kernel compiles."""
        return time.monotonic() >= self._details_due and not native.compiling

    def _refresh_details(self, pipeline: "Pipeline") -> None:
        """A large model is ranked less often, so that this takes a fixed share of the time."""
        started = time.thread_time()
        self._details = {
            "weights": pipeline.strongest(STRONGEST_WEIGHTS),
            "learned_curves": pipeline.learned_curves(LEARNED_CURVES),
        }
        rest = min((time.thread_time() - started) / DETAIL_TIME_SHARE, MAX_DETAIL_AGE_SECONDS)
        self._details_due = time.monotonic() + rest

    def linger(self) -> None:
        """Let a page that is open on a replay fetch its final figures."""
        if self._has_ended:
            self._has_told_the_end.wait(max(0, self._asked_at + LINGER_SECONDS - time.monotonic()))


def _coverage(coverage: Coverage, has_ended: bool) -> Coverage:
    files = list(map(excerpt, coverage.files))  # A file's name need not be valid UTF-8.
    ending = coverage.ending if has_ended else None
    return msgspec.structs.replace(coverage, files=files, ending=ending)


def _learning(learner: Learner, snapshot: Snapshot, idle_seconds: float) -> dict[str, Any]:
    pipeline, scoring = learner.pipeline, learner.pipeline.settings.scoring
    is_resumed = learner.start.events > 0
    this_run = pipeline.snapshot(idle_seconds, this_run=True) if is_resumed else None
    return {
        "this_run": this_run,
        "best": {
            "window": best(snapshot, window=True),
            "life": best(snapshot),
            "run": this_run and best(this_run),
        },
        "curves": pipeline.curves(),
        # JavaScript reorders keys that look like numbers.
        "model_names": list(snapshot.models),
        "segment_order": [(field, list(values)) for field, values in snapshot.segments.items()],
        "window_duration": scoring.window if scoring.window_seconds else None,
        "positive": _positive_label(pipeline),
        "fewest_of_each_label": FEWEST_OF_EACH_LABEL,
        "few_positives": FEW_POSITIVES,
        "delay_bounds": DELAY_BOUNDS,
    }


def _positive_label(pipeline: "Pipeline") -> str:
    """As the stream spells it."""
    from streamlin.events.labels import spelling  # Not above: it loads numba.

    seen = (label for label in pipeline.labels_seen if spelling(label) == "1")
    return str(pipeline.settings.events.positive or next(seen, "1"))
