"""A multilabel model: its metrics against scikit-learn's, and what it takes and refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics as sk

from scorewatch import ConfigError, InvalidEvent, Monitor
from tests.cluster.in_memory import MemoryCluster
from tests.cluster.in_memory import report_of as merged_report
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, reason_for, report_of, scrape, values
from tests.support.servers import values_of

TAGS = ["hate", "spam", "gore", "scam", "nude"]


def traffic(rng, count):
    true = rng.random((count, len(TAGS))) < rng.uniform(0.05, 0.5, (count, 1))
    return true, 1 / (1 + np.exp(-rng.normal(3 * true - 1.5, 1.3)))


def lists(true):
    return [[TAGS[place] for place in np.flatnonzero(row)] for row in true]


def expected(true, scores, flagged, weights=None):
    found = {
        "accuracy": sk.accuracy_score(true, flagged, sample_weight=weights),
        "hamming_loss": sk.hamming_loss(true, flagged, sample_weight=weights),
        "roc_auc": sk.roc_auc_score(true, scores, sample_weight=weights),
    }
    for average, ending in (("macro", ""), ("micro", "_micro")):
        own = sk.precision_recall_fscore_support(true, flagged, average=average, sample_weight=weights)
        found |= {
            name + ending: value for name, value in zip(("precision", "recall", "f1"), own, strict=False)
        }
    return found


def assert_equal(metrics, wanted):
    assert metrics.keys() == wanted.keys()
    for key, metric in metrics.items():
        assert metric.value == pytest.approx(wanted[key], abs=1e-4 if key == "roc_auc" else 1e-9), key


@pytest.mark.parametrize("seed", range(3))
def test_every_metric_is_scikit_learns_after_random_corrections(seed, tmp_path):
    """The labels of a third come first. Some predictions leave tags out, and the first lack the last tag."""
    rng, count = np.random.default_rng(seed), 900
    (true, scores), ids, amounts = traffic(rng, count), np.arange(count), rng.lognormal(3, 1, count)
    is_given = (rng.random(scores.shape) < 0.9) | (ids >= 600)[:, None]
    is_given[:100, -1] = is_given[200:205] = False
    shop = rng.choice(["a", "b"], count)
    settings = {"threshold": 0.4, "tag_thresholds": {"spam": 0.7}}
    with monitor_with(data_dir=tmp_path, **settings) as monitor:
        monitor.log_labels("m", ids[::3], lists(true[::3]))
        tags = [
            {TAGS[at]: scores[own, at] for at in rng.permutation(5) if is_given[own, at]}
            for own in range(600)
        ]
        monitor.log_predictions(
            "m", ids[:600], tags=tags, segments={"shop": shop[:600]}, amount=amounts[:600]
        )
        rest = {"segments": {"shop": shop[600:]}, "amount": amounts[600:]}
        monitor.log_predictions("m", ids[600:], tags=scores[600:, ::-1], classes=TAGS[::-1], **rest)
        monitor.log_labels("m", ids, lists(true))
        for _ in range(4):
            own = rng.choice(count, 150, replace=False)
            true[own] = traffic(rng, len(own))[0] & (rng.random((len(own), 1)) < 0.7)
            monitor.log_labels("m", own, lists(true[own]))
    with monitor_with(data_dir=tmp_path, **settings) as monitor:
        report = monitor.report("m", by="shop")
    scores = scores * is_given
    flagged = scores >= [0.4, 0.7, 0.4, 0.4, 0.4]
    assert (report.task, report.counts["labelled"]) == ("multilabel", count)
    assert_equal(report.metrics, expected(true, scores, flagged))
    assert values(report.by_amount) == pytest.approx(expected(true, scores, flagged, amounts), abs=1e-3)
    assert_equal(report.groups["a"].metrics, expected(*(own[shop == "a"] for own in (true, scores, flagged))))
    for place, cells in enumerate(sk.multilabel_confusion_matrix(true, flagged)):
        assert list(report.confusion[TAGS[place]].values()) == cells.ravel().tolist()
        (tn, fp), (fn, tp) = cells
        wanted = {"precision": tp / (tp + fp), "recall": tp / (tp + fn), "specificity": tn / (tn + fp)}
        wanted |= {"f1": sk.f1_score(true[:, place], flagged[:, place]), "support": tp + fn}
        wanted["roc_auc"] = sk.roc_auc_score(true[:, place], scores[:, place])
        assert_equal(report.classes[TAGS[place]], wanted)


def test_an_empty_list_is_a_label_even_before_its_prediction():
    monitor = monitor_with()
    monitor.log_label("m", "early", [])
    monitor.log_label("m", "single", ["spam"])
    for id in ("early", "single", "late", "never"):
        monitor.log_prediction("m", id, tags={"spam": 0.9, "hate": 0.1})
    monitor.log_prediction("m", "quiet", tags={})
    monitor.log_labels("m", ["late", "quiet"], [[], []])
    report = monitor.report("m")
    assert (report.counts["labelled"], report.counts["pending"]) == (4, 1)
    assert report.confusion["spam"] == {"tn": 1, "fp": 2, "fn": 0, "tp": 1}
    assert report.metrics["hamming_loss"].value == 2 / 8
    assert report.classes["hate"]["recall"].value is None


def test_the_same_labels_serve_a_ranking():
    monitor = Monitor()
    for model, output in (("tagger", {"tags": {"a": 0.9}}), ("ranker", {"ranking": ["a", "b"]})):
        monitor.log_label(model, 1, ["a"])
        monitor.log_prediction(model, 1, **output)
    assert monitor.report("tagger").metrics["f1_micro"].value == 1
    assert monitor.report("ranker").metrics["mrr"].value == 1
    assert "multilabel model" in reason_for(monitor.log_prediction, "tagger", 2, ranking=["a"])
    assert "ranking model" in reason_for(monitor.log_prediction, "ranker", 2, tags={"a": 0.9})


def test_frames_sets_and_mappings_are_read():
    scores = pd.DataFrame({"hate": [0.9, 0.2, 0.6], 7: [0.1, 0.8, 0.3]})
    for labels in (
        [{"hate"}, (7.0, "hate", 7), np.array([])],
        pd.DataFrame({"hate": [True, True, False], "7": [0, 1, 0]}).to_dict("records"),
    ):
        assert report_of(labels, tags=scores).confusion == {
            "7": {"tn": 2, "fp": 0, "fn": 0, "tp": 1},
            "hate": {"tn": 0, "fp": 1, "fn": 1, "tp": 1},
        }


TABLES = {
    "matrix": lambda true: (true.astype(int), np.array(TAGS)),
    "rows": lambda true: (true.astype(float).tolist(), TAGS),
    "sparse": lambda true: (sparse.csr_matrix(true), TAGS),
    "frame": lambda true: (pd.DataFrame(true, columns=TAGS).astype("Int8"), None),
    "unnamed frame": lambda true: (pd.DataFrame(true), TAGS),
    "frame in another order": lambda true: (pl.DataFrame(true, TAGS).select(TAGS[::-1]), TAGS),
}


@pytest.mark.parametrize("table", TABLES)
def test_true_tags_as_a_table_of_zeros_and_ones(table):
    (true, scores), monitor = traffic(np.random.default_rng(0), 1100), monitor_with()
    labels, classes = TABLES[table](true)
    monitor.log_predictions("m", range(1100), tags=scores, classes=TAGS)
    monitor.log_labels("m", range(1100), labels, classes=classes)
    cells = sk.multilabel_confusion_matrix(true, scores >= 0.5).reshape(-1, 4).tolist()
    found = monitor.report("m").confusion
    assert [[found[tag][cell] for cell in ("tn", "fp", "fn", "tp")] for tag in TAGS] == cells


def test_a_bad_cell_in_a_table_of_true_tags_costs_only_its_row():
    monitor, labels = monitor_with(), pd.DataFrame(np.eye(5), columns=TAGS).astype("Int8")
    labels.iloc[1, 0], labels.iloc[2, 0] = 2, None
    monitor.log_predictions("m", range(5), tags=np.eye(5), classes=TAGS)
    with pytest.raises(InvalidEvent, match="label has 2 for 'hate'") as refused:
        monitor.log_labels("m", range(5), labels)
    assert [own["index"] for own in refused.value.rejected] == [1, 2]
    assert monitor.report("m").counts["labelled"] == 3
    with pytest.raises(InvalidEvent, match="labels has 5 columns"):
        monitor.log_labels("m", range(5), np.eye(5), classes=TAGS[:2])


@pytest.mark.parametrize("label", ["0", 1, [0, 1, 0], np.zeros(3), {"0": 0.5}])
def test_a_label_that_could_be_misread_is_refused(label):
    monitor = monitor_with()
    monitor.log_predictions("m", [1], tags=[[0.9, 0.2, 0.1]], classes=range(3))
    assert "list of its true tags" in reason_for(monitor.log_label, "m", 1, label)


def test_bad_predictions_are_refused_with_the_way_out():
    def reason(settings, **outputs):
        return reason_for(monitor_with(**settings).log_prediction, "m", 1, **outputs)

    assert "score_type" in reason({}, tags={"a": 3.0})
    assert "tags is ['a']" in reason({}, tags=["a"])
    assert "leave out `predicted`" in reason({}, tags={"a": 0.1}, predicted="a")
    assert "`threshold`" in reason({"score_type": "raw"}, tags={"a": 3.0})
    assert 'task = "multilabel"' in reason({"classes": TAGS}, tags={"hate": 0.5})
    assert "'b' is not in" in reason({"classes": TAGS, "task": "multilabel"}, tags={"b": 0.5})
    for settings in ({"tag_thresholds": {"a": 2}}, {"task": "binary", "missing_label": []}):
        with pytest.raises(ConfigError):
            monitor_with(**settings)


def test_a_retry_is_a_duplicate_in_any_order_of_tags():
    monitor = monitor_with()
    monitor.log_prediction("m", 1, tags={"a": 0.9, "b": 0.2})
    monitor.log_prediction("m", 1, tags={"b": 0.2, "a": 0.9})
    assert monitor.report("m").counts["predictions"] == 1
    assert "another prediction" in reason_for(monitor.log_prediction, "m", 1, tags={"a": 0.9, "b": 0.3})


def test_mistaken_names_leave_the_metrics_undefined():
    true, scores = traffic(np.random.default_rng(0), 100)
    numbered = report_of([np.flatnonzero(row).tolist() for row in true], tags=scores, classes=TAGS)
    assert set(values(numbered.metrics).values()) == {None}
    assert [own["code"] for own in numbered.warnings] == ["mixed_codes"]
    by_tag = report_of(lists(true), {"threshold": {"spam": 0.9}}, tags=scores, classes=TAGS)
    assert [key for key, own in by_tag.metrics.items() if own.value is not None] == ["roc_auc"]
    assert "tag_thresholds" in by_tag.warnings[0]["message"]
    unscored = report_of([["hate", "Spam"]], tags=scores[:1], classes=TAGS)
    assert any("never given a score" in note and "'Spam'" in note for note in unscored.notes)


def test_silence_is_no_tag_past_the_horizon():
    (true, scores), clock = traffic(np.random.default_rng(0), 80), Clock()
    monitor, some = monitor_with(clock, missing_label=[], horizon="1d"), np.flatnonzero(true.any(axis=1))
    monitor.log_predictions("m", range(80), tags=scores, classes=TAGS)
    monitor.log_labels("m", some, lists(true[some]))
    wanted, early = expected(true, scores, scores >= 0.5), values(monitor.report("m").observed)
    assert {key: own for key, own in early.items() if own is not None} == pytest.approx(
        {key: wanted[key] for key in ("recall", "recall_micro")}
    )
    clock.now += 2 * DAY
    assert_equal(monitor.report("m").metrics, wanted)


def test_deleting_a_version_frees_only_its_own_tags():
    monitor = monitor_with()
    monitor.log_prediction("m", 1, tags={"typo": 0.9}, version="bad")
    monitor.log_predictions("m", [2, 3], tags=[{"a": 0.9}, {"b": 0.1}], version="good")
    monitor.log_label("m", 2, ["a", "c"])
    monitor.delete_events("m", version="bad")
    monitor.log_prediction("m", 4, tags={"d": 0.9}, version="good")
    monitor.log_labels("m", [3, 4], [["b"], []])
    cells = {
        tag: [key for key in ("tp", "fp", "fn") if own[key]]
        for tag, own in monitor.report("m").confusion.items()
    }
    assert cells == {"a": ["tp"], "b": ["fn"], "c": ["fn"], "d": ["fp"]}


def test_shards_that_met_the_tags_in_other_orders_give_one_servers_report():
    """Only flagged spam is labelled in full, so the report is a corrected one."""
    rng, clock, count = np.random.default_rng(0), Clock(), 3000
    (true, scores), config = traffic(rng, count), {"models": {"m": {"task": "multilabel", "horizon": "1h"}}}
    tags = [{TAGS[at]: row[at] for at in rng.permutation(len(TAGS))} for row in scores.tolist()]
    chosen = np.flatnonzero((rng.random(count) < 0.3) | (scores.argmax(axis=1) == 1))
    cluster, monitor = MemoryCluster(config, clock, 3), Monitor(config, clock=clock)
    cluster.send("m", "labels", {"id": chosen, "label": lists(true[chosen])})
    cluster.send("m", "predictions", {"id": range(count), "tags": tags})
    monitor.log_predictions("m", range(count), tags=tags)
    monitor.log_labels("m", chosen, lists(true[chosen]))
    clock.now += 2 * 3600
    cluster.work()
    merged, alone = merged_report(cluster.snapshot("m")), monitor.report("m")
    assert merged["confusion"] == alone.confusion and alone.metrics != alone.observed
    assert {key: own["value"] for key, own in merged["metrics"].items()} == pytest.approx(
        values(alone.metrics), abs=0.003
    )
    exported = values_of(scrape(monitor), "scorewatch_class_recall", window="24h", basis="corrected")
    assert sorted(exported) == sorted(own["recall"].value for own in alone.classes.values())


def test_kept_rows_have_the_sets(tmp_path):
    with monitor_with(keep_rows="30d") as monitor:
        monitor.log_label("m", "both", ["b"])
        scores = [[0.9, 0.1], [0.2, 0.1], [0.9, 0.8], [0.9, 0.1], [0.1, 0.1], [0.1, 0.1]]
        ids = ["both", "missed", "extra", "right", "clean", "waiting"]
        monitor.log_predictions("m", ids, tags=scores, classes=["a", "b"], version="v1")
        monitor.log_predictions("m", ids, tags={"a": 0.9}, version="v2")
        monitor.log_labels("m", ids[1:5], [["b", "a"], ["a"], ["b"], []])
        monitor.log_label("m", "right", ["a"])
        found = {
            outcome: sorted(row["id"] for row in monitor.rows("m", outcome=outcome, version="v1"))
            for outcome in ("fn", "fp", "correct", "unlabelled")
        }
        assert found == {
            "fn": ["both", "missed"],
            "fp": ["both", "extra"],
            "correct": ["clean", "right"],
            "unlabelled": ["waiting"],
        }
        row = monitor.rows("m", outcome="fn", version="v1")[1]
        assert (row["tags"], row["predicted"], row["label"]) == ({"a": 0.2, "b": 0.1}, [], ["a", "b"])
        assert monitor.compare("m", "v1", "v2").values["accuracy"] == (0.4, 0.4)
        monitor.export("m", tmp_path / "rows.csv", outcome="correct", version="v1")
    assert sorted(pd.read_csv(tmp_path / "rows.csv")["label"]) == ['["a"]', "[]"]
