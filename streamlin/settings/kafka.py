"""How Kafka is reached, and which topics are read and written. None of it is ever saved."""

import re
import urllib.parse
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from streamlin.errors import UserError
from streamlin.settings.base import Given, Names, Options, build, flag_name, option, unix_time

Client = Literal["kafka-python", "librdkafka"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
ClientSettings = Annotated[
    dict[str, Any] | str, option("Passed through to the client.", flag=False)
]

LOOPBACK = ("localhost", "127.0.0.1", "::1")
IMPLY_TLS = ("tls_ca", "tls_certificate", "sasl_username")
GUARDED = {
    "acks",
    "auto.commit.enable",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.protocol",
    "isolation.level",
    "max.poll.records",
    "partition.assignment.strategy",
    "request.required.acks",
    "transactional.id",
}
"""Client settings that the guarantees rest on, in librdkafka's spelling."""


class BrokerOptions(Options, frozen=True, kw_only=True):
    """Make these with `of`, which turns TLS on wherever a secret would travel."""

    brokers: Annotated[str, option("Kafka brokers as HOST:PORT, with commas between.")]
    client: Annotated[Client, option("The Kafka client; librdkafka is faster.")] = "kafka-python"
    tls: Annotated[
        bool, option("Connect with TLS. A CA, a certificate or a SASL user turns it on.")
    ] = False
    tls_ca: Annotated[str | None, option("PEM file of CAs to trust, not the system's.")] = None
    tls_certificate: Annotated[str | None, option("PEM file of this client's certificate.")] = None
    tls_key: Annotated[str | None, option("PEM file of that certificate's private key.")] = None
    tls_key_password: Annotated[str | None, option("Unlocks the key.", flag=False)] = None
    sasl_mechanism: Annotated[Mechanism, option("How the SASL user signs in.")] = "PLAIN"
    sasl_username: Annotated[
        str | None,
        option("The SASL user or OAuth client. Its secret comes from STREAMLIN_SASL_PASSWORD."),
    ] = None
    sasl_password: Annotated[str | None, option("The SASL password.", flag=False)] = None
    oauth_token_url: Annotated[
        str | None, option("Sign in by OAUTHBEARER, with tokens from this URL.")
    ] = None
    oauth_scope: Annotated[str | None, option("The scope to ask for with each token.")] = None
    oauth_extension: Annotated[
        dict[str, str], option("KEY=VALUE, sent to the brokers with each token.")
    ] = {}
    oauth_parameters: Annotated[
        dict[str, str], option("Sent to the issuer with each request for a token.", flag=False)
    ] = {}
    kafka_python: ClientSettings = msgspec.field(default_factory=dict)
    librdkafka: ClientSettings = msgspec.field(default_factory=dict)

    @classmethod
    def of(cls, given: Given) -> "BrokerOptions":
        implied: dict[str, Any] = {"tls": any(given.get(name) for name in IMPLY_TLS)}
        if given.get("oauth_token_url"):
            implied["sasl_mechanism"] = "OAUTHBEARER"
        return build(cls, implied | dict(given))

    def __post_init__(self) -> None:
        for address in self.addresses:
            host, _, port = address.rpartition(":")
            if "@" in address or "/" in address or not host or not port.isdecimal():
                raise UserError("--brokers: write each address as HOST:PORT, as in localhost:9092")
        if bool(self.sasl_username) != bool(self.sasl_password):
            raise UserError("SASL needs both --sasl-username and STREAMLIN_SASL_PASSWORD")
        if self.tls_key and not self.tls_certificate:
            raise UserError("--tls-key needs --tls-certificate")
        self._check_oauth()
        for name in self.passed_through:
            if name.replace("_", ".") == "group.instance.id":
                raise UserError(
                    f"[{self.client}] {name} cannot be set: members that share it fence each other"
                )
            if name.replace("_", ".") in GUARDED or name.endswith("serializer"):
                raise UserError(f"[{self.client}] {name} cannot be set: the guarantees rest on it")

    def _check_oauth(self) -> None:
        if not self.oauth_token_url:
            is_meant = self.oauth_scope or self.oauth_extension or self.oauth_parameters
            if is_meant or self.sasl_mechanism == "OAUTHBEARER":
                raise UserError("OAUTHBEARER needs --oauth-token-url")
            return
        if self.sasl_mechanism != "OAUTHBEARER" or not self.sasl_username:
            raise UserError(
                "--oauth-token-url needs the client's id as --sasl-username, and no "
                "--sasl-mechanism but OAUTHBEARER"
            )
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", self.oauth_token_url, re.ASCII):
            raise UserError("--oauth-token-url: write it as https://HOST/PATH")
        url = urllib.parse.urlsplit(self.oauth_token_url)
        if url.scheme == "http" and self.tls and url.hostname not in LOOPBACK:
            raise UserError("--oauth-token-url would carry the secret in the clear: use https")

    def __repr__(self) -> str:
        """Without the secrets."""
        return f"BrokerOptions(brokers={self.brokers!r}, client={self.client!r})"

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.brokers.split(",")]

    @property
    def security_protocol(self) -> str:
        return ("SASL_" if self.sasl_username else "") + ("SSL" if self.tls else "PLAINTEXT")

    @property
    def password(self) -> str | None:
        """A secret read from a file often ends in a line break."""
        return self.sasl_password and self.sasl_password.rstrip("\r\n")

    @property
    def passed_through(self) -> dict[str, Any]:
        """The user's own settings for the chosen client."""
        table = self.librdkafka if self.client == "librdkafka" else self.kafka_python
        return _listed(table) if isinstance(table, str) else dict(_dotted(table))

    def redact(self, text: str) -> str:
        """A client's message, without any secret that it quotes."""
        secrets = [self.password, self.tls_key_password] + [
            str(value)
            for name, value in self.passed_through.items()
            if any(word in name for word in ("password", "secret", "pem", "jaas", "bearer", "url"))
        ]
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return text


