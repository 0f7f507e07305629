import base64
import contextlib
from functools import partial
from http.client import HTTPConnection

import pytest

from streamlin.errors import UserError
from streamlin.monitor import server
from streamlin.monitor.access import AccessCheck
from streamlin.monitor.dashboard import media_types
from streamlin.settings.base import build
from streamlin.settings.http import HttpOptions
from tests.monitor.watched import watching

TOKEN = "correct: hörse"
PUBLIC = ["/metrics", "/healthz", "/readyz"]
PRIVATE = ["/", "/data.json", *(f"/{name}" for name in media_types())]


@pytest.fixture
def off_loopback(monkeypatch):
    """The server takes itself to be reachable from elsewhere, though it listens on loopback."""
    monkeypatch.setattr(server, "AccessCheck", lambda token, on_loopback: AccessCheck(token, False))


def private_statuses(watched, **headers):
    replies = [watched.request(path, **headers) for path in PRIVATE]
    return {reply.status for reply in [*replies, watched.predict({"a": 1}, **headers)]}


def basic(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


def test_off_loopback_with_no_token_only_metrics_and_probes_answer(off_loopback, caplog):
    with watching() as watched:
        assert {watched.request(path, Host="pod:8000").status for path in PUBLIC} == {200}
        assert private_statuses(watched) == private_statuses(watched, Authorization="Bearer ")
        assert private_statuses(watched) == {403}
        assert "STREAMLIN_TOKEN" in watched.request("/").text
    assert "STREAMLIN_TOKEN" in caplog.text


def test_off_loopback_the_token_opens_the_rest(off_loopback):
    with watching(token=f"{TOKEN}\n") as watched:
        statuses = partial(private_statuses, watched, Host="streamlin.example")
        assert {watched.request(path).status for path in PUBLIC} == {200}
        assert statuses() == {401}
        for wrong in ("Bearer correct", basic(""), "Basic ?", "Basic é", TOKEN, "Bearer"):
            assert statuses(Authorization=wrong) == {401}
        for right in (f"Bearer {TOKEN}".encode(), basic(TOKEN)):
            assert statuses(Authorization=right) == {200}


def test_a_token_applies_on_loopback_too_and_is_never_shown():
    with watching(token=TOKEN) as watched:
        assert private_statuses(watched) == {401}
        assert "STREAMLIN_TOKEN" in watched.request("/").text
        for path in PUBLIC + PRIVATE:
            assert TOKEN not in watched.request(path, Authorization=basic(TOKEN)).text


def test_on_loopback_only_loopback_names_need_no_token(watched):
    for host in ("localhost:8000", "127.0.0.1", "[::1]:80", "app.localhost"):
        assert private_statuses(watched, Host=host) == {200}
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example"):
        assert private_statuses(watched, Host=host) == {403}


def test_pages_on_other_sites_may_not_post(watched):
    assert watched.predict({"a": 1}, Origin=watched.url).status == 200
    for origin in ("https://other.example", "null"):
        assert watched.predict({"a": 1}, Origin=origin).status == 403


@pytest.mark.parametrize("token", ["", " ", "\n", " \t\r\n", "\N{NO-BREAK SPACE}"])
def test_a_blank_token_is_refused_at_the_start(token):
    with pytest.raises(UserError, match=r"STREAMLIN_TOKEN .* is blank"):
        build(HttpOptions, {"token": token})


def test_a_person_gets_a_sentence_and_a_program_json():
    with watching(token=TOKEN) as watched:
        assert watched.request("/").text.startswith("This needs a token: give the value of")
        wrong = {"Authorization": basic("a guess")}
        assert watched.request("/", **wrong).text.startswith("The token is wrong: give")
        assert watched.predict({"a": 1}, **wrong).json()["error"].startswith("the token is wrong")


def test_each_request_on_one_connection_is_judged_anew():
    with (
        watching(token="secret") as watched,
        contextlib.closing(HTTPConnection("127.0.0.1", watched.port)) as connection,
    ):

        def status(path, token=""):
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            with connection.getresponse() as reply:
                return reply.read() and reply.status

        tokens = ("secret", "secret", "wrong", "wrong", "secret")
        assert [status("/data.json", token) for token in tokens] == [200, 200, 401, 401, 200]
        for is_ready in (True, False, True):
            watched.status.ready = is_ready
            assert status("/readyz") == (200 if is_ready else 503)
