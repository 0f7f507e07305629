"""Sends a scenario, or a user's file, to a file, a pipe or Kafka."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from streamlin.connectors.files.inputs import Input
from streamlin.connectors.files.rows import Records, json_records
from streamlin.connectors.files.write import check_outputs, event_file, write_events
from streamlin.errors import UserError
from streamlin.read_ahead import ahead
from streamlin.service.files.feed import Feed
from streamlin.service.pace import paced
from streamlin.service.rejections import RejectionLog
from streamlin.service.signals import stop_on_signals
from streamlin.settings.base import Given, build
from streamlin.settings.files import FileOptions, PaceOptions
from streamlin.settings.pipeline import Settings
from streamlin.settings.simulate import DEFAULT_EVENTS, LengthOptions, SimulateOptions
from streamlin.simulators.catalog import SCENARIOS, first, stream


def simulate(scenario: str, given: Given) -> None:
    options, pace = build(SimulateOptions, given), build(PaceOptions, given)
    events = build(LengthOptions, given).events
    is_path = scenario == "-" or os.path.isfile(scenario) or os.sep in scenario
    if is_file := is_path and scenario not in SCENARIOS:
        blocks = _read(Input(scenario, build(FileOptions, given), Settings.of({}), typed=False))
        blocks = first(blocks, events) if events else blocks
    else:
        blocks = stream(scenario, pace.seed, events or (None if pace.rate else DEFAULT_EVENTS))
    outputs = {"--output": options.output, "--labels-output": options.labels_output}
    check_outputs(outputs, [scenario] * is_file, given)
    with (
        stop_on_signals() as stop,
        contextlib.closing(ahead(paced(blocks, pace.rate), stop=stop)) as blocks,
        contextlib.ExitStack() as stack,
    ):
        if options.labels_output:
            write_labels = stack.enter_context(event_file(options.labels_output))
            blocks = _without_late_labels(blocks, write_labels)
        if options.output is None and given.keys() & {"brokers", "topic"}:
            from streamlin.connectors.kafka.produce import produce

            produce(given, map(json_records, blocks), stop)
            return
        try:
            write_events(blocks, options.output)
        except BrokenPipeError:  # The reader has all that it wants, as `head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _read(source: Input) -> Iterator[Records]:
    feed, rejections = Feed([source]), RejectionLog()
    for chunk in feed.chunks():
        rejections.note(chunk.bad, feed.place)
        records = chunk.records
        yield [record.rstrip() for record in records] if isinstance(records, list) else records


def _without_late_labels(
    blocks: Iterable[Records], write_labels: Callable[[Records], None]
) -> Iterator[pa.Table]:
    for block in blocks:
        if isinstance(block, list) or not {"x", "y"} <= {*block.column_names}:
            raise UserError("--labels-output needs a scenario with late labels, such as fraud")
        events = block.filter(block["x"].is_valid())
        if events["y"].null_count < len(events):
            raise UserError("--labels-output: the events of this scenario carry their own labels")
        write_labels(block.filter(block["x"].is_null()).drop_columns("x"))
        yield events.drop_columns("y")
