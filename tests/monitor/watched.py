"""A pipeline and its HTTP server in the test's own process, and a client for any server."""

import http.client
import json
import random
from contextlib import contextmanager
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from streamlin.monitor.server import serving
from streamlin.monitor.status import Status
from streamlin.pipeline import Pipeline
from streamlin.settings.http import HttpOptions
from streamlin.settings.pipeline import Settings


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


class Client:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def request(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def predict(self, document, query="", **headers):
        return self.request(f"/predict{query}", json.dumps(document), **headers)

    def data(self):
        """What the page is given."""
        return self.request("/data.json").json()

    def metrics(self):
        """Each sample by its name, less the prefix, and its label values: "f1 logistic"."""
        return {
            " ".join(
                [sample.name.removeprefix("streamlin_"), *sample.labels.values()]
            ): sample.value
            for family in text_string_to_metric_families(self.request("/metrics").text)
            for sample in family.samples
        }


class Watched(Client):
    def __init__(self, port, status):
        super().__init__(port)
        self.status = status

    def attach(self, pipeline, folder=None):
        self.pipeline = pipeline
        self.status.attach(pipeline, folder)
        self.status.ready = True

    def feed(self, objects):
        learn(self.pipeline, objects)
        self.status.saw_events()


def pipeline(**given):
    return Pipeline(Settings.of(given))


def learn(learner, objects):
    learner.process(learner.decoder.objects(objects))
    return learner


def events(count, seed=0):
    """`signal` decides the label nine times in ten, and `noise` says nothing."""
    draw = random.Random(seed)
    features = [{"signal": draw.gauss(0, 1), "noise": draw.choice("abc")} for _ in range(count)]
    return [x | {"y": int((x["signal"] > 0) != (draw.random() < 0.1))} for x in features]


@contextmanager
def server(role="run", token=None, port=0):
    """A server that has no pipeline yet."""
    status = Status(role)
    with serving(status, HttpOptions(port=port, token=token)) as url:
        yield Watched(int(url.rpartition(":")[2]), status)


@contextmanager
def watching(token=None, **given):
    with server(token=token) as watched:
        watched.attach(pipeline(**given))
        yield watched
