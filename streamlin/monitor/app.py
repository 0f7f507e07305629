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

from streamlin.monitor.access import AccessCheck
from streamlin.monitor.dashboard import PLOTLY, Dashboard, media_types, page_file
from streamlin.monitor.metrics import registry
from streamlin.monitor.predict import predict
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


def build_app(
    status: Status, dashboard: Dashboard, sampler: Sampler, access: AccessCheck
) -> Starlette:
    """Whatever can wait for the pipeline runs on a worker thread, so that probes still answer."""
    metrics, files = registry(status), media_types()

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

    def private(path: str, endpoint: Endpoint, method: str = "GET") -> Route:
        async def guarded(request: Request) -> Response:
            access.check(request.method, request.headers)
            response = await endpoint(request)
            for name, value in PRIVATE_HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return Route(path, guarded, methods=[method])

    routes = [
        Route("/metrics", scrape),
        Route("/healthz", health),
        Route("/readyz", readiness),
        private("/predict", partial(predict, status, Uploads()), "POST"),
        private("/", index),
        private("/data.json", data),
        *(private(f"/{name}", partial(asset, name)) for name in files),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _error})


def _probe(passes: bool, failure: str) -> Response:
    return PlainTextResponse("ok\n") if passes else PlainTextResponse(f"{failure}\n", 503)


async def _error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    cause, code = excerpt(error.detail), error.status_code
    if request.scope["path"] == "/":  # A person reads this one.
        return PlainTextResponse(f"{cause[0].upper()}{cause[1:]}.\n", code, error.headers)
    return JSONResponse({"error": cause}, code, error.headers)
