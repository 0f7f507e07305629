"""The examples in docs/monitoring.md run as written."""

import json
import re
import shlex
import subprocess

from tests.deploy.files import ROOT
from tests.prometheus import program

BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)
REQUEST, ANSWER = BLOCKS


def test_the_predict_example(watched):
    watched.feed([{"amount": n % 15, "y": int(n % 15 > 7)} for n in range(1000)])
    [name, *arguments] = shlex.split(REQUEST.replace("http://127.0.0.1:8000", watched.url))
    answer = json.loads(subprocess.check_output([program(name), "--noproxy", "*", *arguments]))
    shown = json.loads(ANSWER)
    assert list(answer) == list(shown)
    assert all(answer[key] == shown[key] for key in ("id", "prediction", "model"))
    assert list(answer["explanation"][0]) == list(shown["explanation"][0])
