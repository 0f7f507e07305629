"""What the features of an entity are called."""

from collections.abc import Sequence

from streamlin.features.entities.selection import FEATURES
from streamlin.features.entities.summaries import LAST_LEVEL, OF_NUMBERS

OF_ALL = (
    "time since this {entity}'s last event",
    "this {entity}'s events in the last {minute}",
    "this {entity}'s events in the last {hour}",
    "this {entity}'s events in the last {hours}",
    "this {entity}'s events in the last {week}",
    "this {entity}'s events so far",
    "this {entity}'s recent events that await a label",
    "time since this {entity}'s last label",
    "this {entity}'s run of equal labels",
    "age of this {entity}'s run of equal labels",
    "time since this {entity}'s last positive",
    "this {entity}'s positives in the last {hour}",
    "this {entity}'s positives in the last {day}",
    "this {entity}'s positives in the last {week}",
    "this {entity}'s positives in its last labels",
    "this {entity}'s positives so far",
)
OF_A_NUMBER = (
    "this {entity}'s usual {number}",
    "{number} against this {entity}'s usual",
    "{number} against this {entity}'s usual, for its spread",
    "this {entity}'s recent {number} against its usual",
)
SPANS = {
    "minute": ("minute", "60 events"),
    "hour": ("hour", "3,600 events"),
    "hours": ("six hours", "21,600 events"),
    "day": ("day", "86,400 events"),
    "week": ("week", "604,800 events"),
}
"""With --time, and without."""


def feature_name(
    entity: str, feature: int, has_time: bool, numbers: Sequence[str], classes: Sequence[str]
) -> str:
    """Features count on into the categories, of which each class has eight."""
    if feature >= FEATURES:
        label, level = divmod(feature - FEATURES, 8)
        if level == LAST_LEVEL:
            return f"this {entity}'s last label is {classes[label]}"
        share = ((level + 0.5) / LAST_LEVEL) ** 2
        return f"about {share:.0%} of this {entity}'s labels are {classes[label]}"
    if feature >= OF_NUMBERS:
        number, form = divmod(feature - OF_NUMBERS, len(OF_A_NUMBER))
        return OF_A_NUMBER[form].format(entity=entity, number=numbers[number])
    spans = {span: both[not has_time] for span, both in SPANS.items()}
    return OF_ALL[feature].format(entity=entity, **spans)
