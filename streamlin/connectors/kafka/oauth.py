"""Tokens for SASL OAUTHBEARER, by OAuth's grant of client credentials (RFC 6749, section 4.4)."""

import base64
import contextlib
import http.client
import ssl
import threading
import time
import urllib.error
import urllib.parse
import urllib.request

import msgspec

from streamlin.connectors.kafka.client import TIMEOUT_SECONDS, Refused, Token, Unavailable
from streamlin.settings.kafka import BrokerOptions

RETRY_SECONDS = 1.0
MOST_ANSWER_BYTES = 1 << 20


class Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300.0


class Denial(msgspec.Struct):
    error: str
    error_description: str = ""


class TokenIssuer:
    """One token serves every connection, until half its life is over. Safe from any thread."""

    def __init__(self, options: BrokerOptions) -> None:
        self._options, self._lock = options, threading.Lock()
        self._token, self._renew_at = Token("", 0.0), 0.0

    def token(self) -> Token:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    grant = self._ask()
                    self._token = Token(grant.access_token, now + grant.expires_in)
                    self._renew_at = now + grant.expires_in / 2
                except Unavailable:
                    if time.time() >= self._token.expires_at:
                        raise
                    self._renew_at = min(time.time() + RETRY_SECONDS, self._token.expires_at)
            return self._token

    def _ask(self) -> Grant:
        options = self._options
        form = {"grant_type": "client_credentials", **options.oauth_parameters}
        form |= {"scope": options.oauth_scope} if options.oauth_scope else {}
        request = urllib.request.Request(
            str(options.oauth_token_url), urllib.parse.urlencode(form).encode()
        )
        pair = (urllib.parse.quote_plus(str(s)) for s in (options.sasl_username, options.password))
        secret = base64.b64encode(":".join(pair).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
        try:
            # The issuer's certificate often comes from a public CA where the brokers' does not.
            trust = ssl.create_default_context()
            if options.tls_ca:
                trust.load_verify_locations(options.tls_ca)
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS, context=trust) as answer:
                return msgspec.json.decode(answer.read(MOST_ANSWER_BYTES), type=Grant, strict=False)
        except urllib.error.HTTPError as error:
            kind, cause = Unavailable if is_temporary(error.code) else Refused, _cause(error)
        except (OSError, http.client.HTTPException) as error:
            kind, cause = Unavailable, str(getattr(error, "reason", error))
        except ValueError:
            kind, cause = Unavailable, "its answer holds no access_token"
        raise kind(options.redact(f"cannot get a token from {options.oauth_token_url}: {cause}"))


def is_temporary(http_status: int) -> bool:
    return http_status >= 500 or http_status in (408, 429)


def _cause(error: urllib.error.HTTPError) -> str:
    with error, contextlib.suppress(ValueError, OSError):
        denial = msgspec.json.decode(error.read(MOST_ANSWER_BYTES), type=Denial)
        return f"status {error.code}, {f'{denial.error} {denial.error_description}'.strip()!r:.300}"
    return f"status {error.code}"
