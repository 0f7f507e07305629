"""Drives `run`, `pack` and `serve` against the broker, and says what they should compute."""

import contextlib
import io
import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamlin.cli.main import streamlin
from streamlin.cli.summary import summary
from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import Settings
from streamlin.state.checkpoint import dumps
from streamlin.state.store import load
from tests import commands
from tests.broker import Broker


def events(count, start=0):
    """Labelled events with ids. Each is the same whichever call makes it."""
    numbers = np.random.default_rng(0).normal(size=(start + count, 4)).round(4).tolist()
    return [
        {"id": f"e{n}", "a": a, "b": b, "kind": f"k{int(3 * c)}", "y": int(a - b + noise / 2 > 0)}
        for n, (a, b, c, noise) in enumerate(numbers[start:], start)
    ]


def unlabelled(some):
    return [{name: value for name, value in event.items() if name != "y"} for event in some]


def labels(some):
    return [{"id": event["id"], "y": event["y"]} for event in some]


def learned(some, **given):
    """A pipeline that has been given these events directly."""
    pipeline = Pipeline(Settings.of(given))
    pipeline.process(pipeline.decoder.objects(some))
    return pipeline


def counts(result):
    """The counts of a pipeline or of a summary, without sums that depend on the order of adding."""
    result = result if isinstance(result, dict) else summary(result.snapshot())
    cells = ("tp", "fp", "tn", "fn")
    return {name: result[name] for name in ("events", "labelled")} | {
        name: [scores[cell] for scores in (model, model["window"]) for cell in cells]
        for name, model in result["models"].items()
    }


def weights(pipeline):
    """Everything that the served model predicts from, bit for bit."""
    with np.load(io.BytesIO(dumps(pipeline))) as archive:
        return [archive[name].tobytes() for name in archive.files if name != "header.json"]


def arrow_record(rows):
    table, sink = pa.Table.from_pylist(rows), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


class Service:
    """A command that runs in a process of its own."""

    def __init__(self, process, port):
        self.process, self.port = process, port

    def request(self, path, body=None):
        """The status and text of an answer."""
        assert self.process.poll() is None, self.process.log()
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", data, 60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        """The sum of a metric's series."""
        families = text_string_to_metric_families(self.request("/metrics")[1])
        return sum(s.value for f in families for s in f.samples if s.name == f"streamlin_{name}")

    def wait_for(self, name, value):
        commands.wait_until(lambda: self.metric(name) >= value)

    def wait_for_log(self, text):
        commands.wait_until(lambda: text in self.process.log() or self.process.poll() is not None)
        assert text in self.process.log()

    def last_words(self):
        """The line with which it exits 2."""
        assert self.process.wait(commands.TIMEOUT_SECONDS) == 2
        assert "Traceback" not in self.process.log()
        return self.process.log().splitlines()[-1]


@dataclass
class Kafka:
    """One client and one state. Keyword arguments become flags, and a list repeats one."""

    broker: Broker
    client: str
    state: Path

    def arguments(self, command, flags):
        flags = {"brokers": self.broker.address, "client": self.client, "port": 0} | flags
        flags = {"state": self.state} | flags if command == "run" else flags
        arguments = [command]
        for name, value in flags.items():
            for item in value if isinstance(value, list) else [value]:
                arguments += [f"--{name.replace('_', '-')}", *([] if item is True else [item])]
        return list(map(str, arguments))

    def finish(self, command="run", **flags):
        """Run to the end offsets and give the summary. In this process, which saves a start-up."""
        arguments = self.arguments(command, flags | {"until_end": True, "json": True})
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
            streamlin.main(arguments, standalone_mode=False)
        return json.loads(output.buffer.getvalue())

    def refusal(self, command="run", **flags):
        with pytest.raises(UserError) as caught:
            self.finish(command, **flags)
        return str(caught.value)

    @contextlib.contextmanager
    def start(self, command="run", env=None, **flags):
        port = commands.free_port()
        with commands.start(*self.arguments(command, flags | {"port": port}), env=env) as process:
            yield Service(process, port)

    def topic(self, records, partitions=1):
        name = self.broker.topic(partitions)
        self.broker.send(name, records)
        return name

    def answers(self, topic):
        """The predictions in a topic, whether they came as JSON or as Arrow."""
        rows = []
        for message in self.broker.read(topic):
            if message.value().startswith(b"{"):
                rows.append(json.loads(message.value()))
            else:
                rows += pa.ipc.open_stream(message.value()).read_all().to_pylist()
        return rows

    def dead_letters(self, topic):
        """Each one's value, and its headers by their short names."""
        return [
            (m.value(), {name.removeprefix("streamlin."): v.decode() for name, v in m.headers()})
            for m in self.broker.read(topic)
        ]

    def pipeline(self):
        return load(self.state)[0]

    def offsets(self):
        """Those in the checkpoint, by topic and partition."""
        saved = load(self.state)[1]["kafka"]["offsets"]
        return {(at["topic"], at["partition"]): at["offset"] for at in saved}


@pytest.fixture
def kafka(broker, client, tmp_path):
    """Runs a test once on each client."""
    return Kafka(broker, client, tmp_path / "state")


@pytest.fixture
def any_kafka(broker, tmp_path):
    """For what lies wholly above the clients."""
    return Kafka(broker, "librdkafka", tmp_path / "state")
