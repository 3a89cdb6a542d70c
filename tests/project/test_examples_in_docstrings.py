import doctest

import pytest

from scorewatch import monitor, results


@pytest.mark.parametrize("module", [monitor, results])
def test_the_examples_run(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed
