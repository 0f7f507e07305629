"""Real Apache Kafka brokers on loopback. Maven fetches their jars, once, into .cache/."""

import contextlib
import hashlib
import itertools
import json
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import confluent_kafka as confluent
import filelock
import kafka
import pytest
from confluent_kafka import admin

from tests.commands import wait_until
from tests.issuer import AUDIENCE, public_keys

POM = Path(__file__).with_name("pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
CLIENTS = ("kafka-python", "librdkafka")
USER, PASSWORD = "learner", "correct-horse-battery"
TIMEOUT_SECONDS = 120
PORTS = range(10_000, 32_000)
MOST_QUEUED_BYTES = 256 << 20

PROPERTIES = """
node.id={number}
process.roles=broker,controller
log.dirs={folder}/data-{number}
listeners={listeners},CONTROLLER://{controller}
advertised.listeners={listeners},CONTROLLER://{controller}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
default.replication.factor={replicas}
min.insync.replicas={majority}
offsets.topic.replication.factor={replicas}
offsets.topic.num.partitions=1
transaction.state.log.replication.factor={replicas}
transaction.state.log.num.partitions=1
transaction.state.log.min.isr={majority}
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
auto.create.topics.enable=false
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
log.cleaner.backoff.ms=200
log.index.size.max.bytes=1048576
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/certificate.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config={login}.plain.PlainLoginModule required \
user_{user}="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={login}.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={login}.scram.ScramLoginModule required;
{oauth}.sasl.jaas.config={login}.oauthbearer.OAuthBearerLoginModule required;
{oauth}.sasl.server.callback.handler.class={login}.oauthbearer.OAuthBearerValidatorCallbackHandler
{oauth}.connections.max.reauth.ms=3600000
sasl.oauthbearer.jwks.endpoint.url=file://{folder}/keys.json
sasl.oauthbearer.expected.audience={audience}
sasl.oauthbearer.clock.skew.seconds=0
"""


def missing_program():
    """The name of a program that the broker needs and this machine lacks, if any."""
    needed = ["java", "openssl"] + ([] if _jar_folder().exists() else ["mvn"])
    return next((name for name in needed if not shutil.which(name)), None)


def _jar_folder():
    return (
        POM.parent.parent / ".cache" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    )


def _call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _jars():
    folder = _jar_folder()
    folder.parent.mkdir(exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            _call("mvn", "-q", "-B", "-f", POM, COPY_JARS, f"-DoutputDirectory={partial}")
            partial.rename(folder)
    return f"{folder}/*"


def _free_addresses():
    """Below the ports that the system hands out, which could take one while its node is down."""
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield f"127.0.0.1:{port}"


class Node:
    """One process, which is both a broker and a controller."""

    def __init__(self, number, java, folder, addresses):
        self.number, self.process, self.java = number, None, java
        self.address, self.sasl_address, self.tls_address, self.controller = addresses
        self.properties, self._log = folder / f"{number}.properties", folder / f"{number}.log"

    @property
    def is_up(self):
        return self.process is not None and self.process.poll() is None

    def launch(self):
        with self._log.open("ab") as file:
            command = [*self.java, "kafka.Kafka", self.properties]
            self.process = subprocess.Popen(command, stdout=file, stderr=file)

    def listens(self):
        assert self.is_up, self._log.read_text()
        socket.create_connection(("127.0.0.1", int(self.address.split(":")[1]))).close()
        return True

    def stop(self, cleanly=False):
        if self.process:
            self.process.terminate() if cleanly else self.process.kill()
            self.process.wait()


class Broker:
    """One node, or a cluster of several. It listens in plain text at `address`, for SASL over TLS
    at `sasl_address`, and for TLS with a client certificate at `tls_address`. One self-signed
    `certificate` serves both sides, and its `key` also signs OAuth tokens."""

    def __init__(self, folder, nodes=1):
        self.certificate, self.key = folder / "certificate.pem", folder / "key.pem"
        self._folder, self._names = folder, itertools.count()
        _call(
            *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=broker"],
            *["-addext", "subjectAltName=IP:127.0.0.1"],
            *["-keyout", self.key, "-out", self.certificate],
        )
        (folder / "broker.pem").write_text(self.key.read_text() + self.certificate.read_text())
        (folder / "keys.json").write_text(public_keys(self.key))
        # The nodes of a cluster restart often, and start sooner without the optimising compiler.
        tuning = ["-Xmx768m"] if nodes == 1 else ["-Xmx400m", "-XX:TieredStopAtLevel=1"]
        trust = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://{folder}/keys.json"
        java = ["java", *tuning, "-XX:+UseSerialGC", trust, "-cp", _jars()]
        free = _free_addresses()
        self.nodes = [
            Node(n + 1, java, folder, [next(free) for _ in range(4)]) for n in range(nodes)
        ]
        for node in self.nodes:
            self._format(node)
        self.address = ",".join(node.address for node in self.nodes)
        self.sasl_address, self.tls_address = self.nodes[0].sasl_address, self.nodes[0].tls_address
        self.config = {"bootstrap.servers": self.address, "log_level": 0}
        """Enough to make a confluent-kafka client."""

    def _format(self, node):
        node.properties.write_text(
            PROPERTIES.format(
                number=node.number,
                folder=self._folder,
                listeners=f"PLAINTEXT://{node.address},SASL_SSL://{node.sasl_address},"
                f"SSL://{node.tls_address}",
                controller=node.controller,
                voters=",".join(f"{other.number}@{other.controller}" for other in self.nodes),
                replicas=len(self.nodes),
                majority=len(self.nodes) // 2 + 1,
                login="org.apache.kafka.common.security",
                oauth="listener.name.sasl_ssl.oauthbearer",
                audience=AUDIENCE,
                user=USER,
                password=PASSWORD,
            )
        )
        users = [f"-SSCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        _call(
            *[*node.java, "kafka.tools.StorageTool", "format", *users],
            *["--cluster-id", "c3RyZWFtbGluLXRlc3RzLg", "--config", node.properties],
        )

    def start(self, *nodes):
        """Start these nodes, or else all that are down."""
        nodes = nodes or [node for node in self.nodes if not node.is_up]
        for node in nodes:
            node.launch()
        for node in nodes:
            wait_until(node.listens)
        self.admin = admin.AdminClient(self.config)
        up = {node.number for node in self.nodes if node.is_up}
        wait_until(lambda: self.admin.list_topics(timeout=TIMEOUT_SECONDS).brokers.keys() == up)

    def stop(self):
        """As in a crash."""
        for node in self.nodes:
            node.stop()

    def name(self):
        """A name that no topic or group has."""
        return f"name-{next(self._names)}"

    def topic(self, partitions=1, config=None, name=None, replicas=None):
        """Create a topic and give its name. `replicas` numbers the nodes that hold it."""
        name = name or self.name()
        placing = {"replica_assignment": [replicas] * partitions} if replicas else {}
        new = admin.NewTopic(name, partitions, config=config or {}, **placing)
        self.admin.create_topics([new])[name].result()
        wait_until(lambda: len(self.ends(name)) == partitions)
        return name

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        wait_until(lambda: topic not in self.admin.list_topics().topics)

    def ends(self, topic):
        """The end offset of each partition; none until the topic is ready."""
        partitions = self.admin.list_topics(topic).topics[topic].partitions
        asked = {
            confluent.TopicPartition(topic, p): admin.OffsetSpec.latest()
            for p in sorted(partitions)
        }
        with contextlib.suppress(confluent.KafkaException):
            if asked:
                return [end.result().offset for end in self.admin.list_offsets(asked).values()]
        return []

    def stored_bytes(self, topic):
        return sum(path.stat().st_size for path in self._folder.glob(f"data-1/{topic}-?/*.log"))

    def committed(self, group):
        """A group's offsets, by topic and partition."""

        def ask():
            # confluent-kafka's admin client can crash on this question.
            with (
                contextlib.suppress(kafka.errors.KafkaError),
                contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=self.address)) as asker,
            ):
                return asker.list_group_offsets({group: None})

        return {tuple(p): entry.offset for p, entry in wait_until(ask)[group].items()}

    def send(self, topic, records, timestamps_ms=None, keys=None, config=None):
        """Send dicts as JSON, and bytes or None as they are, to each partition in turn."""
        failures, queued_bytes = [], 0
        reports = {
            "delivery.report.only.error": True,
            "on_delivery": lambda e, _: failures.append(e),
        }
        unbounded = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        producer = confluent.Producer(self.config | reports | unbounded | (config or {}))
        partitions = len(producer.list_topics(topic).topics[topic].partitions)
        for index, record in enumerate(records):
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            timestamp = timestamps_ms[index] if timestamps_ms else 0
            key = keys[index] if keys else None
            producer.produce(topic, value, key, index % partitions, timestamp=timestamp)
            if (queued_bytes := queued_bytes + len(value or b"")) > MOST_QUEUED_BYTES:
                producer.flush(TIMEOUT_SECONDS)
                queued_bytes = 0
        assert producer.flush(TIMEOUT_SECONDS) == 0 and not failures, failures

    def read(self, topic):
        """Every record that is in a topic now, as confluent-kafka messages."""
        consumer = confluent.Consumer(
            self.config
            | {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
            | {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        )
        unfinished, records = set(range(len(self.ends(topic)))), []
        with contextlib.closing(consumer):
            start = confluent.OFFSET_BEGINNING
            consumer.assign([confluent.TopicPartition(topic, p, start) for p in unfinished])
            while unfinished:
                message = consumer.poll(TIMEOUT_SECONDS)
                if error := message.error():
                    assert error.code() == confluent.KafkaError._PARTITION_EOF, error
                    unfinished.discard(message.partition())
                else:
                    records.append(message)
        return records


@contextlib.contextmanager
def running(nodes=1):
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder), nodes)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


def _fixture(nodes):
    if name := missing_program():
        pytest.skip(f"{name} is not installed, so there is no Kafka broker")
    with running(nodes) as started:
        yield started


@pytest.fixture(scope="session")
def broker():
    yield from _fixture(nodes=1)


@pytest.fixture(scope="module")
def three_brokers():
    yield from _fixture(nodes=3)


@pytest.fixture(params=CLIENTS)
def client(request):
    """Runs a test once on each Kafka client."""
    return request.param
