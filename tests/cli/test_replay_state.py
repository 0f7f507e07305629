import json
import subprocess

from tests.cli.replaying import invoke, results, rows_of, simulated, weights
from tests.commands import refusal, run, start, summary, wait_until


def interrupt(path, state, *flags):
    """Kill a replay once it has written a checkpoint of its own."""
    checkpoint = state / "checkpoint"
    before = checkpoint.exists() and checkpoint.read_bytes()
    pacing = ["--rate", 500, "--checkpoint-seconds", 0.2]
    with start("replay", path, "--state", state, *pacing, *flags):
        wait_until(lambda: checkpoint.read_bytes() != before)


def test_kills_lose_and_repeat_nothing(tmp_path):
    path, state = simulated(tmp_path, "a.csv.gz", "fraud", 20_000), tmp_path / "state"
    whole = results(path, "--state", tmp_path / "whole", "--predictions", tmp_path / "whole.csv")
    for _ in range(3):
        interrupt(path, state, "--predictions", tmp_path / "p.csv")
    assert 0 < summary("inspect", "--state", state)["events"] < 20_000
    assert results(path, "--state", state, "--predictions", tmp_path / "p.csv") == whole
    assert weights(state) == weights(tmp_path / "whole")
    assert rows_of(tmp_path / "p.csv") == rows_of(tmp_path / "whole.csv")


def test_what_a_pipe_gave_is_saved_while_it_is_silent(tmp_path):
    flags = ["--state", tmp_path, "--checkpoint-seconds", 3]
    with start("replay", "-", *flags, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"amount,y\n1,1\n2,0\n3,1\n")
        process.stdin.flush()
        wait_until((tmp_path / "checkpoint").exists)
    assert summary("inspect", "--state", tmp_path)["labelled"] == 3


def test_a_file_is_known_when_it_has_moved_or_grown(tmp_path):
    lines = simulated(tmp_path, "all.csv").read_text().splitlines(keepends=True)
    path, state = tmp_path / "a.csv", tmp_path / "state"
    path.write_text("".join(lines[:1001]))
    first = results(path, "--state", state)
    assert results(path.rename(tmp_path / "b.csv"), "--state", state) == first
    assert results(tmp_path / "all.csv", "--state", state) == results(tmp_path / "all.csv")


def test_new_contents_under_a_finished_name_are_a_new_file(tmp_path):
    for scenario in ("noisy", "separable"):
        found = results(simulated(tmp_path, "today.csv", scenario), "--state", tmp_path / "state")
    assert found["events"] == 6000


def test_a_file_that_changed_in_mid_replay_is_refused(tmp_path):
    path, state = simulated(tmp_path, "a.csv", events=50_000), tmp_path / "state"
    interrupt(path, state)
    path.write_text(path.read_text().replace("0.", "1.", 1))
    assert "has changed since" in refusal("replay", path, "--state", state)


def test_a_failed_run_leaves_no_state_to_trip_over(tmp_path):
    path, state = tmp_path / "a.csv", tmp_path / "state"
    path.write_text("a,y\n" + "1,ham\n2,spam\n" * 20)
    refusal("replay", path, "--state", state, "--checkpoint-seconds", 1e-6)
    assert results(path, "--state", state, "--positive", "spam")["labelled"] == 40


def test_epochs_are_saved_whole_and_once(tmp_path):
    flags = [simulated(tmp_path, "a.csv"), "--epochs", 2, "--shuffle", "--state", tmp_path / "s"]
    results(*flags)
    before = weights(tmp_path / "s")
    assert results(*flags)["events"] == 3000
    assert weights(tmp_path / "s") == before


def test_events_wait_in_the_state_for_a_later_file_of_labels(tmp_path):
    records = simulated(tmp_path, "all.jsonl", "fraud", 500).read_text().splitlines(keepends=True)
    for name, is_label in [("events.jsonl", False), ("labels.jsonl", True)]:
        (tmp_path / name).write_text("".join(r for r in records if ('"y"' in r) == is_label))
    first = run("replay", tmp_path / "events.jsonl", "--state", tmp_path / "state", "--json")
    assert json.loads(first.stdout)["pending"] == 500
    assert "nothing is learned yet" in first.stderr
    found = results(tmp_path / "labels.jsonl", "--state", tmp_path / "state")
    assert (found["labelled"], found["pending"]) == (500, 0)


def test_run_carries_on_from_a_replay(tmp_path, broker):
    history, state = simulated(tmp_path, "history.csv"), tmp_path / "state"
    live = simulated(tmp_path, "live.jsonl", "sudden-drift")
    kafka = ["--brokers", broker.address, "--topic", broker.topic()]
    results(history, "--state", state)
    run("simulate", live, *kafka)
    found = summary("run", *kafka, "--state", state, "--until-end", "--port", 0)
    assert found["models"] == results(history, live)["models"]
    assert results(history, "--state", state)["events"] == 6000
    assert summary("run", *kafka, "--state", state, "--until-end", "--port", 0)["events"] == 6000


def test_inspect_shows_only_real_flags_and_curves_in_their_own_units(tmp_path):
    rows = [f"{n},s{n % 9},{n % 101},{int(n % 9 < 3 or n % 101 > 70)}" for n in range(3000)]
    (tmp_path / "a.csv").write_text("\n".join(["order,Shop,total,y", *rows]))
    state = "--state", tmp_path / "state"
    invoke("replay", tmp_path / "a.csv", "--id", "order", "--entity", "Shop", *state)
    above, curves = invoke("inspect", *state, "--top", 50).split("VALUE: AMOUNT")
    assert "unique_ids = true" in above and "--basis" not in above
    assert "this shop's" in above.lower() and "this shop's" not in curves.lower()
    assert "total" in curves


def test_predict_does_not_miss_a_field_that_was_ignored_later(tmp_path):
    rows = [f"{n % 9},{n * n % 101},{int(n % 9 < 3)}" for n in range(6000)]
    path, state = tmp_path / "a.csv", ("--state", tmp_path / "state")
    path.write_text("\n".join(["a,b,y", *rows]))
    invoke("replay", path, *state)
    (tmp_path / "b.csv").write_text("a,b,y\n1,2,1\n")
    invoke("replay", tmp_path / "b.csv", *state, "--ignore", "b")
    assert "gone missing" not in run("predict", path, *state).stderr
