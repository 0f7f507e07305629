"""What happens between rows: events expire, are learned or evicted, and ids are forgotten."""

from streamlin.join.ledger import EARLY, EVENT, HELD, LEARNED, forget, newest_at, note_of
from streamlin.join.waiting import (
    EVICTED,
    EXPIRED,
    ORPHAN_LABEL,
    Moves,
    Waiting,
    add_label,
    holds_labels,
    recall,
    stored_bytes,
    unlearned,
)
from streamlin.native.compile import as_int, inline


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
        recall(moves, note_of(ledger, event), note.label, note.weight)
        add_label(store, note.key, as_int(LEARNED), event, (as_int(note.label), note.weight))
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
                recall(moves, note, last.label, last.weight if is_held else 1.0)
            elif not is_old or store.balance[0].is_one_sided:
                if not is_crowded and (negative or unlearned(counts) <= store.limits.events):
                    return False
                store.outcomes[EVICTED] += is_held or not is_old
            counts.held -= is_held
            counts.lapsed -= is_old and not is_held
            counts.waiting -= not (is_old or is_held)
        counts.first_word, counts.first_event = note.position + note.size, counts.first_event + 1
    cursors.kept += 1
    return True


@inline
def do_what_is_due(store: Waiting, moves: Moves) -> bool:
    """Do one thing that the time or the limits call for. Return False if there is none."""
    ledger, limits, counts = store.ledger, store.limits, store.counts[0]
    cursors, oldest = ledger.cursors[0], counts.now - limits.age_seconds
    used = stored_bytes(counts, limits.verdicts, cursors.end - cursors.start)
    is_crowded = used > limits.disk_bytes or cursors.ids > limits.ids
    if counts.held and not holds_labels(store):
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
