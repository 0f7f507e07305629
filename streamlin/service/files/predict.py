"""Scores files with a saved model, which learns nothing."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from streamlin.connectors.files.layout import listed
from streamlin.connectors.files.predictions import write_predictions
from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.pipeline.result import HeldOut, Result
from streamlin.service.files.feed import Feed, batch_events
from streamlin.service.pace import limited
from streamlin.service.read_ahead import ahead
from streamlin.service.rejections import RejectionLog

TELLING_EVENTS = 3

log = logging.getLogger(__name__)


@dataclass
class Scored:
    events: int = 0
    labelled: int = 0
    rejected: int = 0
    held_out: HeldOut = field(default_factory=HeldOut)


def score_files(
    pipeline: Pipeline, feed: Feed, predictions: IO[bytes] | None, show: Callable[[int, int], None]
) -> Scored:
    scored, rejections = Scored(), RejectionLog()
    chunks = limited(feed.chunks(), batch_events(pipeline.settings))
    decoded = (chunk.decode(pipeline.decoder) for chunk in chunks)
    with contextlib.closing(ahead(map(pipeline.predict, decoded))) as results:
        for result in results:
            if not scored.events:
                _check_features(result)
            scored.events += len(result.rows)
            scored.labelled += result.labelled
            scored.rejected += len(result.rejections)
            scored.held_out.add(result)
            rejections.note(result.rejections, feed.place)
            if predictions:
                write_predictions(predictions, result)
            show(len(result.batch), 1)
    if not scored.events:
        raise UserError(f"there are no events to score in {feed.names}")
    return scored


def _check_features(result: Result) -> None:
    """Unknown features count for nothing, so the wrong file would be scored without a word."""
    if len(result.rows) >= TELLING_EVENTS and not np.ptp(result.margins, axis=1).any():
        log.warning(
            "the first events all get one score: the model may know none of their fields, %s",
            listed(result.batch.names),
        )
