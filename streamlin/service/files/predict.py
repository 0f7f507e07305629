"""Scores files with a saved model, which learns nothing."""

import contextlib
from collections.abc import Callable
from typing import IO

from streamlin.connectors.files.predictions import write_predictions
from streamlin.errors import UserError
from streamlin.pipeline import HeldOut, Pipeline
from streamlin.scoring.snapshot import Snapshot
from streamlin.service.files.feed import Feed, batch_events
from streamlin.service.misread import MisreadCheck
from streamlin.service.pace import limited
from streamlin.service.read_ahead import ahead
from streamlin.service.rejections import RejectionLog


def score_files(
    pipeline: Pipeline,
    feed: Feed,
    check: MisreadCheck,
    predictions: IO[bytes] | None,
    show: Callable[[int, int], None],
) -> Snapshot:
    held_out, rejections = HeldOut(), RejectionLog()
    chunks = limited(feed.chunks(), batch_events(pipeline.settings))
    decoded = (chunk.decode(pipeline.decoder) for chunk in chunks)
    predicted = (pipeline.predict(batch, held_out=held_out) for batch in decoded)
    with contextlib.closing(ahead(predicted)) as results:
        for result in results:
            check.see(result.batch, result.rejections, feed)
            check.see_scores(result, feed)
            rejections.note(result.rejections, feed.place)
            if predictions:
                write_predictions(predictions, result)
            show(len(result.batch), 1)
    check.allows_commit(has_read_all=True)
    if (scored := held_out.snapshot()) is None or not scored.events:
        raise UserError(f"there are no events to score in {feed.names}")
    return scored
