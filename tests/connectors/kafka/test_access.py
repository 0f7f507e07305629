"""Reaching a real broker: TLS, SASL, settings passed through, and what is said when it fails."""

import re
import subprocess
import sys

import pytest

from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.produce import produce
from streamlin.errors import UserError
from streamlin.settings.kafka import BrokerOptions
from tests import commands
from tests.broker import PASSWORD, USER
from tests.services import events


@pytest.fixture
def sasl(broker, monkeypatch):
    monkeypatch.setenv("STREAMLIN_SASL_PASSWORD", PASSWORD + "\n")
    return {"brokers": broker.sasl_address, "tls_ca": broker.certificate, "sasl_username": USER}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_sasl_over_tls(kafka, sasl, mechanism):
    topic, output = kafka.topic(events(20)), kafka.broker.name()
    kafka.finish(topic=topic, predictions_topic=output, sasl_mechanism=mechanism, **sasl)
    assert len(kafka.answers(output)) == 20


def test_a_client_certificate_with_a_locked_key(kafka, tmp_path, monkeypatch):
    broker, key = kafka.broker, tmp_path / "locked.pem"
    lock = ["openssl", "pkey", "-in", broker.key, "-out", key, "-aes128", "-passout", "pass:sesame"]
    subprocess.run(lock, check=True)
    monkeypatch.setenv("STREAMLIN_TLS_KEY_PASSWORD", "sesame")
    files = {"tls_ca": broker.certificate, "tls_certificate": broker.certificate, "tls_key": key}
    result = kafka.finish(topic=kafka.topic(events(5)), brokers=broker.tls_address, **files)
    assert result["events"] == 5


def test_no_secret_is_in_the_log_the_state_or_any_page(kafka, sasl):
    env = {"STREAMLIN_SASL_PASSWORD": PASSWORD}
    with kafka.start(env=env, topic=kafka.topic([*events(20), b"{"]), **sasl) as run:
        run.wait_for("events_total", 20)
        shown = [run.request(path)[1] for path in ("/", "/data.json", "/metrics")]
        assert run.process.stop() == 0
        shown += [run.process.log(), run.process.output()]
    shown += [commands.run("inspect", "--state", kafka.state, env=env).stdout]
    shown += [path.read_text("latin-1") for path in kafka.state.rglob("*") if path.is_file()]
    assert not any(PASSWORD in text for text in shown)


def test_a_wrong_password_is_named_and_not_shown(kafka, sasl):
    with kafka.start(env={"STREAMLIN_SASL_PASSWORD": "hunter2"}, topic="t", **sasl) as run:
        assert re.search("Invalid username or password|SASL user and password", run.last_words())
        assert len(run.process.log().splitlines()) == 1
        assert "hunter2" not in run.process.log()


def test_a_broker_that_cannot_prove_who_it_is_gets_no_password(kafka, sasl):
    del sasl["tls_ca"]
    assert "certificate verify failed" in kafka.refusal(topic="t", **sasl)


def test_a_wrong_address_is_named_and_is_never_ready(kafka):
    address = f"127.0.0.1:{commands.free_port()}"
    with kafka.start(topic="t", brokers=address) as run:
        assert commands.wait_until(lambda: run.request("/readyz"))[0] == 503
        message = run.last_words()
    assert address in message
    assert "refused" in message.lower()
    assert not kafka.state.exists()


def test_a_missing_topic_is_named(kafka):
    message = kafka.refusal(topic=kafka.broker.topic(), labels_topic="absent")
    assert message == f"topic absent does not exist at {kafka.broker.address}"


def test_an_impossible_topic_name_is_refused(kafka):
    assert "a b" in kafka.refusal(topic=kafka.broker.topic(), predictions_topic="a b")


def test_a_topic_is_created_without_the_settings_that_the_brokers_refuse(broker, client):
    config = {"max.message.bytes": "5000", "segment.bytes": "1"}
    with Cluster(BrokerOptions(brokers=broker.address, client=client)) as cluster:
        assert cluster.output(broker.name(), config) == 5000


def test_a_broker_before_2_4_gets_a_message_that_says_what_to_create(any_kafka, monkeypatch):
    monkeypatch.setenv("STREAMLIN_KAFKA_PYTHON", "api_version=2.3.0")
    flags = {"client": "kafka-python", "topic": any_kafka.topic(events(5))}
    message = any_kafka.refusal(model_topic=any_kafka.broker.name(), **flags)
    assert "create it yourself, with one partition and, if you may, retention.bytes=" in message
    assert any_kafka.finish(model_topic=any_kafka.broker.topic(), **flags)["events"] == 5


def test_settings_pass_through_from_the_config_file(kafka, tmp_path):
    config, topic = tmp_path / "streamlin.toml", kafka.topic(events(2000))
    config.write_text(
        '[kafka-python]\ncompression_type = "zstd"\nlinger_ms = 100\n'
        '[librdkafka]\ncompression.type = "zstd"\n"linger.ms" = 100\n'
    )
    plain, compressed = kafka.broker.name(), kafka.broker.name()
    kafka.finish(topic=topic, predictions_topic=plain, state=tmp_path / "other")
    kafka.finish(topic=topic, predictions_topic=compressed, config=config)
    assert kafka.answers(compressed) == kafka.answers(plain)
    assert kafka.broker.stored_bytes(compressed) < kafka.broker.stored_bytes(plain) / 2


def test_an_unknown_client_setting_is_named(kafka, monkeypatch):
    monkeypatch.setenv(f"STREAMLIN_{kafka.client.upper().replace('-', '_')}", "nonsense=1")
    assert "nonsense" in kafka.refusal(topic="t")


def test_produce_creates_its_topic_and_refuses_a_record_past_the_limit(broker, client):
    given = {"brokers": broker.address, "topic": broker.name(), "client": client}
    produce(given, [[b"a", None], [], [b"b"]])
    assert [message.value() for message in broker.read(given["topic"])] == [b"a", None, b"b"]
    with pytest.raises(UserError, match=f"cannot send to {given['topic']}"):
        produce(given, [[bytes(2 << 20)]])


def test_without_the_extra_the_flag_says_how_to_get_it():
    program = "import sys; sys.modules['confluent_kafka'] = None; import streamlin.__main__"
    arguments = ["run", "--brokers", "127.0.0.1:1", "--topic", "t", "--client", "librdkafka"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "pip install '.[librdkafka]'" in done.stderr
