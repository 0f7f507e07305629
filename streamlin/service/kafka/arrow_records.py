"""Arrow tables as Kafka record values."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from streamlin.native.arrow import number_array, strings_of


def serialized(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def row_alone(table: pa.Table, row: int) -> bytes:
    """One row of a table of plain types, without the dictionaries that all rows share."""
    alone = table.take(number_array(np.array([row])))
    columns = [c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for c in alone.columns]
    return serialized(pa.Table.from_arrays(columns, alone.column_names))


def fitted(
    encode: Callable[[int, int], bytes], start: int, stop: int, fits: Callable[[bytes], bool]
) -> Iterator[bytes | int]:
    """Rows `start` to `stop` as values that fit, in order. One that never fits gives its index."""
    if fits(value := encode(start, stop)):
        yield value
    elif stop - start == 1:
        yield start
    else:
        middle = (start + stop) // 2
        yield from fitted(encode, start, middle, fits)
        yield from fitted(encode, middle, stop, fits)


def named(names: list[str], indices: np.ndarray) -> pa.DictionaryArray:
    """A column that takes each of its values from a few names."""
    strings = strings_of(names)
    return pa.DictionaryArray.from_arrays(number_array(indices.astype(np.int32)), strings)
