"""The command line as a whole: where options come from, and what the exit status says."""

import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from streamlin.cli.main import COMMANDS
from streamlin.cli.options import takes
from streamlin.errors import UserError
from streamlin.settings.pipeline import GROUPS, Settings
from tests.commands import refusal, run


@pytest.fixture
def settings(tmp_path):
    """The settings that some flags, variables and a config file add up to."""

    @click.command()
    @takes(*GROUPS)
    def command(given):
        found.append(Settings.of(given).flat())

    def settings(*flags, config=None, **variables):
        if config is not None:
            (tmp_path / "a.toml").write_text(config, "utf-8")
            flags = (*flags, "--config", str(tmp_path / "a.toml"))
        env = {f"STREAMLIN_{name.upper()}": value for name, value in variables.items()}
        result = CliRunner().invoke(command, flags, env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return found.pop()

    found = []
    return settings


def test_a_flag_beats_a_variable_which_beats_the_config_file(settings):
    config = 'label = "file"'
    assert settings()["label"] == "y"
    assert settings(config=config)["label"] == "file"
    assert settings(config=config, label="variable")["label"] == "variable"
    assert settings("--label", "flag", config=config, label="variable")["label"] == "flag"


def test_a_switch_can_be_turned_either_way_at_each_level(settings):
    assert settings(config="no-scale = true")["scale"] is False
    assert settings(config="scale = false", scale="true")["scale"] is True
    assert settings("--no-scale", scale="1")["scale"] is False
    assert settings(no_learn="1")["learn"] is settings(no_scale="true")["scale"] is False
    assert settings("--learn", no_learn="1")["learn"] is settings(no_learn="0")["learn"] is True
    assert settings("--no-multiclass", config="multiclass = true")["multiclass"] is False


def test_lists_and_tables(settings):
    assert settings("--ignore", "a", "--ignore", "b", ignore="c")["ignore"] == ["a", "b"]
    assert settings(ignore="a, b")["ignore"] == ["a", "b"]
    assert settings(config='ignore = ["a", "b"]')["ignore"] == ["a", "b"]
    assert settings("--class-weight", "1=20")["class_weight"] == {"1": 20}
    assert settings(config="[class-weight]\n1 = 20")["class_weight"] == {"1": 20}


def test_a_flag_splits_at_commas_as_its_variable_does(settings):
    assert settings("--ignore", "a, b", "--ignore", "c")["ignore"] == ["a", "b", "c"]
    assert settings("--class-weight", "0=2,1=3")["class_weight"] == {"0": 2, "1": 3}
    assert settings("--class-weight", "a,b=2")["class_weight"] == {"a,b": 2}
    assert settings(config='ignore = ["a,b"]')["ignore"] == ["a,b"]


@pytest.mark.parametrize("flags", [["--label", "a", "--label", "b"], ["--scale", "--no-scale"]])
def test_a_single_option_cannot_be_given_two_values(settings, flags):
    with pytest.raises(UserError, match=f"{flags[0]} is given more than once"):
        settings(*flags)
    assert settings("--label", "a", "--label", "a")["label"] == "a"


def test_the_config_file_can_be_named_by_a_variable(settings, tmp_path, monkeypatch):
    (tmp_path / "my: file").write_text('label = "file"')
    monkeypatch.setenv("STREAMLIN_CONFIG", str(tmp_path / "my: file"))
    assert settings()["label"] == "file"


def test_one_config_file_serves_every_command(settings):
    assert settings(config='\ufeffbrokers = "a:1"\nlearning-rate = 2')["learning_rate"] == 2


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"config": "lable = 1"}, "lable is not an option"),
        ({"config": "label ="}, "not valid TOML"),
        ({"config": "l2 = -1"}, "--l2"),
        ({"learning_rate": "fast"}, "--learning-rate"),
        ({"window": "5 minutes"}, "--window"),
    ],
)
def test_a_wrong_setting_is_named(settings, sources, message):
    with pytest.raises(UserError, match=message):
        settings(**sources)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reply"], "No such command"),
        (["replay"], "FILE"),
        (["replay", "a.csv", "--colour"], "--colour"),
        (["replay", "a.csv", "--epochs", "0"], "--epochs"),
        (["replay", "no-such.csv"], "no-such.csv: No such file"),
        (["replay", "."], "is a folder"),
    ],
)
def test_what_the_user_can_fix_is_one_line_and_status_2(arguments, message):
    assert message in refusal(*arguments)


def test_help_lists_the_commands_and_version_answers():
    listing = run("--help").stdout
    assert all(f"  {name} " in listing for name in COMMANDS)
    assert "streamlin" in run("--version").stdout


@pytest.mark.parametrize("command", [[], ["replay"], ["run"]])
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "streamlin", *command, "--help"]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "numpy", "pyarrow", "river", "kafka"}
