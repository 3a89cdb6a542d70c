import pytest

from scorewatch import ConfigError, Monitor
from tests.support.clock import DAY, NEW_YEAR
from tests.support.monitors import monitor_with, reason_for


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"treshold": 0.5}, "unknown key 'treshold' in models.m: did you mean 'threshold'"),
        ({"alarms": {"floor": 1}}, "unknown key 'floor' in models.m.alarms"),
        ({"alarms": {"recall_floor": 70}}, "<= 1.*recall_floor"),
        ({"task": "clustering"}, "'clustering'.*task"),
        ({"horizon": "a week"}, "horizon is 'a week'.*7d"),
        ({"windows": ["1h", "1h"]}, "repeat"),
        ({"threshold": 50}, "threshold 50.*score_type"),
        ({"k": [0]}, ">= 1.*k"),
        ({"task": "binary", "classes": ["ok", "fraud"]}, "set positive"),
        ({"positive": "x", "classes": ["ok", "fraud"]}, "set positive"),
        ({"classes": ["a", "b", "c"], "missing_label": "d"}, "missing_label 'd' is not in classes"),
        ({"task": "binary", "missing_label": "ok"}, "missing_label 'ok'.*positive"),
        ({"task": "ranking", "missing_label": 0}, "no missing_label"),
        ({"reference": {"start": "2026-02-01", "end": "2026-01-01"}}, "reference ends before"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        monitor_with(**settings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toml_file(tmp_path, encoding):
    (path := tmp_path / "s.toml").write_text(
        '[models."欺诈"]\r\npositive = "是"\r\nthreshold = 0.2\r\n', encoding, newline=""
    )
    monitor = Monitor(path)
    monitor.log_prediction("欺诈", 1, score=0.3)
    monitor.log_label("欺诈", 1, "是")
    assert monitor.report("欺诈").confusion["tp"] == 1


def test_a_missing_or_broken_file(tmp_path):
    with pytest.raises(ConfigError, match="cannot read"):
        Monitor(tmp_path / "s.toml")
    (tmp_path / "s.toml").write_text("[models.m]\nhorizon = 7d")
    with pytest.raises(ConfigError, match="line 2"):
        Monitor(tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("output", "change"),
    [
        ({"score": 0.9}, {"positive": 0}),
        ({"score": 0.9}, {"score_type": "raw"}),
        ({"score": 0.9}, {"task": "multiclass"}),
        ({"score": 0.9}, {"missing_label": 1}),
        ({"predicted": "cat"}, {"missing_label": "dog"}),
        ({"ranking": ["a"]}, {"k": [3]}),
    ],
)
def test_a_change_of_meaning_is_refused_at_start_and_loses_nothing(tmp_path, output, change):
    with monitor_with(data_dir=tmp_path) as monitor:
        monitor.log_prediction("m", 1, **output)
    with pytest.raises(ConfigError, match=f"made with {next(iter(change))} .*Restore that setting"):
        monitor_with(data_dir=tmp_path, **change)
    with monitor_with(data_dir=tmp_path) as monitor:
        assert monitor.report("m").counts["predictions"] == 1


def test_a_new_threshold_is_for_later_predictions_and_a_new_missing_label_for_all(tmp_path):
    with monitor_with(data_dir=tmp_path) as monitor:
        monitor.log_predictions("m", ["before", "silent"], score=0.6, timestamp=NEW_YEAR - 10 * DAY)
    with monitor_with(data_dir=tmp_path, threshold=0.7, missing_label=0, positive=True) as monitor:
        monitor.log_prediction("m", "after", score=0.6)
        monitor.log_labels("m", ["before", "after"], 1)
        assert monitor.report("m").confusion == {"tn": 0, "fp": 1, "fn": 1, "tp": 1}


def test_the_way_out_that_a_refusal_names_works(tmp_path):
    old = NEW_YEAR - 500 * DAY
    with monitor_with(data_dir=tmp_path) as monitor:
        assert "score_type" in reason_for(monitor.log_prediction, "m", 1, score=700)
    with monitor_with(data_dir=tmp_path, score_type="raw") as monitor:
        monitor.log_prediction("m", 1, score=700)
        assert "retention" in reason_for(monitor.log_prediction, "m", 2, score=700, timestamp=old)
    with monitor_with(data_dir=tmp_path, score_type="raw", retention="600d") as monitor:
        monitor.log_prediction("m", 2, score=700, timestamp=old)
        assert monitor.report("m").counts["predictions"] == 2


def test_a_forgotten_configuration_discards_nothing_and_a_shorter_retention_warns(tmp_path, caplog):
    with monitor_with(data_dir=tmp_path, retention="900d") as monitor:
        monitor.log_prediction("m", 1, score=0.9)
    with pytest.raises(ConfigError, match="retention of model 'm' falls from 900d to 400d"):
        Monitor(data_dir=tmp_path)
    monitor_with(data_dir=tmp_path, retention=10 * DAY).close()
    assert "falls from 900d to 864000s" in caplog.text


def test_two_named_classes_need_positive_before_a_score_is_taken():
    monitor = monitor_with(classes=["fraud", "ok"])
    assert "set `positive`" in reason_for(monitor.log_prediction, "m", 1, score=0.9)
