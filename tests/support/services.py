"""For tests of what lies under a Monitor or a server: snapshots, the evaluator and scrapes."""

from scorewatch.analysis.reports.report import full_report
from scorewatch.config import load_config
from scorewatch.counts.scope import read_query
from scorewatch.intake.table import table_of
from scorewatch.service.base import Submission
from scorewatch.service.local import LocalService
from tests.support.clock import Clock


class DirectService(LocalService):
    """The service of one server, with a Monitor's calls for logging columns and for reports."""

    def __init__(self, config=None, data_dir=None, clock=None):
        super().__init__(load_config(config), data_dir, clock or Clock())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def log(self, model, kind, **columns):
        """Returns the refusals."""
        table = table_of(kind, {name: column for name, column in columns.items() if column is not None})
        (receipt,) = self.ingest([Submission(model, kind, table)])
        if isinstance(receipt, Exception):
            raise receipt
        return list(receipt.refusals.values())

    def log_predictions(self, model, ids, **columns):
        assert self.log(model, "predictions", id=ids, **columns) == []

    def log_labels(self, model, ids, labels, **columns):
        assert self.log(model, "labels", id=ids, label=labels, **columns) == []

    def report(self, model, **query):
        return full_report(self.snapshot(model), read_query(**query))


def service_with(clock=None, data_dir=None, limits=None, **settings):
    """A service with these settings for the model "m"."""
    return DirectService({"models": {"m": settings}, "limits": limits or {}}, data_dir, clock)
