"""The join's state as its kernel sees it, and the moves that the kernel asks for."""

from typing import Any, NamedTuple

import numpy as np

from streamlin.join.ledger import NOTE_WORDS, Ledger, add_note
from streamlin.join.status import OUTCOMES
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
    ]
)


class Limits(NamedTuple):
    age_seconds: float
    events: int
    ids: int
    disk_bytes: int
    verdicts: int
    """How many names have a verdict for each event."""
    expire_negative: bool


class Waiting(NamedTuple):
    limits: Limits
    ledger: Ledger
    counts: np.ndarray
    balance: np.ndarray
    outcomes: np.ndarray
    delays: np.ndarray


class Moves(NamedTuple):
    """What the models do next, before the features are added."""

    rows: np.ndarray
    """The row to predict, or -1 for an event that waited."""
    positions: np.ndarray
    """Where the features go to or come from, or -1."""
    sizes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    """The label's."""
    times: np.ndarray
    doubted: np.ndarray
    total: np.ndarray
    """One item: how many moves there are."""

    @classmethod
    def empty(cls, room: int) -> "Moves":
        kinds = (np.int64, np.int64, np.int64, np.int32, np.float64, np.float64, np.bool_)
        return cls._make([*(np.empty(room, kind) for kind in kinds), np.zeros(1, np.int64)])


@inline
def stored_bytes(counts: Any, verdicts: int, notes: int) -> int:
    """Verdicts count by the classes so far: their true width depends on where batches end."""
    events = counts["end_event"] - counts["first_event"]
    words = counts["end_word"] - counts["first_word"] + NOTE_WORDS * notes
    return 4 * words + 8 * events * verdicts * max(counts["columns"], 1)


@inline
def unlearned(counts: Any) -> int:
    return counts.waiting + counts.held + counts.lapsed


@inline
def holds_labels(store: Waiting) -> bool:
    return store.limits.expire_negative or store.balance[0].is_one_sided != 0


@inline
def add_move(moves: Moves, row: int, span: tuple[int, int], label: int, weight: float) -> None:
    at = moves.total[0]
    moves.rows[at], moves.labels[at], moves.weights[at] = row, label, weight
    moves.positions[at], moves.sizes[at] = span
    moves.total[0] = at + 1


@inline
def predict(moves: Moves, row: int, label: int) -> None:
    add_move(moves, row, (as_int(-1), as_int(0)), as_int(label), 1.0)


@inline
def recall(moves: Moves, event: Any, label: int, weight: float) -> None:
    add_move(moves, as_int(-1), (event.position, as_int(event.size)), as_int(label), weight)


@routine
def add_label(store: Waiting, key: np.uint64, kind: int, event: int, taught: tuple) -> None:
    """`event` is the number of the event's note, or of this one if there is none."""
    back = store.ledger.cursors[0].end - event
    note = add_note(store.ledger, key, store.counts[0].now, kind)
    note.label, note.weight, note.back = taught[0], taught[1], back
