"""A table's numbers travel as a block, and give what the same events give one by one."""

import numpy as np
import pyarrow as pa
import pytest

from streamlin.decode.packed import pack
from streamlin.events.batch import Batch
from streamlin.events.roles import field_text
from tests.pipelines import TEXTBOOK, feed, learned, new


def table_of(count, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(6, count))
    return pa.table(
        {
            "id": np.arange(count) + 2**60,
            "plain": x[0],
            "single": x[1].astype(np.float32),
            "whole": (x[2] * 10).astype(np.int32),
            "flag": x[3] > 0,
            "y": x[0] + x[1] > 0,
            "gappy": pa.array(x[4], mask=(random.random(count) < 0.3) & (np.arange(count) < 900)),
            "late": pa.array(x[5], mask=np.arange(count) < 333),
            "never": pa.nulls(count, pa.float64()),
            "shop": pa.array([f"s{n}" for n in random.integers(9, size=count)]).dictionary_encode(),
            "note": pa.array([f"a{n} b" if n else None for n in random.integers(4, size=count)]),
        }
    )


def oddly(table):
    """With columns that keep the numbers out of the block."""
    count = table.num_rows
    return {
        "plain": table,
        "sentinel": table.append_column("code", [np.where(np.arange(count) % 5, 1.5, -9999)]),
        "wild": table.append_column("wild", [np.resize([1, np.inf, -1e300, 2.5], count)]),
        "number among text": table.append_column("mix", [["7", "a", "b"] * (count // 3)]),
        "names alike": table.append_column("PLAIN", table["single"]),
        "text alike": table.append_column("Plain", table["note"]),
    }


@pytest.mark.parametrize("kind", list(oddly(table_of(3))))
@pytest.mark.parametrize(
    "given", [{}, TEXTBOOK, {"categorical": ["whole"], "ignore": ["flag"]}], ids=str
)
def test_a_table_gives_bit_for_bit_what_its_rows_give(kind, given):
    table, by_rows = oddly(table_of(1500))[kind], new(**given)
    expected = feed(by_rows, table.to_pylist())
    for size, is_packed in ((250, False), (611, True)):
        pipeline, found = new(**given), []
        for start in range(0, len(table), size):
            batch = pipeline.decoder.table(table[start : start + size])
            batch = pipeline.decoder.table(pack(batch)) if is_packed else batch
            found += pipeline.process(batch).table()["probability"].to_pylist()
        assert found == expected
        assert learned(pipeline) == learned(by_rows)
        assert learned(pipeline, "directory", "scaler", "mixer") == learned(
            by_rows, "directory", "scaler", "mixer"
        )


def test_a_plain_table_keeps_its_block_and_hashes_a_dictionary_once():
    pipeline = new()
    reading = pipeline.prepare(pipeline.decoder.table(table_of(900).drop_columns("note"))).reading
    assert reading.block.shape == (900, 7)
    assert reading.source.tokens.counts[0] == 9


def test_merged_batches_are_in_order_of_position():
    table, pipeline = table_of(60), new()
    rows, is_odd = table.to_pylist(), np.arange(60) % 3 == 0
    whole = pipeline.decoder.table(table), pipeline.decoder.objects(rows)
    merged = Batch.merged([whole[0].select(~is_odd), whole[1].select(is_odd)])
    assert pipeline.process(merged).table()["probability"].to_pylist() == feed(new(), rows)


@pytest.mark.parametrize("field", ["whole", "Shop", "beside"])
def test_any_field_can_be_read_by_name(field):
    table, decoder = table_of(9), new().decoder
    x = table.select(["whole", "shop", "plain"]).to_struct_array()
    nested = pa.table({"x": x, "beside": table["whole"], "y": table["y"]})
    expected = table["shop" if field == "Shop" else "whole"].cast(pa.string()).to_pylist()
    for batch in (decoder.table(nested), decoder.objects(nested.to_pylist())):
        assert (batch.dropped_names, {*batch.names}) == (["beside", "y"], {*x.type.names})
        for own in (batch, decoder.table(pack(batch))):
            assert field_text(own, field).to_pylist() == expected
