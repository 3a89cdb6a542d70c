"""Acknowledging and accepting one alarm, by its id."""

import pytest

from scorewatch import InvalidQuery, Monitor
from tests.support.clock import HOUR, Clock


@pytest.fixture
def monitor():
    """Two features of one version have drifted."""
    clock = Clock()
    with Monitor(clock=clock) as own:
        for hour in range(40):
            clock.now += HOUR
            values = [number % 100 + 500 * (hour >= 34) for number in range(1000)]
            ids = [f"{hour}-{number}" for number in range(1000)]
            own.log_predictions("m", ids, score=0.3, features={"age": values, "income": values})
        yield own


def test_an_id_names_one_of_several_alarms_of_one_version_and_kind(monitor):
    first, second = monitor.alarms("m")
    assert (first.version, first.kind) == (second.version, second.kind)
    assert [own.id for own in monitor.acknowledge("m", id=second.id)] == [second.id]
    assert [own.acknowledged for own in monitor.alarms("m")] == [False, True]
    assert [own.id for own in monitor.accept_alarms("m", id=first.id)] == [first.id]
    assert [own.id for own in monitor.alarms("m")] == [second.id]

    for action in (monitor.acknowledge, monitor.accept_alarms):
        with pytest.raises(InvalidQuery, match="has no firing alarm"):
            action("m", id=first.id)
    with pytest.raises(InvalidQuery, match="leave id out"):
        monitor.accept_alarms("m", id=second.id, version="default", retire=True)
    assert [own.id for own in monitor.alarms("m")] == [second.id]
