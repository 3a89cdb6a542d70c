"""A FastAPI service that logs each prediction of a scikit-learn model, and takes the labels later.

    uvicorn --app-dir examples serve_with_fastapi:app
    curl localhost:8000/predict --json '{"case_id": "c-1", "clinic": "north", "radius": 18, "texture": 21}'
    curl localhost:8000/biopsy --json '{"case_id": "c-1", "malignant": true}'

It needs scorewatch-client, fastapi, uvicorn and scikit-learn. SCOREWATCH_URL and SCOREWATCH_WRITE_TOKEN name
the server. The model is a toy, fitted to the Wisconsin breast cancer data that comes with scikit-learn.
"""

from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

from scorewatch import Client

data = load_breast_cancer()
classifier = LogisticRegression().fit(data.data[:, :2], data.target_names[data.target] == "malignant")
client = Client()
app = FastAPI()


class Case(BaseModel):
    case_id: str
    clinic: str
    radius: float
    texture: float


class Biopsy(BaseModel):
    case_id: str
    malignant: bool


@app.post("/predict")
def predict(case: Case):
    score = float(classifier.predict_proba([[case.radius, case.texture]])[0, 1])
    # This only queues the event: it never waits for the monitor, and never raises.
    client.log_prediction(
        "tumours", case.case_id, score=score, version="v1", segments={"clinic": case.clinic}
    )
    return {"malignant": score >= 0.5, "score": score}


@app.post("/biopsy", status_code=204)
def biopsy(result: Biopsy):
    client.log_label("tumours", result.case_id, result.malignant)
