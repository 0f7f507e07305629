"""Who may see what. Weights, feature names and rejection messages reveal users' data."""

import base64
import hmac
import re

from streamlin.monitor.messages import HttpError

# A page on another site can point its own DNS name at 127.0.0.1, but cannot forge these.
LOOPBACK_HOST = re.compile(rb"(127(\.\d+){3}|([\w-]+\.)*localhost|\[::1\])(:\d+)?", re.IGNORECASE)
PASSWORD_PROMPT = {"WWW-Authenticate": 'Basic realm="streamlin", charset="UTF-8"'}
HOW_TO_SIGN_IN = (
    "give the value of STREAMLIN_TOKEN as the password, with any user name, "
    "or send 'Authorization: Bearer TOKEN'"
)


class AccessCheck:
    """The rules for everything but /metrics and the health checks."""

    def __init__(self, token: str | None, on_loopback: bool) -> None:
        # A secret read from a file often ends in a line break, which no header can carry.
        self._token = (token or "").strip().encode()
        self._on_loopback = on_loopback

    @property
    def closed(self) -> bool:
        return not self._token and not self._on_loopback

    def check(self, method: bytes, headers: dict[bytes, bytes]) -> None:
        host = headers.get(b"host", b"")
        if self.closed:
            raise HttpError(403, "off loopback this needs a token: set STREAMLIN_TOKEN")
        if not self._token and not LOOPBACK_HOST.fullmatch(host):
            raise HttpError(403, "use the host name localhost, or set STREAMLIN_TOKEN")
        # Browsers hide what another site reads, but they do deliver what it posts.
        if method == b"POST" and headers.get(b"origin", b"//" + host).partition(b"//")[2] != host:
            raise HttpError(403, "pages on other sites may not send requests here")
        given = headers.get(b"authorization", b"")
        if self._token and not hmac.compare_digest(_token_in(given), self._token):
            # The page's script says what is wrong. A prompt at each refresh would hide that.
            prompt = {} if b"x-requested-with" in headers else PASSWORD_PROMPT
            cause = "the token is wrong" if given else "this needs a token"
            raise HttpError(401, f"{cause}: {HOW_TO_SIGN_IN}", prompt)


def _token_in(authorization: bytes) -> bytes:
    """Programs send a bearer token. Browsers ask for a password, with any user name."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
