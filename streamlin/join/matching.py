"""What becomes of each row: a kernel that sees only ids, labels and times.

Each row is taken alone, and all that falls due is done before the next. So no result depends on
where a batch ends.
"""

from typing import NamedTuple

import numpy as np

from streamlin.events.clock import ClockTimes
from streamlin.events.examples import REJECTED, UNLABELLED, VOID
from streamlin.join import bursts, silence
from streamlin.join.ageing import do_what_is_due, is_held
from streamlin.join.ledger import (
    DELAYED,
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
from streamlin.join.repeats import SAME_VALUES, WAS_LABELLED
from streamlin.join.steps import REPEAT
from streamlin.join.waiting import (
    CORRECTED,
    EVICTED,
    EXPIRED,
    JOINED,
    LABEL_AFTER_EXPIRY,
    LATE_CORRECTION,
    REPEATED_EVENT,
    REPEATED_LABEL,
    VOIDED,
    Moves,
    Waiting,
    add_label,
    add_move,
    count_label,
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
    repeats: np.ndarray
    """What `Repeats` remembers of each row."""
    sizes: np.ndarray
    """The words that each row's features take, if it waits."""
    clock: ClockTimes
    is_binary: bool


@routine
def _keep(store: Waiting, arrivals: Arrivals, row: int, kind: int, moves: Moves) -> bool:
    """Predict an event and let it wait. Return False if there was no room for it.

    With --expire-negative only an event that reaches the age is learned. So at a limit the new
    ones give way, and those that are let in are a fair sample.
    """
    limits, counts, cursors = store.limits, store.counts[0], store.ledger.cursors[0]
    used = stored_bytes(counts, limits, cursors.end - cursors.kept)
    is_full = unlearned(counts) >= limits.events or used > ADMITTED_SHARE * limits.disk_bytes
    if limits.expire_negative and is_full:
        store.outcomes[EVICTED] += 1
        predict(moves, row, UNLABELLED)
        return False
    if cursors.start == cursors.end:  # Events may have passed the kernel by since the last label.
        store.burst[0].surplus = 0
    note, size = add_note(store.ledger, arrivals.keys[row], counts.now, kind), arrivals.sizes[row]
    note.position, note.size = counts.end_word, size
    add_move(moves, row, (counts.end_word, size), (as_int(UNLABELLED), 1.0), as_int(UNLABELLED))
    counts.end_word, counts.end_event = counts.end_word + size, counts.end_event + 1
    if kind == DELAYED:
        own = store.delayed[0]
        note.key, note.label = own.arrivals + 1, arrivals.labels[row]
        own.first, own.count = own.first if own.count else cursors.end - 1, own.count + 1
    else:
        counts.has_whole_negative &= unlearned(counts) > 0
        counts.waiting += 1
        store.balance[0].unanswered += 1
    return True


@routine
def _label(store: Waiting, event: int, taught: tuple[int, float], moves: Moves) -> None:
    """Give a waiting event its label, which is learned now or held."""
    counts, note = store.counts[0], note_of(store.ledger, event)
    holds = taught[0] != VOID and (holds_labels(store) or counts.held > 0)
    is_learned = taught[0] != VOID and not holds
    recall(moves, note, taught if is_learned else (as_int(REJECTED), 1.0), taught[0])
    if not counts.held:
        counts.first_held = store.ledger.cursors[0].end
    counts.waiting, counts.held = counts.waiting - 1, counts.held + holds
    add_label(store, note.key, as_int(HELD if holds else LEARNED), event, taught)


@routine
def _join(store: Waiting, event: int, taught: tuple, is_binary: bool, moves: Moves) -> None:
    now, is_oldest = store.counts[0].now, event == store.ledger.cursors[0].kept
    if taught[0] == VOID:
        store.outcomes[VOIDED] += 1
        store.balance[0].unanswered = max(store.balance[0].unanswered - 1, 0)
    else:
        count_label(store, as_int(JOINED), now - note_of(store.ledger, event).time)
        bursts.add_label(store.burst[0], taught[0], not is_oldest, now)
        if is_binary:
            weigh_label(store.balance[0], taught[0], is_oldest, store.outcomes[EXPIRED])
    _label(store, event, taught, moves)


@inline
def _later_label(store: Waiting, number: int, taught: tuple[int, float], moves: Moves) -> None:
    """A label for an id whose newest note is a label too. One from format 1 has no class."""
    note, cursors, counts = note_of(store.ledger, number), store.ledger.cursors[0], store.counts[0]
    if note.label in (taught[0], UNLABELLED):
        store.outcomes[REPEATED_LABEL] += 1
    elif taught[0] == VOID and is_held(store.ledger, number):
        counts.waiting, counts.held = counts.waiting + 1, counts.held - 1
        _join(store, number - note.back, taught, False, moves)
    elif note.kind == EARLY or is_held(store.ledger, number):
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
    if _keep(store, arrivals, row, as_int(EVENT), moves):
        store.balance[0].whole += 1
        weigh_label(store.balance[0], as_int(1), False, store.outcomes[EXPIRED])
        _label(store, store.ledger.cursors[0].end - 1, (as_int(1), 1.0), moves)


@inline
def _take_whole(store: Waiting, arrivals: Arrivals, row: int, moves: Moves) -> None:
    """Take an event that states its own label, or that has no id to wait by."""
    label, limits = as_int(arrivals.labels[row]), store.limits
    store.outcomes[VOIDED] += label == VOID
    if label >= 0 and (limits.delay_events or limits.delay_seconds):
        _keep(store, arrivals, row, as_int(DELAYED), moves)
    else:
        predict(moves, row, label)


@inline
def _count_repeat(store: Waiting, arrivals: Arrivals, row: int) -> None:
    store.outcomes[REPEATED_EVENT] += 1
    if not arrivals.repeats[row] & SAME_VALUES:
        counts = store.counts[0]
        counts.reused_ids, counts.rows_since_reuse = counts.reused_ids + 1, 0


@inline
def _take_event(store: Waiting, arrivals: Arrivals, row: int, known: tuple, moves: Moves) -> None:
    (number, kind), cursors = known, store.ledger.cursors[0]
    is_free = number < cursors.kept and (kind == EVENT or number < cursors.expired)
    is_noted = kind not in (NO_NOTE, EARLY) and (store.limits.expire_negative or not is_free)
    if is_noted or (kind == NO_NOTE and arrivals.repeats[row] & WAS_LABELLED):
        _count_repeat(store, arrivals, row)
        predict(moves, row, REPEAT)
    elif _keep(store, arrivals, row, as_int(EVENT), moves) and kind == EARLY:
        early = note_of(store.ledger, number)
        store.counts[0].early -= 1
        taught = as_int(early.label), early.weight
        _join(store, cursors.end - 1, taught, arrivals.is_binary, moves)


@inline
def _take_label(store: Waiting, arrivals: Arrivals, row: int, known: tuple, moves: Moves) -> None:
    (number, kind), counts, cursors = known, store.counts[0], store.ledger.cursors[0]
    taught = as_int(arrivals.labels[row]), arrivals.weights[row]
    if store.limits.expire_negative and taught[0] != VOID:
        silence.add_label(store.silence[0], counts.now, store.limits.age_seconds)
    counts.labels_since_orphan += 1
    if kind == NO_NOTE and arrivals.repeats[row] & WAS_LABELLED:
        store.outcomes[REPEATED_LABEL] += 1
    elif kind == NO_NOTE:
        add_label(store, arrivals.keys[row], as_int(EARLY), cursors.end, taught)
        counts.early, counts.labels_since_orphan = counts.early + 1, 0
    elif kind != EVENT:
        _later_label(store, number, taught, moves)
    elif number < max(cursors.kept, cursors.expired):
        delay = counts.now - note_of(store.ledger, number).time
        count_label(store, as_int(LABEL_AFTER_EXPIRY), delay)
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
    elif arrivals.repeats[row] & WAS_LABELLED:
        _count_repeat(store, arrivals, row)
    elif label == 0 and not store.counts[0].has_whole_negative:
        store.counts[0].has_whole_negative = True
        clear_whole_events(store.balance[0])
        return False
    elif arrivals.is_binary and label == 1 and kind == NO_NOTE and _is_suspect(store):
        _hold_whole(store, arrivals, row, moves)
    else:
        _take_whole(store, arrivals, row, moves)
    return True


@inline
def _count_arrival(store: Waiting) -> None:
    counts, limits = store.counts[0], store.limits
    store.delayed[0].arrivals += limits.delay_events + limits.delay_seconds > 0
    bursts.add_event(store.burst[0])
    if limits.expire_negative:
        delay = counts.delay_seconds / max(store.outcomes[JOINED], 1)
        silence.add_event(store.silence[0], counts.now, limits.age_seconds, delay)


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
    """Turn rows into moves from `row` on. Return -1 or the row at which it stopped: since room
    ran out, or since held labels must be listed. It adds fewer notes than `moves` has room for.
    """
    counts, cursors, rows = store.counts[0], store.ledger.cursors[0], len(arrivals.clock.times)
    last_note = cursors.end + len(moves.rows) - 2
    while moves.total[0] + 2 <= len(moves.rows) and cursors.end <= last_note:
        first_move = moves.total[0]
        counts.is_releasing = counts.held > 0 and not holds_labels(store)
        if counts.is_releasing != (len(store.releasing) > 0):
            break
        if do_what_is_due(store, moves):
            pass
        elif row == rows:
            if cursors.kept < cursors.end:
                counts.oldest_time = note_of(store.ledger, cursors.kept).time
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
                _take_whole(store, arrivals, row, moves)
            elif label != REJECTED and not _take(store, arrivals, row, moves):
                continue
            if moves.total[0] > first_move and moves.rows[first_move] >= 0:
                _count_arrival(store)
            counts.first_doubted = counts.first_doubted if counts.is_doubted else cursors.end
            counts.rows_since_reuse += label != REJECTED
            row += 1
        for at in range(first_move, moves.total[0]):
            moves.times[at], moves.doubted[at] = counts.now, counts.is_doubted
    return row
