"""Compares a round of one field with its past.

A round is odd if it differs both by much and suddenly, which a daily cycle or a trend does not.
Nothing is learned from odd rounds, so a field that has changed stays odd until it goes back.
"""

import math
from typing import Any

import numpy as np

from streamlin.native.compile import inline, routine
from streamlin.scoring.fields.records import FEWEST_VALUES, ROUND_EVENTS, SAMPLES, SEEN_SLOTS

NONE, MISSING, NEW, RESCALED, MOVED, RETYPED, STUCK, NEW_CATEGORIES = range(8)
"""The reasons for an alarm."""

NUMERIC, CHANGING, NOVEL, MAGNITUDE, SPREAD, MEAN, DEVIATION, ROUGHNESS = range(8)
"""The traits of some values of a field, each NaN if too few tell it.

Three shares: of numbers, of values unlike the one before, and of categories not seen before. The
mean log2 of the numbers, and of the steps between them. Their mean and standard deviation. And the
mean squared step over the variance, which is 2 for noise and near 0 for a counter or a clock.
"""

FIRST_ROUNDS = 3
"""In its first rounds a field is not judged: they only show what is usual."""
EVIDENCE = 24.0
"""A field has come or gone once chance alone would give its counts once in e^24 times."""
MISSED_CHANGES, STILL_RECORD = 36, 3
"""A field is stuck once it has kept one value for as long as 36 changes usually take, and for 3
times as long as ever before. A rare value makes two changes: there and back."""
FEWEST_FOR_A_TRAIT = 6
OCTAVES, SETTLED_OCTAVES = 1.3, 4.5
"""The least change of scale, as a power of 2: for a sudden one, and for one however slow."""
HYSTERESIS = 0.6
"""A raised alarm holds until the change is below this share of what would raise it."""


@routine
def _begin_episode(alarm: Any, progress: Any) -> None:
    if not alarm.odd:
        alarm.began, alarm.began_time = progress.events // ROUND_EVENTS - 1, progress.round_time
        alarm.waiting_before = progress.waiting_before


@routine
def _note(alarm: Any, oddity: tuple[int, float, float], is_sure: bool, progress: Any) -> None:
    """Raise or end an alarm after a round. `oddity` is a reason, and a trait before and now."""
    now = progress.events // ROUND_EVENTS
    if oddity[0] != NONE:
        _begin_episode(alarm, progress)
        alarm.odd, alarm.calm = alarm.odd + 1, 0
        has_lasted = alarm.odd > 1 and now > alarm.began + alarm.patience
        if alarm.reason == NONE and is_sure and has_lasted:
            alarm.reason, alarm.before, alarm.after = oddity
            alarm.labels = progress.labels
            progress.changes += 1
    elif alarm.reason == NONE:
        alarm.odd = 0
    elif alarm.calm == 0:
        alarm.calm = 1
    else:
        # What comes and goes twice in quick succession is a cycle, such as night and day.
        if alarm.ended and alarm.began - alarm.ended < 4 * (now - alarm.began):
            alarm.patience = 2 * (now - alarm.began)
        alarm.reason, alarm.odd, alarm.ended = NONE, 0, now
        progress.changes += 1


@inline
def _judge_presence(field: Any, progress: Any) -> None:
    alarm, share, samples = field.presence, field.present / SAMPLES, max(field.rounds, 1) * SAMPLES
    usual, most = field.total / samples, (field.total + 3) / samples
    least = (field.total - 2 * math.sqrt(field.total)) / samples
    is_constant, reason, evidence = usual >= 0.95, NONE, 0.0
    least = least if is_constant else min(least, field.recent_share)
    if field.rounds >= FIRST_ROUNDS - 1:
        if share >= (0.03 if alarm.reason == NEW else max(0.12, 10 * most)):
            reason, evidence = NEW, field.present * math.log(share / most)
        elif least > 0 and share <= (0.6 if is_constant else 0.15 * least):
            reason, evidence = MISSING, least * SAMPLES
    if alarm.reason == NONE and reason == NONE:
        # Odd rounds that raised no alarm were chance, and count like any others.
        field.total += field.episode_total + field.present
        field.rounds += alarm.odd + 1
        field.recent_share += (share - field.recent_share) / min(field.rounds, 3)
    is_open = alarm.reason == NONE and reason != NONE
    field.episode_total = field.episode_total + field.present if is_open else 0
    _note(alarm, (reason, usual, share), evidence * (alarm.odd + 1) >= EVIDENCE, progress)


