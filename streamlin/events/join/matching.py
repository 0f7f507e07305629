"""The rules that match late labels with their events, as a kernel that sees only ids and labels.

Each row is taken alone, and all that falls due is done before the next. So no result depends on
where a batch ends.
"""

from typing import Any, NamedTuple

import numpy as np

from streamlin.events.clock import Readings
from streamlin.events.examples import REJECTED, UNLABELLED
from streamlin.events.join.ledger import (
    EARLY,
    EVENT,
    HELD,
    LEARNED,
    NO_NOTE,
    NOTE_WORDS,
    Ledger,
    add_note,
    expect,
    expect_note,
    find,
    forget,
    newest_at,
    note_of,
)
from streamlin.events.join.one_sided import weigh_label
from streamlin.events.join.pages import OPEN_WORDS
from streamlin.events.join.status import DELAY_BOUNDS, OUTCOMES
from streamlin.native.compile import as_int, inline, kernel, routine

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
ADMITTED_SHARE = 0.75
"""With --expire-negative new events may fill this much of the disk. Labels need the rest."""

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
        ("columns", "<i8"),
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
    expire_negative: bool


class Waiting(NamedTuple):
    limits: Limits
    ledger: Ledger
    counts: np.ndarray
    balance: np.ndarray
    outcomes: np.ndarray
    delays: np.ndarray


class Arrivals(NamedTuple):
    """A batch. A row with the label REJECTED only tells the time."""

    keys: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    stated: np.ndarray
    """Whether a row has any field beside its id and label."""
    word_offsets: np.ndarray
    """Of each row's features, as they would be kept."""
    clock: Readings
    is_binary: bool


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
    size: np.ndarray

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
def _unlearned(counts: Any) -> int:
    return counts.waiting + counts.held + counts.lapsed


@inline
def _move(moves: Moves, row: int, span: tuple[int, int], label: int, weight: float) -> None:
    at = moves.size[0]
    moves.rows[at], moves.labels[at], moves.weights[at] = row, label, weight
    moves.positions[at], moves.sizes[at] = span
    moves.size[0] = at + 1


@inline
def _predict(moves: Moves, row: int, label: int, weight: float) -> None:
    _move(moves, row, (as_int(-1), as_int(0)), as_int(label), weight)


@inline
def _recall(moves: Moves, event: Any, label: int, weight: float) -> None:
    _move(moves, as_int(-1), (event.position, as_int(event.size)), as_int(label), weight)


@routine
def _add_label(store: Waiting, key: np.uint64, kind: int, event: int, taught: tuple) -> None:
    """`event` is the number of the event's note, or of this one if there is none."""
    back = store.ledger.cursors[0].end - event
    note = add_note(store.ledger, key, store.counts[0].now, kind)
    note.label, note.weight, note.back = taught[0], taught[1], back


@inline
def _release(store: Waiting, moves: Moves) -> None:
    """Learn the next note, if it is of a held label."""
    ledger, counts = store.ledger, store.counts[0]
    number = max(counts.first_held, ledger.cursors[0].kept)
    note, counts.first_held = note_of(ledger, number), number + 1
    event = number - note.back
    if (
        note.kind == HELD
        and event >= ledger.cursors[0].kept
        and newest_at(ledger, number) == number
    ):
        _recall(moves, note_of(ledger, event), note.label, note.weight)
        _add_label(store, note.key, as_int(LEARNED), event, (as_int(note.label), note.weight))
        counts.held -= 1


@inline
def _expire(store: Waiting) -> None:
    ledger, counts, cursors = store.ledger, store.counts[0], store.ledger.cursors[0]
    number, cursors.expired = cursors.expired, cursors.expired + 1
    kind = note_of(ledger, number).kind
    is_open = kind == EARLY or (kind == EVENT and number >= cursors.kept)
    if is_open and newest_at(ledger, number) == number:
        store.outcomes[ORPHAN_LABEL if kind == EARLY else EXPIRED] += 1
        counts.early -= kind == EARLY
        counts.waiting -= kind == EVENT
        counts.lapsed += kind == EVENT


