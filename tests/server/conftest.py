import pytest

from tests.support.servers import Server

CONFIG = """
[models.credit]
score_type = "raw"
threshold = 600
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One server with a token for a whole module. Tests keep apart by their model names."""
    with Server(tmp_path_factory.mktemp("server"), CONFIG, token="correct-horse") as running:
        yield running
        assert "Traceback" not in running.log
        assert "correct-horse" not in running.log
