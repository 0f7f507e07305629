"""The HTTP routes."""

import asyncio
from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qsl

from prometheus_client import exposition

from streamlin.monitor.access import AccessCheck
from streamlin.monitor.dashboard import PLOTLY, Dashboard, media_types, page_file
from streamlin.monitor.messages import JSON, TEXT, Handler, Head, HttpError, Response
from streamlin.monitor.metrics import registry
from streamlin.monitor.predict import Predictions
from streamlin.monitor.status import Status

PUBLIC_PATHS = ("metrics", "healthz", "readyz")
PAGE_HEADERS = {
    # Plotly styles its charts inline. Scripts come from this server alone.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
CACHED = {"Cache-Control": "private, max-age=86400"}
"""For Plotly, which is several megabytes and holds nothing of the user's."""


def router(status: Status, dashboard: Dashboard, access: AccessCheck) -> Callable[[Head], Handler]:
    """Whatever can wait for the pipeline runs on a worker thread, so that probes still answer."""
    metrics, files = registry(status), {"": "text/html", **media_types()}
    predictions = Predictions(status)

    def route(head: Head) -> Handler:
        method, path = head.method, head.path
        if method not in (allowed := (b"POST",) if path == "predict" else (b"GET", b"HEAD")):
            raise HttpError(405, headers={"Allow": b", ".join(allowed).decode()})
        if path not in PUBLIC_PATHS:
            access.check(method, head.headers)
        query = dict(parse_qsl(head.query.decode("latin-1"), True)) if head.query else {}
        match path:
            case "predict":
                return partial(predictions.answer, query)
            case "metrics":
                text = partial(exposition.generate_latest, metrics)
                return _on_a_thread(text, "text/plain; version=0.0.4")
            case "healthz":
                return _probe(lambda: status.healthy, "the loop is stuck")
            case "readyz":
                return _probe(lambda: status.ready, "not ready")
            case "data.json":
                return _on_a_thread(partial(dashboard.live, query.get("span")), JSON, PAGE_HEADERS)
            case _ if path in files:
                own = PAGE_HEADERS | CACHED if path == PLOTLY else PAGE_HEADERS
                name = path or "index.html"
                return _on_a_thread(lambda: page_file(name).encode(), files[path], own)
        raise HttpError(404)

    return route


def _on_a_thread(
    body: Callable[[], bytes], media_type: str, headers: dict[str, str] | None = None
) -> Handler:
    return lambda _: asyncio.to_thread(lambda: Response(body(), media_type, 200, headers or {}))


def _probe(passes: Callable[[], bool], failure: str) -> Handler:
    passed, failed = Response(b"ok\n", TEXT), Response(f"{failure}\n".encode(), TEXT, 503)
    return lambda _: passed if passes() else failed
