"""What a batch leads to, for comparing the ways in which the same events can come."""

import numpy as np
import pyarrow as pa

from streamlin.service.kafka.intake import open_codecs
from streamlin.settings.registry import RegistryOptions
from tests.pipelines import learned, new, records

PADDING = "p" * 200
"""Makes a batch large enough for the JSON reader that works by column."""


def in_every_form(events):
    table = pa.Table.from_pylist(events)
    texts = [c.dictionary_encode() if c.type == pa.string() else c for c in table.columns]
    return [
        lambda decoder: decoder.records(records(events)),
        lambda decoder: decoder.objects(events),
        lambda decoder: decoder.table(table),
        lambda decoder: decoder.table(pa.table(texts, table.column_names)),
    ]


def outcome(decode, **given):
    """All that a new pipeline does with the batches that `decode` gets from its decoder."""
    pipeline, rows, rejections = new(**given), [], []
    batches = decode(pipeline.decoder)
    for batch in batches if isinstance(batches, list) else [batches]:
        result = pipeline.process(batch)
        rows += result.table().to_pylist()
        rejections += [(r.position, r.reason) for r in result.rejections]
    strongest = {weight.feature: weight.weight for weight in pipeline.strongest(1000)}
    return {
        "rejections": rejections,
        "rows": rows,
        "joins": pipeline.snapshot().joins,
        "weights": strongest,
        "state": learned(pipeline),
    }


def stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def codecs_of(registry):
    return open_codecs(RegistryOptions(schema_registry=registry.url))


def batches(decoder, codecs, values, most_rows=1000, ids=None):
    """Records of one event each, as a service would slice and read them."""
    found = codecs.classify(np.fromiter(values, object, len(values)))
    lengths = np.array([len(value or b"") for value in values])
    runs = found.runs(lengths, most_rows)
    return [found.batch(decoder, run, ids).shifted(run.start) for run, _ in runs]


def as_records(registry, values, most_rows=1000, **given):
    codecs = codecs_of(registry)
    return outcome(lambda decoder: batches(decoder, codecs, values, most_rows), **given)


def as_json(events, **given):
    return outcome(lambda decoder: decoder.records(records(events)), **given)
