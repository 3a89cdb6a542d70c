"""A value means the same whichever way it comes: random typed columns show no drift between any two."""

import time
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from itertools import cycle
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorewatch import Client, Monitor
from tests.support.clock import DAY
from tests.support.servers import Server

ROWS, SEEDS = 1500, (0, 1)
FIRST_DAY = int(time.time()) // DAY * DAY - 20 * DAY
EPOCH = pd.Timestamp("1990-01-01")
# From whole numbers, a column. Those that CSV cannot hold, as it has no types, are apart.
KINDS = {
    "float64": lambda whole: whole / 10 - 1,
    "float32": lambda whole: (whole / 7).astype("float32"),
    "large_float32": lambda whole: (whole * 123_456_789.0).astype("float32"),
    "tiny": lambda whole: whole * 1e-9,
    "int8": lambda whole: (whole % 100 - 50).astype("Int8"),
    "uint64": lambda whole: whole.astype("UInt64") * 2**50,
    "decimal": lambda whole: whole.map(lambda own: Decimal(own) / 100),
    "infinite": lambda whole: whole.astype(float).replace(0, np.inf),
    "boolean": lambda whole: (whole % 2 == 0).astype("boolean"),
    "text": lambda whole: whole.map('café, "{}"'.format),
    "empty_text": lambda whole: whole.map(lambda own: "x" * (own % 3)),
    "categorical": lambda whole: whole.map("shop {}".format).astype("category"),
    "date": lambda whole: whole.map(lambda own: date(1990, 1, 1) + timedelta(own)),
    "midnight": lambda whole: EPOCH + pd.to_timedelta(whole, unit="D"),
    "moment": lambda whole: EPOCH + pd.to_timedelta(whole * 1250, unit="ms"),
    "zoned": lambda whole: (EPOCH + pd.to_timedelta(whole, unit="h")).dt.tz_localize("Asia/Kolkata"),
    "time": lambda whole: (EPOCH + pd.to_timedelta(whole, unit="m")).dt.time,
    "duration": lambda whole: pd.to_timedelta(whole * 1500 - 3000, unit="ms").astype("timedelta64[ms]"),
    "days": lambda whole: pd.to_timedelta(whole, unit="D").astype("timedelta64[s]"),
    "uuid": lambda whole: whole.map(lambda own: f"id-{UUID(int=own)}"),
    "list": lambda whole: whole.map(lambda own: [own, 1]),
    "nothing": lambda whole: whole.map(lambda _: None),
}
TYPED_ONLY = {
    "words": lambda whole: whole.map(lambda own: ["NA", "EU", "None", "null", " padded "][own % 5]),
    "codes": lambda whole: (whole + 101).astype(str),
    "bytes": lambda whole: whole.map(lambda own: b"b%d" % own),
}


@cache
def random_frame(seed):
    random, columns = np.random.default_rng(seed), {}
    for name, make in (KINDS | TYPED_ONLY).items():
        for distinct in (int(random.integers(2, 12)), int(random.integers(200, 600))):
            column = make(pd.Series(random.integers(0, distinct, ROWS)))
            columns[f"{name}_{distinct}"] = column.mask(random.random(ROWS) < random.choice([0, 0.2]))
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each seed's model has its frame as the reference, logged by a Monitor."""
    folder = tmp_path_factory.mktemp("ways")
    reference = f"reference = {{ start = {FIRST_DAY}, end = {FIRST_DAY + DAY} }}"
    server = Server(folder, "".join(f"[models.m{seed}]\n{reference}\n" for seed in SEEDS))
    with Monitor(data_dir=server.data_dir) as monitor:
        for seed in SEEDS:
            features = random_frame(seed)
            monitor.log_predictions(
                f"m{seed}", range(ROWS), score=0.5, features=features, timestamp=FIRST_DAY
            )
    with server:
        yield server


SHAPES = {
    "pandas": lambda frame: frame,
    "arrow": pa.Table.from_pandas,
    "polars": pl.from_pandas,
    "rows": lambda frame: frame.to_dict("records"),
}
WAYS = [*SHAPES, "parquet", "csv"]


@pytest.mark.parametrize(("way", "seed"), list(zip(WAYS, cycle(SEEDS))))
@pytest.mark.thinned(2)
def test_no_drift_between_the_ways_in(server, run, tmp_path, way, seed):
    frame, model, day = random_frame(seed), f"m{seed}", FIRST_DAY + (WAYS.index(way) + 1) * DAY
    ids = [f"{way}-{row}" for row in range(ROWS)]
    with Client(server.url) as client:
        if way in SHAPES:
            client.log_predictions(model, ids, score=0.5, features=SHAPES[way](frame), timestamp=day)
            assert client.flush()
        else:
            log, path = frame.assign(id=ids, score=0.5, timestamp=day), tmp_path / "log"
            getattr(log, f"to_{way}")(path, index=False)
            sent = run("send", path, "--model", model, "--feature", "*", "--url", server.url)
            assert sent.code == 0, sent.err
        before, after = (client.report(model, start=own, end=own + DAY).features for own in (FIRST_DAY, day))
    assert set(after) == set(frame)
    drifted = [
        name
        for name, found in after.items()
        if not (way == "csv" and name.startswith(tuple(TYPED_ONLY)))
        and (
            found["missing_rate"] != before[name]["missing_rate"]
            or (found["psi"].value is None) != name.startswith("nothing")
            or any((found[key].value or 0) > 1e-6 for key in found.keys() & {"psi", "ks", "unseen_rate"})
        )
    ]
    assert drifted == []
