"""Lets kafka-python read two kinds of batch that brokers serve, and that would stop it for good."""

from collections.abc import Iterator
from typing import Any

from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch


class _LenientBytes(bytearray):
    """Its slices decode whatever they hold."""

    def __getitem__(self, place: Any) -> Any:
        item = super().__getitem__(place)
        return _LenientBytes(item) if isinstance(place, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class TolerantBatch(DefaultRecordBatch):
    _buffer: bytearray

    def __iter__(self) -> Iterator[Any]:
        """A header's name may not be UTF-8. A record that fails is still the next one."""
        super().__iter__()
        try:
            yield from iter(super().__next__, None)
        except CorruptRecordError as error:
            if not isinstance(error.__context__, UnicodeDecodeError):
                raise
            self._buffer = _LenientBytes(self._buffer)
            yield from iter(super().__next__, None)

    def __next__(self) -> Any:
        """The client asks this way for a transaction's marker, which compaction may have removed.
        It takes None for no abort, as Java's client does."""
        return next(iter(self), None)
