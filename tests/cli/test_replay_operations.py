"""`replay` and `predict` with audits, without learning, and after a rollback."""

import json

import pytest

from streamlin.errors import UserError
from tests.cli.replaying import invoke, replayed, rows_of, simulated, weights


@pytest.fixture
def lines(tmp_path):
    return simulated(tmp_path, "all.csv", events=300).read_text().splitlines(keepends=True)


@pytest.mark.parametrize("command", ["replay", "predict"])
def test_the_served_models_rows_carry_shares_and_reasons(tmp_path, command):
    flags = [simulated(tmp_path, "a.csv", "multiclass", 200), "--state", tmp_path / "state"]
    if command == "predict":
        replayed(*flags, "--multiclass")
    audit = ["--multiclass", "--explain", 2, "--class-probabilities"]
    with pytest.raises(UserError, match=r"--explain .* --predictions"):
        invoke(command, *flags, *audit, "--json")
    invoke(command, *flags, *audit, "--predictions", tmp_path / "p.csv")
    served, other = rows_of(tmp_path / "p.csv")[-2:]
    shares = json.loads(served["probabilities"])
    assert shares[served["prediction"]] == pytest.approx(float(served["probability"]))
    assert [list(one) for one in json.loads(served["explanation"])] == [
        ["feature", "contribution"]
    ] * 2
    assert other["explanation"] == other["probabilities"] == ""
    assert (
        served["model_version"]
        == other["model_version"]
        == ("200" if command == "predict" else "199")
    )


def test_a_resumed_predictions_file_keeps_its_columns(tmp_path, lines):
    path, output = tmp_path / "a.csv", tmp_path / "p.csv"
    flags = [path, "--state", tmp_path / "state", "--predictions", output]
    path.write_text("".join(lines[:101]))
    replayed(*flags)
    # As long as it was, with the five columns that a state of format 1 vouches for.
    text = output.read_text()
    old = "".join(line.rpartition(",")[0] + "\n" for line in text.splitlines())
    output.write_text(old + "\n" * (len(text) - len(old)))
    path.write_text("".join(lines))
    with pytest.raises(UserError, match="begun without a column explanation"):
        replayed(*flags, "--explain", 1)
    replayed(*flags)
    assert [len(row) for row in rows_of(output)] == [5] * 600


def test_without_learning_a_file_needs_no_labels_and_gets_one_pass(tmp_path, lines):
    state = ["--state", tmp_path / "state"]
    replayed(tmp_path / "all.csv", *state)
    before = weights(tmp_path / "state")
    (tmp_path / "bare.csv").write_text("f0,f1\n1,2\n3,4\n")
    assert replayed(tmp_path / "bare.csv", *state, "--no-learn")["events"] == 302
    found = replayed(
        simulated(tmp_path, "b.csv", "separable", 50), *state, "--no-learn", "--epochs", 3
    )
    assert (found["labelled"], len(found["epochs"])) == (350, 1)
    assert weights(tmp_path / "state") == before


@pytest.mark.parametrize("rewind", [[], ["--rewind"]])
def test_after_a_rollback_each_row_is_predicted_once(tmp_path, lines, rewind):
    path, state = tmp_path / "a.csv", tmp_path / "state"
    flags = [path, "--state", state, "--predictions", tmp_path / "p.csv"]
    for text in ("".join(lines[:101]), "".join(lines[:201]) + lines[201][:9]):
        path.write_text(text)
        replayed(*flags)
    invoke("rollback", "--state", state, "--to", 1, *rewind)
    path.write_text("".join(lines))
    assert replayed(*flags)["labelled"] == 300
    assert [row["id"] for row in rows_of(tmp_path / "p.csv")[::2]] == list(map(str, range(300)))
    # Without --rewind, the hundred rows that were rolled back stay unlearned.
    (tmp_path / "learned.csv").write_text("".join(lines if rewind else lines[:101] + lines[201:]))
    replayed(tmp_path / "learned.csv", "--state", tmp_path / "expected")
    assert weights(state) == weights(tmp_path / "expected")
