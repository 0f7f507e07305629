"""The README and the pages say what is true, and their examples run."""

import doctest
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from streamlin.events.batch import REASONS
from streamlin.simulators.catalog import SCENARIOS
from tests import commands
from tests.pipelines import fed

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert failed == 0 < tried


def test_the_example_config_runs(tmp_path):
    (tmp_path / "models.toml").write_text(*blocks("docs/models.md", "toml"))
    (tmp_path / "events.jsonl").write_text(*blocks("docs/events.md", "json"))
    found = commands.summary("replay", "events.jsonl", "--config", "models.toml", cwd=tmp_path)
    assert (list(found["models"]), found["labelled"]) == (["logistic", "slow", "forest"], 2)


def test_the_example_events_are_of_the_three_kinds():
    (lines,) = blocks("docs/events.md", "json")
    assert set(fed(lines.encode().splitlines()).snapshot().kinds.values()) == {1}


def test_every_reason_is_described():
    page = (ROOT / "docs/events.md").read_text("utf-8")
    assert [name for name in REASONS if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/files.md",
        "docs/simulators.md",
        "docs/models.md",
        "docs/history.md",
        "docs/network.md",
    ],
)
def test_the_shell_examples_run(tmp_path, page):
    script = "".join(blocks(page, "sh"))
    assert "streamlin" in script
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    shell = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(shell, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_scenario_is_listed():
    page = (ROOT / "docs/simulators.md").read_text("utf-8")
    names = " ".join(re.findall(r"^\| (`.*?) \|", page, re.M))
    assert sorted(re.findall(r"`(.*?)`", names)) == sorted(SCENARIOS)
