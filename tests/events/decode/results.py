"""What a batch leads to, for comparing the ways in which the same events can come."""

import pyarrow as pa

from tests.pipelines import learned, new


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