def _listed(text: str) -> dict[str, str]:
    """Read `NAME=VALUE,NAME=VALUE`, where a value may be a list too, even one of such pairs."""
    table: dict[str, str] = {}
    for item in text.split(","):
        last = next(reversed(table), "")
        pair = re.fullmatch(r"\s*([a-z0-9._]+)\s*=(.*)", item, re.DOTALL)
        # Nearly every setting's name has a dot or an underscore, and no SASL extension's has.
        if pair and not (pair[1].isalnum() and "=" in table.get(last, "").rstrip("=")):
            table[pair[1]] = pair[2]
        elif last:
            table[last] += f",{item}"
        else:
            raise UserError("write each setting for the Kafka client as KEY=VALUE")
    return {name: value.strip() for name, value in table.items()}


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `linger.ms` as a table inside a table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class TopicOptions(Options, frozen=True, kw_only=True):
    """For `simulate`."""

    topic: Annotated[str | None, option("The Kafka topic of events.")] = None


class StreamOptions(Options, frozen=True, kw_only=True):
    """What `run`, `pack` and `serve` share."""

    topic: Annotated[Names, option("A Kafka topic of events.")] = ()
    start: Annotated[
        Any,
        option("Where a topic with no saved offset starts: earliest, latest or a time."),
    ] = "earliest"
    group: Annotated[
        str | None,
        option("The consumer group. `run` only reports its offsets there, for lag tools."),
    ] = None
    dead_letter_topic: Annotated[str | None, option("Send rejected records here.")] = None
    skip_gaps: Annotated[
        bool, option("Carry on if unread records are gone or a topic was recreated.")
    ] = False

    def __post_init__(self) -> None:
        self.start_time  # noqa: B018  (raises if it cannot be read)

    @property
    def start_time(self) -> float | None:
        """In Unix seconds, if --start is a time. Without a zone it is in UTC, as events' are."""
        text = str(self.start).strip()
        if text in ("earliest", "latest"):
            return None
        if (time := unix_time(text)) is None:
            raise UserError(
                f"--start: {text!r} is not earliest, latest, Unix time or a time such as "
                "2025-03-15T12:00:00Z"
            )
        return max(time, 0.0)


class IntakeOptions(Options, frozen=True, kw_only=True):
    """For `run` and `pack`."""

    labels_topic: Annotated[str | None, option("A topic of late labels.")] = None
    until_end: Annotated[
        bool, option("Stop at the end offsets seen at start, and print the summary.")
    ] = False


class AnswerOptions(Options, frozen=True, kw_only=True):
    """For `run` and `serve`."""

    predictions_topic: Annotated[str | None, option("Send each event's prediction here.")] = None
    model_topic: Annotated[
        str | None, option("Where `run` publishes its model, and `serve` follows it.")
    ] = None


class PackOptions(Options, frozen=True, kw_only=True):
    packed_topic: Annotated[str | None, option("Send the Arrow batches here.")] = None
    linger_seconds: Annotated[
        float, option("How long an event may wait for its batch to fill.", ge=0, le=5)
    ] = 0.02


def check_topics(given: Given, *required: str) -> None:
    """A command that wrote to a topic that it reads would feed on its own output."""
    for name in required:
        if not given.get(name):
            raise UserError(f"{flag_name(name)} is required")
    uses: dict[str, str] = {}
    for name in (name for name in given if name.endswith("topic")):
        for topic in _topics(given, name):
            if uses.setdefault(topic, name) != name:
                flags = f"{flag_name(uses[topic])} and {flag_name(name)}"
                raise UserError(f"{flags} both name {topic}: give each a topic of its own")


def input_topics(given: Given) -> list[str]:
    """Events first: of two records with one timestamp, the event is then read before the label."""
    return list(dict.fromkeys(_topics(given, "topic") + _topics(given, "labels_topic")))


def _topics(given: Given, name: str) -> list[str]:
    value = given.get(name) or []
    return [str(topic) for topic in (value if isinstance(value, list | tuple) else [value])]
