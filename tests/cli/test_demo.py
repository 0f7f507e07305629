import re
import signal
import urllib.request

from tests.cli.replaying import results
from tests.commands import on_a_terminal, run, start, summary, wait_until


def test_it_serves_and_logs_figures_until_ctrl_c():
    with start("demo", "--port", 0) as process:
        wait_until(lambda: "recent F1" in process.log())
        with urllib.request.urlopen(re.search(r"http://\S+/metrics", process.log())[0]) as reply:
            f1 = re.search(r'streamlin_f1{model="logistic"} (\S+)', reply.read().decode())
        assert float(f1[1]) > 0.5
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "perceptron" in process.output()


def test_it_learns_the_stream_that_simulate_writes():
    stream = ["sudden-drift", "--events", 12_000, "--seed", 1]
    found = summary("demo", *stream, "--window", 1000, "--rate", 1e6, "--port", 0)
    assert found | {"seconds": 0} == results("-", input=run("simulate", *stream).stdout)
    assert found["drifts"] >= 2


def test_a_terminal_gets_a_live_table():
    drawn = on_a_terminal("demo", "multiclass", "--events", 500, "--port", 0)
    assert len(set(re.findall(r"(\d+) labelled", drawn))) > 1
    assert "f1 of red" in drawn


def test_a_scenario_brings_the_options_that_it_needs():
    found = summary("demo", "chargebacks", "--events", 90_000, "--rate", 1e6, "--port", 0)
    assert found["labelled"] > 50_000
    assert found["models"]["logistic"]["window"]["roc_auc"] > 0.9


def test_cards_shows_what_its_entities_gain():
    log = run("demo", "cards", "--events", 120_000, "--rate", 1e6, "--port", 0).stderr
    own, other = map(float, re.findall(r"with entities (\S+), and (\S+) without", log)[-1])
    assert own > 1.3 * other > 0


def test_it_gives_the_notices_of_a_replay_in_its_log_and_its_summary():
    options = "--events", 2000, "--rate", 1e6, "--port", 0, "--segment", "shpo", "--no-learn"
    done = run("demo", "noisy", *options)
    for words in ("has a field 'shpo'", "Restart without it"):
        assert words in done.stderr and words in done.stdout
