"""Points out fields that an option names and no event has, and fields that are dropped."""

from collections.abc import Iterator

from streamlin.events.batch import Batch
from streamlin.findings import Finding, listed
from streamlin.names import FieldName
from streamlin.settings.base import Given, flag_name

ROLES = ("label", "id", "weight", "time")
NO_FEATURES = (*ROLES, "ignore", "segment", "compare", "entity")
NAMING_OPTIONS = (*NO_FEATURES[1:], "categorical", "text", "cross")
TELLING_EVENTS = 1000
"""A field that so many events lack is probably misspelt."""


class FieldNames:
    def __init__(self, settings: Given, given: Given | None) -> None:
        options = [option for option in NAMING_OPTIONS if given is None or option in given]
        named = [(option, name) for option in options for name in _names(settings, option)]
        # A field of --compare is in --ignore too.
        skipped = {("id", "id"), *(("ignore", name) for name in _names(settings, "compare"))}
        self._unseen = [pair for pair in named if pair not in skipped]
        self._never_features = {
            FieldName(name) for option in NO_FEATURES for name in _names(settings, option)
        }
        self._roles = {FieldName(name) for option in ROLES for name in _names(settings, option)}
        self._fields: list[str] = []
        self._dropped: list[str] = []
        self._events = self._next_look = 0
        self._lacking = 0
        """How many records had come at the first notice, so that its words stay the same."""

    def see(self, batch: Batch, is_packed: bool) -> None:
        self._events += len(batch)
        # Listing a batch's names costs time, so it is done ever less often.
        if not len(batch) or (
            self._events < self._next_look and (self._lacking or not self._unseen)
        ):
            return
        self._next_look = 2 * self._events
        names, dropped = batch.names, batch.dropped_names
        self._fields = self._fields or names
        if self._unseen:
            # `streamlin pack` takes out the fields with a role, and checks their names itself.
            roles = self._roles if is_packed else set(map(FieldName, batch.role_names))
            if batch.ids.null_count < len(batch):  # They may come from records' keys.
                roles = roles | {FieldName(name) for option, name in self._unseen if option == "id"}
            fields = roles.union(*map(FieldName.with_parents, names + dropped))
            self._unseen = [
                (option, name)
                for option, name in self._unseen
                if FieldName(name) not in (roles if option in ROLES else fields)
            ]
        if not self._dropped:
            self._dropped = [
                name
                for name in dropped
                if name and not FieldName.with_parents(name) & self._never_features
            ]

    def findings(self, has_read_all: bool) -> Iterator[Finding]:
        """No name is called unknown before an event has come: a late label has no fields."""
        if self._dropped:
            yield Finding(
                "dropped_fields",
                "Since only what lies inside x is a feature, these fields are dropped: "
                f"{listed(self._dropped)}; move them into x, or name them with --ignore.",
            )
        if self._fields and (has_read_all or self._events >= TELLING_EVENTS):
            self._lacking = self._lacking or self._events
            for option, name in self._unseen:
                advice = "Check its spelling."
                if FieldName(name) in map(FieldName, self._fields):
                    advice = "Put x. before its name if it lies inside x, and only then."
                yield Finding(
                    "unknown_field",
                    f"{flag_name(option)}: none of {self._lacking:,} records has a field {name!r}; "
                    f"the fields are {listed(self._fields)}. {advice}",
                    subject=f"{option} {name}",
                )


def _names(settings: Given, option: str) -> list[str]:
    value = settings.get(option) or ()
    names = [value] if isinstance(value, str) else list(filter(None, value))
    has_pairs = option in ("cross", "entity")
    return [side for name in names for side in name.split(":")] if has_pairs else names
