import doctest

from scorewatch.sdk import client
from tests.sdk.helpers import TOKEN


def test_the_example_on_client_runs(real, monkeypatch):
    monkeypatch.setenv("SCOREWATCH_URL", real.url)
    monkeypatch.setenv("SCOREWATCH_TOKEN", TOKEN)
    result = doctest.testmod(client)
    assert result.attempted and not result.failed
