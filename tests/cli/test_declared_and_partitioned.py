"""What a file's schema and a folder's names say about the events."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from streamlin.errors import UserError
from tests.cli.replaying import invoke, replayed, weights


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    shop, region = random.integers(1, 9, 600), random.choice(["far north", "s/e", "west"], 600)
    margin = 4 * (shop % 2) + 3 * (region == "west") - 3
    y = (margin + random.logistic(size=600) > 0).astype(int)
    return pd.DataFrame({"shop": shop, "size": shop % 3, "region": region, "y": y})


def as_arff(table, path):
    header = "@attribute shop {1,2,3,4,5,6,7,8}\n@attribute size numeric\n@attribute region string"
    rows = table.to_csv(index=False, header=False, quoting=2)
    path.write_text(f"@relation a\n{header}\n@attribute y {{0,1}}\n@data\n{rows}")


WRITERS = {
    "arff": as_arff,
    "integers": lambda t, path: t.astype({"shop": "category", "y": "category"}).to_parquet(path),
    "strings": lambda t, path: (
        t.astype({"shop": str, "size": str}).astype({"shop": "category"}).to_parquet(path)
    ),
    "arrow": lambda t, path: t.astype({"shop": "category"}).to_feather(path),
}


@pytest.mark.parametrize("form", WRITERS)
def test_declared_categories_are_categories_in_every_later_input(table, tmp_path, form):
    WRITERS[form](table, tmp_path / "declared")
    table.to_csv(plain := tmp_path / "plain.csv", index=False)
    states = [["--state", tmp_path / name] for name in ("found", "given")]
    replayed(tmp_path / "declared", *states[0], "--categorical", "region")
    replayed(plain, *states[1], "--categorical", "shop,region")
    assert weights(tmp_path / "found") == weights(tmp_path / "given")
    assert invoke("predict", plain, *states[0]) == invoke("predict", plain, *states[1])
    assert replayed(plain, *states[0], "--categorical", "region")["labelled"] == 2 * len(table)


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl"])
def test_a_partitioned_folder_is_one_table(table, tmp_path, form):
    table.loc[:99, "region"] = None
    folder = tmp_path / "folder"
    layout = {"partitioning": ["region"], "partitioning_flavor": "hive", "preserve_order": True}
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    ds.write_dataset(arrow, folder, format=form.replace("jsonl", "csv"), **layout)
    for path in folder.glob("*/*.csv") if form == "jsonl" else ():
        pd.read_csv(path).to_json(path.with_suffix(".json"), orient="records", lines=True)
        path.unlink()
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.crc").write_bytes(b"crc")
    parts = table.sort_values("region", kind="stable", na_position="first")
    parts.to_csv(tmp_path / "whole.csv", index=False)
    replayed(tmp_path / "whole.csv", "--state", tmp_path / "whole")
    for _ in range(2):
        assert replayed(folder, "--state", tmp_path / "state")["labelled"] == len(table)
    assert weights(tmp_path / "state") == weights(tmp_path / "whole")
    assert "region=s/e" in json.dumps(weights(tmp_path / "state"))


def test_partitions_come_in_order_and_new_ones_are_learned_later(table, tmp_path):
    table = table.assign(id=range(600), day=np.arange(600) // 50)
    flags = [tmp_path / "days", "--state", tmp_path / "state", "--predictions", tmp_path / "p.csv"]
    for part in (table[:550], table[550:]):
        part.to_parquet(tmp_path / "days", partition_cols=["day"])
        replayed(*flags)
    assert pd.read_csv(tmp_path / "p.csv").id[::2].tolist() == list(range(600))


@pytest.mark.parametrize(
    ("other", "words"),
    [("notes.txt", "name the files"), ("_delta_log", "Delta"), ("b.csv", "part of the input")],
)
def test_a_folder_that_is_no_plain_table_is_refused(table, tmp_path, other, words):
    table.to_csv(tmp_path / "a.csv")
    (tmp_path / other).write_text("a,y\n1,1\n")
    with pytest.raises(UserError, match=words):
        replayed(tmp_path, *["--predictions", tmp_path / "p.csv"] * (other == "b.csv"))
