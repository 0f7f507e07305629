"""Every role on both clients, through the faults of a cluster of three real brokers."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.sender import Sender
from streamlin.settings.kafka import BrokerOptions
from tests import commands
from tests.broker import CLIENTS
from tests.services import Kafka, counts, events, learned


@pytest.fixture
def brokers(three_brokers):
    three_brokers.start()
    return three_brokers


def partitions(brokers, *topics):
    found = brokers.admin.list_topics(timeout=60).topics
    return [partition for topic in topics for partition in found[topic].partitions.values()]


def test_several_may_create_one_topic_at_once(brokers, client):
    def send(topic):
        options = BrokerOptions(brokers=brokers.address, client=client)
        with Cluster(options) as cluster, Sender(cluster, topic) as sender:
            sender.send([b"here"])
            sender.verify()

    with ThreadPoolExecutor(3) as pool:
        for topic in [brokers.name() for _ in range(3)]:
            list(pool.map(send, [topic] * 3))
            assert len(brokers.read(topic)) == 3


class Roles:
    """`run`, `pack` and `serve` on one client, and the names of what they write."""

    def __init__(self, stack, kafka, topic, lone):
        self.kafka, brokers = kafka, kafka.broker
        self.answers, self.scores, self.packed, self.packers, self.replicas = (
            brokers.name() for _ in range(5)
        )
        models = brokers.topic(config={"min.insync.replicas": "1"}, replicas=[3])
        run = {"topic": [topic, lone], "predictions_topic": self.answers, "model_topic": models}
        serve = {"topic": topic, "predictions_topic": self.scores, "model_topic": models}
        self.all = self.run, self.pack, self.serve = [
            stack.enter_context(starting)
            for starting in (
                kafka.start(checkpoint_seconds=0.5, **run),
                kafka.start("pack", topic=topic, packed_topic=self.packed, group=self.packers),
                kafka.start("serve", group=self.replicas, **serve),
            )
        ]

    def wait_for(self, count):
        self.run.wait_for("events_total", count)
        self.pack.wait_for("packed_events_total", count)
        self.serve.wait_for("predictions_sent_total", count)
        self.serve.wait_for("model_version", count)


def test_a_killed_leader_and_a_rolling_restart_are_ridden_out(brokers, tmp_path):
    """The last node holds the only replica of one input topic, and of the model topics."""
    topic, sent = brokers.topic(3, replicas=[1, 2, 3]), []
    lone = brokers.topic(config={"min.insync.replicas": "1"}, replicas=[3])

    def send():
        sent.extend(more := events(3000, len(sent)))
        brokers.send(topic, more)

    with contextlib.ExitStack() as stack:
        kafkas = [Kafka(brokers, client, tmp_path / client) for client in CLIENTS]
        teams = [Roles(stack, kafka, topic, lone) for kafka in kafkas]
        send()
        for team in teams:
            team.wait_for(len(sent))
        for node in brokers.nodes:
            send()
            node.stop(cleanly=node.number > 1)
            send()
            for team in teams:
                if node.number < 3:
                    team.wait_for(len(sent))
                else:
                    commands.wait_until(lambda t=team: t.run.request("/readyz")[0] == 503)
                    team.serve.wait_for_log("retrying")
                assert {service.request("/healthz")[0] for service in team.all} == {200}
                assert team.serve.request("/predict", {"a": 1})[0] == 200
            brokers.start()
            commands.wait_until(
                lambda: all(
                    len(p.isrs) == len(p.replicas)
                    for p in partitions(brokers, *brokers.admin.list_topics().topics)
                )
            )
        send()
        for team in teams:
            team.wait_for(len(sent))
            for group in (team.packers, team.replicas):
                commands.wait_until(lambda g=group: sum(brokers.committed(g).values()) == len(sent))
            assert [service.process.stop() for service in team.all] == [0, 0, 0]
    ids = sorted(event["id"] for event in sent)
    for team in teams:
        kafka, again = team.kafka, brokers.name()
        assert kafka.pipeline().snapshot().labelled == len(sent)
        assert sorted(answer["id"] for answer in kafka.answers(team.answers)) == ids
        assert {answer["id"] for answer in kafka.answers(team.scores)} == set(ids)
        kafka.finish(topic=team.packed, predictions_topic=again, state=tmp_path / again)
        assert sorted(answer["id"] for answer in kafka.answers(again)) == ids


def test_records_that_an_unclean_election_replaced_are_a_gap(brokers, tmp_path):
    config = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}
    topic, (first, second, _) = brokers.topic(config=config, replicas=[1, 2]), brokers.nodes
    kafkas = [Kafka(brokers, client, tmp_path / client) for client in CLIENTS]
    packing = {
        client: {"topic": topic, "packed_topic": brokers.topic(), "group": brokers.name()}
        for client in CLIENTS
    }

    def learn_packed(kafka, **flags):
        kafka.finish("pack", **packing[kafka.client], **flags)
        packed = packing[kafka.client]["packed_topic"]
        return kafka.finish(topic=packed, state=tmp_path / packed)

    brokers.send(topic, events(1000))
    second.stop(cleanly=True)
    brokers.send(topic, events(1000, 1000))
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(kafka.start(topic=topic)) for kafka in kafkas]
        for kafka, run in zip(kafkas, runs, strict=True):
            assert learn_packed(kafka)["events"] == 2000
            run.wait_for("events_total", 2000)
        first.stop()
        brokers.start(second)
        commands.wait_until(lambda: partitions(brokers, topic)[0].leader == 2)
        brokers.send(topic, events(1500, 2000))
        gap = "offsets 1000 to 1999 were read"
        assert all(gap in run.last_words() for run in runs)
    expected = counts(learned(events(3500)))
    for kafka in kafkas:
        assert gap in kafka.refusal(topic=topic)
        assert gap in kafka.refusal("pack", **packing[kafka.client])
        for flags in ({"skip_gaps": True}, {}):
            assert counts(kafka.finish(topic=topic, **flags)) == expected
            assert counts(learn_packed(kafka, **flags)) == expected
