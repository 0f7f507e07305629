import json
import subprocess

import pytest

from streamlin.simulators.catalog import SCENARIOS
from tests.cli.replaying import comparable, invoke, results, rows_of
from tests.commands import COMMAND, refusal, run, start, summary, wait_until


def test_the_list_has_our_scenarios_and_rivers():
    names = {line.split()[0] for line in run("simulate", "--list").stdout.splitlines()}
    assert names >= {*SCENARIOS, "phishing", "agrawal"}


@pytest.mark.parametrize("client", ["kafka-python", "librdkafka"])
@pytest.mark.parametrize("scenario", ["fraud", "malformed"])
def test_a_pipe_and_kafka_give_the_same_counts(tmp_path, broker, scenario, client):
    simulate = ["simulate", scenario, "--events", 3000, "--seed", 7]
    piped = results("-", input=run(*simulate, text=False).stdout, text=False)
    kafka = ["--brokers", broker.address, "--topic", broker.topic(), "--client", client]
    run(*simulate, *kafka)
    consumed = summary("run", *kafka, "--until-end", "--state", tmp_path, "--port", 0)
    assert comparable({key: consumed[key] for key in piped}) == piped


def test_a_users_file_becomes_json_events(tmp_path):
    (tmp_path / "a.csv").write_text("id;amount;y\n007;1,5;1\nbroken\n8;2;0\n9;3;0\n")
    done = run("simulate", tmp_path / "a.csv", "--events", 2)
    assert list(map(json.loads, done.stdout.splitlines())) == [
        {"id": "007", "amount": "1.5", "y": "1"},
        {"id": "8", "amount": "2", "y": "0"},
    ]
    assert "a.csv line 3" in done.stderr


def test_a_paced_stream_runs_until_it_is_stopped_and_ends_on_a_whole_line():
    with start("simulate", "noisy", "--rate", 200) as process:
        wait_until(lambda: process.output().count("\n") > 20)
        assert process.stop() == 0
        assert len(list(map(json.loads, process.output().splitlines()))) < 4000


def test_a_reader_that_leaves_early_is_no_error():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "simulate", "noisy"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_what_cannot_be_done_is_named(tmp_path):
    assert "--list" in refusal("simulate")
    assert "--brokers is required" in refusal("simulate", "noisy", "--topic", "a")
    assert ".jsonl" in refusal("simulate", "malformed", "--output", tmp_path / "a.csv")


def test_numbers_keep_their_spelling_from_table_to_table(tmp_path):
    (tmp_path / "a.csv").write_text(text := "a,y\n-1.5e-05,1\n+2E3,0\n")
    invoke("simulate", tmp_path / "a.csv", "--output", tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == text


def test_late_labels_can_go_to_a_file_of_their_own(tmp_path):
    files = ["--output", tmp_path / "a.csv", "--labels-output", tmp_path / "b.csv"]
    invoke("simulate", "fraud", "--events", 300, *files)
    events, labels = rows_of(tmp_path / "a.csv"), rows_of(tmp_path / "b.csv")
    assert "y" not in events[0] and list(labels[0]) == ["id", "y"]
    assert sorted(row["id"] for row in events) == sorted(row["id"] for row in labels)
    assert len(events) == 300
