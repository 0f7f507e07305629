"""Looks up schemas in a registry that speaks Confluent's API.

It uses `http.client`, which follows no redirect and knows no proxy. So no request, and no secret,
goes anywhere but to the URL that the user gave.
"""

import base64
import contextlib
import http.client
import logging
import re
import ssl
import threading
import time
import uuid
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote, urlsplit

import msgspec

from streamlin.connectors.kafka.client import Token, Unavailable
from streamlin.connectors.kafka.oauth import is_temporary
from streamlin.connectors.kafka.patience import Patience
from streamlin.decode.registered import RegisteredSchema, RegistryDown, SchemaId, unusable
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord
from streamlin.events.limits import MAX_RECORD_BYTES
from streamlin.settings.registry import RegistryOptions

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5.0
UNKNOWN_SECONDS = 5.0
"""How long an id that the registry does not know is not asked for again."""
MAX_REFERENCES = 256
NOT_REGISTERED = re.compile(rb'"error_code"\s*:\s*4040[123]\b')
"""The registry has no such subject, version or schema."""
CONTEXT = re.compile(r":\.[^:]*:")
"""Starts the name of a subject outside the default context."""
HUNG_UP = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)


class _Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    subject: str | None = None
    schema_type: str | None = None
    references: list[_Reference] | None = None