@inline
def _octave(number: float) -> float:
    """log2 of a number's size, to within 0.09."""
    return np.float64(abs(number)).view(np.int64) / (1 << 52) - 1023


@inline
def _describe_numbers(numbers: np.ndarray, traits: np.ndarray) -> tuple[int, float]:
    """Return the changes from one to the next, and the standard error of the MAGNITUDE."""
    total = squares = octaves = octave_squares = step_octaves = step_squares = 0.0
    first = last = numbers[0]
    nonzero = steps = 0
    for number in numbers:
        total, squares = total + (number - first), squares + (number - first) ** 2
        if number != 0:
            octave, nonzero = _octave(number), nonzero + 1
            octaves, octave_squares = octaves + octave, octave_squares + octave * octave
        if number != last:
            step_octaves, steps = step_octaves + _octave(number - last), steps + 1
            step_squares, last = step_squares + (number - last) ** 2, number
    mean = total / len(numbers)
    variance = max(squares / len(numbers) - mean * mean, 1e-300)
    traits[MEAN], traits[DEVIATION] = first + mean, math.sqrt(variance)
    traits[ROUGHNESS] = min(step_squares / len(numbers) / variance, 4.0)
    if min(nonzero, steps) < FEWEST_FOR_A_TRAIT:
        return steps, 0.0
    traits[MAGNITUDE], traits[SPREAD] = octaves / nonzero, step_octaves / steps
    return steps, math.sqrt(max(octave_squares / nonzero - traits[MAGNITUDE] ** 2, 0.0) / nonzero)


@inline
def _describe(field: Any) -> float:
    """Fill in the traits of the values that have gathered. Return the error of the MAGNITUDE."""
    traits, categories, seen = field.traits, field.categories, field.seen
    changes, novel, error, count = 0, 0, 0.0, field.number_count + field.category_count
    traits[:] = math.nan
    if field.number_count >= FEWEST_FOR_A_TRAIT:
        changes, error = _describe_numbers(field.numbers[: field.number_count], traits)
    for at in range(field.category_count):
        changes += categories[at] != categories[max(at - 1, 0)]
        novel += seen[categories[at] % SEEN_SLOTS] != categories[at] >> 16
    if field.category_count >= FEWEST_VALUES and field.judged:
        traits[NOVEL] = novel / field.category_count
    traits[NUMERIC], traits[CHANGING] = field.number_count / count, changes / count
    return error


