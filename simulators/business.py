"""Streams shaped like those met in practice."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from streamlin.connectors.files.rows import json_records
from streamlin.native.arrow import number_array, single_array, strings_of, values_of
from streamlin.simulators import parts, shapes

COUNTRIES = ("US", "DE", "GB", "FR", "IN", "BR", "JP", "ES", "CA", "MX", "NL", "SE")
PAYMENTS_A_DAY, FIRST_SECOND = 5000, 1_735_689_600  # The start of 2025.
DELAY_EVENTS = {
    "fraud": (1, 500),
    "chargebacks": (PAYMENTS_A_DAY, 6 * PAYMENTS_A_DAY),
    "cards": (7 * PAYMENTS_A_DAY - 10, 7 * PAYMENTS_A_DAY - 10),  # Just inside --pending-age.
}
"""For the scenarios with late labels: how many events later a label comes, at least and at most."""
CARDS, TERMINALS, TERMINALS_A_CARD = 2500, 5000, 60
BURSTS_A_BLOCK, LONGEST_BURST = 1.0, 12
CLICK_FIELDS = {"device": 4, "position": 8, "site": 2000, "advert": 10_000, "visitor": 200_000}
EVERYDAY_WORDS = (
    "i you to the a and is in me my it for at on are can we will call now see home later today "
    "tomorrow lunch dinner meeting work late soon sorry thanks love good night morning back train"
)
SALES_WORDS = "free win prize cash claim urgent offer bonus winner reply voucher loan guaranteed"
FAULTS = (
    b'{"id":"cut-off","x":{"f0":0.25,',
    b"not JSON at all",
    b'{"id":"latin-1","x":{"city":"K\xf6ln"},"y":1}',
    b"[1,2,3]",
    b"{}",
    b'{"x":{"f0":0.5},"y":"maybe"}',
    b"\x00\x00\x00\x00\x07\x06Avro",
)
FAULT_SHARE = 0.02


def fraud(random: Generator) -> Iterator[pa.Table]:
    """Payments, about 1% of them fraud; each label follows up to 500 payments later."""
    return (table for table, _ in _labelled_later(random, _payments(random), "fraud"))


def chargebacks(random: Generator) -> Iterator[pa.Table]:
    """5,000 payments a day; only the 1% that are fraud get a label, one to six days later."""
    for table, due in _labelled_later(random, _payments(random), "chargebacks"):
        is_kept = values_of(single_array(table["y"]), np.int8, null=1) == 1
        yield _with_times(table, due).take(number_array(np.flatnonzero(is_kept)))


def cards(random: Generator) -> Iterator[pa.Table]:
    """Payments whose fraud shows in the past of a card or a terminal; labels come a week late."""
    return itertools.starmap(_with_times, _labelled_later(random, _card_payments(random), "cards"))


def _card_payments(random: Generator) -> Iterator[pa.Table]:
    """After the simulator in Le Borgne and Bontempi's handbook on fraud detection, with bursts."""
    card_names = strings_of([f"card-{index}" for index in range(CARDS)])
    terminal_names = strings_of([f"terminal-{index}" for index in range(TERMINALS)])
    usual_amounts, activity = random.uniform(5, 100, CARDS), random.random(CARDS)
    homes = random.integers(TERMINALS, size=CARDS)
    # Each day one terminal goes bad and one card is stolen, in these orders.
    terminal_turns, card_turns = random.permutation(TERMINALS), random.permutation(CARDS)
    for numbers in parts.blocks():
        size, days = len(numbers), numbers / PAYMENTS_A_DAY
        card = random.choice(CARDS, size, p=activity / activity.sum())
        terminal = (homes[card] + random.integers(TERMINALS_A_CARD, size=size)) % TERMINALS
        amount = np.abs(usual_amounts[card] * random.normal(1, 0.5, size))
        is_at_bad_terminal = (days - terminal_turns[terminal]) % TERMINALS < 28
        is_by_thief = ((days - card_turns[card]) % CARDS < 14) & (random.random(size) < 1 / 3)
        amount[is_by_thief] *= 5
        y = is_at_bad_terminal | is_by_thief | (amount > 220)
        for start in random.integers(size - 3 * LONGEST_BURST, size=random.poisson(BURSTS_A_BLOCK)):
            burst = start + random.integers(1, 4, random.integers(4, LONGEST_BURST)).cumsum()
            card[burst], y[burst] = random.integers(CARDS), True
            terminal[burst] = random.integers(TERMINALS, size=len(burst))
            amount[burst] = random.uniform(0.5, 3, len(burst))
        x = {"card": parts.pick(card_names, card), "terminal": parts.pick(terminal_names, terminal)}
        yield parts.events(numbers, x | {"amount": number_array(amount.round(2))}, y)


