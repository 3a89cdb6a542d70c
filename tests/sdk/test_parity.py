"""A Client in front of a server, a Monitor, and the manual must all agree."""

import inspect
import math
import re
import uuid
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from scorewatch import Client, InvalidEvent, Monitor
from tests.sdk.helpers import TOKEN
from tests.support.needs import ROOT

ODD_VALUES = [
    *(None, True, 0, 1, -1, 2**64, 10**400, 0.5, 1.0, 1e300, math.nan, math.inf),
    *("", " ", "1", "0.5", "nan", "null", "\0", "\ud800", "x" * 2000, b"1"),
    *([], [1], [[1]], (0.5,), {}, {"a": 0.5}, {1: 0.5, 0: 0.5}, {None: 1}, {"a": None}, {"a": [1]}),
    *(np.float32(1), np.int64(1), np.str_("1"), np.array(0.5), np.array([1]), np.datetime64("NaT")),
    *(pd.NA, pd.NaT, Decimal(1), uuid.UUID(int=1), date(2001, 1, 1), 1j, object()),
]
GOOD = {"scores": {"scores": {"a": 0.5, "0": 0.2, "1": 0.3}}, "ranking": {"ranking": ["a"]}}


@pytest.mark.parametrize("name", ["log_prediction", "log_label"])
def test_the_same_arguments(name):
    def arguments(owner):
        parameters = inspect.signature(getattr(owner, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert arguments(Client) == arguments(Monitor)


def test_every_field_of_the_schema_is_an_argument_and_is_sent(client, proxy, real, model):
    """The quick path of log_prediction is written out by hand, so a new field could be left out of it."""
    schemas = real.get("/openapi.json").json()["components"]["schemas"]
    fields = set(schemas["Prediction"]["properties"])
    assert fields == set(inspect.signature(Client.log_prediction).parameters) - {"self", "model"}
    columns = set(schemas["PredictionColumns"]["properties"]) - {"id"}
    assert columns == set(inspect.signature(Client.log_predictions).parameters) - {"self", "model", "ids"}
    event = {"id": "a", "score": 0.1, "value": 0.2, "predicted": "p", "version": "v", "timestamp": 3.5}
    event |= {"scores": {"p": 1.0}, "ranking": ["r"], "segments": {"s": "t"}, "features": {"f": 4.5}}
    event |= {"censored": True, "amount": 120.5, "tags": {"t": 0.5}}
    assert set(event) == fields
    for _ in ("the first call, which checks", "the quick path"):
        client.log_prediction(model, **event)
    client.flush()
    assert proxy.requests[0].json == [event, event]


@pytest.mark.parametrize(
    "field", ["id", "score", "scores", "predicted", "ranking", "version", "segments", "timestamp", "label"]
)
def test_the_same_values_are_refused(client, model, field):
    def log(target, id, **fields):
        if "label" in fields:
            target.log_label(model, id, **fields)
        else:
            target.log_prediction(model, id, **{**GOOD.get(field, {"score": 0.5}), **fields})

    def monitor_takes(event):
        try:
            log(monitor, **event)
        except InvalidEvent:
            return False
        return True

    disagreements = []
    with Monitor() as monitor:
        log(monitor, "first")
        log(client, "first")
        for id, value in enumerate(ODD_VALUES):
            event = {"id": id, field: value}
            # A neighbour in the same request, which must get through.
            log(client, f"good-{id}", **({"label": 1} if field == "label" else {}))
            sent = client.stats.sent + client.stats.pending
            log(client, **event)
            client.flush()
            if client.stats.sent - sent != monitor_takes(event):
                disagreements.append((value, client.stats.sent - sent))
    assert not disagreements


def test_alarms_are_accepted_with_numpy_scalars(client, model):
    with Monitor() as monitor:
        for target in (monitor, client):
            target.log_prediction(model, 1, score=0.5, version="v1")
            target.flush()
            assert target.accept_alarms(model, version=np.str_("v1"), retire=np.True_) == []


EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_the_manuals_examples_print_what_they_say(real, tmp_path, monkeypatch, capsys, number):
    monkeypatch.setenv("SCOREWATCH_URL", real.url)
    monkeypatch.setenv("SCOREWATCH_TOKEN", TOKEN)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(EXAMPLES[number], names)
    if client := names.get("client"):
        client.close()
        assert client.stats.rejected == client.stats.dropped == 0
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*# (.*)", EXAMPLES[number])
