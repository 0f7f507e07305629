"""What every model can do, whatever its kind."""

from typing import Protocol

import numpy as np

from streamlin.events.examples import Examples
from streamlin.features.inputs import Inputs, SlotMoves
from streamlin.learn.blend import Blend
from streamlin.learn.horizon import INSTANT, Horizon
from streamlin.parts import Parts
from streamlin.settings.models import ModelOptions


class Model(Protocol):
    options: ModelOptions
    rows_at_once: int
    """Readers wait while the models work through this many examples."""

    @property
    def learning_rate(self) -> float | None:
        """The step size in effect, if the model has one."""

    @property
    def blends(self) -> tuple[Blend, ...]:
        """Each keeps a verdict of its own with an event that waits for its label."""

    def test_then_train(
        self, examples: Examples, inputs: Inputs, margins: np.ndarray, horizon: Horizon = INSTANT
    ) -> None:
        """Write each example's margins, then learn from it if it has a label and a weight.

        A binary task has one column of margins. A class that has not been learned has minus
        infinity, and NaN is no prediction at all.
        """

    def effects(
        self, inputs: Inputs, rows: int, examples: Examples | None, use: int
    ) -> np.ndarray | None:
        """What each of `inputs.terms(rows)` adds to each learned class's margin, if known.

        The inputs come from the examples or, if there are none, are `probes`.
        `use` is LIVE or LASTING.
        """

    def weigh_classes(self, weights: np.ndarray) -> None: ...

    def widen(self, columns: int, moves: SlotMoves) -> None:
        """Make room for more classes, in a layout of slots that may have changed."""

    def parts(self) -> Parts:
        """Its state: a part `model`, and any others."""
