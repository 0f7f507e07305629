"""What the watch keeps of each field.

A round is ROUND_EVENTS events, of which SAMPLES are read. A round is odd for a field if that is
unlike its past. An episode is a run of odd rounds, and raises an alarm if it lasts.
"""

import numpy as np

SAMPLES, EVENTS_PER_SAMPLE = 32, 16
ROUND_EVENTS = SAMPLES * EVENTS_PER_SAMPLE
FEWEST_VALUES = 12
"""A field's values are judged at the end of a round in which it has gathered so many."""
MOST_VALUES = FEWEST_VALUES + SAMPLES
MOST_FIELDS, NAME_BYTES, SEEN_SLOTS = 4096, 120, 512
TRAITS = (8,)

ALARM = np.dtype(
    [
        ("reason", "<i8"),  # NONE until it is raised.
        ("before", "<f8"),  # The trait that it is about, as it was and as it is.
        ("after", "<f8"),
        ("odd", "<i8"),  # The odd rounds of this episode, and the ordinary ones since the last.
        ("calm", "<i8"),
        ("began", "<i8"),  # The first round of this episode.
        ("began_time", "<i8"),  # The stream's time then, or 0.
        ("waiting_before", "<i8"),  # As in PROGRESS, when this episode began.
        ("ended", "<i8"),  # The round in which the last raised one ended.
        ("patience", "<i8"),  # The rounds that an episode must outlast to raise it.
        ("labels", "<i8"),  # How many had been learned when it was raised.
    ]
)

FIELD = np.dtype(
    [
        ("key", "<i8"),
        ("last_sample", "<i8"),
        ("present", "<i8"),  # In the samples of this round.
        ("number_count", "<i8"),
        ("category_count", "<i8"),
        ("numbers", "<f8", (MOST_VALUES,)),
        ("categories", "<u4", (MOST_VALUES,)),
        # How often it is there.
        ("born", "<i8"),
        ("total", "<i8"),  # The samples that had it, of those in `rounds`.
        ("rounds", "<i8"),
        ("episode_total", "<i8"),
        ("recent_share", "<f8"),
        ("presence", ALARM),
        # What it holds. The latest traits join the usual ones a round late, since a change that
        # began within a round shows clearly only in the next.
        ("judged", "<i8"),
        ("traits", "<f8", TRAITS),
        ("pending", "<f8", TRAITS),
        ("pending_categories", "<u4", (MOST_VALUES,)),
        ("usual", "<f8", TRAITS),  # Over the last few rounds.
        ("surprise", "<f8", TRAITS),  # How far a round has lately been from the usual.
        ("settled", "<f8", TRAITS),  # Over thousands of rounds.
        ("known", "<i8", TRAITS),  # The rounds behind these three.
        ("seen", "<u2", (SEEN_SLOTS,)),  # A cache of hashes of categories.
        ("changes", "<i8"),  # Of the values `compared`, those unlike the one before.
        ("compared", "<i8"),
        ("still", "<i8"),  # The values in the latest rounds in which none changed.
        ("longest_still", "<i8"),
        ("values", ALARM),
        ("name", "u1", (NAME_BYTES,)),
    ]
)

PROGRESS = np.dtype(
    [
        ("events", "<i8"),
        ("labels", "<i8"),
        ("fields", "<i8"),
        ("changes", "<i8"),  # The alarms that were raised or ended.
        ("round_time", "<i8"),  # The stream's time when this round began.
        ("waiting", "<i8"),  # The number that the join gave the newest waiting event.
        ("waiting_then", "<i8"),  # The same when this round began, and when the one before did.
        ("waiting_before", "<i8"),
    ]
)