def _with_times(table: pa.Table, due: np.ndarray) -> pa.Table:
    seconds = FIRST_SECOND + (due * 86400 / PAYMENTS_A_DAY).astype(np.int64)
    times = number_array(seconds).cast(pa.timestamp("s")).cast(pa.string())
    return table.add_column(1, "time", times)


def _payments(random: Generator) -> Iterator[pa.Table]:
    countries, risks = strings_of(COUNTRIES), random.normal(0, 0.7, len(COUNTRIES))
    risks -= risks[:3].mean()
    for numbers in parts.blocks():
        amount, distance, age = parts.normal(random, 3)
        hour, country = random.integers(24, size=len(numbers)), parts.skewed(random, len(risks))
        margins = 3 * amount + 2.4 * distance - 1.8 * age + 2 * (hour < 5) + risks[country] - 11.5
        x = {
            "amount": number_array(np.exp(3.5 + amount).round(2)),
            "distance_km": number_array(np.exp(2 + distance).round(1)),
            "account_days": number_array(np.exp(5 + age).astype(np.int64)),
            "hour": number_array(hour),
            "country": parts.pick(countries, country),
        }
        yield parts.events(numbers, x, parts.chance(random, margins))


def _labelled_later(
    random: Generator, payments: Iterator[pa.Table], scenario: str
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Payments with their labels apart, and when each row is due, counted in payments."""
    waiting: list[pa.Table] = []
    due, delay_events = np.empty(0), DELAY_EVENTS[scenario]
    for numbers, whole in zip(parts.blocks(), payments, strict=True):
        records = pa.concat_tables([*waiting, _without(whole, "y"), _without(whole, "x")])
        due = np.concatenate([due, numbers, numbers + random.uniform(*delay_events, len(numbers))])
        order = np.argsort(due, kind="stable")
        now, later = np.split(order, [np.count_nonzero(due <= numbers[-1])])
        yield records.take(number_array(now)), due[now]
        waiting, due = [records.take(number_array(later))], due[later]


def _without(table: pa.Table, name: str) -> pa.Table:
    index = table.column_names.index(name)
    return table.set_column(index, name, pa.nulls(len(table), table[name].type))


def clicks(random: Generator) -> Iterator[pa.Table]:
    """Advert views with 200,000 visitors, 10,000 adverts and 2,000 sites."""
    names = {
        field: strings_of([f"{field}-{index}" for index in range(size)])
        for field, size in CLICK_FIELDS.items()
    }
    effects = {field: random.normal(0, 0.8, size) for field, size in CLICK_FIELDS.items()}
    for effect in effects.values():
        effect -= np.average(effect, weights=1 / np.arange(1, len(effect) + 1))
    for numbers in parts.blocks():
        chosen = {field: parts.skewed(random, size) for field, size in CLICK_FIELDS.items()}
        views = random.poisson(3, len(numbers))
        margins = sum((effects[field][chosen[field]] for field in chosen), -1.5 - 0.2 * views)
        x = {field: parts.pick(names[field], chosen[field]) for field in chosen}
        x["earlier_views"] = number_array(views)
        yield parts.events(numbers, x, parts.chance(random, margins))


def spam(random: Generator) -> Iterator[pa.Table]:
    """Short messages, 15% of them spam, which leans on a few sales words."""
    sales = SALES_WORDS.split()
    syllables = [consonant + vowel for consonant in "bdklmnrst" for vowel in "aeiou"]
    rare = map("".join, itertools.product(syllables, repeat=2))
    vocabulary = strings_of([*sales, *EVERYDAY_WORDS.split(), *rare])
    for numbers in parts.blocks():
        y, lengths = random.random(len(numbers)) < 0.15, random.integers(4, 20, len(numbers))
        words = len(sales) + parts.skewed(random, len(vocabulary) - len(sales), lengths.sum())
        selling = random.random(len(words)) < np.repeat(np.where(y, 0.3, 0.01), lengths)
        words[selling] = random.integers(len(sales), size=selling.sum())
        yield parts.events(numbers, {"text": parts.sentences(vocabulary, words, lengths)}, y)


def malformed(random: Generator) -> Iterator[list[bytes]]:
    """The noisy stream, with 2% of its records broken in seven ways."""
    for table in shapes.noisy(random):
        records = json_records(table)
        for row in np.flatnonzero(random.random(len(records)) < FAULT_SHARE):
            records[row] = FAULTS[random.integers(len(FAULTS))]
        yield records
