"""What a scrape says."""

from prometheus_client import CollectorRegistry, generate_latest

from scorewatch.export.catalogue import CATALOGUE
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import samples_of, values_of


def test_counters_start_at_0_and_never_fall(tmp_path):
    def outcomes(series):
        return {labels["outcome"]: value for name, labels, value in scrape(monitor) if name == series}

    zeros, clock = dict.fromkeys(("tp", "fp", "fn", "tn"), 0), Clock()
    with monitor_with(clock, tmp_path, missing_label=0, retention="10d") as monitor:
        monitor.log_predictions("m", [1, 2], score=0.9)
        assert outcomes("scorewatch_outcomes_total") == outcomes("scorewatch_outcomes_revised_total") == zeros
        monitor.log_label("m", 1, 1)
        monitor.log_label("m", 1, 0)
    # Neither a restart, nor a defaulted label, nor the end of the retention moves them.
    clock.now += 11 * DAY
    with monitor_with(clock, tmp_path, missing_label=0, retention="10d") as monitor:
        assert monitor.report("m").counts["predictions"] == 0
        assert outcomes("scorewatch_outcomes_total") == zeros | {"tp": 1, "fp": 1}
        assert outcomes("scorewatch_outcomes_revised_total") == zeros | {"tp": 1}


def test_each_window_and_basis_has_its_own_predictions():
    with monitor_with(clock := Clock(), windows=["60m", "2d"], horizon="1d") as monitor:
        for days_ago, caught in [(2.5, 1), (1.5, 0), (0, 1), (0, 1)]:
            id = f"{days_ago}-{monitor.report('m').counts['predictions']}"
            monitor.log_prediction("m", id, predicted=caught, timestamp=clock.now - days_ago * DAY)
            monitor.log_label("m", id, 1)
        recall = {
            (labels["window"], labels["basis"]): value
            for name, labels, value in scrape(monitor)
            if name == "scorewatch_recall" and labels["basis"] in ("observed", "settled")
        }
    assert recall == {("60m", "observed"): 1, ("2d", "observed"): 2 / 3, ("2d", "settled"): 0.5}


def test_models_take_turns_when_a_scrape_cannot_compute_them_all(monkeypatch):
    def by_model(series):
        return {
            labels["model"]: value
            for name, labels, value in samples
            if name == f"scorewatch_{series}"
            and (labels.get("window", "1h"), labels.get("basis", "observed")) == ("1h", "observed")
        }

    def scraped_later():
        clock.now += 15
        return samples_of(generate_latest(registry).decode())

    def log(models, id, predicted):
        for model in models:
            monitor.log_prediction(model, id, predicted=predicted)
            monitor.log_label(model, id, 1)

    monkeypatch.setattr("scorewatch.service.rounds.ROUND_SECONDS", 0)
    with monitor_with(clock := Clock()) as monitor:
        registry = CollectorRegistry()
        registry.register(monitor.collector())
        log("abm", "caught", 1)
        samples = scraped_later()
        assert by_model("recall") == {"a": 1, "b": 1, "m": 1}

        log("abmz", "missed", 0)
        samples = scraped_later()
        assert by_model("recall") == {"a": 0.5, "b": 1, "m": 1, "z": 0}
        assert by_model("metrics_age_seconds") == {"a": 0, "b": 15, "m": 15, "z": 0}
        assert by_model("predictions_total") == {"a": 2, "b": 2, "m": 2, "z": 1}
        assert by_model("alarm").keys() == set("abmz")

        scraped_later()
        samples = scraped_later()
        assert by_model("recall") == {"a": 0.5, "b": 0.5, "m": 0.5, "z": 0}
        assert by_model("metrics_age_seconds") == {"a": 30, "b": 15, "m": 0, "z": 30}
        assert len({(name, str(labels)) for name, labels, _ in samples}) == len(samples)

        monkeypatch.undo()
        samples = scraped_later()
        assert by_model("metrics_age_seconds") == dict.fromkeys("abmz", 0)


def test_every_sample_is_in_the_catalogue_once():
    with monitor_with() as monitor:
        for model, output, label in [
            ("m", {"score": 0.7}, 1),
            ("c", {"scores": {"a": 1}}, "a"),
            ("r", {"ranking": [1]}, [1]),
        ]:
            monitor.log_prediction(model, 1, **output, segments={"country": "DE"})
            monitor.log_label(model, 1, label)
        samples = scrape(monitor)
    for name, labels, _ in samples:
        series = CATALOGUE.get(name) or CATALOGUE[name.rpartition("_")[0]]
        assert set(labels) - {"le"} <= set(series.labels), name
    assert len({(name, *sorted(labels.items())) for name, labels, _ in samples}) == len(samples)
    assert values_of(samples, "scorewatch_ndcg", model="r", k="5", window="1h", basis="observed") == [1]
    assert values_of(
        samples, "scorewatch_top_k_accuracy", model="c", k="1", window="1h", basis="observed"
    ) == [1]
