"""The dashboard of a finished replay, as one HTML file that needs no server."""

import re
from pathlib import Path

from streamlin.errors import UserError
from streamlin.monitor.dashboard import LINKED_FILE, encode, learned, page_data, page_file
from streamlin.monitor.history import ChartHistory, Point
from streamlin.monitor.status import Status


class Recorder:
    """Samples a replay as its events go by, since the wall clock says little about them."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._history = ChartHistory()
        if status.learner and status.learner.start.labelled:
            self.sample()

    def sample(self) -> None:
        """Later passes over the same events are not scored, and so not charted."""
        if self._status.coverage and self._status.coverage.passes > 1:
            return
        figures = self._status.read(brief=True)
        if (snapshot := figures.snapshot) and (learner := self._status.learner):
            point = Point.of(figures, snapshot.events + snapshot.labelled)
            # A snapshot's time runs on with the wall clock between batches.
            point.stream_time = snapshot.time and learner.pipeline.now()
            self._history.add(point)

    def write(self, path: str | Path) -> None:
        data = page_data(self._status, self._history.whole_run, self._status.marks)
        # With no "<" in it, no name can end the element or open a comment.
        embedded = encode(data | learned(self._status)).decode().replace("<", r"\u003c")
        page = LINKED_FILE.sub(_inline, page_file("index.html")).replace(
            "<!-- report data -->",
            f'<script id="report" type="application/json">{embedded}</script>',
        )
        try:
            Path(path).write_text(page, "utf-8")
        except OSError as error:
            raise UserError(f"cannot write the report to {path}: {error.strerror}") from None


def _inline(link: re.Match[str]) -> str:
    stylesheet, script = link.groups()
    tag = "style" if stylesheet else "script"
    return f"<{tag}>{page_file(stylesheet or script)}</{tag}>"
