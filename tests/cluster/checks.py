"""Sending to a running cluster, and comparing its answers with a single Monitor's."""

import json

from scorewatch.cluster.wire import FORMAT_VERSION, packed
from scorewatch.engine.records import ClientDrops
from tests.cluster.processes import SHARDS
from tests.cluster.traffic import differences


def assert_same_report(cluster, monitor, model, **query):
    """Once the workers have caught up."""
    found = ["no report was compared"]

    def is_same():
        asked = {name: value for name, value in query.items() if name != "segments"}
        for pair in query.get("segments", {}).items():
            asked["segment"] = ":".join(pair)
        reply = cluster.server.get(f"/v1/models/{model}/report", **asked)
        if reply.status == 200:
            report, expected = reply.json(), json.loads(json.dumps(monitor.report(model, **query).to_dict()))
            # This basis goes by the moment of asking.
            found[:] = differences(report.pop("corrected"), expected.pop("corrected"), 1e-2)
            found.extend(differences(report, expected, 1e-9))
        return not found

    def has_every_prediction():
        summaries = cluster.server.get("/v1/models").json()
        return (model, predictions) in [(one["model"], one["predictions"]) for one in summaries]

    # It costs less to ask for than a report.
    (predictions,) = (one.predictions for one in monitor.models() if one.model == model)
    try:
        cluster.wait_for(has_every_prediction, "every prediction", pause=0.2)
        cluster.wait_for(is_same, "the same report", pause=1)
    except AssertionError as error:
        raise AssertionError("\n".join([str(error), *found[:20]])) from None


def counts_of(cluster, model):
    reply = cluster.server.get(f"/v1/models/{model}/report")
    return reply.json()["counts"] if reply.status == 200 else {}


def post_all(cluster, model, batches):
    for kind, events in batches:
        reply = cluster.server.post(model, kind, events)
        assert reply.json() == {"accepted": len(events), "duplicates": None, "rejected": []}


def force_checkpoints(cluster, version=FORMAT_VERSION, records=4100):
    """A checkpoint is due after 4,096 records, however small, unless the worker is hurried."""
    value = bytearray(packed(ClientDrops("filler", "c", 1)))
    value[3] = version
    for shard in [*range(SHARDS)] * records:
        cluster.producer.produce(cluster.topics.shards, bytes(value), partition=shard)
    assert cluster.producer.flush(120) == 0
