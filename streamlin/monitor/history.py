"""The figures over time, in bounded memory, and their file in the state folder."""

import logging
import os
from pathlib import Path

import msgspec

from streamlin.monitor.status import ChartMark, Figures, scored

RECENT_SECONDS = 300
DAY_SECONDS = 86_400
MAX_POINTS = 600
"""In each span."""
SPANS = ("recent", "day", "all")
CHARTED_RATIOS = ("precision", "recall", "f1")
FILE_NAME = "dashboard.json"

log = logging.getLogger(__name__)


class Point(msgspec.Struct):
    """Counts are running totals, so rates and drift marks survive when points are dropped."""

    position: float
    """Points are kept evenly spaced by this: Unix seconds, or in a report, events plus labels."""
    time: float
    events: int
    drifts: int
    lag: int | None
    models: dict[str, dict[str, float | None]]
    predicted_positive: float | None = None
    """The share of the latest events, by the served model."""
    labelled: int = 0
    stream_time: float | None = None
    """Only in a report."""

    @classmethod
    def of(cls, figures: Figures, position: float) -> "Point":
        snapshot, answered = figures.snapshot, figures.snapshot or figures.answered
        outlook = answered.models[answered.served].outlook if answered else None
        return cls(
            position=position,
            time=figures.time,
            events=snapshot.events if snapshot else figures.accepted,
            drifts=snapshot.drifts if snapshot else 0,
            lag=sum(records for _, _, records in figures.lag) if figures.lag else None,
            models={
                name: {ratio: getattr(model.window, ratio) for ratio in CHARTED_RATIOS}
                | {"learning_rate": model.learning_rate}
                for name, model in (scored(snapshot) if snapshot else {}).items()
            },
            predicted_positive=outlook.predicted_positive if outlook else None,
            labelled=snapshot.labelled if snapshot else 0,
        )


class ChartHistory(msgspec.Struct):
    """Every point of the last five minutes, and evenly spaced ones of a day and of all time."""

    recent: list[Point] = []
    day: list[Point] = []
    whole_run: list[Point] = []
    spacing: float = 0.0
    marks: list[ChartMark] = []
    """Those of earlier processes."""

    def add(self, point: Point) -> None:
        self.recent = _latest([*self.recent, point], RECENT_SECONDS)
        _keep(self.day, point, DAY_SECONDS / (MAX_POINTS - 2))
        self.day = _latest(self.day, DAY_SECONDS)
        _keep(self.whole_run, point, self.spacing)
        if len(self.whole_run) > MAX_POINTS:
            positions = [kept.position for kept in self.whole_run]
            self.spacing = (max(positions) - min(positions)) / (MAX_POINTS / 2)
            thinned: list[Point] = []
            for kept in self.whole_run:
                _keep(thinned, kept, self.spacing)
            self.whole_run = thinned

    def points(self, span: str | None) -> list[Point]:
        if span == "day":
            # In its first hours the whole run is the finer of the two.
            return max(list(self.day), _latest(self.whole_run, DAY_SECONDS), key=len)
        return list(self.whole_run if span == "all" else self.recent)


def _keep(points: list[Point], point: Point, spacing: float) -> None:
    """The newest point is always there, but it stays only if it is far from the one before."""
    if len(points) > 1 and points[-1].position - points[-2].position <= spacing:
        points[-1] = point
    else:
        points.append(point)


def _latest(points: list[Point], seconds: float) -> list[Point]:
    return [
        one for one in points[-MAX_POINTS:] if 0 <= points[-1].position - one.position < seconds
    ]


def load(folder: Path) -> ChartHistory:
    """Charts are never a reason to fail, so a file that cannot be read starts them afresh."""
    try:
        return msgspec.json.decode((folder / FILE_NAME).read_bytes(), type=ChartHistory)
    except FileNotFoundError:
        return ChartHistory()
    except (OSError, ValueError, msgspec.DecodeError) as error:
        log.warning("the dashboard's charts start afresh: %s in %s: %s", FILE_NAME, folder, error)
        return ChartHistory()


def save(history: ChartHistory, folder: Path) -> None:
    """In one atomic step, and as private as the checkpoint. Raises OSError."""
    new = folder / f"{FILE_NAME}.new"
    try:
        with open(new, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(history))
        new.replace(folder / FILE_NAME)
    finally:
        new.unlink(missing_ok=True)
