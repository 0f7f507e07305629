"""POST /predict: scores one event or a list with the served model, and learns nothing."""

from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Batch
from streamlin.monitor.status import Served, Status
from streamlin.monitor.uploads import Uploads, unavailable
from streamlin.settings.audit import MAX_EXPLAINED_FEATURES, AuditOptions

MAX_EVENTS = 10_000


async def predict(status: Status, uploads: Uploads, request: Request) -> Response:
    audit = _audit(request.query_params, status.audit)
    content, events = await uploads.answer(request, lambda body: _answer(status, body, audit))
    status.count("http_predictions", events)
    return Response(content, media_type="application/json")


def _audit(query: Mapping[str, str], default: AuditOptions) -> AuditOptions:
    explain = query.get("explain", str(default.explain))
    probabilities = query.get("probabilities", str(default.class_probabilities)).lower()
    if explain not in map(str, range(MAX_EXPLAINED_FEATURES + 1)):
        raise HTTPException(400, f"explain is a number of features, 0 to {MAX_EXPLAINED_FEATURES}")
    if probabilities not in ("true", "false"):
        raise HTTPException(400, "probabilities is true or false")
    return AuditOptions(explain=int(explain), class_probabilities=probabilities == "true")


def _answer(status: Status, body: bytes, audit: AuditOptions) -> tuple[bytes, int]:
    if (served := status.served) is None:
        raise unavailable("there is no model yet")
    # Not above: the probes answer before numba is loaded.
    from streamlin.decode.codecs import Codecs, TooManyEvents

    codecs = status.codecs or Codecs()
    try:
        batch, count, is_list = codecs.document(served.pipeline.decoder, body, MAX_EVENTS)
    except TooManyEvents as error:
        raise HTTPException(413, str(error)) from None
    except BadRecord as error:
        raise HTTPException(400, f"the body is not an event or a list of them: {error}") from None
    except UserError as error:  # The schema registry is down, or refuses us.
        raise unavailable(str(error)) from None
    answers = _score(status, served, batch, count, audit) if count else []
    return msgspec.json.encode(answers if is_list else answers[0]), len(answers)


def _score(
    status: Status, served: Served, batch: Batch, count: int, audit: AuditOptions
) -> list[dict[str, Any]]:
    """All events or none, so that an answer's place in the list always names its event."""
    pipeline = served.pipeline
    result = pipeline.predict(batch, served_only=True, held_out=status.held_out, audit=audit)
    if len(result.rows) < count:
        position = min(set(range(count)) - set(batch.positions[result.rows].tolist()))
        details = {rejection.position: rejection.detail for rejection in result.rejections}
        raise HTTPException(422, f"event {position}: {details.get(position, 'it has no features')}")
    columns = result.table().drop_columns("label").to_pydict()
    columns |= {"model": [pipeline.settings.run.model[0]] * count} | result.audit_values()
    if served.version is not None:  # That of a model in format 1 is only in its key.
        columns["model_version"] = [served.version] * count
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
