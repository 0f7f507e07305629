import json
import re
import subprocess
import urllib.request

import pytest

from streamlin.errors import UserError
from tests import commands
from tests.cli.replaying import replayed, results, rows_of, simulated
from tests.commands import on_a_terminal, run, start, wait_until


@pytest.mark.parametrize("scenario", ["clicks", "fraud"])
def test_every_format_gives_the_same_result(tmp_path, scenario):
    names = ["a.jsonl", "a.csv.gz", "a.parquet"]
    first, *others = (results(simulated(tmp_path, name, scenario)) for name in names)
    assert (first["events"], first["labelled"], first["rejected"]) == (3000, 3000, 0)
    assert others == [first, first]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl.gz", "a.parquet"])
def test_a_pipe_gives_what_the_file_does(tmp_path, name):
    path = simulated(tmp_path, name)
    assert results("-", input=path.read_bytes(), text=False) == results(path)


def test_files_follow_one_another(tmp_path):
    lines = simulated(tmp_path, "a.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "b.jsonl").write_text("".join(lines[:1000]))
    (tmp_path / "c.jsonl").write_text("".join(lines[1000:]))
    assert results(tmp_path / "b.jsonl", tmp_path / "c.jsonl") == results(tmp_path / "a.jsonl")


def test_labels_may_come_in_a_file_of_their_own(tmp_path):
    (tmp_path / "events.csv").write_text("id,amount\na,1\nb,2\nc,3\n")
    (tmp_path / "labels.csv").write_text("id,y\nb,1\na,0\na,0\n")
    found = results(tmp_path / "events.csv", tmp_path / "labels.csv")
    assert (found["events"], found["labelled"], found["pending"]) == (3, 2, 1)
    assert found["joins"]["repeated_label"] == 1


def test_the_table_and_the_predictions_agree_with_the_summary(tmp_path):
    path, output = simulated(tmp_path, "a.csv"), tmp_path / "predictions.csv"
    table = run("replay", path, "--predictions", output).stdout
    rows = rows_of(output)
    assert list(rows[0]) == ["id", "model", "label", "prediction", "probability", "model_version"]
    assert [row["model_version"] for row in rows[:4]] == ["0", "0", "1", "1"]
    assert [(row["id"], row["model"]) for row in rows] == [
        (str(number), model) for number in range(3000) for model in ("logistic", "perceptron")
    ]
    assert len(rows[100]["probability"]) > 12
    for name, scores in results(path)["models"].items():
        hits = sum((r["model"], r["label"], r["prediction"]) == (name, "1", "1") for r in rows)
        assert hits == scores["tp"]
        assert f"{scores['f1']:.4f}" in table
    assert "3,000 events" in table
    assert "majority" in table


def test_ids_and_classes_stay_text_in_predictions(tmp_path):
    (tmp_path / "a.csv").write_text("id,n,y\n=1+1,1,@a\n007,1,@a\n,2,\n")
    run("replay", tmp_path / "a.csv", "--multiclass", "--predictions", tmp_path / "p.csv")
    rows = rows_of(tmp_path / "p.csv")[::2]
    assert [(row["id"], row["label"]) for row in rows] == [
        ("'=1+1", "'@a"),
        ("007", "'@a"),
        ("", ""),
    ]
    assert rows[1]["prediction"] == "'@a"


@pytest.mark.parametrize(
    "flags",
    [
        "--predictions a.csv",
        "--report link.csv",
        "--predictions out --report ./out",
        "--labels b.csv --predictions b.csv",
        "--config c.toml --report c.toml",
        "--state . --predictions checkpoint",
    ],
)
def test_an_output_overwrites_no_other_file_of_the_command(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.csv").hardlink_to(simulated(tmp_path, "a.csv", events=10))
    (tmp_path / "b.csv").write_text("id,y\n1,1\n")
    (tmp_path / "c.toml").write_text("seed = 1")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UserError, match="would overwrite"):
        replayed("a.csv", *flags.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_epochs_stop_once_the_perceptron_is_right(tmp_path):
    path = simulated(tmp_path, "a.csv", "separable", 500)
    found = results("-", "--epochs", 50, input=path.read_text())
    epochs = found.pop("epochs")
    assert 1 < len(epochs) < 50
    assert [epoch["mistakes"]["perceptron"] == 0 for epoch in epochs].index(True) == len(epochs) - 1
    assert [epoch["kind"] for epoch in epochs[:2]] == ["test-then-train", "training"]
    assert found == results(path)
    assert "2: training error" in run("replay", path, "--epochs", 2).stdout


def test_a_seed_fixes_the_shuffle_in_any_format(tmp_path):
    flags = ["--epochs", 3, "--shuffle", "--seed"]
    first = results(simulated(tmp_path, "a.csv"), *flags, 1)
    assert [epoch["labelled"] for epoch in first["epochs"]] == [3000] * 3
    assert results(simulated(tmp_path, "a.jsonl"), *flags, 1) == first
    assert results(tmp_path / "a.csv", *flags, 2) != first


def test_a_paced_replay_is_served_and_stops_cleanly(tmp_path):
    port, path = commands.free_port(), simulated(tmp_path, "a.csv", events=50_000)

    def outcomes():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            counts = re.findall(r"^streamlin_outcomes_total.* (\S+)$", reply.read().decode(), re.M)
        return sum(map(float, counts))

    with start("replay", path, "--rate", 100, "--port", port, "--json") as process:
        wait_until(outcomes)
        assert process.stop() == 0
        assert 0 < json.loads(process.output())["events"] < 50_000


def test_a_slow_pipe_is_learned_as_it_comes(tmp_path):
    output = tmp_path / "p.csv"
    with start("replay", "-", "--predictions", output, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"id,amount,y\nfirst,1,1\n")
        process.stdin.flush()
        wait_until(lambda: "first" in output.read_text())
        assert process.stop() == 0


def test_a_report_charts_the_run_and_changes_nothing(tmp_path):
    path, report = simulated(tmp_path, "a.csv"), tmp_path / "report.html"
    assert results(path, "--report", report) == results(path)
    assert 'id="report"' in report.read_text("utf-8")


def test_only_a_terminal_gets_a_progress_bar(tmp_path):
    path = simulated(tmp_path, "a.csv")
    assert "3,000 records" in on_a_terminal("replay", path)
    assert "records" not in run("replay", path).stderr
