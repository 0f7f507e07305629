"""How long the models' predictions must last: how late labels are, and whether they come at all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import UNLABELLED, VOID, Verdicts
from streamlin.join.steps import Steps
from streamlin.native.compile import kernel

LIVE, LASTING = range(2)
"""The two blends of a model: for a stream that it is learning, and for any other use."""

ARRIVAL_VERSION = "version:"
"""The name of the verdict that holds the models' version."""
RUN, USUAL_RUN, VERSION = range(3)
"""What is known of the runs of events with no label: the latest one's length, the usual length,
and the models' version during the latest."""
LEAST_SILENCE, USUAL_RUNS, RUN_MEMORY = 32, 8, 20
"""Labels have stopped when a run is this long: so many events, plus so many usual runs."""


class Horizon(NamedTuple):
    """How late the labels of some steps are. Without arrays, every label comes with its event."""

    use: int
    """LIVE or LASTING."""
    start: int = 0
    """The step of the first example."""
    delays: np.ndarray = np.empty(0)
    """By step: how many labels were learned since its event arrived. Infinite if not known."""
    arrivals: np.ndarray = np.empty(0, np.int64)
    """By step: the row of the verdicts that holds what was said when its event arrived."""
    verdicts: np.ndarray = np.empty((0, 0, 0))
    """By blend of the model, step and class. Those that the join recalled are there, and the model
    writes the rest."""
    voided: np.ndarray = np.empty(0, bool)
    """By step: whether its event is told to have no outcome."""

    def after(self, steps: int) -> "Horizon":
        return self._replace(start=self.start + steps) if steps else self


INSTANT = Horizon(LIVE)


class Waiting(NamedTuple):
    """The steps of some examples, and how to get the verdicts that waited with their events."""

    steps: Steps
    recall: Callable[[Steps, dict[str, int]], Verdicts]

    def horizons(
        self, use: int, versions: np.ndarray, blends: dict[str, int], columns: int
    ) -> tuple[dict[str, Horizon], Verdicts]:
        """Given the version at each step and each model's number of blends: each model's horizon,
        and the verdicts that are to wait with the events once the models have written them."""
        steps = self.steps
        names = {name: [f"blend {at}:{name}" for at in range(blends[name])] for name in blends}
        widths = {one: columns for own in names.values() for one in own}
        kept, horizons = self.recall(steps, widths | {ARRIVAL_VERSION: 1}), {}
        arrivals, then = np.arange(len(versions)) - steps.back, kept[ARRIVAL_VERSION][:, 0]
        np.copyto(then, versions, where=steps.rows >= 0)
        delays = versions - then[arrivals]
        delays[~(delays >= 0)] = np.inf
        voided = steps.known == VOID
        for name, own in names.items():
            verdicts = np.array([kept[one] for one in own]).reshape(-1, len(versions), columns)
            horizons[name] = Horizon(use, 0, delays, arrivals, verdicts, voided)
            kept |= dict(zip(own, verdicts, strict=True))
        return horizons, kept


@kernel
def until_silence(silence: np.ndarray, labels: np.ndarray, version: int) -> int:
    """The index of the first step after which labels count as stopped, or else the number of
    steps. `silence` is brought up to that step."""
    for row, label in enumerate(labels):
        version += label >= 0
        if label == UNLABELLED:
            patience = LEAST_SILENCE + int(USUAL_RUNS * silence[USUAL_RUN])
            if version != silence[VERSION]:
                run = min(silence[RUN], patience)
                silence[USUAL_RUN] += (run - silence[USUAL_RUN]) / RUN_MEMORY
                silence[RUN], silence[VERSION] = 0, version
            silence[RUN] += 1
            if silence[RUN] == patience:
                return row
    return len(labels)
