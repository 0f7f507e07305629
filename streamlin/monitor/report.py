"""The dashboard of a finished replay, as one HTML file that needs no server."""

import re
from pathlib import Path

from streamlin.monitor.dashboard import LINKED_FILE, Dashboard, page_file
from streamlin.monitor.history import ChartHistory, Point
from streamlin.monitor.status import Status


class Recorder:
    """Charts the run against its labelled events, since a replay's clock says little."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._history = ChartHistory()
        if status.learner and status.learner.start.labelled:
            self.sample()

    def sample(self) -> None:
        reading = self._status.read(brief=True)
        if reading.snapshot:
            self._history.add(Point.of(reading, reading.snapshot.labelled))

    def write(self, path: str | Path) -> None:
        data = Dashboard(self._status).data(self._history.whole_run, self._status.marks()).decode()
        # With no "<" in it, no name can end the element or open a comment.
        embedded = data.replace("<", r"\u003c")
        page = page_file("index.html").replace(
            "<!-- report data -->",
            f'<script id="report" type="application/json">{embedded}</script>',
        )
        Path(path).write_text(LINKED_FILE.sub(_inline, page), "utf-8")


def _inline(link: re.Match[str]) -> str:
    stylesheet, script = link.groups()
    tag = "style" if stylesheet else "script"
    return f"<{tag}>{page_file(stylesheet or script)}</{tag}>"
