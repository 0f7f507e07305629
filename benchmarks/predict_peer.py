"""The peer of POST /predict: river behind Starlette. Its arguments are a workload and a port."""

import json
import sys

import msgspec
import uvicorn
from river import linear_model, preprocessing
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.encoding import split_for_river
from benchmarks.workloads import WORKLOADS

LEARNED_EVENTS = 2000


def main(workload: str, port: str) -> None:
    scaler, model = preprocessing.StandardScaler(), linear_model.LogisticRegression()
    for event in map(json.loads, WORKLOADS[workload].records(LEARNED_EVENTS)):
        label = event.pop("y")
        numbers, tokens = split_for_river(event)
        scaler.learn_one(numbers)
        model.learn_one(scaler.transform_one(numbers) | tokens, label)
    has_text = bool(tokens)

    def answer(event: dict) -> dict:
        numbers, tokens = split_for_river(event) if has_text else (event, {})
        probability = model.predict_proba_one(scaler.transform_one(numbers) | tokens)[True]
        return {"prediction": int(probability > 0.5), "probability": probability}

    async def predict(request: Request) -> Response:
        asked = msgspec.json.decode(await request.body())
        answers = list(map(answer, asked)) if isinstance(asked, list) else answer(asked)
        return Response(msgspec.json.encode(answers), media_type="application/json")

    app = Starlette(routes=[Route("/predict", predict, methods=["POST"])])
    uvicorn.run(app, port=int(port), access_log=False, log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
