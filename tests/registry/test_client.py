"""What the registry's client does with each kind of answer."""

import base64
import json
import ssl
import subprocess

import pytest

from streamlin.connectors.kafka.client import Token
from streamlin.connectors.registry import Registry
from streamlin.decode.registered import RegistryDown
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord
from streamlin.settings.base import build
from streamlin.settings.registry import RegistryOptions
from tests.commands import free_port
from tests.decode.intake import parts
from tests.decode.results import as_json, codecs_of, outcome
from tests.registry.server import NOT_FOUND, StandIn, guid
from tests.registry.writing import record

SECRET = "correct-hörse:battery"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
USER = {"username": "me", "password": SECRET + "\n"}


def client(url, **given):
    given = {f"schema_registry_{name}": str(value) for name, value in given.items()}
    return Registry(build(RegistryOptions, given | {"schema_registry": url}))


def failure(url, number=1, **given):
    with pytest.raises(UserError) as caught:
        client(url, **given).schema(number)
    assert "battery" not in str(caught.value) and BASIC[6:] not in str(caught.value)
    return caught.type, str(caught.value)


@pytest.mark.parametrize(("header", "given"), [(BASIC, USER), ("Bearer abc", {"token": "abc\n"})])
def test_it_signs_in(header, given, stand_in):
    stand_in.authorization, number = header, stand_in.register("AVRO", '"int"')
    assert client(stand_in.url + "/", **given).schema(number).text == '"int"'
    kind, message = failure(stand_in.url, **USER | {"username": "you"})
    assert kind is UserError and "STREAMLIN_SCHEMA_REGISTRY_PASSWORD" in message


@pytest.mark.parametrize(
    ("status", "kind"),
    [(500, RegistryDown), (503, RegistryDown), (429, RegistryDown), (408, RegistryDown)]
    + [(status, UserError) for status in (200, 400, 403, 404)],
)
def test_no_status_is_a_records_fault(status, kind, stand_in):
    stand_in.status = status
    assert failure(stand_in.url, **USER)[0] is kind


def test_only_a_registry_that_is_there_can_lack_a_schema(stand_in):
    assert failure(stand_in.url)[0] is failure(stand_in.url, guid(1))[0] is BadRecord
    assert failure(stand_in.url + "/wrong/path")[0] is UserError
    assert failure(f"http://127.0.0.1:{free_port()}")[0] is RegistryDown
    stand_in.hangs_up = True
    assert failure(stand_in.url)[0] is RegistryDown


def test_a_known_schema_outlasts_the_registry(stand_in):
    registry, number = client(stand_in.url), stand_in.register("JSON", "{}")
    schema, stand_in.status = registry.schema(number), 503
    assert registry.schema(number) == schema


def test_nothing_but_the_given_url_is_contacted(stand_in, monkeypatch):
    with StandIn() as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        by_url = stand_in.register("JSON", f'{{"$ref": "{other.url}/a"}}', None, [("a", other.url)])
        by_subject = stand_in.register("AVRO", '"A"', None, [(other.url, f"../../{other.url}")])
        assert client(stand_in.url).schema(by_url).kind == "JSON"
        assert failure(stand_in.url, by_subject)[0] is BadRecord
        stand_in.status, stand_in.location = 307, other.url
        kind, message = failure(stand_in.url, **USER)
        assert kind is UserError and "redirect" in message
        assert not other.asked


def test_references_that_go_round_come_to_an_end(stand_in):
    number = stand_in.register("AVRO", '"B"', "a", [("B", "b")])
    stand_in.register("AVRO", '"A"', "b", [("A", "a")])
    assert client(stand_in.url).schema(number).references == (("A", '"B"'), ("B", '"A"'))


def test_tls_checks_both_sides(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=registry"
    files = ["-keyout", key, "-out", certificate, "-passout", "pass:battery"]
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key, "battery")
    with StandIn(tls=context) as server:
        number = server.register("AVRO", '"int"')
        assert client(server.url, ca=certificate).schema(number)
        kind, message = failure(server.url)
        assert kind is UserError and "--schema-registry-ca" in message
        assert failure(server.url.replace("127.0.0.1", "localhost"), ca=certificate)[0] is UserError

        context.verify_mode = ssl.CERT_REQUIRED
        own = {"ca": certificate, "certificate": certificate, "key": key}
        assert client(server.url, **own, key_password="battery\n").schema(number)
        assert "password" in failure(server.url, **own)[1]
        assert failure(server.url, ca=certificate)[0] is not BadRecord


@pytest.mark.parametrize(
    ("url", "given", "advice"),
    [
        ("https://me:battery@registry", {}, "leave the user and password out"),
        ("registry:8081", {}, "write one URL"),
        ("file:///etc", {}, "write one URL"),
        ("http://a:1,http://b:1", {}, "write one URL"),
        ("http://registry?key=battery", {}, "write one URL"),
        ("http://registry", {"username": "me"}, "give both"),
        ("http://registry", USER | {"token": "battery"}, "not both"),
        ("http://registry", {"token": "battery\nHost: other"}, "one line"),
        ("http://registry", {"ca": "ca.pem"}, "https://"),
        ("https://registry", {"ca": "no-such-file.pem"}, "--schema-registry-ca"),
    ],
)
def test_wrong_settings_are_named(url, given, advice):
    with pytest.raises(UserError, match=advice) as caught:
        client(url, **given)
    assert "battery" not in str(caught.value)


def test_the_subject_finds_a_schema_and_its_references_in_a_context(stand_in):
    references = [{"name": "A", "subject": "a", "version": 1}]
    stand_in.answers |= {
        "/schemas/ids/7?subject=events-value": {
            "schema": json.dumps(record("Event", a="A", y="int")),
            "subject": ":.shop:events-value",
            "references": references,
        },
        "/subjects/%3A.shop%3Aa/versions/1": {"schema": json.dumps(record("A", n="int"))},
        "/schemas/ids/7?subject=events-key": {"schema": '"int"'},
    }
    codecs, prefix = codecs_of(stand_in), (7).to_bytes(5)
    codecs.id_from_key = True
    [part] = parts([prefix + b"\x04\x02"], codecs=codecs, keys=[prefix + b"\x12"])
    assert outcome(lambda _: part.batch) == as_json([{"id": 9, "a": {"n": 2}, "y": 1}])
    assert failure(stand_in.url, 7)[0] is BadRecord


def test_a_schema_outside_the_topic_s_subject_is_found_by_its_id(stand_in):
    stand_in.answers["/schemas/ids/7"] = {"schema": '"int"'}
    stand_in.answers["/schemas/ids/7?subject=events-value"] = NOT_FOUND
    assert client(stand_in.url).schema(7, "events-value").text == '"int"'


def test_confluent_cloud_gets_its_headers_and_the_brokers_token(stand_in):
    headers = {"target-sr-cluster": "lsrc-1", "Confluent-Identity-Pool-Id": "pool-1"}
    number, tokens = stand_in.register("AVRO", '"int"'), iter(["first", "second"])

    def registry(headers):
        given = {"schema_registry": stand_in.url, "schema_registry_headers": headers}
        return Registry(build(RegistryOptions, given), lambda: Token(next(tokens), 0))

    assert registry({}).schema(number)  # No token goes to a registry that was not meant to get it.
    cloud = registry(headers)
    for token in ("first", "second"):
        stand_in.authorization = f"Bearer {token}"
        assert cloud.schema(number, token)
        assert {name: stand_in.last_headers[name] for name in headers} == headers
    with pytest.raises(UserError, match="one line"):
        registry({"a": "b\r\nHost: other"})
