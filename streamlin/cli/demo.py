"""`streamlin demo`."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from streamlin.cli.options import takes
from streamlin.cli.progress import logs_above
from streamlin.cli.summary import counts_line, print_summary, scores_table
from streamlin.service.signals import stop_on_signals
from streamlin.settings.base import Given, build
from streamlin.settings.events import EventOptions
from streamlin.settings.files import PaceOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.join import DelayOptions
from streamlin.settings.output import OutputOptions
from streamlin.settings.pipeline import GROUPS, Settings
from streamlin.settings.simulate import LengthOptions

if TYPE_CHECKING:
    from streamlin.pipeline import Pipeline

DEFAULT_SCENARIO, DEFAULT_RATE = "sudden-drift", 250.0
WARM_UP_EVENTS = 64
REDRAW_SECONDS = 0.25
LOG_SECONDS = 2.0
UNUSED = set(EventOptions.__struct_fields__) - {"time"}

log = logging.getLogger(__name__)


class _Origin(NamedTuple):
    """Names the one input in notices."""

    input_names: list[str]

    def input_indices(self, positions: Any) -> Any:
        return positions * 0

    def place(self, position: int) -> str:
        return f"record {position}"


@click.command()
@click.argument("scenario", default=DEFAULT_SCENARIO)
@takes(
    LengthOptions, PaceOptions, HttpOptions, OutputOptions, DelayOptions, *GROUPS, unlisted=UNUSED
)
def demo_command(scenario: str, given: Given) -> None:
    """Learn a simulated drifting stream, live. Needs no broker.

    Serves the dashboard and /metrics until Ctrl-C. SCENARIO is one of `streamlin simulate --list`,
    and brings the options that it needs. By default the rule changes every 20 seconds.
    """
    pace, events = build(PaceOptions, given), build(LengthOptions, given).events
    http, as_json = build(HttpOptions, given), build(OutputOptions, given).json

    from streamlin.connectors.files.chunk import numbered
    from streamlin.monitor.server import serving
    from streamlin.monitor.status import Coverage, Status
    from streamlin.pipeline import Pipeline
    from streamlin.service.files.pieces import prepared
    from streamlin.service.misread import MisreadCheck
    from streamlin.service.pace import paced
    from streamlin.service.rejections import RejectionLog
    from streamlin.simulators.catalog import options_of, stream

    blocks = numbered(stream(scenario, pace.seed, events))
    given = {"rate": DEFAULT_RATE, **options_of(scenario), **given}
    chunks, pipeline = paced(blocks, build(PaceOptions, given).rate), Pipeline(Settings.of(given))
    # The same models without --entity, to show what it gains.
    blind = Pipeline(Settings.of({**given, "entity": ()})) if pipeline.entities else None
    status = Status("demo")
    status.attach(pipeline)
    status.coverage = Coverage([scenario])
    rejections, origin = RejectionLog(status), _Origin([scenario])
    check = MisreadCheck(pipeline.settings.flat(), 1, pipeline, is_live=False)
    with serving(status, http) as url:
        log.info("dashboard at %s/ and metrics at %s/metrics; Ctrl-C stops", url, url)
        # Only the kernels that this scenario needs are compiled, before its clock starts.
        scratch = Pipeline(pipeline.settings)
        for chunk in numbered(stream(scenario, pace.seed, WARM_UP_EVENTS)):
            scratch.process(chunk.decode(scratch.decoder))
        status.ready, start = True, time.perf_counter()
        with (
            stop_on_signals() as stop,
            _live_figures(pipeline, blind, url) as show,
            prepared(pipeline, chunks, stop) as batches,
        ):
            for piece, batch in batches:
                result = pipeline.process(batch)
                rejections.note(result.rejections, origin.place, piece.quote)
                check.see(result.batch, result.rejections, origin)
                check.allows_commit()  # It logs the new warnings.
                if blind:
                    blind.process(piece.batch)
                status.saw_events()
                show()
            for one in filter(None, (pipeline, blind)):
                one.advance(one.now(), is_over=not stop.is_set())
            status.coverage.ending = "stopped" if stop.is_set() else "finished"
    if blind:
        log.info("%s", _progress(pipeline, blind))
    print_summary(pipeline.snapshot(), time.perf_counter() - start, as_json)


def _progress(pipeline: "Pipeline", blind: "Pipeline | None") -> str:
    line = counts_line(pipeline.snapshot())
    if not blind:
        return line
    own, other = (one.snapshot().models[one.served].window for one in (pipeline, blind))
    gain = f"{own.average_precision or 0:.2f}, and {other.average_precision or 0:.2f} without"
    return f"{line}; average precision with entities {gain}"


@contextlib.contextmanager
def _live_figures(
    pipeline: "Pipeline", blind: "Pipeline | None", url: str
) -> Iterator[Callable[[], None]]:
    """A table that is redrawn on a terminal; elsewhere, a line in the log now and then."""
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    shown_at = time.monotonic()

    def figures() -> Group:
        snapshot = pipeline.snapshot()
        heading = f"{url}/\n{_progress(pipeline, blind)}\nOver the latest events:"
        return Group(Text(heading), scores_table(snapshot, window=True))

    def log_figures() -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= LOG_SECONDS:
            shown_at, snapshot = time.monotonic(), pipeline.snapshot()
            scores = (f"{name} {m.window.f1 or 0:.3f}" for name, m in snapshot.models.items())
            log.info("%s; recent F1: %s", _progress(pipeline, blind), ", ".join(scores))

    if not sys.stderr.isatty():
        yield log_figures
        return
    live = Live(
        console=Console(stderr=True),
        get_renderable=figures,
        refresh_per_second=1 / REDRAW_SECONDS,
        transient=True,
    )
    with live, logs_above():
        yield lambda: None
