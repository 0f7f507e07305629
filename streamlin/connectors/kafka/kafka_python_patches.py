"""Mends what kafka-python gets wrong or hides. Importing this module applies the patches."""

import logging
from collections.abc import Iterator
from typing import Any

from kafka.errors import CorruptRecordError, SaslAuthenticationFailedError
from kafka.net import sasl
from kafka.net.manager import KafkaConnectionManager
from kafka.record import memory_records
from kafka.record.default_records import DefaultRecordBatch


class Connections(KafkaConnectionManager):
    """Keeps why a connection failed. The client retries, and then raises a bare timeout."""

    fault: Exception | None = None

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        connection = super().get_connection(*arguments, **options)
        if connection.initializing:
            connection.close_future.add_errback(self._keep)
        return connection

    def _keep(self, error: Exception) -> None:
        # A later attempt may only time out or be hung up on, which must not hide the cause.
        if not (self.fault and any(words in str(error) for words in ("timed out", "disconnected"))):
            self.fault = error


class _OAuth(sasl.SaslMechanismOAuth):
    def receive(self, auth_bytes: bytes) -> None:
        """Only a refusal has text. The client would wait for more, but the broker may hang up."""
        if auth_bytes:
            raise SaslAuthenticationFailedError(auth_bytes.decode(errors="replace"))
        super().receive(auth_bytes)


class _LenientBytes(bytearray):
    """Its slices decode whatever they hold."""

    def __getitem__(self, place: Any) -> Any:
        item = super().__getitem__(place)
        return _LenientBytes(item) if isinstance(place, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class TolerantBatch(DefaultRecordBatch):
    """Reads two kinds of batch that brokers serve, and that would stop the client for good."""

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


memory_records.DefaultRecordBatch = TolerantBatch
sasl.register_sasl_mechanism("OAUTHBEARER", _OAuth, overwrite=True)
# It logs every failed attempt to connect, many times a second.
logging.getLogger("kafka").setLevel(logging.CRITICAL)
