"""The containers' own commands, on a real broker and under a real Prometheus.

Only addresses change, to loopback, and topic names, so that tests do not share a topic.
"""

import math
import re
from contextlib import ExitStack

import pytest

from tests import commands
from tests.broker import PASSWORD, USER
from tests.deploy import files
from tests.monitor.watched import Client
from tests.prometheus import promtool, scraping

SIGNED_IN = {"Authorization": f"Bearer {files.TOKEN}"}
EVENTS = 3000
NEEDS_OWN_NAME = re.compile(r"(topic|group)$", re.IGNORECASE)


class Machine(ExitStack):
    def __init__(self, broker, folder):
        super().__init__()
        self.broker, self._folder, self._prefix = broker, folder, broker.name()

    def topic(self, name, partitions=1):
        return self.broker.topic(partitions, name=f"{self._prefix}-{name}")

    def _local(self, option, value):
        if option.lower().endswith("brokers"):
            return self.broker.address
        return f"{self._prefix}-{value}" if NEEDS_OWN_NAME.search(option) else value

    def start(self, arguments, variables, **more):
        client = Client(commands.free_port())
        arguments = map(self._local, ["", *arguments], arguments)
        variables = {name: self._local(name, value) for name, value in variables.items()}
        more |= {"HOST": "127.0.0.1", "PORT": str(client.port), "CHECKPOINT_SECONDS": "1"}
        variables |= {f"STREAMLIN_{name}": value for name, value in more.items()}
        client.folder = self._folder / str(client.port)
        client.folder.mkdir()
        process = commands.start(*arguments, env=variables, cwd=client.folder)
        client.process = self.enter_context(process)
        return client

    def start_pod(self, objects, role, **more):
        client = self.start(*files.pod_command(objects, role), **more)
        [container] = files.pods(objects)[role]["spec"]["containers"]
        client.probes = [
            container[f"{kind}Probe"]["httpGet"]["path"]
            for kind in ("startup", "liveness", "readiness")
        ]
        return client

    def simulate(self, scenario, topic):
        target = ["--brokers", self.broker.address, "--topic", topic]
        commands.run("simulate", scenario, "--events", EVENTS, *target)


@pytest.fixture
def machine(broker, tmp_path):
    with Machine(broker, tmp_path) as one:
        yield one


def wait_for(client, condition):
    def holds():
        assert client.process.poll() is None, client.process.log()
        return condition()

    commands.wait_until(holds, timeout=300)


def wait_for_probes(pod):
    wait_for(pod, lambda: {pod.request(path).status for path in pod.probes} == {200})


def test_the_compose_stack_learns_and_every_rule_records(machine):
    machine.topic(files.COMPOSE["services"]["topics"]["command"].partition("--topic ")[2])
    learner = machine.start(*files.compose_command("streamlin"))
    machine.start(*files.compose_command("simulator"))
    wait_for(learner, lambda: learner.metrics().get("window_events"))
    with scraping(learner.port, rule_files=files.RULE_FILES) as prometheus:
        # The tests of the alerts give these their history, --compare, voids and lost labels.
        for rule in {*files.rules("record")} - {
            "job:streamlin_served_positives:usual30m",
            "job:streamlin_best_external_f1:ratio30m",
            "instance:streamlin_lost_labels:ratio1h",
            "job:streamlin_voids_bias:count",
        }:
            prometheus.wait_for(f"{rule} >= 0")
        prometheus.wait_for(
            "job:streamlin_served_f1:ratio30m"
            " > ignoring (model) job:streamlin_best_baseline_f1:ratio30m"
        )
        assert not prometheus.query('ALERTS{alertstate="firing"}')
    assert learner.request("/").status == 401
    assert learner.predict({"f0": 1}, **SIGNED_IN).status == 200
    assert learner.process.stop() == 0
    assert (learner.folder / "streamlin-state/checkpoint").exists()


def test_the_single_shape_passes_its_probes_and_shows_no_secret(machine):
    objects, broker = files.manifests("learner.yaml", "single.yaml"), machine.broker
    machine.simulate("malformed", machine.topic("events"))
    sign_in = {"SASL_USERNAME": USER, "SASL_PASSWORD": PASSWORD, "TLS_CA": str(broker.certificate)}
    learner = machine.start_pod(objects, "run", BROKERS=broker.sasl_address, **sign_in)
    wait_for_probes(learner)
    wait_for(learner, lambda: learner.metrics()["last_checkpoint_timestamp_seconds"] > 0)
    wait_for(learner, lambda: learner.request("/data.json", **SIGNED_IN).json()["rejections"])
    for path in ("/", "/data.json", "/metrics"):
        text = learner.request(path, **SIGNED_IN).text
        assert PASSWORD not in text and files.TOKEN not in text


def test_the_scale_out_shape_serves_and_fills_every_panel(machine):
    objects = files.manifests("learner.yaml", "scale-out.yaml")
    events = machine.topic("events", partitions=3)
    machine.topic("events-packed")
    pods = [machine.start_pod(objects, role) for role in ("pack", "run", "serve")]
    _, learner, replica = pods
    machine.simulate("noisy", events)
    for pod in pods:
        wait_for_probes(pod)
        assert promtool("check", "metrics", text=pod.request("/metrics").text) == ""

    with scraping(*(pod.port for pod in pods), rule_files=files.RULE_FILES) as prometheus:
        prometheus.wait_for("count(up == 1) == 3")
        machine.simulate("fraud", events)
        for variable in files.DASHBOARD["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert all(label in labels for labels, _ in prometheus.wait_for(filled(series)))
        for panel in files.DASHBOARD["panels"]:
            if panel.get("description", "").endswith(("Needs --segment.", "Needs late labels.")):
                continue
            for target in panel.get("targets", []):
                print(target["expr"])  # pytest shows it when the wait fails
                series = commands.wait_until(lambda t=target: numbers(prometheus, t["expr"]))
                for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                    assert all(label in labels for labels in series), panel["title"]
        ready = prometheus.query(
            "sum by (role) (streamlin_info) and on () min(streamlin_ready) > 0"
        )
        assert {labels["role"] for labels, _ in ready} == {"pack", "run", "serve"}

    def answer(pod):
        return pod.predict({"f0": 1, "f1": -1}, **SIGNED_IN).json()["probability"]

    wait_for(replica, lambda: answer(replica) == answer(learner))
    assert [pod.process.stop() for pod in pods] == [0, 0, 0]


def filled(query):
    """As Grafana fills in its variables."""
    for name, value in {"$job": "streamlin", "$model": ".*", "$__rate_interval": "1m"}.items():
        query = query.replace(name, value)
    return query


def numbers(prometheus, query):
    """The labels of the series that have a number."""
    return [labels for labels, value in prometheus.query(filled(query)) if math.isfinite(value)]
