import pytest

from streamlin.errors import UserError
from streamlin.settings.kafka import BrokerOptions, StreamOptions, check_topics, input_topics

BROKERS = {"brokers": "a:1, [::1]:2"}
SASL = BROKERS | {"sasl_username": "ann", "sasl_password": "hunter2"}
OAUTH = SASL | {"oauth_token_url": "https://issuer.example/token"}


def test_a_password_travels_under_tls_unless_that_is_turned_off():
    assert BrokerOptions.of(BROKERS).security_protocol == "PLAINTEXT"
    assert BrokerOptions.of(SASL).security_protocol == "SASL_SSL"
    assert BrokerOptions.of(SASL | {"tls": False}).security_protocol == "SASL_PLAINTEXT"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "--brokers is required"),
        ({"brokers": "kafka://ann:hunter2@host:9092"}, "HOST:PORT"),
        ({"brokers": "host"}, "HOST:PORT"),
        (BROKERS | {"sasl_username": "ann"}, "STREAMLIN_SASL_PASSWORD"),
        (BROKERS | {"tls_key": "key.pem"}, "--tls-certificate"),
        (BROKERS | {"kafka_python": {"auto_offset_reset": "latest"}}, "cannot be set"),
        (BROKERS | {"client": "librdkafka", "librdkafka": {"acks": 1}}, "cannot be set"),
        (BROKERS | {"kafka_python": "group_instance_id=a"}, "fence each other"),
        (BROKERS | {"client": "librdkafka", "librdkafka": "group.instance.id=a"}, "fence"),
        (BROKERS | {"kafka_python": "hunter2"}, "KEY=VALUE"),
        (SASL | {"sasl_mechanism": "OAUTHBEARER"}, "--oauth-token-url"),
        (OAUTH | {"sasl_mechanism": "PLAIN"}, "OAUTHBEARER"),
        (OAUTH | {"oauth_token_url": "http://issuer.example/token"}, "in the clear"),
        (OAUTH | {"oauth_token_url": "https://ann:hunter2@issuer.example/"}, "https://HOST"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(UserError, match=message) as caught:
        BrokerOptions.of(given)
    assert "hunter2" not in str(caught.value)


def test_secrets_are_blanked():
    table = {"sasl": {"oauthbearer.client.secret": "s3same"}, "linger.ms": 5}
    options = BrokerOptions.of(SASL | {"client": "librdkafka", "librdkafka": table})
    assert options.redact("bad hunter2 or s3same at 5") == "bad *** or *** at 5"
    assert "hunter2" not in repr(options)


def test_no_topic_has_two_uses():
    with pytest.raises(UserError, match="--topic and --predictions-topic both name t"):
        check_topics({"topic": "t", "predictions_topic": "t"})
    with pytest.raises(UserError, match="--topic and --labels-topic both name b"):
        check_topics({"topic": ("a", "b"), "labels_topic": "b"})
    assert input_topics({"labels_topic": "c", "topic": ("b", "a", "b")}) == ["b", "a", "c"]


def test_a_passed_through_value_keeps_its_commas():
    table = {
        "debug": "broker,topic",
        "sasl.oauthbearer.extensions": "logicalCluster=a-1,identityPoolId=b-2",
        "sasl.oauthbearer.client.secret": "c2Vj,cmV0==",
        "retries": "3",
    }
    text = ", ".join(f"{name}={value}" for name, value in table.items())
    options = BrokerOptions.of(BROKERS | {"client": "librdkafka", "librdkafka": text})
    assert options.passed_through == table


@pytest.mark.parametrize(
    "start",
    ["2024-03-15", "2024-03-15T02:00:00+02:00", "2024-03-15 00:00Z", 1710460800, "1710460800000"],
)
def test_a_start_time_is_read_in_each_spelling(start):
    assert StreamOptions(start=start).start_time == 1710460800


@pytest.mark.parametrize("start", ["newest", "2024", "03/04/2024"])
def test_a_start_that_is_no_time_is_refused(start):
    with pytest.raises(UserError, match="--start"):
        StreamOptions(start=start)
