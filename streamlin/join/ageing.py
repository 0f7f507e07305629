"""What happens between rows: events expire, are learned or evicted, and ids are forgotten."""

import math

import numpy as np

from streamlin.events.examples import UNLABELLED
from streamlin.join import bursts, silence
from streamlin.join.ledger import (
    DELAYED,
    EARLY,
    EVENT,
    HELD,
    LEARNED,
    NO_NOTE,
    Ledger,
    forget,
    newest_at,
    note_of,
)
from streamlin.join.one_sided import POSITIVES_PER_NEGATIVE, clear_balance
from streamlin.join.waiting import (
    EVICTED,
    EXPIRED,
    JOINED,
    LOST_IN_SILENCE,
    ORPHAN_LABEL,
    Moves,
    Waiting,
    add_label,
    count_label,
    recall,
    stored_bytes,
    unlearned,
)
from streamlin.native.compile import as_int, inline, kernel


@inline
def is_held(ledger: Ledger, number: int) -> bool:
    """Whether a note is of a label that is still to be learned."""
    note = note_of(ledger, number)
    if note.kind != HELD or number - note.back < ledger.cursors[0].kept:
        return False
    return note_of(ledger, number - note.back).kind == EVENT and newest_at(ledger, number) == number


@kernel
def list_held(ledger: Ledger, first: int, found: np.ndarray) -> int:
    """Write the number of each held label's event and of its own note. Return how many."""
    count = 0
    for number in range(max(first, ledger.cursors[0].kept), ledger.cursors[0].end):
        if count < len(found) and is_held(ledger, number):
            found[count, 0], found[count, 1] = number - note_of(ledger, number).back, number
            count += 1
    return count


@kernel
def count_notes(ledger: Ledger, all_counts: np.ndarray, all_delayed: np.ndarray) -> None:
    """Set the counts of what waits from the notes themselves."""
    cursors, counts, delayed = ledger.cursors[0], all_counts[0], all_delayed[0]
    cursors.ids = counts.waiting = counts.lapsed = counts.held = counts.early = 0
    first_delayed, delayed.count = delayed.first if delayed.count else cursors.end, 0
    for number in range(cursors.start, cursors.end):
        kind, is_old = note_of(ledger, number).kind, number < cursors.expired
        delayed.count += kind == DELAYED and number >= first_delayed
        if kind < NO_NOTE and newest_at(ledger, number) == number:
            is_kept = kind == EVENT and number >= cursors.kept
            cursors.ids += 1
            counts.waiting += is_kept and not is_old
            counts.lapsed += is_kept and is_old
            counts.held += is_held(ledger, number)
            counts.early += kind == EARLY and not is_old


@inline
def _release(store: Waiting, moves: Moves) -> None:
    """Learn the next of the held labels, which are listed from the last to the first."""
    counts = store.counts[0]
    counts.held -= 1
    number = store.releasing[counts.held]
    note = note_of(store.ledger, number)
    event, taught = number - note.back, (as_int(note.label), note.weight)
    recall(moves, note_of(store.ledger, event), taught, as_int(UNLABELLED))
    add_label(store, note.key, as_int(LEARNED), event, taught)


@inline
def _end_burst(store: Waiting) -> None:
    """Its last run says nothing of whether labels are one-sided, but the whole of it does."""
    burst = store.burst[0]
    if burst.negatives * (POSITIVES_PER_NEGATIVE + 1) >= burst.labels:
        clear_balance(store.balance[0])
    burst.surplus = burst.peak = burst.labels = burst.negatives = 0


@inline
def _reveal(store: Waiting, is_crowded: bool, moves: Moves) -> bool:
    """Learn the oldest event whose label --label-delay hides, if its time has come."""
    own, limits, now = store.delayed[0], store.limits, store.counts[0].now
    note = note_of(store.ledger, own.first)
    if note.kind == DELAYED:
        delay = max(limits.delay_seconds, limits.age_seconds * limits.expire_negative)
        is_due = own.arrivals - as_int(note.key) >= limits.delay_events and now >= note.time + delay
        if is_due or store.is_over:
            count_label(store, as_int(JOINED), now - note.time)
            recall(moves, note, (as_int(note.label), 1.0), as_int(note.label))
        elif is_crowded and own.first == store.ledger.cursors[0].kept:
            store.outcomes[EVICTED] += 1
        else:
            return False
        own.count -= 1
    own.first += 1
    return True


