"""Scores files with a saved model, which learns nothing."""

import contextlib
from collections.abc import Callable, Sequence

from streamlin.connectors.files.predictions import check_audit, predictions_file
from streamlin.connectors.files.write import check_outputs
from streamlin.errors import UserError
from streamlin.pipeline import HeldOut
from streamlin.read_ahead import ahead
from streamlin.scoring.snapshot import Snapshot
from streamlin.service.files.feed import Feed
from streamlin.service.files.pieces import pieces_of
from streamlin.service.files.survey import FileSurvey
from streamlin.service.misread import MisreadCheck
from streamlin.service.rejections import RejectionLog
from streamlin.settings.audit import AuditOptions
from streamlin.settings.base import Given, build
from streamlin.settings.events import MisreadOptions
from streamlin.settings.files import SavedOptions
from streamlin.state.store import load


class FileScorer:
    def __init__(self, files: Sequence[str], output: str | None, given: Given) -> None:
        """The predictions go to `output`, if there is one."""
        folder, misread = build(SavedOptions, given).state, build(MisreadOptions, given)
        check_outputs({"--predictions": output}, files, {**given, "state": folder})
        self._audit = build(AuditOptions, given)
        check_audit(self._audit, output)
        self._pipeline, self._output = load(folder, given)[0], output
        settings = self._pipeline.settings
        self.feed = Feed.of(files, (), given, settings)
        self._pipeline.dates.survey = FileSurvey(self.feed, settings)
        self._held_out = HeldOut()
        findings = self._held_out.findings
        self._check = MisreadCheck(
            settings.flat(), misread.max_rejected, is_live=False, given=given, findings=findings
        )

    def run(self, show: Callable[[int, int], None]) -> Snapshot:
        """`show` is called with each batch's number of records, and of its pass."""
        pipeline, feed, check = self._pipeline, self.feed, self._check
        held_out, rejections = self._held_out, RejectionLog()
        prepared = (pipeline.prepare_input(own.batch) for own in pieces_of(feed.chunks(), pipeline))
        predicted = (
            pipeline.predict(batch, held_out=held_out, audit=self._audit, advances=True)
            for batch in prepared
        )
        with contextlib.ExitStack() as stack:
            file = self._output and stack.enter_context(
                predictions_file(self._output, pipeline.settings, self._audit)
            )
            results = stack.enter_context(contextlib.closing(ahead(predicted)))
            for result in results:
                check.see(result.batch, result.rejections, feed)
                check.see_scores(result, feed, pipeline)
                rejections.note(result.rejections, feed.place)
                if file:
                    file.write(result)
                show(len(result.batch), 1)
        check.allows_commit(has_read_all=True)
        if (scored := held_out.snapshot()) is None or not scored.events:
            raise UserError(f"there are no events to score in {feed.names}")
        return scored