@inline
def _oddity(field: Any, error: float) -> tuple[int, int]:
    """The reason why the traits are odd, or NONE, and the trait. Any test of a NaN fails."""
    now, usual, surprise, settled = field.traits, field.usual, field.surprise, field.settled
    ease, count = HYSTERESIS if field.values.reason else 1.0, field.number_count
    if abs(now[NUMERIC] - usual[NUMERIC]) > ease * (0.6 + surprise[NUMERIC]):
        return RETYPED, NUMERIC
    # Another unit moves the numbers' size and their spread alike. Passing through zero does not.
    size, spread = now[MAGNITUDE] - usual[MAGNITUDE], now[SPREAD] - usual[SPREAD]
    is_sudden = abs(size) > ease * (OCTAVES + 3 * max(surprise[MAGNITUDE], error))
    slow = now[MAGNITUDE] - settled[MAGNITUDE], now[SPREAD] - settled[SPREAD]
    is_far = max(min(slow), -max(slow)) > ease * SETTLED_OCTAVES + 3 * error
    if field.known[MAGNITUDE] > 1 and (
        is_far or (is_sudden and spread * math.copysign(1.0, size) > ease * OCTAVES)
    ):
        return RESCALED, MAGNITUDE
    # A field that keeps one value for long, as the hour does, may jump to any other.
    if settled[CHANGING] < 0.1:
        return NONE, 0
    chance = max(usual[NOVEL], 0.02)
    noise = math.sqrt(chance * (1 - chance) / max(field.category_count, 1))
    if field.known[NOVEL] > 1 and now[NOVEL] - usual[NOVEL] > ease * (0.25 + 4 * noise):
        return NEW_CATEGORIES, NOVEL
    noise = 3 * (usual[DEVIATION] + surprise[MEAN] + now[DEVIATION] / math.sqrt(max(count, 1)))
    is_steady = field.known[MEAN] > 1 and min(settled[ROUGHNESS], usual[ROUGHNESS]) > 1.3
    if is_steady and abs(now[MEAN] - usual[MEAN]) > ease * max(noise, abs(usual[MEAN]) / 20):
        return MOVED, MEAN
    return NONE, 0


@routine
def _learn_pending(field: Any) -> None:
    usual, surprise, settled, known = field.usual, field.surprise, field.settled, field.known
    for trait, value in enumerate(field.pending):
        if not math.isnan(value):
            if known[trait]:
                miss = abs(value - usual[trait])
                surprise[trait] += (miss - surprise[trait]) / min(known[trait], 4)
            known[trait] += 1
            usual[trait] += (value - usual[trait]) / min(known[trait], 3)
            settled[trait] += (value - settled[trait]) / min(known[trait], 4096)
    for category in field.pending_categories:
        if category:
            field.seen[category % SEEN_SLOTS] = category >> 16


@routine
def _hold_back(field: Any, is_kept: bool) -> None:
    """Keep this round's values, or none, to be learned once the next round proves ordinary too."""
    for trait, value in enumerate(field.traits):
        field.pending[trait] = value if is_kept else math.nan
    count = field.category_count if is_kept else 0
    for at, category in enumerate(field.categories):
        field.pending_categories[at] = category if at < count else 0


@inline
def _is_stuck(field: Any, progress: Any) -> bool:
    """It is judged over several rounds, since a number that is usually 0 is often still in one."""
    count = field.number_count + field.category_count
    changes = int(field.traits[CHANGING] * count + 0.5)
    if changes:
        if not field.values.reason:
            field.longest_still = max(field.longest_still, field.still)
            field.changes += changes
            field.compared += field.still + count
        field.still = 0
        return False
    if not field.still:
        _begin_episode(field.values, progress)
    field.still += count
    rate = (field.changes - math.sqrt(2 * field.changes)) / max(field.compared, 1)
    return field.still * rate > MISSED_CHANGES and field.still > STILL_RECORD * field.longest_still


@inline
def _judge_values(field: Any, progress: Any) -> None:
    error, is_early = _describe(field), field.judged < FIRST_ROUNDS
    reason, trait = (NONE, 0) if is_early else _oddity(field, error)
    if _is_stuck(field, progress) and reason == NONE:
        reason, field.values.odd = STUCK, max(field.values.odd, 1)
    _note(field.values, (reason, field.usual[trait], field.traits[trait]), reason != NONE, progress)
    is_usual = field.values.odd == 0
    if is_early:
        _hold_back(field, is_usual)
    if is_usual:
        _learn_pending(field)
    _hold_back(field, is_usual and not is_early)
    field.judged += 1
    field.number_count = field.category_count = 0


@routine
def end_round(fields: np.ndarray, progress: Any) -> None:
    for field in fields:
        _judge_presence(field, progress)
        field.present = 0
        if field.number_count + field.category_count >= FEWEST_VALUES:
            _judge_values(field, progress)
    progress.waiting_before, progress.waiting_then = progress.waiting_then, progress.waiting
