import contextlib
import json
import math
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from streamlin.decode.codecs import Codecs
from streamlin.decode.registered import RegistryDown
from streamlin.monitor.connections import MAX_BODY_BYTES
from streamlin.monitor.predict import MAX_EVENTS
from streamlin.settings.audit import AuditOptions
from tests.commands import wait_until
from tests.monitor.watched import events, learn, pipeline, server, watching
from tests.services import arrow_record, unlabelled


def state_bytes(learner):
    return pickle.dumps(learner.freeze())


@pytest.fixture(scope="module")
def trained():
    with watching() as watched:
        watched.feed(events(2000))
        yield watched


def test_one_event_gets_one_answer(trained):
    reply = trained.predict({"id": "a1", "x": {"signal": 2}})
    answer = reply.json()
    assert reply.headers["Content-Type"] == "application/json"
    assert list(answer) == ["id", "prediction", "probability", "score", "model", "model_version"]
    assert answer["model_version"] == trained.pipeline.version
    assert (answer["id"], answer["model"], answer["prediction"]) == ("a1", "logistic", 1)
    assert answer["probability"] > 0.7


def test_a_list_is_answered_in_order_as_the_stream_would_be(watched):
    watched.feed(events(500))
    asked = events(50, seed=1)
    answers = watched.predict(asked).json()
    assert answers == [watched.predict(event).json() for event in asked]
    streamed = watched.pipeline.process(watched.pipeline.decoder.objects(asked[:1])).table()
    assert answers[0]["probability"] == streamed["probability"][0].as_py()
    assert watched.predict([]).json() == []


def test_requests_that_wait_share_a_call_and_each_gets_its_own_answer(watched, monkeypatch):
    watched.feed(events(500))
    good = [json.dumps(event | {"id": n}).encode() for n, event in enumerate(events(20, seed=1))]
    bodies = [*good[:7], b"{cut off", *good[7:15], b"{}", b'{"id": 1, "y": 1}', *good[15:]]
    bodies += [b'{"mine": 1}', b'{"yours": 1}']
    lists = (good[:3], [], [good[0], b"{}"], [good[1].replace(b"{", b'{"n": NaN, ')], good[3:5])
    bodies += [b"[%s]" % b",".join(items) for items in lists] + [b",".join(good[:2])]
    alone = [watched.request("/predict?explain=0", body) for body in bodies]
    go_on, sizes, predict = threading.Event(), [], watched.pipeline.predict

    def held_up(batch, **options):
        sizes.append(len(batch))
        return go_on.wait() and predict(batch, **options)

    monkeypatch.setattr(watched.pipeline, "predict", held_up)
    monkeypatch.setattr(watched.pipeline, "answer_singly", lambda *_: {})
    with contextlib.ExitStack() as stack:
        clients = [HTTPConnection("127.0.0.1", watched.port) for _ in bodies]
        for client, body in zip(clients, bodies, strict=True):
            stack.enter_context(contextlib.closing(client)).request("POST", "/predict", body)
            wait_until(lambda: sizes)
        assert watched.request("/healthz").status == 200
        go_on.set()
        replies = [client.getresponse() for client in clients]
        shared = [(reply.status, reply.read().decode()) for reply in replies]
    assert shared == [(reply.status, reply.text) for reply in alone]
    assert sorted(status for status, _ in shared) == [200] * 24 + [400] * 2 + [422] * 5
    assert sizes[0] == 1 and sizes[1] >= 15
    assert watched.metrics()["http_predictions_total"] == 52


def test_an_arrow_table_is_answered_as_a_list(trained):
    asked = events(20, seed=1)
    assert trained.request("/predict", arrow_record(asked)).json() == trained.predict(asked).json()
    assert trained.request("/predict", arrow_record(asked)[:100]).status == 400


def test_a_registry_that_is_down_is_no_fault_of_the_request(watched):
    def lookup(*_):
        raise RegistryDown("the schema registry is out of reach")

    watched.status.codecs = Codecs(lookup)
    reply = watched.request("/predict", b"\0\0\0\0\7{}")
    assert (reply.status, reply.json()) == (503, {"error": "the schema registry is out of reach"})


def test_nothing_is_learned_or_kept(trained):
    before, asked = trained.pipeline.snapshot(), trained.metrics()["http_predictions_total"]
    wrong = [{"id": n, "signal": 3, "y": 0} for n in range(500)] + [{"id": "p", "signal": 3}]
    assert trained.predict(wrong).json() == trained.predict(wrong).json()
    assert trained.pipeline.snapshot() == before
    assert trained.metrics()["http_predictions_total"] == asked + 2 * len(wrong)


def test_an_event_with_no_known_field_is_refused(trained):
    for asked, position in (({"foo": 1}, 0), ([{"signal": 1, "foo": 1}, {"x": {"foo": 1}}], 1)):
        reply = trained.predict(asked)
        assert reply.status == 422
        assert reply.json()["error"].startswith(f"event {position}: ") and "foo" in reply.text
    assert trained.predict({"noise": "never seen", "foo": 1}).status == 200


