"""The join's state as its kernel sees it, and the moves that the kernel asks for."""

from typing import Any, NamedTuple

import numpy as np

from streamlin.events.examples import UNLABELLED
from streamlin.join.ledger import NOTE_WORDS, Ledger, add_note
from streamlin.join.status import DELAY_BOUNDS, OUTCOMES
from streamlin.native.compile import as_int, inline, routine

(
    JOINED,
    REPEATED_LABEL,
    REPEATED_EVENT,
    ORPHAN_LABEL,
    EXPIRED,
    EVICTED,
    CORRECTED,
    LATE_CORRECTION,
    LABEL_AFTER_EXPIRY,
    VOIDED,
    LOST_IN_SILENCE,
    DAMAGED,
) = range(len(OUTCOMES))

COUNTS = np.dtype(
    [
        ("waiting", "<i8"),
        ("held", "<i8"),
        ("lapsed", "<i8"),  # Expired events that are still kept.
        ("early", "<i8"),
        ("first_held", "<i8"),  # No note before this one is of a held label.
        ("first_doubted", "<i8"),
        ("first_word", "<i8"),  # The features that are kept, and the events that they belong to.
        ("end_word", "<i8"),
        ("first_event", "<i8"),
        ("end_event", "<i8"),
        ("columns", "<i8"),  # The classes so far, in a multiclass task.
        ("has_whole_negative", "<i8"),  # Since nothing last waited.
        ("is_doubted", "<i8"),
        ("now", "<f8"),
        ("delay_seconds", "<f8"),
        ("reused_ids", "<i8"),
        ("rows_since_reuse", "<i8"),
        ("labels_since_orphan", "<i8"),
        ("is_releasing", "<i8"),  # Whether the held labels are due to be learned.
        ("oldest_time", "<f8"),  # Of the oldest note that is kept.
    ]
)
DELAYED_COUNTS = np.dtype(
    [
        ("arrivals", "<i8"),  # All events under --label-delay.
        ("count", "<i8"),  # Those whose label is hidden,
        ("first", "<i8"),  # none of which has a note before this one.
    ]
)


class Limits(NamedTuple):
    age_seconds: float
    events: int
    ids: int
    disk_bytes: int
    verdict_columns: int
    verdict_columns_per_class: int
    expire_negative: bool
    delay_events: int
    delay_seconds: float
    """These two are 0 but under --label-delay."""


class Waiting(NamedTuple):
    limits: Limits
    ledger: Ledger
    releasing: np.ndarray
    """The notes of the held labels, while they are being learned."""
    quiet_since: float
    """If no input is coming: the time now."""
    is_over: bool
    """Whether the input has ended, so that no label need wait for more."""
    counts: np.ndarray
    balance: np.ndarray
    burst: np.ndarray
    silence: np.ndarray
    delayed: np.ndarray
    outcomes: np.ndarray
    delays: np.ndarray


class Moves(NamedTuple):
    """`Steps` as the kernel writes them."""

    rows: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    weights: np.ndarray
    times: np.ndarray
    doubted: np.ndarray
    positions: np.ndarray
    """Where the features go to or come from, or -1."""
    sizes: np.ndarray
    total: np.ndarray
    """One item: how many moves there are."""

    @classmethod
    def empty(cls, room: int) -> "Moves":
        kinds = (np.int64, np.int32, np.int32, np.float64, np.float64, np.bool_, np.int64, np.int64)
        return cls._make([*(np.empty(room, kind) for kind in kinds), np.zeros(1, np.int64)])


@inline
def stored_bytes(counts: Any, limits: Limits, notes: int) -> int:
    """Verdicts count by the classes so far: their true width depends on where batches end."""
    events = counts["end_event"] - counts["first_event"]
    words = counts["end_word"] - counts["first_word"] + NOTE_WORDS * notes
    per_class = limits.verdict_columns_per_class * max(counts["columns"], 1)
    return 4 * words + 8 * events * (limits.verdict_columns + per_class)


@inline
def unlearned(counts: Any) -> int:
    return counts.waiting + counts.held + counts.lapsed


@inline
def holds_labels(store: Waiting) -> bool:
    is_one_sided, is_sorted = store.balance[0].is_one_sided != 0, store.burst[0].peak > 0
    return store.limits.expire_negative or is_one_sided or is_sorted


@inline
def add_move(moves: Moves, row: int, span: tuple[int, int], taught: tuple, known: int) -> None:
    """`taught` is a label and its weight."""
    at = moves.total[0]
    moves.rows[at], moves.known[at] = row, known
    moves.labels[at], moves.weights[at] = taught
    moves.positions[at], moves.sizes[at] = span
    moves.total[0] = at + 1


@inline
def predict(moves: Moves, row: int, known: int) -> None:
    """An event arrives that does not wait."""
    label = as_int(known if known >= 0 else UNLABELLED)
    add_move(moves, row, (as_int(-1), as_int(0)), (label, 1.0), as_int(known))


@inline
def recall(moves: Moves, event: Any, taught: tuple, known: int) -> None:
    add_move(moves, as_int(-1), (event.position, as_int(event.size)), taught, known)


@inline
def count_label(store: Waiting, outcome: int, delay: float) -> None:
    store.outcomes[outcome] += 1
    store.counts[0].delay_seconds += delay
    longer = 0
    for bound in DELAY_BOUNDS:
        longer += delay > bound
    store.delays[longer] += 1


@routine
def add_label(store: Waiting, key: np.uint64, kind: int, event: int, taught: tuple) -> None:
    """`event` is the number of the event's note, or of this one if there is none."""
    back = store.ledger.cursors[0].end - event
    note = add_note(store.ledger, key, store.counts[0].now, kind)
    note.label, note.weight, note.back = taught[0], taught[1], back
