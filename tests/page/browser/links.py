"""The server's answers to links, read with no browser."""

import re
from html import unescape

import pytest

from scorewatch.page import assets
from scorewatch.page.fleet import MODELS_A_PAGE


def test_the_page_is_no_part_of_the_api(sample):
    assert "/" not in sample[0].get("/openapi.json").json()["paths"]


def test_assets_are_kept_only_under_their_own_links(sample):
    server, _ = sample
    links = [unescape(link) for link in re.findall(r'"(\?asset=[^"]+)"', server.get("/").data.decode())]
    assert len(links) == len([*assets.PLOT_SCRIPTS, *assets.LIVE_SCRIPTS, "page.css"])
    for link in links:
        plain, packed = (
            server.request("GET", f"/{link}", headers={"Accept-Encoding": way})
            for way in ("identity", "gzip")
        )
        assert packed.headers["Content-Encoding"] == "gzip"
        assert plain.data == packed.data
        assert "immutable" in packed.headers["Cache-Control"]
    assert server.get("/", asset="live.js", v="older").headers["Cache-Control"] == "no-store"
    assert server.get("/", asset="missing.js").status == 404


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ({"model": "nobody"}, 404),
        ({"model": "pets", "segment": "no colon"}, 400),
        ({"model": "pets", "start": "2020-01-02", "end": "2020-01-01"}, 400),
        ({"model": "pets", "start": "2020-01-01", "window": "1d"}, 200),
        ({"model": "pets", "start": "2090-01-01"}, 200),
        ({"model": "pets", "window": "70000d"}, 200),
        ({"model": "pets", "segment": "no:such"}, 200),
        ({"model": "pets", "utm_source": "chat"}, 200),
        ({"model": "pets", "metric": "rmse"}, 400),
        ({"model": "pets", "metric": "recall:dog"}, 400),
        ({"model": "pets", "metric": "log_loss:猫"}, 400),
        ({"model": "pets", "metric": "log_loss", "page": "7"}, 200),
        ({"model": "pets", "metric": "recall_by_amount:猫"}, 400),
        ({"model": "prices", "metric": "mae_by_amount"}, 200),
        ({"model": "prices", "metric": "bias"}, 200),
        ({"model": "pets", "threshold": "high"}, 400),
        ({"model": "pets", "step": "often"}, 400),
        ({"model": "pets", "before": "2020-01-01"}, 400),
        ({"model": "pets", "before": "2020-01-01/2020-01-02"}, 200),
        ({"model": "pets", "start": "2021-01-01", "before": "2022-01-01/2022-01-02"}, 400),
        ({"model": "pets", "amp;alarm": "none such"}, 200),
        ({"model": "pets", "by": "colour"}, 400),
        ({"version": "v2"}, 400),
        ({"page": "-3"}, 200),
        ({"page": "9" * 5000}, 200),
    ],
)
def test_a_link_made_by_hand_gets_a_page(sample, query, status):
    reply = sample[0].get("/", **query)
    assert (reply.status, reply.headers["Content-Type"]) == (status, "text/html; charset=utf-8")


def test_a_long_list_has_pages(sample):
    server, _ = sample
    first, second = (
        re.findall(r'<tr id="model([^"]+)"', server.get("/", page=page).data.decode()) for page in "12"
    )
    assert len(first) == MODELS_A_PAGE
    assert len({*first, *second}) == len(first + second) == len(server.get("/v1/models").json())
