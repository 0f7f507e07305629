"""`replay --labels` gives what one stream in order of time would."""

import json
import random

import pytest

from streamlin.decode import slices
from streamlin.errors import UserError
from streamlin.service.files import replay
from tests.cli.replaying import replayed, rows_of, weights

OPTIONS = ["--time", "t", "--pending-age", "1h"]


def history(count=600):
    """Most labels come within the hour that their events wait."""
    choose = random.Random(1)
    events = [{"id": n, "t": 60 * n, "amount": choose.randrange(100)} for n in range(count)]
    labels = [
        {"id": e["id"], "t": e["t"] + 60 * choose.randrange(70), "y": int(e["amount"] > 60)}
        for e in events
    ]
    return events, sorted(labels, key=lambda label: label["t"])


def written(path, rows):
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    path.write_text("\n".join([*(lines if path.suffix == ".csv" else map(json.dumps, rows)), ""]))
    return path


@pytest.fixture
def expected(tmp_path):
    events, labels = history()
    path = written(tmp_path / "all.jsonl", sorted(events + labels, key=lambda row: row["t"]))
    flags = ["--state", tmp_path / "expected", "--predictions", tmp_path / "expected.csv"]
    return replayed(path, *OPTIONS, *flags)


@pytest.mark.parametrize("most", [13, 8192])
def test_labels_are_merged_by_time_whatever_else_they_hold(tmp_path, monkeypatch, expected, most):
    monkeypatch.setattr(slices, "SLICE_ROWS", most)
    events, labels = history()
    even, odd = ([row | {"amount": 1} for row in labels if row["t"] % 120 == t] for t in (0, 60))
    files = [written(tmp_path / "a.csv", events[:200]), written(tmp_path / "b.jsonl", events[200:])]
    files += ["--labels", written(tmp_path / "c.csv", even)]
    files += ["--labels", written(tmp_path / "d.jsonl", odd)]
    assert replayed(*files, *OPTIONS, "--predictions", tmp_path / "p.csv") == expected
    assert rows_of(tmp_path / "p.csv") == rows_of(tmp_path / "expected.csv")
    assert 400 < expected["joins"]["joined"] < 600


def test_both_files_resume(tmp_path, expected):
    for until in (5000, 20_000, 10**6):
        events, labels = ([row for row in rows if row["t"] < until] for rows in history())
        files = written(tmp_path / "a.csv", events), "--labels", written(tmp_path / "b.csv", labels)
        found = replayed(*files, *OPTIONS, "--state", tmp_path / "state")
    assert found == expected
    assert weights(tmp_path / "state") == weights(tmp_path / "expected")


def test_a_replay_that_fails_midway_resumes_from_its_checkpoint(tmp_path, monkeypatch, expected):
    events, labels = history()
    files = written(tmp_path / "a.csv", events), "--labels", written(tmp_path / "b.csv", labels)
    flags = [*OPTIONS, "--state", tmp_path / "state", "--checkpoint-seconds", 1e-9]

    def fail(self, epoch, batch):
        if epoch.labelled or self.pipeline.snapshot().events > 300:
            raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(slices, "SLICE_ROWS", 40)
        patch.setattr(replay.Replay, "_tell", fail)
        replayed(*files, *flags)
    assert (tmp_path / "state" / "checkpoint").exists()
    assert replayed(*files, *flags) == expected


def test_without_times_the_labels_follow_the_events(tmp_path):
    events, labels = history(50)
    files = written(tmp_path / "a.csv", events), "--labels", written(tmp_path / "b.csv", labels)
    assert replayed(*files)["joins"]["joined"] == 50


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ({"id": 1, "y": 1}, r"b\.csv has no times in 't'"),
        ({"id": 1, "t": 1}, r"b\.csv line 2: .* with a label"),
    ],
)
def test_a_file_of_labels_that_lacks_a_field_is_named(tmp_path, label, message):
    files = written(tmp_path / "a.csv", history(50)[0]), written(tmp_path / "b.csv", [label])
    with pytest.raises(UserError, match=message):
        replayed(files[0], "--labels", files[1], *OPTIONS)


def test_events_too_young_to_be_learned_as_negatives_are_pointed_out(tmp_path, caplog):
    events, labels = history(50)
    positives = written(tmp_path / "b.csv", [label for label in labels if label["y"]])
    replayed(written(tmp_path / "a.csv", events), "--labels", positives, "--expire-negative")
    assert "no event has reached --pending-age 7d: give --time" in caplog.text


def test_the_same_replay_with_expire_negative_learns_the_labels_that_were_held(tmp_path):
    events, labels = history()
    positives = written(tmp_path / "b.csv", [label for label in labels if label["y"]])
    flags = [written(tmp_path / "a.csv", events), "--labels", positives, *OPTIONS]
    assert replayed(*flags, "--state", tmp_path / "state")["labelled"] < 100
    found = replayed(*flags, "--state", tmp_path / "state", "--expire-negative")
    assert found["labelled"] > 500


def test_labels_whose_id_has_another_name_point_to_the_option(tmp_path):
    events, labels = ([{"order": r.pop("id")} | r for r in rows] for rows in history())
    files = written(tmp_path / "e.csv", events), "--labels", written(tmp_path / "l.csv", labels)
    with pytest.raises(UserError, match=r"--id.*'order'"):
        replayed(*files, *OPTIONS)


def test_a_file_that_uses_the_last_ones_ids_again_is_told_so(tmp_path):
    events, labels = history(50)
    rest = "--labels", written(tmp_path / "l.csv", labels), "--state", tmp_path / "state"
    replayed(written(tmp_path / "a.csv", events), *rest)
    others = [event | {"amount": -1} for event in events]
    with pytest.raises(UserError, match=r"ids in .*b.csv were already used"):
        replayed(written(tmp_path / "b.csv", others), *rest)
