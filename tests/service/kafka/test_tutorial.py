"""The tutorial's commands run as written, and show what it says that they show."""

import contextlib
import json
import os
import re
import subprocess
import sysconfig

from tests import commands
from tests.prometheus import Prometheus, program
from tests.test_docs import ROOT, blocks


def test_from_a_file_to_an_alert_and_a_rollback(broker, tmp_path):
    program("prometheus")
    prefix, port, prometheus_port = broker.name(), commands.free_port(), commands.free_port()
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    env = os.environ | {"PATH": path, "STREAMLIN_PORT": str(port), "COLUMNS": "200"}

    def local(text):
        """Other tests use the broker and the ports too."""
        text = re.sub(r"-topic (\w+)", rf"-topic {prefix}-\1", text)
        text = text.replace("localhost:9092", broker.address).replace("1:8000", f"1:{port}")
        return text.replace(":9090", f":{prometheus_port}")

    def run(script):
        shell = ["bash", "-e", "-o", "pipefail", "-c", script]
        done = subprocess.run(shell, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextlib.contextmanager
    def running(script):
        """Its last line goes on in the background."""
        first, _, last = script.strip().rpartition("\n")
        run(first)
        with subprocess.Popen(["bash", "-c", f"exec {last}"], cwd=tmp_path, env=env) as process:
            try:
                yield
            finally:
                process.terminate()

    def average_precision(summary):
        return float(re.search(r"average precision +([\d.]+)", summary)[1])

    steps = map(local, blocks("docs/tutorial.md", "sh"))
    data, plain, past, live, ask, watch, harm, guarded, back = steps
    assert "id,time,card,terminal,amount" in run(data)
    assert average_precision(run(past)) > 2 * average_precision(run(plain)) > 0.02
    assert "<html" in (tmp_path / "report.html").read_text("utf-8")
    with running(live), running(watch):
        metrics = f"curl -s http://127.0.0.1:{port}/metrics || sleep 1"
        joined = 'streamlin_joins_total{result="joined"} 200000'
        commands.wait_until(lambda: joined in run(metrics))
        assert json.loads(run(ask))["prediction"] == 1
        run(harm)
        prometheus = Prometheus(f"http://127.0.0.1:{prometheus_port}")
        commands.wait_until(prometheus.is_ready)
        prometheus.wait_for('ALERTS{alertname="StreamlinFieldChanged"}')
    with running(guarded):
        commands.wait_until(lambda: "streamlin_ready 1" in run(metrics))
        assert "rolled back to snapshot 1" in run(back)
