"""Schema registries on loopback: Apicurio, and a stand-in for what that version cannot do."""

import contextlib
import http.server
import json
import shutil
import socket
import subprocess
import tempfile
import threading
import urllib.request
import uuid
from urllib.parse import quote

import pytest

from tests.commands import free_port, wait_until
from tests.registry.build import JAR, built_jar

NOT_FOUND = {}


class Apicurio:
    def __init__(self, log):
        port = free_port()
        self.url, self.address = f"http://127.0.0.1:{port}/apis/ccompat/v6", ("127.0.0.1", port)
        java = ["java", "-Xmx300m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        listen = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        self.process = subprocess.Popen(
            [*java, *listen, "-jar", built_jar()], stdout=log, stderr=log
        )

    def is_ready(self):
        assert self.process.poll() is None
        with urllib.request.urlopen(f"{self.url}/subjects", timeout=60):
            return True

    def register(self, kind, text):
        """The schema's id."""
        body = json.dumps({"schemaType": kind, "schema": text}).encode()
        url = f"{self.url}/subjects/{uuid.uuid4()}/versions"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as answer:
            return json.load(answer)["id"]


@contextlib.contextmanager
def running():
    with tempfile.TemporaryFile() as log:
        registry = Apicurio(log)
        try:
            wait_until(registry.is_ready)
            yield registry
        finally:
            registry.process.kill()
            registry.process.wait()


@pytest.fixture(scope="session")
def apicurio():
    for name in ["java"] + ([] if JAR.exists() else ["mvn"]):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed, so there is no schema registry")
    with running() as started:
        yield started


class StandIn(http.server.ThreadingHTTPServer):
    """Answers as Confluent's registry does: with references and GUIDs, and behind a sign-in.

    An answer under a path with its query goes before one under the path alone.

    With `behind` it passes requests on to that URL instead. While `status` is set it answers only
    with that, and while `hangs_up` is, not at all.
    """

    def __init__(self, behind=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answers = {"/schemas/types": ["AVRO", "JSON", "PROTOBUF"]}
        self.behind, self.asked = behind, []
        self.status = self.authorization = self.location = None
        self.hangs_up = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, kind, text, subject=None, references=()):
        """The schema's id. Each reference is a name and a subject."""
        number = len(self.answers)
        answer = {"schema": text} | ({} if kind == "AVRO" else {"schemaType": kind})
        answer["references"] = [{"name": n, "subject": s, "version": 1} for n, s in references]
        paths = [f"/schemas/ids/{number}", f"/schemas/guids/{guid(number)}"]
        paths += [f"/subjects/{quote(subject, safe='')}/versions/1"] if subject else []
        self.answers |= dict.fromkeys(paths, answer)
        return number


def guid(number):
    return uuid.uuid5(uuid.NAMESPACE_OID, str(number))


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.asked.append(path)
        if server.hangs_up:
            return self.connection.shutdown(socket.SHUT_RDWR)
        server.last_headers = self.headers
        path = self.path if self.path in server.answers else path
        status, body = 200, json.dumps(server.answers.get(path)).encode()
        if server.status or server.authorization != self.headers["Authorization"]:
            status, body = server.status or 401, str(self.headers).encode()
        elif server.behind:
            status, body = _passed_on(server.behind + self.path)
        elif server.answers.get(path, NOT_FOUND) is NOT_FOUND:
            code = 40403 if path.startswith("/schemas/ids/") else 404
            status, body = 404, b'{"error_code": %d, "message": "not found"}' % code
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        if server.location:
            self.send_header("Location", server.location + self.path)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _passed_on(url):
    try:
        with urllib.request.urlopen(url, timeout=60) as answer:
            return answer.status, answer.read()
    except urllib.request.HTTPError as error:
        return error.code, error.read()


@pytest.fixture
def stand_in():
    with StandIn() as server:
        yield server
