"""The examples of the Kafka pages run as written, against the test broker."""

import json
import re
import shlex
import tomllib
from pathlib import Path

from streamlin.settings.base import respelled
from streamlin.settings.kafka import BrokerOptions
from tests import commands
from tests.services import Service, events

DOCS = Path(__file__).parents[3] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_commands_and_the_producer_example(broker, tmp_path):
    prefix = broker.name()

    def local(text):
        """Other tests use the broker too."""
        text = re.sub(r'(-topic |send\(")(\w+)', rf"\1{prefix}-\2", text)
        return text.replace("localhost:9092", broker.address)

    [producer] = blocks("scaling.md", "python")
    script = "".join(blocks("operations.md", "sh") + blocks("scaling.md", "sh"))
    simulate, run, pack, learn, serve = (shlex.split(local(x))[1:] for x in script.splitlines())
    options = {"cwd": tmp_path, "env": {"STREAMLIN_PORT": "0"}}
    commands.run(*simulate, **options)
    assert commands.summary(*run, **options)["events"] == 10_000
    exec(local(producer), {})
    commands.run(*pack, **options)
    assert commands.summary(*learn, **options)["events"] == 10_002
    port = commands.free_port()
    with commands.start(*serve, "--port", port) as process:
        Service(process, port).wait_for("model_version", 10_002)


def test_the_prediction_example_has_the_real_fields(any_kafka):
    output = any_kafka.broker.name()
    any_kafka.finish(topic=any_kafka.topic(events(1)), predictions_topic=output)
    [example], [real] = blocks("outputs.md", "json"), any_kafka.answers(output)
    assert list(json.loads(example)) == list(real)


def test_the_config_examples_are_accepted():
    tables = map(tomllib.loads, blocks("operations.md", "toml"))
    examples = [BrokerOptions.of(respelled(t) | {"sasl_password": "secret"}) for t in tables]
    assert {options.security_protocol for options in examples} == {"SASL_SSL"}
    assert {o.sasl_mechanism for o in examples} == {"PLAIN", "SCRAM-SHA-512", "OAUTHBEARER"}
    assert examples[0].passed_through == {"client_rack": "zone-a"}
