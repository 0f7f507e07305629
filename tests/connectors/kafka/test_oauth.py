"""SASL OAUTHBEARER: a local issuer grants tokens, and the real broker checks them."""

import contextlib
import time

import pytest

from tests import commands
from tests.broker import CLIENTS
from tests.issuer import CLIENT, SECRET, issuing
from tests.services import Kafka, events


@pytest.fixture
def issuer(broker, monkeypatch):
    monkeypatch.setenv("STREAMLIN_SASL_PASSWORD", SECRET)
    with issuing(broker.key) as started:
        yield started


@pytest.fixture
def oauth(broker, issuer):
    return {
        "brokers": broker.sasl_address,
        "tls_ca": broker.certificate,
        "sasl_username": CLIENT,
        "oauth_token_url": issuer.url,
    }


def test_one_token_serves_every_connection(kafka, issuer, oauth):
    topic, output = kafka.topic(events(20)), kafka.broker.name()
    more = {"oauth_scope": "read write", "oauth_extension": ["logicalCluster=a", "pool=b"]}
    kafka.finish(topic=topic, predictions_topic=output, **oauth, **more)
    assert len(kafka.answers(output)) == 20
    assert [form["scope"] for form in issuer.granted] == [["read write"]]


def test_the_config_file_passes_parameters_to_the_issuer(any_kafka, issuer, oauth, tmp_path):
    (config := tmp_path / "auth0.toml").write_text('[oauth_parameters]\naudience = "https://kafka"')
    any_kafka.finish(topic=any_kafka.topic(events(20)), config=config, **oauth)
    assert [form["audience"] for form in issuer.granted] == [["https://kafka"]]


def test_a_refusal_names_who_refused_and_shows_no_secret(kafka, issuer, oauth, monkeypatch):
    issuer.audience = "another service"
    assert "invalid_token" in kafka.refusal(topic="t", **oauth)
    monkeypatch.setenv("STREAMLIN_SASL_PASSWORD", "hunter2")
    message = kafka.refusal(topic="t", **oauth)
    assert message == f"cannot get a token from {issuer.url}: status 401, 'invalid_client'"


def test_tokens_refresh_and_an_outage_of_the_issuer_is_waited_out(broker, issuer, oauth, tmp_path):
    """The broker ends a session when its token expires."""
    issuer.lifetime_seconds, topic, env = 4, broker.topic(), {"STREAMLIN_SASL_PASSWORD": SECRET}
    kafkas = {broker.topic(): Kafka(broker, client, tmp_path / client) for client in CLIENTS}
    with contextlib.ExitStack() as stack:
        flags = oauth | {"topic": topic, "checkpoint_seconds": 0.5}
        runs = [
            stack.enter_context(kafka.start(env=env, predictions_topic=output, **flags))
            for output, kafka in kafkas.items()
        ]

        def pass_on(start):
            broker.send(topic, events(10, start))
            for run, output in zip(runs, kafkas, strict=True):
                run.wait_for("events_total", start + 10)
                commands.wait_until(lambda o=output: broker.ends(o) == [start + 10])

        pass_on(0)
        time.sleep(issuer.lifetime_seconds + 2)
        pass_on(10)
        issuer.is_down = True
        for run in runs:
            commands.wait_until(lambda r=run: r.request("/readyz")[0] == 503)
        issuer.is_down = False
        pass_on(20)
        assert [run.process.stop() for run in runs] == [0, 0]
        assert not any(SECRET in run.process.log() for run in runs)
