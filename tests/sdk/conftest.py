import uuid

import pytest

from scorewatch import Client
from tests.sdk.helpers import TOKEN
from tests.sdk.proxy import Proxy
from tests.support.servers import Server, values_of


class RealServer(Server):
    """Read over plain HTTP, so that the client under test is not its own witness."""

    def predictions(self, model):
        return self.report(model)["counts"]["predictions"]

    def drops(self, model):
        return sum(values_of(self.scrape(), "scorewatch_client_dropped_events_total", model=model))


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    with RealServer(tmp_path_factory.mktemp("sdk-server"), token=TOKEN) as server:
        yield server


@pytest.fixture
def model(real):
    name = f"m{uuid.uuid4().hex[:12]}"
    yield name
    # It keeps the scrapes of later tests short.
    real.request("DELETE", f"/v1/models/{name}")


@pytest.fixture
def down(real):
    """A proxy that refuses connections until its `listen` is called."""
    proxy = Proxy(real.url)
    yield proxy
    proxy.close()


@pytest.fixture
def proxy(real):
    proxy = Proxy(real.url).listen()
    yield proxy
    proxy.close()


@pytest.fixture
def connect(proxy):
    """Makes clients that send only a full or flushed batch, so that a test decides what goes together."""
    clients = []

    def connect(url=proxy.url, **settings):
        clients.append(Client(url, **{"token": TOKEN, "flush_interval": 3600, **settings}))
        return clients[-1]

    yield connect
    for client in clients:
        client.close(timeout=0)


@pytest.fixture
def client(connect):
    return connect()
