"""Points out fields that an option names and no event has, and fields that are dropped."""

import logging

from streamlin.connectors.files.layout import listed
from streamlin.events.batch import Batch
from streamlin.settings.base import Given, flag_name
from streamlin.settings.events import field_key, with_parents

ROLES = ("label", "id", "weight", "time")
NAMING_OPTIONS = ("id", "weight", "time", "ignore", "categorical", "text", "cross", "segment")
TELLING_EVENTS = 1000

log = logging.getLogger(__name__)


class FieldNames:
    def __init__(self, settings: Given, given: Given | None) -> None:
        options = [option for option in NAMING_OPTIONS if given is None or option in given]
        named = [(option, name) for option in options for name in _names(settings, option)]
        self._unseen = [pair for pair in named if pair != ("id", "id")]
        self._never_features = {
            field_key(name)
            for option in (*ROLES, "ignore", "segment")
            for name in _names(settings, option)
        }
        self._roles = {field_key(name) for option in ROLES for name in _names(settings, option)}
        self._fields: list[str] = []
        self._dropped: list[str] = []
        self._has_told_dropped = False
        self._events = self._next_look = 0

    def see(self, batch: Batch, is_packed: bool) -> None:
        self._events += len(batch)
        # Listing a batch's names costs time, so a stream that is known is looked at ever less.
        if not len(batch) or (self._events < self._next_look and not self._unseen):
            return
        self._next_look = 2 * self._events
        names, dropped = batch.names, batch.dropped_names
        self._fields = self._fields or names
        if self._unseen:
            # A packer takes the fields with a role out, and has checked their names itself.
            seen = self._roles if is_packed else set()
            seen = seen.union(*map(with_parents, names + dropped))
            if batch.ids.null_count < len(batch):  # They may come from records' keys.
                seen.update(field_key(name) for option, name in self._unseen if option == "id")
            self._unseen = [pair for pair in self._unseen if field_key(pair[1]) not in seen]
        if not self._dropped:
            self._dropped = [
                name for name in dropped if name and not with_parents(name) & self._never_features
            ]

    def tell(self, has_read_all: bool) -> None:
        """Say each thing once. Late labels alone have no fields to judge by."""
        if self._dropped and not self._has_told_dropped:
            self._has_told_dropped = True
            log.warning(
                "only what lies inside x is a feature, so these fields are dropped: %s; "
                "move them into x, or name them with --ignore",
                listed(self._dropped),
            )
        if self._fields and (has_read_all or self._events >= TELLING_EVENTS):
            for option, name in self._unseen:
                log.warning(
                    "%s: none of %s records has a field %r; the fields are %s",
                    *(flag_name(option), f"{self._events:,}", name, listed(self._fields)),
                )
            self._unseen = []


def _names(settings: Given, option: str) -> list[str]:
    value = settings.get(option) or ()
    names = [value] if isinstance(value, str) else list(filter(None, value))
    return [side for name in names for side in name.split(":")] if option == "cross" else names
