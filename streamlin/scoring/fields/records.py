"""What the watch keeps of each field. A round is a fixed number of events, some sampled."""

import numpy as np

SAMPLES, EVENTS_PER_SAMPLE = 32, 16
ROUND_EVENTS = SAMPLES * EVENTS_PER_SAMPLE
FEWEST_VALUES = 12
"""A field's values are judged at the end of a round in which it has gathered so many."""
MOST_VALUES = FEWEST_VALUES + SAMPLES
MOST_FIELDS, NAME_BYTES, SEEN_PLACES = 4096, 120, 512

NONE, MISSING, NEW, RESCALED, MOVED, RETYPED, STUCK, NEW_CATEGORIES = range(8)
"""The reasons for an alarm."""

NUMERIC, CHANGING, NOVEL, MAGNITUDE, SPREAD, MEAN, DEVIATION, ROUGHNESS = range(8)
"""The traits of some values of a field, each NaN if too few tell it.

Three shares: of numbers, of values unlike the one before, and of categories not seen before. The
mean log2 of the numbers, and of the steps between them. Their mean and standard deviation. And the
mean squared step over the variance, which is 2 for noise and near 0 for a counter or a clock.
"""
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
        ("waiting_before", "<i8"),  # The number of the newest waiting event, a round earlier.
        ("ended", "<i8"),  # The round in which the last raised one ended.
        ("patience", "<i8"),  # The rounds that an episode must outlast.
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
        ("seen", "<u2", (SEEN_PLACES,)),  # A cache of hashes of categories.
        (
            "changes",
            "<i8",
        ),  # From one value to the next, of those `compared` before the still ones.
        ("compared", "<i8"),
        ("still", "<i8"),  # The values in the latest rounds in which none changed.
        ("longest_still", "<i8"),
        ("values", ALARM),
        ("name", "u1", (NAME_BYTES,)),
    ]
)

MARKS = 8
EVENTS, LABELS, FIELDS, CHANGES, ROUND_TIME, WAITING, WAITING_THEN, WAITING_BEFORE = range(MARKS)
"""The watch's own figures. CHANGES counts the alarms that were raised or ended. ROUND_TIME is the
stream's time when the round began. The last three are the number that the join gave the newest
waiting event: now, when this round began, and when the one before did."""
