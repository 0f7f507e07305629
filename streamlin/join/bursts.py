"""Notices a burst of late labels that is sorted by class, as a nightly `ORDER BY label` writes.

Learned as they come, they would leave a model that knows only the last class. So they are held
until the burst is over, and then learned in the order in which their events came.
"""

from typing import Any

import numpy as np

from streamlin.native.compile import inline

LONGEST_RUN = 32
"""Labels of one class in a row, and more than the events between them explain."""
LABELS_PER_EVENT = 4
"""Labels that come faster than this are a burst."""
QUIET_SECONDS = 5.0
"""A burst is over when nothing at all has come for so long."""
BURST = np.dtype(
    [
        ("surplus", "<i8"),  # Up by one for a label, and down by LABELS_PER_EVENT for an event.
        ("peak", "<i8"),  # The highest surplus of a sorted burst, or 0 outside one.
        ("label", "<i8"),  # The last label, and how many in a row were like it.
        ("run", "<i8"),
        ("labels", "<i8"),  # Since the surplus was last 0.
        ("negatives", "<i8"),
        ("time", "<f8"),  # Of the last label.
    ]
)


@inline
def add_label(burst: Any, label: int, has_skipped: bool, now: float) -> None:
    """Labels that skip no older event are in the order of their events, however long their runs."""
    burst.surplus, burst.time = burst.surplus + 1, now
    burst.labels, burst.negatives = burst.labels + 1, burst.negatives + (label == 0)
    burst.label, burst.run = label, 1 + burst.run * (label == burst.label)
    if burst.peak or (has_skipped and min(burst.run, burst.surplus) >= LONGEST_RUN):
        burst.peak = max(burst.peak, burst.surplus)


@inline
def add_event(burst: Any) -> None:
    burst.surplus = max(burst.surplus - LABELS_PER_EVENT, 0)
    if not (burst.surplus or burst.peak):
        burst.labels = burst.negatives = 0


@inline
def has_ebbed(burst: Any) -> bool:
    """A long burst may pause for longer, as a query does between its pages."""
    return burst.surplus <= max(burst.peak - burst.peak // 8 - 8 * LONGEST_RUN, 0)
