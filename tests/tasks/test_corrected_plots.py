"""The plots that say "as expected once every outcome is known" are so."""

import numpy as np
import pytest

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.counts.scope import read_query, scope_of
from scorewatch.tasks.registry import task_of
from tests.support.clock import NEW_YEAR
from tests.support.services import service_with
from tests.tasks.test_conformance import TRAFFIC

COUNT, HOUR = 6_000, 3600


def plots_with_slow_mistakes(task):
    """Of the last six hours, with a mask of the right predictions and the outputs in those."""
    rng = np.random.default_rng(1)
    times = NEW_YEAR - 72 * HOUR * rng.random(COUNT)
    is_right = rng.random(COUNT) < np.where(times > NEW_YEAR - 18 * HOUR, 0.55, 0.9)
    outputs, labels = TRAFFIC[task](rng, is_right)
    known = times + rng.exponential(np.where(is_right, HOUR / 4, 4 * HOUR))
    ids, query = np.flatnonzero(known < NEW_YEAR), {"start": NEW_YEAR - 6 * HOUR}
    with service_with(task=task) as service:
        service.log_predictions("m", range(COUNT), **outputs, timestamp=times)
        service.log_labels("m", ids, labels[ids].tolist(), timestamp=known[ids])
        scope, report = scope_of(service.snapshot("m"), read_query(**query)), service.report("m", **query)
    own, chosen = task_of(scope.snapshot), times >= scope.start
    plots = own.panels(scope, report, answer_of(scope, own).totals).scores
    return plots, is_right[chosen], next(iter(outputs.values()))[chosen]


def test_a_multiclass_models_calibration_allows_for_slow_mistakes():
    plots, is_right, scores = plots_with_slow_mistakes("multiclass")
    counts, rates = np.transpose([(own.count, own.positive_rate) for own in plots.calibration])
    assert np.average(rates, weights=counts) == pytest.approx(is_right.mean(), abs=0.06)
    bars = np.sum([own.counts for own in plots.spread.groups], axis=0)
    assert bars == pytest.approx(np.histogram(scores.max(axis=1), plots.spread.edges)[0], abs=4)
    for curve in plots.curves.curves:
        assert np.diff([[0, *curve.tp], [0, *curve.fp]]).min() >= 0


def test_a_regressions_errors_add_up_to_its_predictions():
    plots, is_right, _ = plots_with_slow_mistakes("regression")
    assert np.sum([own.counts for own in plots.spread.groups]) == pytest.approx(len(is_right), rel=0.02)
    assert np.all(np.diff(plots.tolerance.shares) > 0)
