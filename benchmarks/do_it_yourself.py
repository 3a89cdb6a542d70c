"""The service that a team would write in an afternoon: FastAPI, pydantic, a dict join and river. No disk."""

import sys
from collections import defaultdict

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from river import metrics

app = FastAPI()
waiting = {}
by_country = defaultdict(lambda: (metrics.ConfusionMatrix(), metrics.ROCAUC()))


class Prediction(BaseModel):
    id: str
    score: float
    segments: dict[str, str]


class Label(BaseModel):
    id: str
    label: int


class PredictionColumns(BaseModel):
    id: list[str]
    score: list[float]
    segments: dict[str, list[str]]


class LabelColumns(BaseModel):
    id: list[str]
    label: list[int]


def join(id, label):
    if found := waiting.pop(id, None):
        score, country = found
        confusion, area = by_country[country]
        confusion.update(label == 1, score >= 0.5)
        area.update(label == 1, score)


@app.post("/v1/models/{model}/predictions")
async def predictions(model: str, events: list[Prediction]):
    for event in events:
        waiting[event.id] = event.score, event.segments["country"]
    return {"accepted": len(events)}


@app.post("/v1/models/{model}/labels")
async def labels(model: str, events: list[Label]):
    for event in events:
        join(event.id, event.label)
    return {"accepted": len(events)}


@app.post("/v1/models/{model}/columns/predictions")
async def prediction_columns(model: str, columns: PredictionColumns):
    waiting.update(zip(columns.id, zip(columns.score, columns.segments["country"], strict=True), strict=True))
    return {"accepted": len(columns.id)}


@app.post("/v1/models/{model}/columns/labels")
async def label_columns(model: str, columns: LabelColumns):
    for id, label in zip(columns.id, columns.label, strict=True):
        join(id, label)
    return {"accepted": len(columns.id)}


@app.get("/v1/models/{model}/report")
async def report(model: str):
    return {"counts": {"labelled": sum(confusion.n_samples for confusion, _ in by_country.values())}}


@app.get("/readyz")
async def readyz():
    return {}


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[sys.argv.index("--port") + 1]), access_log=False)
