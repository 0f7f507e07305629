"""The state that turns examples into inputs, and its working memory."""

from typing import NamedTuple

import numpy as np

from streamlin.features import missing
from streamlin.features.directory import Directory
from streamlin.features.inputs import CATEGORIES, DERIVED, NUMBERS, Layout
from streamlin.features.mixing import Event
from streamlin.features.scaler import Scaler
from streamlin.native.compile import inline, kernel

CENTRE, FACTOR, LIMIT, LOG_FACTOR, LOWEST, HIGHEST, LOGARITHMS = range(7)
"""The rows of `block_scales`. The last is for the event in hand."""
SLOTS, CODED_COLUMNS, ODD_COLUMNS = range(3)
"""The rows of `block_indices`."""


class Space(NamedTuple):
    """The state that `expand` reads and learns."""

    layout: Layout
    scale: bool
    derives: bool
    """Whether there are codes, and averages for missing fields."""
    scaler: Scaler
    averages: missing.Averages
    code_trial: np.ndarray
    tables: tuple[Directory, Directory, Directory]
    regions: np.ndarray
    """For each region: the start and the end of the slots that may have been used."""
    event: Event
    block_scales: np.ndarray
    block_indices: np.ndarray
    """These three are working memory."""


class BlockFacts(NamedTuple):
    """What holds for all rows of a block, until a scale changes."""

    stride: float
    """The shortest, or 0 if a column has no scale yet."""
    has_logarithms: bool
    coded_columns: int
    odd_columns: int
    """Those that are not ordinary, and so are scaled one by one."""
    usual_fields: int


@inline
def mark_regions(space: Space, projection: int) -> None:
    layout = space.layout
    for region in range(DERIVED + 1):
        capacity = layout.numbers if region == NUMBERS else layout.weights
        room, used = capacity >> layout.folds, space.tables[region].filled[0]
        used = room if used and used >= room * 3 // 4 else used
        if projection and region != DERIVED:
            used = projection if region == NUMBERS else 0
        if region == NUMBERS:
            space.regions[region, 1] = layout.first_number + used * layout.slots_per_number
        else:
            first = layout.first_category if region == CATEGORIES else layout.first_derived
            space.regions[region, 0], space.regions[region, 1] = first, first + used


update_regions = kernel(mark_regions.py_func)
