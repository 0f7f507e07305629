"""POST /predict: scores one event or a list with the served model, and learns nothing."""

from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Batch
from streamlin.monitor.status import Served, Status
from streamlin.monitor.uploads import Uploads, unavailable

MAX_EVENTS = 10_000
MAX_EXPLAINED_FEATURES = 100


async def predict(status: Status, uploads: Uploads, request: Request) -> Response:
    explained = _explained_features(request.query_params.get("explain", "0"))
    content, events = await uploads.answer(request, lambda body: _answer(status, body, explained))
    status.count("http_predictions", events)
    return Response(content, media_type="application/json")


def _explained_features(text: str) -> int:
    if text not in map(str, range(MAX_EXPLAINED_FEATURES + 1)):
        raise HTTPException(400, f"explain is a number of features, 0 to {MAX_EXPLAINED_FEATURES}")
    return int(text)


def _answer(status: Status, body: bytes, explained: int) -> tuple[bytes, int]:
    if (served := status.served) is None:
        raise unavailable("there is no model yet")
    # Not above: the probes answer before numba is loaded.
    from streamlin.events.decode.codecs import Codecs, TooManyEvents

    codecs = status.codecs or Codecs()
    try:
        batch, count, is_list = codecs.document(served.pipeline.decoder, body, MAX_EVENTS)
    except TooManyEvents as error:
        raise HTTPException(413, str(error)) from None
    except BadRecord as error:
        raise HTTPException(400, f"the body is not an event or a list of them: {error}") from None
    except UserError as error:  # The schema registry is down, or refuses us.
        raise unavailable(str(error)) from None
    answers = _score(status, served, batch, count, explained) if count else []
    return msgspec.json.encode(answers if is_list else answers[0]), len(answers)


def _score(
    status: Status, served: Served, batch: Batch, count: int, explained: int
) -> list[dict[str, Any]]:
    """All events or none, so that an answer's place in the list always names its event."""
    pipeline = served.pipeline
    result = pipeline.predict(batch, served_only=True, held_out=status.held_out)
    if len(result.rows) < count:
        position = min(set(range(count)) - set(batch.positions[result.rows].tolist()))
        details = {rejection.position: rejection.detail for rejection in result.rejections}
        raise HTTPException(422, f"event {position}: {details.get(position, 'it has no features')}")
    model: dict[str, Any] = {"model": pipeline.settings.run.model[0]}
    if served.version is not None:
        model["model_version"] = served.version
    answers = [row | model for row in result.table().drop_columns("label").to_pylist()]
    if explained:
        for answer, weights in zip(answers, pipeline.explain(batch, explained), strict=True):
            answer["explanation"] = [
                {"feature": share.feature, "contribution": share.weight} for share in weights
            ]
    return answers