@inline
def _let_go(store: Waiting, is_crowded: bool, moves: Moves) -> bool:
    """Be done with the oldest kept note if its time has come, and return whether it had.

    While labels are one-sided, expired events stay: with --expire-negative they can all be learned.
    """
    ledger, counts, cursors = store.ledger, store.counts[0], store.ledger.cursors[0]
    note, negative = note_of(ledger, cursors.kept), store.limits.expire_negative
    if note.kind == EVENT:
        last = note_of(ledger, newest_at(ledger, cursors.kept))
        if last.kind != LEARNED:
            is_held, is_old = last.kind == HELD, cursors.kept < cursors.expired
            if is_old and negative:
                _recall(moves, note, last.label, last.weight if is_held else 1.0)
            elif not is_old or store.balance[0].is_one_sided:
                if not is_crowded and (negative or _unlearned(counts) <= store.limits.events):
                    return False
                store.outcomes[EVICTED] += is_held or not is_old
            counts.held -= is_held
            counts.lapsed -= is_old and not is_held
            counts.waiting -= not (is_old or is_held)
        counts.first_word, counts.first_event = note.position + note.size, counts.first_event + 1
    cursors.kept += 1
    return True


@inline
def _holds(store: Waiting) -> bool:
    return store.limits.expire_negative or store.balance[0].is_one_sided != 0


@inline
def _do_what_is_due(store: Waiting, moves: Moves) -> bool:
    """Do one thing that the time or the limits call for. Return False if there is none."""
    ledger, limits, counts = store.ledger, store.limits, store.counts[0]
    cursors, oldest = ledger.cursors[0], counts.now - limits.age_seconds
    used = stored_bytes(counts, limits.verdicts, cursors.end - cursors.start)
    is_crowded = used > limits.disk_bytes or cursors.ids > limits.ids
    if counts.held and not _holds(store):
        _release(store, moves)
    elif cursors.start < min(cursors.kept, cursors.expired) and (
        is_crowded or note_of(ledger, cursors.start).time < oldest - limits.age_seconds
    ):
        forget(ledger)
    elif cursors.expired < cursors.end and (
        note_of(ledger, cursors.expired).time < oldest
        or (is_crowded and cursors.expired < cursors.kept)
    ):
        _expire(store)
    else:
        return cursors.kept < cursors.end and _let_go(store, is_crowded, moves)
    return True


@routine
def _keep(store: Waiting, key: np.uint64, row: int, size: int, moves: Moves) -> bool:
    """Predict an event and let it wait. Return False if there was no room for it.

    With --expire-negative only an event that reaches the age is learned. So at a limit the new
    ones give way, and those that are let in are a fair sample.
    """
    limits, counts, cursors = store.limits, store.counts[0], store.ledger.cursors[0]
    used = stored_bytes(counts, limits.verdicts, cursors.end - cursors.kept)
    is_full = _unlearned(counts) >= limits.events or used > ADMITTED_SHARE * limits.disk_bytes
    if limits.expire_negative and is_full:
        store.outcomes[EVICTED] += 1
        _predict(moves, row, UNLABELLED, 1.0)
        return False
    note = add_note(store.ledger, key, counts.now, EVENT)
    note.position, note.size = counts.end_word, size
    _move(moves, row, (counts.end_word, size), as_int(UNLABELLED), 1.0)
    counts.has_whole_negative &= _unlearned(counts) > 0
    counts.end_word, counts.end_event = counts.end_word + size, counts.end_event + 1
    counts.waiting += 1
    store.balance[0].unanswered += 1
    return True


@routine
def _label(store: Waiting, event: int, taught: tuple[int, float], moves: Moves) -> None:
    """Give a waiting event its label, which is learned now or held."""
    counts, note = store.counts[0], note_of(store.ledger, event)
    is_held = _holds(store) or counts.held > 0
    if not is_held:
        _recall(moves, note, taught[0], taught[1])
    elif not counts.held:
        counts.first_held = store.ledger.cursors[0].end
    counts.waiting, counts.held = counts.waiting - 1, counts.held + is_held
    _add_label(store, note.key, as_int(HELD if is_held else LEARNED), event, taught)


@inline
def _count_label(store: Waiting, outcome: int, delay: float) -> None:
    store.outcomes[outcome] += 1
    store.counts[0].delay_seconds += delay
    longer = 0
    for bound in DELAY_BOUNDS:
        longer += delay > bound
    store.delays[longer] += 1


@routine
def _join(store: Waiting, event: int, taught: tuple, is_binary: bool, moves: Moves) -> None:
    _count_label(store, JOINED, store.counts[0].now - note_of(store.ledger, event).time)
    if is_binary:
        is_oldest = event == store.ledger.cursors[0].kept
        weigh_label(store.balance[0], taught[0], is_oldest, store.outcomes[EXPIRED])
    _label(store, event, taught, moves)


