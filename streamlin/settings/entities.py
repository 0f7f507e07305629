"""Whose past is remembered."""

from typing import Annotated

from streamlin.errors import UserError
from streamlin.names import FieldName
from streamlin.settings.base import Names, Options, option

MAX_ENTITIES = 16


class EntityOptions(Options, frozen=True, kw_only=True):
    """The fields whose values have a history, such as a card, a user or a device."""

    entity: Annotated[
        Names, option("Remember the past of each value of this field. A:B is a pair.")
    ] = ()
    entity_megabytes: Annotated[
        int,
        option("Most memory for entities. Those seen longest ago go first.", ge=1, le=200_000),
    ] = 2000

    def __post_init__(self) -> None:
        for name in self.names:
            if name.count(":") > 1 or not all(name.split(":")):
                raise UserError(f"--entity: {name!r} is not a field, or two written as A:B")
        if len(self.names) > MAX_ENTITIES:
            raise UserError(f"--entity: at most {MAX_ENTITIES} fields or pairs")

    @property
    def names(self) -> Names:
        """Each once, in a fixed order. `--entity ""` names none, and so drops a state's last."""
        names = (":".join(map(FieldName, name.split(":"))) for name in self.entity)
        return tuple(sorted({*names} - {""}))

    @property
    def fields(self) -> Names:
        """These are no features themselves, so that no state holds an id."""
        return tuple(field for name in self.names for field in name.split(":"))
