"""What readers see of the join."""

import msgspec

OUTCOMES = (
    *("joined", "repeated_label", "repeated_event", "orphan_label", "expired", "evicted"),
    *("corrected", "late_correction", "label_after_expiry", "voided", "lost_in_silence", "damaged"),
)
DELAY_BOUNDS = (
    *(1.0, 10.0, 60.0, 300.0, 900.0),
    *(3600.0 * hours for hours in (1, 3, 6, 12)),
    *(86400.0 * days for days in (1, 2, 3, 4, 5, 6, 7, 10, 14, 21, 30, 60, 90)),
)
"""The upper ends of the histogram of delays, in seconds."""
ONE_SIDED = (
    "late labels are one-sided: nearly all are positive, and most events get none. They are held, "
    "neither learned nor scored. If no label means negative, restart with --expire-negative"
)


class JoinStatus(msgspec.Struct, frozen=True):
    """Counts cover the state's whole life."""

    events: int
    """Events that wait for their label."""
    labels: int
    """Labels that wait for their event."""
    outcomes: dict[str, int]
    held: int
    """Events that have their late label, and are not yet learned or scored."""
    one_sided: bool
    """Whether they are held for the reason in `ONE_SIDED`."""
    delay_counts: list[int]
    """Labels by how late they were: an item for each of `DELAY_BOUNDS`, and one for longer."""
    delay_seconds: float
    """The sum of those delays."""
    age_seconds: float
    disk_bytes: int
    """What counts against --pending-megabytes."""
    reused_ids: int = 0
    """Of the `repeated_event`: those whose values differ from the last event's with their id."""
    rows_since_reuse: int = 0
    """Events and labels since the last of those."""
    labels_since_orphan: int = 0
    """Late labels since the last one whose event had not come."""
    silent: bool = False
    """Whether expiry is paused under --expire-negative, since labels have stopped."""
    first_expiry_seconds: float | None = None
    """Until the oldest waiting event reaches --pending-age, by the stream's clock."""
    damaged_files: tuple[str, ...] = ()
    """Those that this run has met. Their events count as `damaged`."""
