"""Notices when late labels have stopped, under --expire-negative.

Every event would then be learned as a negative. So nothing expires until labels are back. If those
of the gap do not follow, its events are given up, as no one knows which of them were positive.
"""

import math
from typing import Any

import numpy as np

from streamlin.native.compile import inline

FEWEST_LABELS = 20
MEAN_GAPS, LONGEST_GAPS, FEWEST_EVENTS, SHARE_OF_AGE = 20, 3, 200, 0.01
"""A silence outlasts so many mean gaps between labels, so many of the longest gap of late, so many
events, and this share of --pending-age."""
GRACE_SHARE_OF_AGE = 0.05
"""When labels are back, those of the gap get this long to follow."""
UNJUDGED, MADE_UP, LOST = range(3)
SILENCE = np.dtype(
    [
        ("events", "<i8"),
        ("labels", "<i8"),
        ("last_event", "<i8"),  # The count of events at the last label, and its time.
        ("last_time", "<f8"),
        ("first_gap", "<f8"),  # In events. Both fade: the wait for the first label does so fast,
        ("longest_gap", "<f8"),  # as it may be only the delay, and not a day between two exports.
        ("is_silent", "<i8"),
        ("resume_time", "<f8"),
        ("gap_start", "<f8"),  # Events between these times may have lost their labels.
        ("gap_end", "<f8"),
        ("events_before", "<i8"),  # The counts at the last label before the gap.
        ("labels_before", "<i8"),
        ("missed", "<f8"),  # The labels that the gap would have had.
        ("verdict", "<i8"),
    ]
)


@inline
def add_event(own: Any, now: float, age_seconds: float, mean_delay: float) -> None:
    own.events += 1
    gap, seconds = own.events - own.last_event, now - own.last_time
    if own.is_silent or own.labels < FEWEST_LABELS or seconds < SHARE_OF_AGE * age_seconds:
        return
    is_unusual = gap > LONGEST_GAPS * max(own.first_gap, own.longest_gap) or seconds > age_seconds
    if is_unusual and gap > max(MEAN_GAPS * own.last_event / own.labels, FEWEST_EVENTS):
        is_last_gap_done = now - own.gap_end > age_seconds * (1 + GRACE_SHARE_OF_AGE)
        if is_last_gap_done or not own.labels_before:
            own.gap_start = own.last_time - 2 * mean_delay
            own.events_before, own.labels_before = own.last_event, own.labels
        own.is_silent, own.gap_end, own.verdict = True, math.inf, UNJUDGED


@inline
def add_label(own: Any, now: float, age_seconds: float) -> None:
    gap = own.events - own.last_event
    if own.is_silent:
        own.is_silent, own.gap_end, own.missed = False, now, _shortfall(own)
        own.resume_time = now + GRACE_SHARE_OF_AGE * age_seconds
    if own.labels:
        is_survivable = now - own.last_time < age_seconds
        own.longest_gap = max(own.longest_gap - gap / 8, gap * is_survivable)
    own.first_gap = own.first_gap - gap if own.labels else gap
    own.labels, own.last_event, own.last_time = own.labels + 1, own.events, now


@inline
def _shortfall(own: Any) -> float:
    """How many fewer labels have come since the gap began than their rate before it explains."""
    return own.events * own.labels_before / max(own.events_before, 1) - own.labels


@inline
def is_paused(own: Any, now: float) -> bool:
    return own.is_silent != 0 or now < own.resume_time


@inline
def has_lost_label(own: Any, event_time: float) -> bool:
    """For an event that comes of age. The first one of a gap decides for all of them."""
    if not (own.labels_before and own.gap_start < event_time < own.gap_end):
        return False
    if own.verdict == UNJUDGED:
        own.verdict = MADE_UP if _shortfall(own) < own.missed / 3 else LOST
    return own.verdict == LOST
