"""Notices when only the positives are being labelled.

That takes two signs at once: most events get no label, and the late labels are nearly all positive.
Rare positives, a sample of labels, or a new rule under which all is positive each give one at most.
Until a negative comes, it is enough that some events get no label.
"""

import math
from typing import Any

import numpy as np

from streamlin.native.compile import inline

POSITIVES_PER_NEGATIVE = 19
"""Labels are one-sided if more than this many positives come for each negative."""
SURPRISE = 8.0
"""The positives must be this unlikely, as a negative log, given the late labels before them.

Before the first negative, one is enough: three can treble the probabilities of a sound model.
"""
SLACK_EVENTS = 50
"""So many events without a label mean nothing."""

BALANCE = np.dtype(
    [
        ("unanswered", "<i8"),  # Up by one for an event, down by one or two for a label.
        ("lead", "<i8"),  # Up by one for a positive, and down by many for a negative.
        ("whole", "<i8"),  # The part of the lead that events with their own label make up.
        ("labels", "<i8"),
        ("positives", "<i8"),
        ("usual_share", "<f8"),  # Of positives, when the lead was last 0; or 0 with no negative.
        ("expired", "<i8"),  # The events that had expired at the last label.
        ("is_one_sided", "<i8"),
    ]
)


@inline
def weigh_label(balance: Any, label: int, is_oldest: bool, expired: int) -> None:
    """Take a late label, given whether no older event waits, and how many have ever expired."""
    has_skipped = not is_oldest or expired > balance.expired
    balance.expired = expired
    balance.labels, balance.positives = balance.labels + 1, balance.positives + label
    has_negative = balance.positives < balance.labels
    balance.unanswered = max(balance.unanswered - 1 - has_negative, 0)
    balance.lead += int(has_skipped) if label else -POSITIVES_PER_NEGATIVE
    if balance.lead <= 0 or balance.unanswered <= SLACK_EVENTS:
        clear_balance(balance)
        if has_negative:
            balance.usual_share = (balance.positives + 1) / (balance.labels + 2)
    else:
        share = balance.usual_share
        balance.is_one_sided |= share == 0 or -math.log(share) * balance.lead > SURPRISE


@inline
def clear_balance(balance: Any) -> None:
    balance.lead = balance.whole = balance.is_one_sided = 0


@inline
def clear_whole_events(balance: Any) -> None:
    """Events that state their own label have turned out to be of both classes."""
    balance.lead, balance.whole = max(balance.lead - balance.whole, 0), 0
    balance.is_one_sided &= balance.lead > 0
