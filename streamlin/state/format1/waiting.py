"""Waiting events and the clock, from format 1.

It has a header for each event, early label and joined id, and 64-bit words for their payloads: the
weight, each verdict, then the features. There a NaN carries an entry: that of a category, or of the
next number where that does not follow the one before.
"""

import logging
from typing import Any

import numpy as np

from streamlin.events.clock import Clock
from streamlin.events.examples import Examples
from streamlin.features import kept_features
from streamlin.join.joiner import limits_of, number
from streamlin.join.ledger import EARLY, EVENT, LEARNED, NOTE
from streamlin.join.pending import Pending
from streamlin.join.status import OUTCOMES
from streamlin.join.steps import Stored
from streamlin.settings.join import DelayOptions, JoinOptions

log = logging.getLogger(__name__)

KINDS = np.array([EVENT, EARLY, LEARNED])
"""By the state of a header. The fourth state is that of a dead one."""
BASELINES = ("majority", "last-label")
ENTRY_MASK = 0xFFFF_FFFF
DEFAULT_LIMITS = {"pending_limit": 1_000_000, "pending_megabytes": 512}
EVENTS_AT_ONCE = 4096


def without_default_limits(settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 saved its defaults, which were chosen for memory and not for disk."""
    return {
        name: value for name, value in settings.items() if DEFAULT_LIMITS.get(name, ()) != value
    }


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    pending = Pending(limits_of(JoinOptions(), DelayOptions(), (0, 0)), None)
    states = old["pending"]["states"]
    headers, *payloads = old["pending"]["records"]
    is_live, words = states < len(KINDS), np.concatenate(payloads)
    headers, kinds = headers[is_live], KINDS[states[is_live]]
    notes = np.zeros(len(headers), NOTE)
    notes["key"], notes["time"], notes["kind"] = headers["key"], headers["time"], kinds
    events, early = np.flatnonzero(kinds == EVENT), np.flatnonzero(kinds == EARLY)
    notes["label"] = np.where(kinds == LEARNED, -1, headers["label"])
    notes["weight"][early] = words[headers["start"][early]]
    sides = _sides(old)
    if old["settings"]["expire_negative"] and old["pending"]["outcomes"]["expired"]:
        # The header of an event that has been joined stays in its place, dead.
        is_earlier = np.flatnonzero(is_live)[events] < np.flatnonzero(~is_live).max(initial=-1)
        _pass_over(old, headers[events[is_earlier]], words)
    for start in range(0, len(events), EVENTS_AT_ONCE):
        some = events[start : start + EVENTS_AT_ONCE]
        features, offsets = _features(old, headers[some], words, sides)
        number(Stored(features, offsets), np.arange(start, start + len(some)))
        notes["position"][some] = pending.features.end + offsets[:-1]
        notes["size"][some] = np.diff(offsets)
        pending.features.append(features)
        pending.verdicts.keep(_verdicts(old, headers[some], words), np.arange(len(some)))
    pending.notes.append(notes.view(np.int32))
    pending.cursors["end"] = pending.cursors["ids"] = pending.counts["first_doubted"] = len(notes)
    counts = pending.counts
    counts["waiting"], counts["early"], counts["now"] = len(events), len(early), old["now"]
    counts["end_event"], counts["end_word"] = len(events), pending.features.end
    state = pending.freeze()
    state["outcomes"][:] = [old["pending"]["outcomes"].get(name, 0) for name in OUTCOMES]
    state["balance"]["unanswered"] = len(events)
    return {"join": {"pending": state, "clock": _clock(old["now"])}}


def _pass_over(old: dict[str, Any], headers: np.ndarray, words: np.ndarray) -> None:
    """Give waiting events no weight and no verdicts, so that they are neither learned nor scored.

    Format 1 learned a positive as soon as its label came, so up to the newest such event the queue
    lacks its positives. Learning the rest would teach that there are none, and to put them back
    would learn them twice.
    """
    if not len(headers):
        return
    log.warning(
        "%d waiting events of version 0.1 will be neither learned nor scored, as the positives "
        "among them have been learned already",
        len(headers),
    )
    words[headers["start"]] = 0
    for place in range(len(_names(old))):
        words[headers["start"] + 1 + place] = np.nan


def _names(old: dict[str, Any]) -> list[str]:
    return [*BASELINES, *old["settings"]["model"]]


def _entries(settings: dict[str, Any]) -> tuple[int, int]:
    """How many entries there are for numbers, and then for categories."""
    weights = settings["max_weights"] or (1 << 18 if settings["multiclass"] else 1 << 20)
    return weights // (16 if settings["basis"] == "spline" else 4), weights


def _sides(old: dict[str, Any]) -> np.ndarray:
    """For each entry, if there are crosses. Format 1 kept them in the directory."""
    settings, features = old["settings"], old["learners"]["features"]
    if not (settings["cross"] or settings["basis"] == "poly2"):
        return np.empty(0, np.int64)
    tables = features["numbers"]["sides"], features["categories"]["sides"]
    sizes = zip(tables, _entries(settings), strict=True)
    return np.concatenate([np.pad(table, (0, size - len(table))) for table, size in sizes])


def _verdicts(old: dict[str, Any], headers: np.ndarray, words: np.ndarray) -> dict[str, np.ndarray]:
    widths, columns = headers["width"].astype(np.int64)[:, None], np.arange(headers["width"].max())
    verdicts = {}
    for index, name in enumerate(_names(old)):
        places = headers["start"][:, None] + 1 + index * widths + np.minimum(columns, widths - 1)
        margins = np.where(columns < widths, words[places], -np.inf)
        verdicts[name] = margins[:, :1] if name in BASELINES else margins
    return verdicts


def _features(
    old: dict[str, Any], headers: np.ndarray, words: np.ndarray, sides: np.ndarray
) -> Stored:
    first_category = _entries(old["settings"])[0]
    # Each event's last verdict is taken along, and made a mark of the entry 0.
    skipped = len(_names(old)) * headers["width"].astype(np.int64)
    sizes = headers["size"] - skipped
    starts = np.append(0, sizes.cumsum())
    values = words[np.arange(starts[-1]) + (headers["start"] + skipped - starts[:-1]).repeat(sizes)]
    values[starts[:-1]] = np.nan
    is_mark, marked = np.isnan(values), values.view(np.int64) & ENTRY_MASK
    is_category = is_mark & (marked >= first_category)
    numbers = np.cumsum(~is_mark)
    last_mark = np.maximum.accumulate(np.arange(len(values)) * (is_mark & ~is_category))
    entries = np.where(is_category, marked, marked[last_mark] + numbers - numbers[last_mark] - 1)
    is_item = is_category | ~is_mark
    entries = entries[is_item].astype(np.int32)
    examples = Examples(
        np.append(0, is_item.cumsum())[starts],
        entries,
        values[is_item],
        np.zeros(len(headers), np.int32),
        words[headers["start"]],
        sides[entries] if len(sides) else sides,
    )
    room = np.append(0, (1 + 2 * (entries < first_category) + 2 * bool(len(sides))).cumsum())
    sizes = kept_features.HEAD_WORDS + np.diff(room[examples.starts])
    return kept_features.encoded(examples, np.arange(len(headers)), sizes, first_category)


def _clock(now: float) -> dict[str, Any]:
    """As after a single row, since the old clock may have followed a wild one."""
    clock = Clock()
    clock.read(np.array([now or np.nan]), np.zeros(1, bool))
    return clock.freeze()
