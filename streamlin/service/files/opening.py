"""Puts together all that a replay needs, from the options."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from streamlin.connectors.files.predictions import check_audit, predictions_file
from streamlin.connectors.files.write import COMPRESSORS, check_outputs
from streamlin.errors import UserError
from streamlin.monitor.status import Coverage, Status
from streamlin.pipeline import Pipeline
from streamlin.service.files.feed import Feed
from streamlin.service.files.replay import Replay
from streamlin.service.files.resume import Bookmark
from streamlin.service.files.survey import FileSurvey
from streamlin.service.misread import MisreadCheck
from streamlin.service.rehearsal import warm_up
from streamlin.service.signals import stop_on_signals
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.files import PaceOptions, PredictionOptions, ReplayOptions
from streamlin.settings.http import HttpOptions
from streamlin.settings.pipeline import Settings
from streamlin.settings.state import StateOptions
from streamlin.state.store import Store

log = logging.getLogger(__name__)


def open_replay(stack: contextlib.ExitStack, files: Sequence[str], given: Given) -> Replay:
    """Each part is closed by `stack`."""
    options, pace = build(ReplayOptions, given), build(PaceOptions, given)
    state, http = build(StateOptions, given), build(HttpOptions, given)
    output = build(PredictionOptions, given).predictions
    audit = build(AuditOptions, given)
    check_audit(audit, output)
    outputs = {"--predictions": output, "--report": options.report}
    check_outputs(outputs, [*files, *options.labels], given)
    if state.state and output and Path(output).suffix.lower() in COMPRESSORS:
        raise UserError("--predictions: a compressed file cannot be resumed, as --state needs")
    stop = stack.enter_context(stop_on_signals())
    stop.is_starting = True
    pipeline, feed, bookmark = _resumed(stack, files, given)
    pipeline.dates.survey = FileSurvey(feed, pipeline.settings)
    if options.epochs > 1:
        for source in feed.inputs:
            source.keep()
    status = Status("replay")
    status.attach(pipeline, Path(state.state) if state.state else None)
    for kind, text in bookmark.store.marks if bookmark else ():
        status.mark(kind, text)  # type: ignore[arg-type]
    status.coverage = Coverage(feed.input_names, options.shuffle)
    if http.port is not None:
        from streamlin.monitor.server import serving

        log.info("dashboard at %s/", stack.enter_context(serving(status, http)))
    # A stop during a compile saves nothing, and a pipe cannot be read again.
    if http.port is not None or (bookmark and any(source.is_pipe for source in feed.inputs)):
        warm_up(pipeline.settings)
    check = MisreadCheck(
        pipeline.settings.flat(),
        build(MisreadOptions, given).max_rejected,
        pipeline,
        is_live=False,
        is_saved=bookmark is not None,
        labels_follow=bool(options.labels),
    )
    replay = Replay(pipeline, feed, options, pace, status, stop, check, bookmark, audit)
    if output:
        kept = bookmark.kept_bytes(output) if bookmark else 0
        replay.predictions = stack.enter_context(
            predictions_file(output, pipeline.settings, audit, kept)
        )
    status.ready, stop.is_starting = True, False
    return replay


def _resumed(
    stack: contextlib.ExitStack, files: Sequence[str], given: Given
) -> tuple[Pipeline, Feed, Bookmark | None]:
    state, labels = build(StateOptions, given), build(ReplayOptions, given).labels
    store = stack.enter_context(Store(state.state, state)) if state.state else None
    if not (store and store.has_checkpoint):
        # As a setting, these mean the same in every later input, whatever its format.
        settings = Settings.of(given)
        declared = Feed.of(files, (), given, settings).declared_categories(settings)
        given = {"declared_categories": declared, **given}
    if not store:
        pipeline = Pipeline(Settings.of(given))
        return pipeline, Feed.of(files, labels, given, pipeline.settings), None
    while True:
        pipeline, sources = store.open(given)
        feed = Feed.of(files, labels, given, pipeline.settings)
        bookmark = Bookmark(store, pipeline, sources, feed, state.checkpoint_seconds)
        if not bookmark.go_back():
            bookmark.known.tell()
            return pipeline, feed, bookmark