class Registry:
    def __init__(
        self,
        options: RegistryOptions,
        token: Callable[[], Token] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        """`token` gives the brokers' OAuth token. After `stop`, no request is waited for long."""
        self._patience = Patience(stop or threading.Event())
        self._url = urlsplit(str(options.schema_registry).rstrip("/"))
        self._name = f"the schema registry at {self._url.geturl()}"
        self._tls = _tls_context(options) if self._url.scheme == "https" else None
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        self._known: dict[tuple[SchemaId, str], RegisteredSchema] = {}
        self._faults: dict[tuple[SchemaId, str], tuple[float, str]] = {}
        if authorization := _authorization(options):
            self._headers["Authorization"] = authorization
        self._headers |= {n.title(): value for n, value in options.schema_registry_headers.items()}
        # Confluent Cloud wants this header beside an OAuth token, so giving it asks for the token.
        self._token = token if "Target-Sr-Cluster" in self._headers else None
        if (self._token or "Authorization" in self._headers) and not self._tls:
            log.warning("%s gets its secret unencrypted: prefer https://", self._name)

    def schema(self, schema_id: SchemaId, subject: str = "") -> RegisteredSchema:
        """Each context has its own ids, so the registry needs the subject to find the right one.

        Raises BadRecord if the registry says that there is none, RegistryDown if it may yet
        answer, and UserError if it will not until the user acts.
        """
        if (key := (schema_id, subject)) in self._known:
            return self._known[key]
        now = time.monotonic()
        self._faults = {k: fault for k, fault in self._faults.copy().items() if now < fault[0]}
        if fault := self._faults.get(key):
            raise unusable(fault[1])
        try:
            schema = self._known[key] = self._fetch(schema_id, subject)
        except BadRecord as error:
            self._faults[key] = (time.monotonic() + UNKNOWN_SECONDS, str(error))
            raise
        return schema

    def _fetch(self, schema_id: SchemaId, subject: str) -> RegisteredSchema:
        path = f"/schemas/{'guids' if isinstance(schema_id, uuid.UUID) else 'ids'}/{schema_id}"
        path += f"?subject={quote(subject, safe='')}" if subject else ""
        try:
            answer = self._answer(path, f"schema {schema_id}")
        except BadRecord:
            if not subject:
                raise
            return self._fetch(schema_id, "")  # Not every producer names subjects after topics.
        texts: dict[str, str] = {}
        # JSON is read without its schema, so what that refers to is never needed.
        if answer.schema_type != "JSON":
            self._add_references(answer, texts, set())
        kind, text = answer.schema_type or "AVRO", self._best_text(path, answer)
        return RegisteredSchema(kind, text, (*texts.items(),), answer.schema)

    def _add_references(self, answer: _Answer, texts: dict[str, str], seen: set[str]) -> None:
        for reference in answer.references or []:
            if reference.name in seen:
                continue
            seen.add(reference.name)
            if len(seen) > MAX_REFERENCES:
                raise unusable(f"the schema refers to over {MAX_REFERENCES} others")
            context = CONTEXT.match(answer.subject or "")
            prefix = context[0] if context and not CONTEXT.match(reference.subject) else ""
            subject = quote(prefix + reference.subject, safe="")
            # Old records still need a version that has since been soft-deleted.
            path = f"/subjects/{subject}/versions/{reference.version}?deleted=true"
            inner = self._answer(path, f"reference {reference.name!r}")
            self._add_references(inner, texts, seen)
            texts[reference.name] = self._best_text(path, inner)

    def _best_text(self, path: str, answer: _Answer) -> str:
        """Registries accept Protobuf that protoc refuses, and most can compile it themselves."""
        if answer.schema_type == "PROTOBUF":
            with contextlib.suppress(ValueError, RegistryDown):
                _, body = self._get(f"{path}{'&' if '?' in path else '?'}format=serialized")
                return msgspec.json.decode(body, type=_Answer).schema
        return answer.schema

    def _answer(self, path: str, wanted: str) -> _Answer:
        status, body = self._get(path)
        if status == HTTPStatus.OK:
            with contextlib.suppress(ValueError):
                return msgspec.json.decode(body, type=_Answer)
        # A wrong URL finds nothing too, and must not cost any record.
        elif NOT_REGISTERED.search(body) or self._is_registry():
            raise unusable(f"{self._name} has no {wanted}")
        raise UserError(
            f"{self._name} does not answer as one (HTTP {status}): check --schema-registry. "
            "For Apicurio it ends in a path such as /apis/ccompat/v7"
        )

    def _is_registry(self) -> bool:
        status, body = self._get("/schemas/types")
        return status == HTTPStatus.OK and b'"AVRO"' in body

    def _get(self, path: str) -> tuple[int, bytes]:
        try:
            status, body = self._patience.call(lambda: self._request(path))
        except Unavailable as error:
            raise RegistryDown(str(error)) from None
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, ssl.SSLError) and not isinstance(error, HUNG_UP):
                raise UserError(
                    f"TLS with {self._name} failed: {error}. Check the URL, "
                    "--schema-registry-ca and --schema-registry-certificate"
                ) from None
            # Only an error of our own system is quoted: the other side may echo a secret.
            cause = error if isinstance(error, OSError) else "its answer was cut off or not HTTP"
            raise RegistryDown(f"{self._name} cannot be reached: {cause}") from None
        self._check(status)
        return status, body

    def _request(self, path: str) -> tuple[int, bytes]:
        bearer = {"Authorization": f"Bearer {self._token().text}"} if self._token else {}
        with contextlib.closing(self._connection()) as connection:
            connection.request("GET", self._url.path + path, headers=bearer | self._headers)
            response = connection.getresponse()
            body = response.read(MAX_RECORD_BYTES)
            if response.length and len(body) < MAX_RECORD_BYTES:
                raise http.client.IncompleteRead(b"")
            return response.status, body

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(
                self._url.netloc, timeout=TIMEOUT_SECONDS, context=self._tls
            )
        return http.client.HTTPConnection(self._url.netloc, timeout=TIMEOUT_SECONDS)

    def _check(self, status: int) -> None:
        """Raises for a status that is not about the schema that was asked for."""
        answered = f"{self._name} answered HTTP {status}"
        if is_temporary(status):
            raise RegistryDown(answered)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise UserError(
                f"{answered}, refusing us: check --schema-registry-username and "
                "STREAMLIN_SCHEMA_REGISTRY_PASSWORD, or STREAMLIN_SCHEMA_REGISTRY_TOKEN"
            )
        if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
            raise UserError(f"{answered}, and no redirect is followed: give the final URL")


def _authorization(options: RegistryOptions) -> str | None:
    """A secret read from a file often ends in a line break."""
    if options.schema_registry_token:
        return f"Bearer {options.schema_registry_token.strip()}"
    if options.schema_registry_password:
        password = options.schema_registry_password.rstrip("\r\n")
        pair = f"{options.schema_registry_username}:{password}".encode(errors="surrogateescape")
        return f"Basic {base64.b64encode(pair).decode()}"
    return None


def _tls_context(options: RegistryOptions) -> ssl.SSLContext:
    flag = "--schema-registry-ca"
    try:
        context = ssl.create_default_context(cafile=options.schema_registry_ca)
        flag = "--schema-registry-certificate, its key or the key's password"
        if options.schema_registry_certificate:
            # With None, OpenSSL would ask for the password on the terminal.
            password = (options.schema_registry_key_password or "").rstrip("\r\n")
            context.load_cert_chain(
                options.schema_registry_certificate, options.schema_registry_key, password
            )
    except OSError as error:
        raise UserError(f"{flag} cannot be used: {error}") from None
    return context
