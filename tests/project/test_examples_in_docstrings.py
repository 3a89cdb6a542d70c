import doctest

import pytest

from scorewatch import monitor, results
from scorewatch.sdk import calls


@pytest.mark.parametrize("module", [calls, monitor, results])
def test_the_examples_run(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed
