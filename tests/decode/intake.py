"""Takes records in as a service does, without a broker."""

from types import SimpleNamespace

import numpy as np

from streamlin.connectors.kafka.client import Fetched, Partition, Position
from streamlin.connectors.kafka.records import PartitionId, RecordColumns
from streamlin.decode.codecs import Codecs
from streamlin.decode.decoder import Decoder
from streamlin.service.kafka.intake import Intake
from streamlin.service.kafka.offsets import Marks
from streamlin.settings.events import EventOptions

SOURCE = PartitionId("events", 0, "1" * 32)


def taken(values, marks=(), codecs=None, keys=None, source=SOURCE, start=0, **options):
    """The slices of one delivery of these records, from the offset `start`."""
    count = len(values)
    offsets, stamps = np.arange(count), np.full(count, 1_700_000_000_000)
    fetched = Fetched(
        Partition("events", 0), 0, offsets, stamps, np.fromiter(values, object, count)
    )
    records = RecordColumns.of(fetched, 0)
    records.keys = np.fromiter(keys or [None] * count, object, count)
    records = records[start:]
    reader = SimpleNamespace(sources=[source], subscription=SimpleNamespace(labels_topic=None))
    intake = Intake(Decoder(EventOptions(**options)), reader, Marks(marks), codecs or Codecs())
    return intake.take(
        SimpleNamespace(records=records, skipped=0, positions={source: Position(count, 0)})
    )


def parts(values, **given):
    return [part for own in taken(values, **given) for part in own.parts]


def reasons(values, **given):
    return [r.reason for part in parts(values, **given) for r in part.batch.rejections]
