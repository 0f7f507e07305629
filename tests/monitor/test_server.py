import subprocess
import sys

import pytest

from streamlin.errors import UserError
from streamlin.monitor import status
from streamlin.monitor.server import serving
from streamlin.settings.http import HttpOptions
from tests.monitor.watched import events, learn, pipeline, server


def test_it_listens_on_loopback_by_default_and_frees_its_port():
    with serving(status.Status("run"), HttpOptions(port=0)) as url:
        address, _, port = url.rpartition(":")
        assert address == "http://127.0.0.1"
        same = HttpOptions(port=int(port))
        with (
            pytest.raises(UserError, match=f"127.0.0.1:{port} .*in use.* --port"),
            serving(status.Status("run"), same),
        ):
            pass
    with serving(status.Status("run"), same) as again:
        assert again == url


def test_it_is_healthy_but_not_ready_while_it_starts():
    with server() as watched:
        assert watched.request("/healthz").status == 200
        assert watched.request("/readyz").status == 503
        assert watched.request("/data.json").json()["snapshot"] is None
        assert watched.metrics()["ready"] == 0
        watched.attach(pipeline())
        assert watched.request("/readyz").status == 200
        assert watched.metrics()["ready"] == 1


def test_health_fails_while_the_loop_is_stuck(watched, monkeypatch):
    watched.status.beat()
    assert watched.request("/healthz").status == 200
    monkeypatch.setattr(status, "STUCK_SECONDS", 0)
    reply = watched.request("/healthz")
    assert (reply.status, reply.text) == (503, "the loop is stuck\n")


def test_counters_run_on_through_a_rollback_unless_the_counts_go_back(watched):
    watched.feed(events(50))
    for count, counted in ((50, 50), (20, 0)):
        watched.attach(learn(pipeline(), events(count)))
        assert watched.metrics()["events_total labelled"] == counted
    assert watched.status.marks == []


def test_any_rejection_message_can_be_shown(watched):
    detail, record = "\ud800" + "long " * 1000, b"\xff" + b"x" * 10_000
    for number in range(100):
        watched.status.rejected("bad_label", detail, f"\udcff line {number}", record)
    notes = watched.request("/data.json").json()["rejections"]["bad_label"]
    assert [note["where"] for note in notes] == [f"? line {n}" for n in (99, 98, 97)]
    assert len(notes[0]["detail"]) == len(notes[0]["record"]) == status.EXCERPT_CHARACTERS
    assert notes[0]["record"].startswith(r"\xffxx")


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [("report", {"httptools", "prometheus_client", "plotly"}), ("server", {"plotly"})],
)
def test_imports_stay_light(module, unneeded):
    code = f"import sys, streamlin.monitor.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(loaded) & (unneeded | {"numba", "river"})
