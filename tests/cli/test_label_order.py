"""Files that are sorted by label are refused, and streams with long runs are not."""

import json

import numpy as np
import pandas as pd
import pytest

from streamlin.decode import slices
from streamlin.errors import UserError
from tests.cli.replaying import invoke, replayed

ADVICE = "sorted by label.*--shuffle.*--keep-order"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Takes the labels of each file, as pairs of a label and how often it comes in a row."""
    monkeypatch.setattr(slices, "SLICE_ROWS", 70)

    def files(*runs_by_file):
        for number, runs in enumerate(runs_by_file):
            y = [label for label, count in runs for _ in range(count)]
            a = np.random.default_rng(number).normal(size=len(y))
            table = pd.DataFrame({"a": a, "t": 1.7e9 + np.arange(len(y)), "y": y})
            (tmp_path / f"{number}.csv").write_text(table.to_csv(index=False).strip())
        return sorted(tmp_path.glob("*.csv"))

    return files


THREE = [("a", 50), ("b", 50), ("c", 50)]
SORTED = {
    "one file": ([[(0, 300), (1, 100)]], []),
    "spellings and slips": ([[("1", 90), ("yes", 90), ("oops", 1), ("1", 9), ("0", 99)]], []),
    "a file for each class": ([[(1, 100)], [(0, 100)], [(0, 100)]], []),
    "each file": ([[(0, 100), (1, 100)]] * 2, []),
    "classes": ([THREE], ["--multiclass"]),
    "the class in the middle": ([THREE], ["--positive", "b"]),
    "the positives first": ([[("b", 50)], [("a", 1), ("c", 1)] * 50], ["--positive", "b"]),
    "against the times": ([[(1, 100)], [(0, 100)]], ["--time", "t"]),
}
SOUND = {
    "long runs": ([[(0, 300), (1, 100), (0, 300)]], []),
    "a late burst": ([[(0, 500), (1, 5)]], []),
    "many files of long runs": ([[(n % 2, 30), (1 - n % 2, 30)] for n in range(9)], []),
    "in order of time": ([[(0, 300), (1, 100)]], ["--time", "t"]),
}


@pytest.mark.parametrize("name", SORTED)
def test_sorted_files_are_refused_and_nothing_is_saved(files, tmp_path, name):
    runs, flags = SORTED[name]
    flags = [*files(*runs), *flags]
    with pytest.raises(UserError, match=ADVICE):
        replayed(*flags, "--state", tmp_path / "state", "--checkpoint-seconds", 1e-9)
    assert not list(tmp_path.glob("state/checkpoint*"))
    assert replayed(*flags, "--keep-order")["labelled"] == replayed(*flags, "--shuffle")["labelled"]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_stream_is_learned_and_saved(files, tmp_path, name):
    runs, flags = SOUND[name]
    found = replayed(*files(*runs), *flags, "--state", tmp_path / "state")
    assert found["labelled"] == sum(count for own in runs for _, count in own)
    assert (tmp_path / "state" / "checkpoint").exists()


def test_the_new_rows_of_a_grown_file_are_not_judged_alone(files, tmp_path):
    for runs in ([(0, 99), (1, 99), (0, 9)], [(0, 99), (1, 99), (0, 99), (1, 99)]):
        found = replayed(*files(runs), "--state", tmp_path / "state")
    assert found["labelled"] == 4 * 99


def payments(count, seed):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    y = (2 * a - b + random.logistic(size=count) > 0).astype(int)
    return pd.DataFrame({"id": range(count), "t": 1.7e9 + np.arange(count), "a": a, "b": b, "y": y})


def test_the_order_of_a_night_s_late_labels_does_not_matter(tmp_path):
    day, losses = payments(20_000, 1), []
    day.drop(columns="y").to_csv(tmp_path / "day.csv", index=False)
    payments(3000, 2).to_csv(tmp_path / "fresh.csv", index=False)
    labels = day[["id", "y"]].assign(t=day.t.max() + 3600)
    for name, own in (("as they came", labels), ("sorted", labels.sort_values("y"))):
        own.to_csv(tmp_path / "labels.csv", index=False)
        state = "--state", tmp_path / name
        replayed(tmp_path / "day.csv", "--labels", tmp_path / "labels.csv", "--time", "t", *state)
        scored = json.loads(invoke("predict", tmp_path / "fresh.csv", *state, "--json"))
        losses.append(scored["models"]["logistic"]["log_loss"])
    assert losses[1] < 1.03 * losses[0] < 0.48


@pytest.mark.parametrize("delay", [["500"], ["500s", "--time", "t"]])
def test_a_label_delay_hides_each_label_for_so_long(tmp_path, delay):
    payments(2000, 1).to_csv(tmp_path / "a.csv", index=False)
    output = tmp_path / "predictions.csv"
    found = replayed(tmp_path / "a.csv", "--label-delay", *delay, "--predictions", output)
    probabilities = pd.read_csv(output).query("model == 'logistic'").probability
    assert found["labelled"] == 2000
    assert probabilities[:500].nunique() == 1 < probabilities[:510].nunique()
