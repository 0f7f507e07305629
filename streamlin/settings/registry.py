"""How records are read that name a schema in a registry, or hold their id in the key."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from streamlin.errors import UserError
from streamlin.settings.base import Options, flag_name, option


class RegistryOptions(Options, frozen=True, kw_only=True):
    """None of it is ever saved."""

    id_from_key: Annotated[bool, option("Each record's key is its event's id.")] = False
    schema_registry: Annotated[
        str | None, option("The URL of a schema registry, for Avro, Protobuf and JSON Schema.")
    ] = None
    schema_registry_username: Annotated[
        str | None,
        option("The registry's user. The password comes from STREAMLIN_SCHEMA_REGISTRY_PASSWORD."),
    ] = None
    schema_registry_password: Annotated[str | None, option("Its password.", flag=False)] = None
    schema_registry_token: Annotated[str | None, option("A bearer token.", flag=False)] = None
    schema_registry_ca: Annotated[
        str | None, option("PEM file of CAs to trust for the registry, not the system's.")
    ] = None
    schema_registry_certificate: Annotated[
        str | None, option("PEM file of the certificate to show the registry.")
    ] = None
    schema_registry_key: Annotated[
        str | None, option("PEM file of that certificate's private key.")
    ] = None
    schema_registry_key_password: Annotated[str | None, option("Unlocks it.", flag=False)] = None
    schema_registry_headers: Annotated[
        dict[str, str], option("Sent to the registry with each request.", flag=False)
    ] = {}

    def __post_init__(self) -> None:
        if not self.schema_registry:
            return
        # No message quotes the URL, which may hold a secret.
        if "@" in self.schema_registry:
            raise UserError(
                "--schema-registry: leave the user and password out of the URL, and give "
                "--schema-registry-username and STREAMLIN_SCHEMA_REGISTRY_PASSWORD"
            )
        if not _is_url(self.schema_registry):
            raise UserError("--schema-registry: write one URL, as in https://registry:8081")
        if bool(self.schema_registry_username) != bool(self.schema_registry_password):
            raise UserError(
                "give both --schema-registry-username and STREAMLIN_SCHEMA_REGISTRY_PASSWORD"
            )
        if self.schema_registry_username and self.schema_registry_token:
            raise UserError("give --schema-registry-username or a token for the registry, not both")
        token = (self.schema_registry_token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise UserError("STREAMLIN_SCHEMA_REGISTRY_TOKEN must be one line of ASCII")
        for name, value in self.schema_registry_headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch("[ -~]*", value)):
                raise UserError("[schema_registry_headers]: a header must be one line of ASCII")
        if self.schema_registry_key and not self.schema_registry_certificate:
            raise UserError("--schema-registry-key needs --schema-registry-certificate")
        for name in ("schema_registry_ca", "schema_registry_certificate"):
            if getattr(self, name) and urlsplit(self.schema_registry).scheme != "https":
                raise UserError(f"{flag_name(name)} needs a URL that starts with https://")

    def __repr__(self) -> str:
        """Without the secrets."""
        return f"RegistryOptions(schema_registry={self.schema_registry!r})"


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_address = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return is_address and text.isascii() and text.isprintable() and not {*" ,?#"} & {*text}
