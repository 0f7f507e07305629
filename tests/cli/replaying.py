"""Files to replay, and what comes of them."""

import csv
import json

from click.testing import CliRunner

from streamlin.cli.main import streamlin
from streamlin.connectors.files.write import write_events
from streamlin.simulators.catalog import stream
from tests.commands import summary


def comparable(found):
    """A summary without what depends on the wall clock, or on where a run began."""
    varying = {"this_run", "label_delays"} if found.get("label_delays") else {"this_run"}
    return {name: value for name, value in found.items() if name not in varying} | {"seconds": 0}


def simulated(folder, name, scenario="noisy", events=3000):
    write_events(stream(scenario, 1, events), str(folder / name))
    return folder / name


def results(*arguments, **options):
    return comparable(summary("replay", *arguments, **options))


def invoke(*arguments):
    """A command's standard output. It runs in this process, which is quicker, and may raise."""
    done = CliRunner().invoke(streamlin, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def replayed(*arguments):
    return comparable(json.loads(invoke("replay", *arguments, "--json")))


def weights(state):
    return json.loads(invoke("inspect", "--state", state, "--json"))["weights"]


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
