"""Where the HTTP server listens, and who may use it."""

from typing import Annotated

import msgspec

from streamlin.errors import UserError
from streamlin.settings.base import Options, option

DEFAULT_PORT = 8000


class HttpOptions(Options, frozen=True, kw_only=True):
    host: Annotated[str, option("The address that HTTP listens on.", min_length=1)] = "127.0.0.1"
    port: Annotated[
        Annotated[int, msgspec.Meta(ge=0, le=65535)] | None,
        option(f"The HTTP port; 0 picks a free one. Default: {DEFAULT_PORT}, or none for replay."),
    ] = None
    token: Annotated[
        str | None,
        option(
            "The secret for the dashboard and /predict, needed off loopback. "
            "Prefer STREAMLIN_TOKEN: other users of the machine can read flags."
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.token is not None and not self.token.strip():
            raise UserError("STREAMLIN_TOKEN or --token is blank: give it a secret, or unset it")
