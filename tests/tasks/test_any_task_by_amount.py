"""Every task gets its metrics by amount, and their series, with no code of its own."""

import numpy as np
import pytest

from scorewatch.tasks.registry import TASKS
from tests.support.monitors import monitor_with, scrape, values
from tests.support.servers import values_of
from tests.tasks.test_conformance import TRAFFIC

COUNT = 300


@pytest.mark.parametrize("task", TASKS)
def test_an_amount_counts_as_so_many_copies_also_after_a_restart(task, tmp_path):
    rng = np.random.default_rng(0)
    amounts, is_right = rng.integers(0, 6, COUNT), rng.random(COUNT) < 0.7
    outputs, labels = TRAFFIC[task](rng, is_right)

    def log(monitor, rows, **more):
        chosen = {
            name: own if name == "classes" else [own[at] for at in rows] for name, own in outputs.items()
        }
        monitor.log_predictions("m", range(len(rows)), segments={"shop": "a"}, **chosen, **more)
        monitor.log_labels("m", range(len(rows)), [labels[at] for at in rows])

    with monitor_with(task=task) as monitor:
        log(monitor, np.arange(COUNT).repeat(amounts))
        copies = values(monitor.report("m").metrics)
        assert not [name for name, *_ in scrape(monitor) if "amount" in name]
    with monitor_with(data_dir=tmp_path, task=task) as monitor:
        log(monitor, range(COUNT), amount=amounts / 10)
    with monitor_with(data_dir=tmp_path, task=task) as monitor:
        found, samples = values(monitor.report("m").by_amount), scrape(monitor)
    assert found == {
        key: pytest.approx(own, rel=0.05 if "_p" in key[-4:] else 1e-5) for key, own in copies.items()
    }
    main = next(spec.name for spec in TASKS[task].metrics if spec.by_segment)
    expected = [own for key, own in found.items() if key.partition("@")[0] == main]
    for series in (f"scorewatch_amount_{main}", f"scorewatch_amount_segment_{main}"):
        for basis in ("corrected", "observed"):
            assert sorted(values_of(samples, series, window="24h", basis=basis)) == pytest.approx(
                sorted(expected)
            )
