"""The HTTP routes."""

from collections.abc import Awaitable, Callable
from functools import partial

from prometheus_client import exposition
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from streamlin.monitor.access import AccessCheck
from streamlin.monitor.dashboard import PLOTLY, Dashboard, media_types, page_file
from streamlin.monitor.metrics import registry
from streamlin.monitor.predict import Predictions
from streamlin.monitor.sampler import Sampler
from streamlin.monitor.status import Status, excerpt
from streamlin.monitor.uploads import Uploads

Endpoint = Callable[[Request], Awaitable[Response]]

PRIVATE_HEADERS = {
    # Plotly styles its charts inline. Scripts come from this server alone.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
ANSWER_HEADERS = [(b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")]


def build_app(
    status: Status, dashboard: Dashboard, sampler: Sampler, access: AccessCheck
) -> ASGIApp:
    """Whatever can wait for the pipeline runs on a worker thread, so that probes still answer."""
    metrics, files = registry(status), media_types()
    uploads, predictions = Uploads(), Predictions(status)

    def scrape(request: Request) -> Response:
        content = exposition.generate_latest(metrics)
        return Response(content, media_type="text/plain; version=0.0.4")

    async def health(request: Request) -> Response:
        return _probe(status.healthy, "the loop is stuck")

    async def readiness(request: Request) -> Response:
        return _probe(status.ready, "not ready")

    async def index(request: Request) -> Response:
        return HTMLResponse(page_file("index.html"))

    async def asset(name: str, request: Request) -> Response:
        # Plotly is several megabytes, and holds nothing of the user's.
        headers = {"Cache-Control": "private, max-age=86400"} if name == PLOTLY else {}
        return Response(await run_in_threadpool(page_file, name), 200, headers, files[name])

    async def data(request: Request) -> Response:
        content = await run_in_threadpool(dashboard.live, sampler, request.query_params.get("span"))
        return Response(content, media_type="application/json")

    def private(path: str, endpoint: Endpoint) -> Route:
        async def guarded(request: Request) -> Response:
            access.check(request.method, dict(request.scope["headers"]))
            response = await endpoint(request)
            for name, value in PRIVATE_HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return Route(path, guarded)

    async def predict(scope: Scope, receive: Receive, send: Send) -> None:
        """Plain ASGI, since Starlette's layers would cost more than the prediction."""
        headers = dict(scope["headers"])
        try:
            if scope["method"] != "POST":
                raise HTTPException(405, headers={"Allow": "POST"})
            access.check("POST", headers)
            work = partial(predictions.answer, scope["query_string"])
            body = await uploads.answer(receive, int(headers.get(b"content-length", 0)), work)
        except HTTPException as error:
            return await (await _error(Request(scope), error))(scope, receive, send)
        own = [*ANSWER_HEADERS, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": own})
        await send({"type": "http.response.body", "body": body})

    routes = [
        Route("/metrics", scrape),
        Route("/healthz", health),
        Route("/readyz", readiness),
        private("/", index),
        private("/data.json", data),
        *(private(f"/{name}", partial(asset, name)) for name in files),
    ]
    others = Starlette(routes=routes, exception_handlers={HTTPException: _error})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (predict if scope["path"].rstrip("/") == "/predict" else others)(scope, receive, send)

    return app


def _probe(passes: bool, failure: str) -> Response:
    return PlainTextResponse("ok\n") if passes else PlainTextResponse(f"{failure}\n", 503)


async def _error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    cause, code = excerpt(error.detail), error.status_code
    if request.scope["path"] == "/":  # A person reads this one.
        return PlainTextResponse(f"{cause[0].upper()}{cause[1:]}.\n", code, error.headers)
    return JSONResponse({"error": cause}, code, error.headers)