@inline
def _expire(store: Waiting) -> None:
    ledger, counts, cursors = store.ledger, store.counts[0], store.ledger.cursors[0]
    number, cursors.expired = cursors.expired, cursors.expired + 1
    note = note_of(ledger, number)
    is_open = note.kind == EARLY or (note.kind == EVENT and number >= cursors.kept)
    if is_open and newest_at(ledger, number) == number:
        if note.kind == EARLY:
            store.outcomes[ORPHAN_LABEL] += 1
            counts.early -= 1
        else:
            store.outcomes[EXPIRED] += not silence.has_lost_label(store.silence[0], note.time)
            counts.waiting, counts.lapsed = counts.waiting - 1, counts.lapsed + 1


@inline
def _let_go(store: Waiting, is_crowded: bool, moves: Moves) -> bool:
    """Be done with the oldest kept note if its time has come, and return whether it had.

    While labels are one-sided, expired events stay: with --expire-negative they can all be learned.
    """
    ledger, counts, cursors = store.ledger, store.counts[0], store.ledger.cursors[0]
    note, negative = note_of(ledger, cursors.kept), store.limits.expire_negative
    if note.kind == DELAYED and store.delayed[0].count and store.delayed[0].first <= cursors.kept:
        return False
    if note.kind == EVENT:
        last = note_of(ledger, newest_at(ledger, cursors.kept))
        if last.kind != LEARNED:
            has_label, is_old = last.kind == HELD, cursors.kept < cursors.expired
            is_one_sided = store.balance[0].is_one_sided != 0
            is_full = is_crowded or (not negative and unlearned(counts) > store.limits.events)
            if not (is_full or (is_old and (negative or not is_one_sided))):
                return False
            taught = as_int(last.label), last.weight if has_label else 1.0
            if is_old and negative and silence.has_lost_label(store.silence[0], note.time):
                store.outcomes[LOST_IN_SILENCE] += 1
            elif is_old if negative else has_label and not is_one_sided:
                recall(moves, note, taught, as_int(UNLABELLED if has_label else 0))
            else:
                store.outcomes[EVICTED] += has_label or not is_old
            counts.held -= has_label
            counts.lapsed -= is_old and not has_label
            counts.waiting -= not (is_old or has_label)
    if note.kind in (EVENT, DELAYED):
        counts.first_word, counts.first_event = note.position + note.size, counts.first_event + 1
    cursors.kept += 1
    return True


@inline
def _is_past(store: Waiting, number: int, oldest: float) -> bool:
    """An event whose label was delayed has no id to remember, once it is done with."""
    note = note_of(store.ledger, number)
    return note.time < oldest or (note.kind == DELAYED and number < store.ledger.cursors[0].kept)


@inline
def do_what_is_due(store: Waiting, moves: Moves) -> bool:
    """Do one thing that the time or the limits call for. Return False if there is none."""
    ledger, limits, counts = store.ledger, store.limits, store.counts[0]
    cursors, burst = ledger.cursors[0], store.burst[0]
    is_paused = limits.expire_negative and silence.is_paused(store.silence[0], counts.now)
    oldest = -math.inf if is_paused else counts.now - limits.age_seconds
    used = stored_bytes(counts, limits, cursors.end - cursors.start)
    is_crowded = used > limits.disk_bytes or cursors.ids > limits.ids
    if counts.is_releasing:
        _release(store, moves)
    elif burst.peak and (
        bursts.has_ebbed(burst)
        or not counts.waiting
        or burst.time <= store.quiet_since - bursts.QUIET_SECONDS
        or store.is_over
    ):
        _end_burst(store)
    elif store.delayed[0].count and _reveal(store, is_crowded, moves):
        pass
    elif cursors.start < min(cursors.kept, cursors.expired) and (
        is_crowded or _is_past(store, cursors.start, oldest - limits.age_seconds)
    ):
        forget(ledger)
    elif cursors.expired < cursors.end and (
        _is_past(store, cursors.expired, oldest) or (is_crowded and cursors.expired < cursors.kept)
    ):
        _expire(store)
    else:
        return cursors.kept < cursors.end and _let_go(store, is_crowded, moves)
    return True
