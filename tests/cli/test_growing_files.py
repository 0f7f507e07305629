"""A file that is replayed while it is being written gives every row once, and whole."""

import json
import random

import pytest

from tests.cli.replaying import replayed, rows_of, weights

ROWS = [{"id": n, "y": n % 2, "note": f"é {n % 3}", "amount": 20 + n * 7 % 13} for n in range(12)]
TEXTS = {
    "a.csv": "id,y,note,amount\n"
    + "".join('{id},{y},"{note}",{amount}\n'.format(**r) for r in ROWS),
    "b.csv": "amount,y\r\n" + "".join("{amount},{y}\r\n".format(**row) for row in ROWS),
    "a.jsonl": "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS),
}
TEXTS["lines.csv"] = TEXTS["a.csv"].replace("é ", "é\n")


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.slow
def test_it_may_be_cut_anywhere(tmp_path, name):
    path, data = tmp_path / name, TEXTS[name].encode()
    flags = ["--state", tmp_path / "state", "--predictions", tmp_path / "p"]
    cuts = random.Random(name).sample(range(len(data) // 3, len(data)), 12)
    for size in sorted([*cuts, *cuts[:3], len(data) - 2, len(data) - 1, len(data)]):
        path.write_bytes(data[:size])
        found = replayed(path, *flags)
    assert found == replayed(path, "--state", tmp_path / "whole", "--predictions", tmp_path / "q")
    assert (found["labelled"], found["rejected"]) == (12, 0)
    assert weights(tmp_path / "state") == weights(tmp_path / "whole")
    assert rows_of(tmp_path / "p") == rows_of(tmp_path / "q")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_finished_file_needs_no_last_line_break(tmp_path, encoding):
    path, state = tmp_path / "a.csv", ["--state", tmp_path / "state"]
    path.write_text("a,y\n1,0\n2,1", encoding)
    assert replayed(path, *state)["labelled"] == replayed(path, *state)["labelled"] == 2
    (tmp_path / "b.csv").write_text("a,y\n3,0\n")
    assert replayed(tmp_path / "b.csv", *state)["labelled"] == 3
    path.write_text("a,y\n1,0\n2,1\n4,1\n", encoding)
    assert replayed(path, *state)["labelled"] == 4


def test_several_files_may_each_end_in_half_a_line(tmp_path):
    paths, state = [tmp_path / "a.csv", tmp_path / "b.csv"], ["--state", tmp_path / "state"]
    for end in ("", "0\n"):
        for number, path in enumerate(paths):
            path.write_text(f"y,a\n0,{number}\n1,2{end}")
        found = replayed(*paths, *state)
    assert found == replayed(*paths)


def test_what_was_learned_since_is_never_undone(tmp_path, caplog):
    path, state = tmp_path / "a.csv", ["--state", tmp_path / "state"]
    path.write_text("a,y\n1,0\n2,1\n3")
    replayed(path, *state)
    (tmp_path / "b.csv").write_text("a,y\n5,0\n")
    replayed(tmp_path / "b.csv", *state)
    path.write_text("a,y\n1,0\n2,1\n30,1\n")
    assert replayed(path, *state)["labelled"] == 4
    assert "line 4 was half written" in caplog.text
