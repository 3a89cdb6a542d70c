"""The proxy variables. The only proxy here is the tests' own, on loopback."""

import base64
import os

import pytest

from scorewatch import ServerError
from scorewatch.sdk.proxies import proxy_for

# Only the proxy is told of this name, and it sends everything to the test's server.
FAR = "http://scorewatch.invalid"


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_events_and_reports_go_through_the_proxy(monkeypatch, connect, proxy, real, model):
    def forward_to_the_server(request, forward):
        request.path = request.path.removeprefix(FAR)
        return forward()

    proxy.rule = forward_to_the_server
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
    client = connect(FAR)
    client.log_prediction(model, 1, score=0.5)
    assert client.flush()
    assert client.report(model).counts["predictions"] == real.predictions(model) == 1
    assert (
        proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    )


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_dead_proxy_is_named_and_its_password_is_not(monkeypatch, connect, down, scheme):
    monkeypatch.setenv(f"{scheme}_proxy", down.url.replace("//", "//me:hunter2@"))
    with pytest.raises(ServerError, match=r"the proxy 127\.0\.0\.1.*NO_PROXY") as caught:
        connect(FAR.replace("http", scheme)).alarms()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "no_proxy", "expected"),
    [
        ("http://monitor.example:8790", "", "plain"),
        ("https://monitor.example", "other.example,10.0.0.0/8", "secure"),
        ("http://10.1.2.3", "192.168.0.0/16", "plain"),
        ("http://10.1.2.3", "a.example, 10.0.0.0/8", None),
        ("http://monitor.svc.example:8790", ".svc.example", None),
        ("http://monitor.example:8790", "monitor.example:8790", None),
        ("http://monitor.example", "*", None),
        ("http://127.0.0.1:8790", "", None),
        ("https://LOCALHOST", "", None),
        ("http://[::1]:8790", "", None),
    ],
)
def test_which_proxy_a_url_gets(monkeypatch, url, no_proxy, expected):
    monkeypatch.setenv("HTTP_PROXY", "plain:3128")
    monkeypatch.setenv("HTTPS_PROXY", "http://secure:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    proxy = proxy_for(url)
    assert (proxy and proxy.host) == expected