def test_a_learner_watches_the_fields_of_requests_and_its_state_stays_the_same(watched):
    watched.predict({"signal": 1})
    watched.feed(events(5000))
    before = state_bytes(watched.pipeline)
    assert watched.predict(unlabelled(events(2000, seed=1))).status == 200
    assert not any(one["kind"] == "field" for one in watched.data()["notices"])
    renamed = [{"other": one["signal"], "noise": one["noise"]} for one in events(3000)]
    assert watched.predict(renamed).status == 200
    counts = [watched.metrics()[f"field_problems {name}"] for name in ("missing", "new", "shifted")]
    assert counts == [1, 1, 0]
    texts = [one["text"] for one in watched.data()["notices"]]
    assert any(text.startswith("In requests to /predict: The field 'signal'") for text in texts)
    assert state_bytes(watched.pipeline) == before


def test_the_explanation_names_what_moved_the_score(trained):
    high, low = trained.predict([{"signal": s, "noise": "a"} for s in (2, -2)], "?explain=1").json()
    [for_it], [against_it] = high["explanation"], low["explanation"]
    assert for_it["feature"] == against_it["feature"] == "signal"
    assert for_it["contribution"] > 0 > against_it["contribution"]


def test_multiclass_answers_with_class_names():
    with watching(multiclass=True) as watched:
        assert watched.predict({"colour": "red"}).json()["prediction"] is None
        fruit = {"red": "cherry", "yellow": "lemon", "green": "lime"}
        watched.feed([{"colour": colour, "y": name} for colour, name in fruit.items()] * 50)
        answer = watched.predict({"colour": "yellow"}, "?explain=3").json()
        watched.status.audit = AuditOptions(explain=1, class_probabilities=True)
        by_default = watched.predict({"colour": "yellow"}).json()
        plain = watched.predict({"colour": "yellow"}, "?explain=0&probabilities=false").json()
    assert by_default["probabilities"].keys() == set(fruit.values())
    assert by_default["probabilities"]["lemon"] == pytest.approx(answer["probability"])
    assert by_default.keys() - plain.keys() == {"probabilities", "explanation"}
    assert answer["prediction"] == "lemon"
    assert "yellow" in answer["explanation"][0]["feature"]


@pytest.mark.parametrize(
    "body",
    [b'\xef\xbb\xbf{"signal": 1}', b'{"signal": "1", "noise": NaN}\r\n', b'{"x":{"signal":1}}'],
)
def test_json_as_people_write_it(trained, body):
    assert trained.request("/predict", body).json() == trained.predict({"signal": 1}).json()


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "not valid JSON"),
        (b"signal=1", 400, "not valid JSON"),
        (b'{"signal": "\xff"}', 400, "not valid JSON"),
        (b"[" * 100_000, 400, "nests deeper"),
        (b"7", 422, "must be an object"),
        (b"{}", 422, "no features"),
        (b'[{"signal": 1}, null]', 422, "event 1:"),
        (b'[{"signal": 1}, {"signal": 1}, {"id": 1, "y": 1}]', 422, "event 2: it has no features"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "over 4 MiB"),
        (json.dumps([{"a": 1}] * (MAX_EVENTS + 1)), 413, "over 10,000 events"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_gets_a_clear_error(trained, body, status, message):
    reply = trained.request("/predict", body)
    assert reply.status == status
    assert message in reply.json()["error"]


def test_a_bad_request_gets_a_clear_error(trained):
    assert trained.request("/predict").status == 405
    assert trained.request("/nothing").json() == {"error": "Not Found"}
    assert "true or false" in trained.predict({"a": 1}, "?probabilities=maybe").text
    for count in ("-1", "101", "many"):
        assert "explain is a number" in trained.predict({"a": 1}, f"?explain={count}").text


def test_no_body_crashes_the_server_or_gives_a_wild_probability(trained):
    draw = random.Random(0)
    leaves = [None, True, 0, -1e308, 10**400, math.inf, math.nan, "", "a b", "\ud800", "\0", "1"]

    def value(depth):
        kind = draw.randrange(3) if depth else 0
        items = [value(depth - 1) for _ in range(draw.randrange(4) if kind else 0)]
        keys = draw.choices(["x", "y", "id", "signal", "", "\ud800"], k=len(items))
        return [draw.choice(leaves), items, dict(zip(keys, items, strict=True))][kind]

    statuses = set()
    for _ in range(400):
        reply = trained.predict(value(3), "?explain=2")
        statuses.add(reply.status)
        if reply.status == 200:
            answers = reply.json() if reply.text.startswith("[") else [reply.json()]
            assert all(0 <= answer["probability"] <= 1 for answer in answers)
    assert statuses == {200, 422}


def test_a_replica_needs_a_model_and_a_swap_drops_no_request():
    models = [learn(pipeline(), events(count)) for count in (200, 300)]
    with server("serve") as replica, ThreadPoolExecutor(4) as pool:
        refusal = replica.predict({"signal": 1})
        assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")

        def swap_and_ask(turn):
            replica.status.swap(models[turn % 2], models[turn % 2].version, 0.0)
            return replica.predict({"signal": 1}).json()

        answers = list(pool.map(swap_and_ask, range(100)))
    tables = [model.predict(model.decoder.objects([{"signal": 1}])).table() for model in models]
    expected = {
        (200, tables[0]["probability"][0].as_py()),
        (300, tables[1]["probability"][0].as_py()),
    }
    assert {(answer["model_version"], answer["probability"]) for answer in answers} == expected
