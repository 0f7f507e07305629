"""What becomes of each row: a kernel that sees only ids, labels and times.

Each row is taken alone, and all that falls due is done before the next. So no result depends on
where a batch ends.
"""

from typing import NamedTuple

import numpy as np

from streamlin.events.clock import Readings
from streamlin.events.examples import REJECTED, UNLABELLED
from streamlin.join.ageing import do_what_is_due
from streamlin.join.ledger import (
    EARLY,
    EVENT,
    HELD,
    LEARNED,
    NO_NOTE,
    NOTE_WORDS,
    add_note,
    expect,
    expect_note,
    find,
    note_of,
)
from streamlin.join.one_sided import SLACK_EVENTS, clear_whole_events, weigh_label
from streamlin.join.pages import OPEN_WORDS
from streamlin.join.status import DELAY_BOUNDS
from streamlin.join.waiting import (
    CORRECTED,
    EVICTED,
    EXPIRED,
    JOINED,
    LABEL_AFTER_EXPIRY,
    LATE_CORRECTION,
    REPEATED_EVENT,
    REPEATED_LABEL,
    Moves,
    Waiting,
    add_label,
    add_move,
    holds_labels,
    predict,
    recall,
    stored_bytes,
    unlearned,
)
from streamlin.native.compile import as_int, inline, kernel, routine

ADMITTED_SHARE = 0.75
"""With --expire-negative new events may fill this much of the disk. Labels need the rest."""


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


@routine
def _keep(store: Waiting, arrivals: Arrivals, row: int, moves: Moves) -> bool:
    """Predict an event and let it wait. Return False if there was no room for it.

    With --expire-negative only an event that reaches the age is learned. So at a limit the new
    ones give way, and those that are let in are a fair sample.
    """
    limits, counts, cursors = store.limits, store.counts[0], store.ledger.cursors[0]
    used = stored_bytes(counts, limits.verdicts, cursors.end - cursors.kept)
    is_full = unlearned(counts) >= limits.events or used > ADMITTED_SHARE * limits.disk_bytes
    if limits.expire_negative and is_full:
        store.outcomes[EVICTED] += 1
        predict(moves, row, UNLABELLED)
        return False
    note = add_note(store.ledger, arrivals.keys[row], counts.now, EVENT)
    size = arrivals.word_offsets[row + 1] - arrivals.word_offsets[row]
    note.position, note.size = counts.end_word, size
    add_move(moves, row, (counts.end_word, size), as_int(UNLABELLED), 1.0)
    counts.has_whole_negative &= unlearned(counts) > 0
    counts.end_word, counts.end_event = counts.end_word + size, counts.end_event + 1
    counts.waiting += 1
    store.balance[0].unanswered += 1
    return True


@routine
def _label(store: Waiting, event: int, taught: tuple[int, float], moves: Moves) -> None:
    """Give a waiting event its label, which is learned now or held."""
    counts, note = store.counts[0], note_of(store.ledger, event)
    is_held = holds_labels(store) or counts.held > 0
    if not is_held:
        recall(moves, note, taught[0], taught[1])
    elif not counts.held:
        counts.first_held = store.ledger.cursors[0].end
    counts.waiting, counts.held = counts.waiting - 1, counts.held + is_held
    add_label(store, note.key, as_int(HELD if is_held else LEARNED), event, taught)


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
        add_label(store, note.key, as_int(note.kind), event, taught)
    else:
        store.outcomes[LATE_CORRECTION] += 1


@inline
def _is_suspect(store: Waiting) -> bool:
    """Whether, while others wait, only positives have stated their own label.

    They may be updates of events from before the start, and must not get ahead of the negatives.
    """
    counts = store.counts[0]
    has_unanswered = store.limits.expire_negative or store.balance[0].unanswered > SLACK_EVENTS
    return has_unanswered and unlearned(counts) > 0 and not counts.has_whole_negative


@inline
def _hold_whole(store: Waiting, arrivals: Arrivals, row: int, moves: Moves) -> None:
    if _keep(store, arrivals, row, moves):
        store.balance[0].whole += 1
        weigh_label(store.balance[0], as_int(1), False, store.outcomes[EXPIRED])
        _label(store, store.ledger.cursors[0].end - 1, (as_int(1), 1.0), moves)


@inline
def _take_event(store: Waiting, arrivals: Arrivals, row: int, known: tuple, moves: Moves) -> None:
    (number, kind), cursors = known, store.ledger.cursors[0]
    is_free = number < cursors.kept and (kind == EVENT or number < cursors.expired)
    if kind not in (NO_NOTE, EARLY) and (store.limits.expire_negative or not is_free):
        store.outcomes[REPEATED_EVENT] += 1
        predict(moves, row, UNLABELLED)
    elif _keep(store, arrivals, row, moves) and kind == EARLY:
        early = note_of(store.ledger, number)
        store.counts[0].early -= 1
        taught = as_int(early.label), early.weight
        _join(store, cursors.end - 1, taught, arrivals.is_binary, moves)


@inline
def _take_label(store: Waiting, arrivals: Arrivals, row: int, known: tuple, moves: Moves) -> None:
    (number, kind), counts, cursors = known, store.counts[0], store.ledger.cursors[0]
    taught = as_int(arrivals.labels[row]), arrivals.weights[row]
    if kind == NO_NOTE:
        add_label(store, arrivals.keys[row], as_int(EARLY), cursors.end, taught)
        counts.early += 1
    elif kind != EVENT:
        _later_label(store, number, taught)
    elif number < max(cursors.kept, cursors.expired):
        _count_label(store, LABEL_AFTER_EXPIRY, counts.now - note_of(store.ledger, number).time)
    else:
        _join(store, number, taught, arrivals.is_binary, moves)


@inline
def _take(store: Waiting, arrivals: Arrivals, row: int, moves: Moves) -> bool:
    """Take a row that has an id. Return False if it must wait for what has now fallen due."""
    label, number = arrivals.labels[row], find(store.ledger, arrivals.keys[row])[1]
    kind = NO_NOTE if number < 0 else as_int(note_of(store.ledger, number).kind)
    if kind == EARLY and number < store.ledger.cursors[0].expired:
        kind = NO_NOTE
    if label == UNLABELLED:
        _take_event(store, arrivals, row, (number, kind), moves)
    elif not arrivals.stated[row] or kind not in (NO_NOTE, EARLY):
        _take_label(store, arrivals, row, (number, kind), moves)
    elif label == 0 and not store.counts[0].has_whole_negative:
        store.counts[0].has_whole_negative = True
        clear_whole_events(store.balance[0])
        return False
    elif arrivals.is_binary and kind == NO_NOTE and _is_suspect(store):
        _hold_whole(store, arrivals, row, moves)
    else:
        predict(moves, row, label)
    return True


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
    while moves.total[0] + 2 <= len(moves.rows) and cursors.end <= last_note:
        first_move = moves.total[0]
        if do_what_is_due(store, moves):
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
                predict(moves, row, label)
            elif label != REJECTED and not _take(store, arrivals, row, moves):
                continue
            counts.first_doubted = counts.first_doubted if counts.is_doubted else cursors.end
            row += 1
        for at in range(first_move, moves.total[0]):
            moves.times[at], moves.doubted[at] = counts.now, counts.is_doubted
    return row
