"""What a snapshot should not leave unsaid, in the words that the summary and the page share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from streamlin.join.status import ONE_SIDED
from streamlin.scoring.snapshot import FieldProblem, Scores, Snapshot
from streamlin.settings.base import SECONDS_PER_UNIT

FEW_POSITIVES = 200
"""Below this, a ratio is shown with its interval."""
SHORTEST_SILENCE, USUAL_GAPS = 1000, 20
"""Labels have stopped after so many events without one, and so many times the usual number."""
MOST_NAMED_FIELDS = 10
UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}


class Notice(NamedTuple):
    kind: str
    text: str
    """It may hold the names of users' fields."""


def notices(snapshot: Snapshot) -> list[Notice]:
    """The most urgent first."""
    kinds = {
        "one_sided": _one_sided,
        "field": _fields,
        "labels_stopped": _labels_stopped,
        "threshold": _threshold,
        "partial": _partial,
    }
    return [Notice(kind, text) for kind, texts in kinds.items() for text in texts(snapshot)]


def field_words(problem: FieldProblem) -> str:
    words = f"field {problem.field!r} {problem.detail} (from about event {problem.at_event:,})"
    return words + "; that now counts as normal" * problem.is_learned


def threshold_words(threshold: float) -> str:
    """To three figures, counted from 0 or from 1."""
    distance = max(min(threshold, 1 - threshold), 1e-12)
    return f"{threshold:.{2 - math.floor(math.log10(distance))}f}".rstrip("0")


def duration_words(seconds: float) -> str:
    unit = next((unit for unit in UNITS if seconds >= 2 * SECONDS_PER_UNIT[unit]), "s")
    return f"{seconds / SECONDS_PER_UNIT[unit]:,.0f} {UNITS[unit]}"


def _one_sided(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.join.one_sided:
        yield f"The {ONE_SIDED}."


def _fields(snapshot: Snapshot) -> Iterator[str]:
    for problem in snapshot.fields[:MOST_NAMED_FIELDS]:
        yield f"The {field_words(problem)}."
    if (others := len(snapshot.fields) - MOST_NAMED_FIELDS) > 0:
        yield f"{others:,} more fields have changed."


def _labels_stopped(snapshot: Snapshot) -> Iterator[str]:
    waited, served = snapshot.events_since_label, next(iter(snapshot.models.values()))
    usual_gap = max(snapshot.events - waited, 0) / max(snapshot.labelled, 1)
    if served.window.labelled and waited >= max(SHORTEST_SILENCE, USUAL_GAPS * usual_gap):
        age = snapshot.label_age_seconds
        time = f" ({duration_words(age)})" if age else ""
        yield (
            f"No label has been scored in the last {waited:,} events{time}: "
            f"the measured scores are of the events before."
        )


def _threshold(snapshot: Snapshot) -> Iterator[str]:
    """The window tells the present, but the longer record names a steadier threshold."""
    name, served = next(iter(snapshot.models.items()))
    scores: Scores = served.lifetime if served.lifetime.better_threshold else served.window
    better = scores.better_threshold
    if better and threshold_words(better.threshold) != threshold_words(served.threshold or 0.5):
        events = "events in the window" if scores is served.window else "labelled events"
        yield (
            f"--threshold {threshold_words(better.threshold)} would have given {name} an F1 of "
            f"{better.f1:.3f} in place of {scores.f1:.3f} (precision {better.precision:.3f}, "
            f"recall {better.recall:.3f}) on the {scores.labelled:,} {events}. "
            f"--threshold best-f1 follows the stream."
        )


def _partial(snapshot: Snapshot) -> Iterator[str]:
    for name, model in snapshot.models.items():
        if (scored := model.lifetime.labelled) < snapshot.labelled:
            yield (
                f"{name} joined later, or sat out: its scores cover only {scored:,} of the "
                f"{snapshot.labelled:,} labelled events."
            )
