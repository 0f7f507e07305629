"""How values become features."""

from typing import Annotated, Literal

import msgspec

from streamlin.errors import UserError
from streamlin.settings.base import Names, Options, option

Basis = Literal["spline", "linear", "poly2", "rbf"]

MAX_CROSSES = 28


class FeatureOptions(Options, frozen=True, kw_only=True):
    """How values become the inputs of the linear models."""

    ignore: Annotated[Names, option("Drop this field.")] = ()
    categorical: Annotated[Names, option("Never read this field as a number.")] = ()
    declared_categories: Annotated[
        Names, option("Fields that the first files declared as categories.", flag=False)
    ] = ()
    text: Annotated[
        Names,
        option("Read this field as words even without a space, and learn every pair of them."),
    ] = ()
    keep_case: Annotated[bool, option("Categories that differ in letter case are different.")] = (
        False
    )
    cross: Annotated[Names, option("Add the products of two fields, given as A:B.")] = ()
    basis: Annotated[Basis, option("What the models see of each number.")] = "spline"
    scale: Annotated[bool, option("Scale numbers by their running mean and deviation.")] = True
    projection: Annotated[
        int, option("Project each event at random to this many numbers; 0 is off.", ge=0, le=4096)
    ] = 0
    rbf_size: Annotated[int, option("Features of the rbf basis.", ge=1, le=4096)] = 256
    rbf_width: Annotated[float, option("Width of the rbf kernel, in deviations.", ge=1e-3)] = 0.5
    max_weights: Annotated[
        Annotated[int, msgspec.Meta(ge=256, le=1 << 25)] | None,
        option("Weights per model and class for numbers, and as many for categories."),
    ] = None

    def __post_init__(self) -> None:
        for cross in self.cross:
            if len(cross.split(":")) != 2:
                raise UserError(f"--cross: {cross!r} is not two field names written as A:B")
        if len(self.cross) > MAX_CROSSES:
            raise UserError(f"--cross: at most {MAX_CROSSES} crosses; --basis poly2 adds them all")
        if self.cross and self.projection:
            raise UserError("--cross and --projection exclude each other: give one of them")
