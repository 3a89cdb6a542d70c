"""The pytest plugin behind the mark `thinned`."""

from collections import Counter

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        if thinned := item.get_closest_marker("thinned"):
            if seen[item.function] % thinned.args[0]:
                item.add_marker(pytest.mark.ci)
            seen[item.function] += 1