@inline
def _later_label(store: Waiting, number: int, taught: tuple[int, float]) -> None:
    """A label for an id whose newest note is a label too. One from format 1 has no class."""
    note, cursors = note_of(store.ledger, number), store.ledger.cursors[0]
    if note.label == taught[0] or note.label < 0:
        store.outcomes[REPEATED_LABEL] += 1
    elif note.kind == EARLY or (note.kind == HELD and number - note.back >= cursors.kept):
        store.outcomes[CORRECTED] += 1
        event = cursors.end if note.kind == EARLY else number - note.back
        _add_label(store, note.key, as_int(note.kind), event, taught)
    else:
        store.outcomes[LATE_CORRECTION] += 1


@inline
def _arrive(store: Waiting, arrivals: Arrivals, row: int, moves: Moves) -> None:
    ledger, counts, cursors = store.ledger, store.counts[0], store.ledger.cursors[0]
    key = arrivals.keys[row]
    negative, number = store.limits.expire_negative, find(ledger, key)[1]
    kind = NO_NOTE if number < 0 else as_int(note_of(ledger, number).kind)
    kind = NO_NOTE if kind == EARLY and number < cursors.expired else kind
    taught = as_int(arrivals.labels[row]), arrivals.weights[row]
    size = arrivals.word_offsets[row + 1] - arrivals.word_offsets[row]
    if taught[0] < 0:
        is_free = number < cursors.kept and (kind == EVENT or number < cursors.expired)
        if kind not in (NO_NOTE, EARLY) and (negative or not is_free):
            store.outcomes[REPEATED_EVENT] += 1
            _predict(moves, row, UNLABELLED, 1.0)
        elif _keep(store, key, row, size, moves) and kind == EARLY:
            note, counts.early = note_of(ledger, number), counts.early - 1
            _join(
                store, cursors.end - 1, (as_int(note.label), note.weight), arrivals.is_binary, moves
            )
    elif arrivals.stated[row] and kind in (NO_NOTE, EARLY):
        # If only positives state their label, they must not get ahead of the negatives.
        counts.has_whole_negative |= taught[0] == 0
        if not (negative and kind == NO_NOTE and _unlearned(counts)) or counts.has_whole_negative:
            _predict(moves, row, taught[0], 1.0)
        elif _keep(store, key, row, size, moves):
            _label(store, cursors.end - 1, taught, moves)
    elif kind == NO_NOTE:
        _add_label(store, key, as_int(EARLY), cursors.end, taught)
        counts.early += 1
    elif kind != EVENT:
        _later_label(store, number, taught)
    elif number < max(cursors.kept, cursors.expired):
        _count_label(store, LABEL_AFTER_EXPIRY, counts.now - note_of(ledger, number).time)
    else:
        _join(store, number, taught, arrivals.is_binary, moves)


@inline
def _set_time(store: Waiting, now: float, is_doubted: bool) -> None:
    """The first events after a gap arrived on the old clock, and must not expire with it."""
    counts, cursors = store.counts[0], store.ledger.cursors[0]
    counts.now, counts.is_doubted = now, is_doubted
    if not is_doubted:
        start = max(counts.first_doubted, cursors.expired, cursors.end - OPEN_WORDS // NOTE_WORDS)
        for number in range(start, cursors.end):
            note_of(store.ledger, number).time = now
        counts.first_doubted = cursors.end


@kernel
def match(store: Waiting, arrivals: Arrivals, row: int, moves: Moves) -> int:
    """Turn rows into moves from `row` on. Return the row at which room ran out, or -1.

    It adds fewer notes than `moves` has room for.
    """
    counts, cursors, rows = store.counts[0], store.ledger.cursors[0], len(arrivals.clock.times)
    last_note = cursors.end + len(moves.rows) - 2
    while moves.size[0] + 2 <= len(moves.rows) and cursors.end <= last_note:
        first_move = moves.size[0]
        if _do_what_is_due(store, moves):
            pass
        elif row == rows:
            return -1
        else:
            is_later = arrivals.clock.times[row] > counts.now
            _set_time(store, arrivals.clock.times[row], arrivals.clock.doubted[row])
            if is_later:
                continue
            label = as_int(arrivals.labels[row])
            expect(store.ledger, arrivals.keys[min(row + 12, rows - 1)])
            expect_note(store.ledger, arrivals.keys[min(row + 6, rows - 1)])
            counts.columns = max(counts.columns, 0 if arrivals.is_binary else label + 1)
            if label != REJECTED and not arrivals.keys[row]:
                _predict(moves, row, label, 1.0)
            elif label != REJECTED:
                _arrive(store, arrivals, row, moves)
            counts.first_doubted = counts.first_doubted if counts.is_doubted else cursors.end
            row += 1
        for at in range(first_move, moves.size[0]):
            moves.times[at], moves.doubted[at] = counts.now, counts.is_doubted
    return row
