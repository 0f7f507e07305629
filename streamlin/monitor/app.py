"""The HTTP routes, as one plain ASGI function: a framework's layers cost more than a prediction."""

from functools import partial

from prometheus_client import exposition
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from streamlin.monitor.access import AccessCheck
from streamlin.monitor.dashboard import PLOTLY, Dashboard, media_types, page_file
from streamlin.monitor.metrics import registry
from streamlin.monitor.predict import Predictions
from streamlin.monitor.status import Status, excerpt
from streamlin.monitor.uploads import Uploads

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


def build_app(status: Status, dashboard: Dashboard, access: AccessCheck) -> ASGIApp:
    """Whatever can wait for the pipeline runs on a worker thread, so that probes still answer."""
    metrics, files = registry(status), {"": "text/html", **media_types()}
    uploads, predictions = Uploads(), Predictions(status)

    async def respond(path: str, scope: Scope, receive: Receive) -> Response:
        method, query, headers = scope["method"], scope["query_string"], dict(scope["headers"])
        if method not in (allowed := ("POST",) if path == "predict" else ("GET", "HEAD")):
            raise HTTPException(405, headers={"Allow": ", ".join(allowed)})
        if path not in PUBLIC_PATHS:
            access.check(method, headers)
        match path:
            case "predict":
                size = int(headers.get(b"content-length", 0))
                answer = await uploads.answer(receive, size, partial(predictions.answer, query))
                return Response(answer, media_type="application/json")
            case "metrics":
                text = await run_in_threadpool(exposition.generate_latest, metrics)
                return Response(text, media_type="text/plain; version=0.0.4")
            case "healthz":
                return _probe(status.healthy, "the loop is stuck")
            case "readyz":
                return _probe(status.ready, "not ready")
            case "data.json":
                data = await run_in_threadpool(dashboard.live, QueryParams(query).get("span"))
                return Response(data, 200, PAGE_HEADERS, "application/json")
            case _ if path in files:
                file = await run_in_threadpool(page_file, path or "index.html")
                own = PAGE_HEADERS | CACHED if path == PLOTLY else PAGE_HEADERS
                return Response(file, 200, own, files[path])
        raise HTTPException(404)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].strip("/")
        try:
            response = await respond(path, scope, receive)
        except HTTPException as error:
            cause, code = excerpt(error.detail), error.status_code
            if path:
                response = JSONResponse({"error": cause}, code, error.headers)
            else:  # A person reads this one.
                response = PlainTextResponse(
                    f"{cause[0].upper()}{cause[1:]}.\n", code, error.headers
                )
        await response(scope, receive, send)

    return app


def _probe(passes: bool, failure: str) -> Response:
    return PlainTextResponse("ok\n") if passes else PlainTextResponse(f"{failure}\n", 503)
