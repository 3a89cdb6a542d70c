"""Seeded property tests: whatever comes, the answer is never a crash or a 500."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from scorewatch import InvalidEvent
from scorewatch.analysis.reports.report import full_report
from scorewatch.config import load_config
from scorewatch.counts.scope import Query
from scorewatch.events import FIELDS
from scorewatch.intake.bodies import decode_events
from scorewatch.intake.table import table_of
from scorewatch.service.base import Submission
from scorewatch.service.local import LocalService
from tests.support.clock import NEW_YEAR, Clock

SCALARS = st.one_of(
    st.sampled_from(
        [None, True, 0, 1, 2, 0.5, 0.9, "a", "b", "", "1", "\ud800", NEW_YEAR, 10**400, -(2**63)]
    ),
    st.floats(),
    st.text(max_size=4),
)
KEYS = st.sampled_from(["a", "b", "1", "1.0", "", "__other__", "\ud800"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
IDS = st.integers(0, 3)
PLAUSIBLE = st.one_of(
    st.sampled_from([0, 1, 0.3, "a", ["a", "b"], {"a": 0.7, "b": 0.3}, [0.5, 0.5], None]), VALUES
)


@st.composite
def requests(draw):
    kind = draw(st.sampled_from(list(FIELDS)))
    names = [name for name in FIELDS[kind] if name != "id"]
    if draw(st.booleans()):
        row = st.tuples(IDS | VALUES, st.dictionaries(st.sampled_from(names), PLAUSIBLE, max_size=3))
        document = [{"id": id, **fields} for id, fields in draw(st.lists(row, max_size=4))]
    else:
        column = st.lists(PLAUSIBLE, min_size=2, max_size=2) | PLAUSIBLE
        columns = draw(st.dictionaries(st.sampled_from([*names, "classes"]), column, max_size=3))
        document = {"columns": {"id": draw(st.lists(IDS | SCALARS, min_size=2, max_size=2)), **columns}}
    body = json.dumps(document).encode()
    if draw(st.integers(0, 9)) == 0:
        cut = draw(st.integers(0, len(body)))
        body = body[:cut] + draw(st.binary(max_size=3)) + body[cut + 1 :]
    return kind, body


MODELS = [
    {},
    {"positive": "a"},
    {"task": "multiclass", "score_type": "raw"},
    {"task": "ranking"},
    {"missing_label": "a"},
]


@pytest.mark.parametrize("examples", [120, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_body_is_stored_or_refused_and_leaves_a_sound_report(examples):
    @seed(1)
    @settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(MODELS), st.lists(requests(), min_size=1, max_size=4))
    def check(model, posts):
        post_and_report(model, posts)

    check()


def post_and_report(model, posts):
    service = LocalService(load_config({"models": {"m": model}}), None, Clock())
    stored = 0
    for kind, body in posts:
        try:
            table = table_of(kind, decode_events(body))
            (receipt,) = service.ingest([Submission("m", kind, table)])
            if isinstance(receipt, Exception):
                raise receipt
        except InvalidEvent as error:
            assert str(error).encode()
            continue
        assert len(receipt.duplicates) == table.length
        assert all(rejection["reason"].encode() for rejection in receipt.rejected)
        if kind == "predictions":
            stored += table.length - len(receipt.rejected) - receipt.duplicates.sum()
    report = full_report(service.snapshot("m"), Query())
    assert report.counts["predictions"] == stored
    assert all(metric.value is None or metric.value == metric.value for metric in report.metrics.values())
    assert list(service.scrapes.collector().collect())


@pytest.mark.parametrize(
    "examples", [pytest.param(6, marks=pytest.mark.ci), pytest.param(25, marks=pytest.mark.slow)]
)
def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(server, tmp_path, examples):
    # Models with data, so that the reading routes have more to do than say 404.
    for model, output, label in [
        ("0", {"score": 0.7}, 1),
        ("1", {"scores": {"a": 1}}, "a"),
        ("2", {"ranking": [1]}, [1]),
    ]:
        server.post(model, "predictions", {"id": 1, **output, "segments": {"a": "b"}})
        server.post(model, "labels", {"id": 1, "label": label})
    (tmp_path / "schemathesis.toml").write_text(
        '[[operations]]\ninclude-method = "GET"\nparameters = { "path.model" = "0" }\n'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_schema_conformance,ignored_auth"
    result = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
            "--header",
            f"Authorization: Bearer {server.token}",
            "--checks",
            checks,
            "--seed",
            "1",
            "--max-examples",
            str(examples),
            "--phases",
            "fuzzing",
            "--generation-database",
            "none",
            "--no-color",
            "--suppress-health-check",
            "all",
            "--request-timeout",
            "120",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=280,
    )
    print(result.stdout)
    assert result.returncode == 0
