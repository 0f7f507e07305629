"""A small OAuth issuer on loopback. It signs tokens that the real broker checks."""

import base64
import contextlib
import json
import subprocess
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, HTTPServer

AUDIENCE = "kafka"
CLIENT, SECRET = "the learner", "p+ss%2Fword:1"


def _text(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _openssl(*arguments, data=None):
    return subprocess.run(
        ["openssl", *arguments], input=data, capture_output=True, check=True
    ).stdout


def public_keys(key):
    """The JSON Web Key Set of a PEM file's RSA key."""
    modulus = _openssl("rsa", "-in", key, "-noout", "-modulus").decode().split("=")[1]
    numbers = {"n": _text(bytes.fromhex(modulus)), "e": "AQAB"}
    return json.dumps({"keys": [{"kty": "RSA", "kid": "only", "alg": "RS256", **numbers}]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        pair = base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")
        status, answer = self.server.answer(list(map(urllib.parse.unquote_plus, pair)), form)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Issuer(HTTPServer):
    def __init__(self, key):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.key, self.audience, self.lifetime_seconds, self.is_down = key, AUDIENCE, 600, False
        self.granted = []
        """The form of each request that got a token."""

    def answer(self, pair, form):
        if self.is_down:
            return 503, {}
        if pair != [CLIENT, SECRET] or form["grant_type"] != ["client_credentials"]:
            return 401, {"error": "invalid_client"}
        now = int(time.time())
        claims = {"sub": CLIENT, "aud": self.audience, "iat": now}
        parts = {"alg": "RS256", "kid": "only"}, claims | {"exp": now + 1 + self.lifetime_seconds}
        signed = ".".join(_text(json.dumps(part).encode()) for part in parts)
        signature = _openssl("dgst", "-sha256", "-sign", self.key, data=signed.encode())
        self.granted.append(form)
        token = f"{signed}.{_text(signature)}"
        return 200, {"access_token": token, "expires_in": self.lifetime_seconds}


@contextlib.contextmanager
def issuing(key):
    with Issuer(key) as issuer:
        threading.Thread(target=issuer.serve_forever, args=[0.05]).start()
        try:
            yield issuer
        finally:
            issuer.shutdown()
