"""Scores files with a saved model, which learns nothing."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO

from streamlin.connectors.files.predictions import write_predictions
from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.pipeline.result import HeldOut
from streamlin.service.files.feed import Feed, batch_events
from streamlin.service.misread import MisreadCheck
from streamlin.service.pace import limited
from streamlin.service.read_ahead import ahead
from streamlin.service.rejections import RejectionLog


@dataclass
class Scored:
    events: int = 0
    labelled: int = 0
    rejected: int = 0
    held_out: HeldOut = field(default_factory=HeldOut)


def score_files(
    pipeline: Pipeline,
    feed: Feed,
    check: MisreadCheck,
    predictions: IO[bytes] | None,
    show: Callable[[int, int], None],
) -> Scored:
    scored, rejections = Scored(), RejectionLog()
    chunks = limited(feed.chunks(), batch_events(pipeline.settings))
    decoded = (chunk.decode(pipeline.decoder) for chunk in chunks)
    with contextlib.closing(ahead(map(pipeline.predict, decoded))) as results:
        for result in results:
            check.see(result.batch, result.rejections, feed)
            check.see_scores(result, feed)
            scored.events += len(result.rows)
            scored.labelled += result.labelled
            scored.rejected += len(result.rejections)
            scored.held_out.add(result)
            rejections.note(result.rejections, feed.place)
            if predictions:
                write_predictions(predictions, result)
            show(len(result.batch), 1)
    check.allows_commit(has_read_all=True)
    if not scored.events:
        raise UserError(f"there are no events to score in {feed.names}")
    return scored
