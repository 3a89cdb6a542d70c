"""Corrected metrics and alarms beside their baselines, on real and seeded streams through a real Monitor."""

import logging
import math
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.early_warning import (
    car_loan,
    label_alarms,
    label_shapes,
    late_labels,
    prompt_labels,
    random_streams,
    real_alarms,
    real_streams,
    sampled_labels,
    task_streams,
)
from benchmarks.early_warning.late_labels import MAIN, POSITIVES_ONLY, SCENARIOS, SLOW_POSITIVES
from scorewatch.events import iso

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
_LATE_RUNS = {MAIN: 10, POSITIVES_ONLY: 4, SLOW_POSITIVES: 4}
_OTHER_LATE_RUNS, _PROMPT_RUNS, _DEPLOY_RUNS, _SEGMENT_RUNS = 2, 60, 20, 10
_STEADY_RUNS, _STEADY_POSITIVES = 4, 250_000
_WANDERING_RUNS, _SAMPLED_RUNS, _SHAPE_RUNS = 10, 2, 2
_RANDOM_RUNS, _FIRST_WEEKS = 200, 21


def _quiet():
    """A monitor logs every alarm, which would bury the tables."""
    logging.getLogger("scorewatch").setLevel(logging.ERROR)


def main(scale=1, workers=2, parts=None):
    """Prints Markdown tables. `scale` multiplies the number of seeded runs."""
    _quiet()
    with ProcessPoolExecutor(workers, get_context("spawn"), _quiet) as pool:

        def runs(function, count, *before, after=()):
            return [pool.submit(function, *before, seed, *after) for seed in range(math.ceil(count * scale))]

        # All are started before any is printed, so that no worker idles.
        printers = [PARTS[part](pool, runs) for part in parts or PARTS]
        for print_tables in printers:
            print_tables()


def _real(pool, runs):
    if not (DATA / "late_labels").exists():
        return lambda: print("\nThe real streams were not replayed: they are not in ../shared/data.")
    found = {name: pool.submit(real_streams.run_public, DATA, name) for name in real_streams.STREAMS}
    return lambda: _print_real({name: future.result() for name, future in found.items()})


def _tasks(pool, runs):
    if not (DATA / "late_labels").exists():
        return lambda: print(
            "\nThe streams of other tasks were not replayed: they are not in ../shared/data."
        )
    found = {name: pool.submit(task_streams.run, DATA, name) for name in task_streams.STREAMS}
    return lambda: _print_tasks({name: future.result() for name, future in found.items()})


def _real_alarms(pool, runs):
    if not (DATA / "late_labels").exists():
        return lambda: print("\nThe real streams' alarms were not judged: they are not in ../shared/data.")
    found = {name: pool.submit(real_alarms.run, DATA, name) for name in real_alarms.STREAMS}
    return lambda: _print_real_alarms({name: future.result() for name, future in found.items()})


def _label_alarms(pool, runs):
    found = {name: runs(label_alarms.run, _SHAPE_RUNS, name) for name in label_alarms.CASES}
    return lambda: _print_label_alarms({name: _results(futures) for name, futures in found.items()})


def _shapes(pool, runs):
    found = {name: runs(label_shapes.run, _SHAPE_RUNS, name) for name in label_shapes.SHAPES}
    return lambda: _print_shapes({name: _results(futures) for name, futures in found.items()})


def _random(pool, runs):
    found = runs(random_streams.run, _RANDOM_RUNS)
    return lambda: _print_random(_results(found))


def _wandering(pool, runs):
    found = runs(real_streams.run_wandering, _WANDERING_RUNS)
    return lambda: _print_wandering(_results(found))


def _late(pool, runs):
    found = {name: runs(late_labels.run, _LATE_RUNS.get(name, _OTHER_LATE_RUNS), name) for name in SCENARIOS}
    return lambda: _print_late({name: _results(futures) for name, futures in found.items()})


def _prompt(pool, runs):
    steady = runs(prompt_labels.false_alarms, _STEADY_RUNS, after=[_STEADY_POSITIVES])
    delays = runs(prompt_labels.delay_to_alarm, _PROMPT_RUNS)
    return lambda: _print_prompt(_results(delays), _results(steady))


def _places(pool, runs):
    deploys, segments = (
        runs(prompt_labels.bad_deploy, _DEPLOY_RUNS),
        runs(prompt_labels.segment_fall, _SEGMENT_RUNS),
    )
    return lambda: _print_places(_results(deploys), _results(segments))


def _sampled(pool, runs):
    found = {name: runs(sampled_labels.run, _SAMPLED_RUNS, name) for name in sampled_labels.SCHEMES}
    return lambda: _print_sampled({name: _results(futures) for name, futures in found.items()})


PARTS = {
    "real": _real,
    "tasks": _tasks,
    "real_alarms": _real_alarms,
    "shapes": _shapes,
    "label_alarms": _label_alarms,
    "random": _random,
    "wandering": _wandering,
    "sampled": _sampled,
    "late": _late,
    "prompt": _prompt,
    "places": _places,
    "loans": lambda pool, runs: _print_car_loan,
}


def _results(futures):
    return [future.result() for future in futures]


def _table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def _number(value, form=".3f"):
    return "undefined" if value is None else format(value, form)


def _days(days):
    found = [day for day in days if day is not None]
    missed = f"; never in {len(days) - len(found)}" if len(found) < len(days) else ""
    return f"{np.mean(found):.1f} (at most {max(found):.1f}{missed})" if found else "never"


def _print_real(results):
    methods = ["corrected", "labels so far", "labels by arrival"]
    rows = [
        [
            name,
            *(_number(own.error(method), ".4f") for method in methods),
            _number(np.mean(own.covered), ".0%"),
        ]
        for name, own in results.items()
    ]
    _table("Real delays: mean error of recall", ["Stream", *methods, "Covers"], rows)


def _print_random(results):
    looks, rows = np.vstack([own.rows for own in results]), []
    for name, is_early in (("The first three weeks", True), ("Later", False)):
        _, truth, observed, value, low, high = looks[(looks[:, 0] <= _FIRST_WEEKS) == is_early].T
        known = ~np.isnan(low + observed)
        errors = (f"{np.mean(abs(own / truth - 1)[known]):.1%}" for own in (value, observed))
        covers = np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)])
        paged = sum(any((day <= _FIRST_WEEKS) == is_early for day, _ in own.alarms) for own in results)
        rows.append(
            [name, f"{np.isnan(value).mean():.0%}", *errors, f"{covers:.0%}", f"{paged} of {len(results)}"]
        )
    header = [
        "Looks",
        "Undefined",
        "Error of `metrics`",
        "Of `observed`",
        "Covers",
        "Streams with a false alarm",
    ]
    _table("Random steady streams", header, rows)


def _print_real_alarms(results):
    rows = [
        [
            name,
            f"`{page.alarm.kind}` {page.alarm.class_name or ''}".strip(),
            iso(page.time)[:10],
            f"{page.alarm.since:%Y-%m-%d}",
            f"{page.alarm.reference:.2f} to {page.alarm.value:.2f}",
            f"{page.before:.2f} to {page.since:.2f}" + " **false**" * (not page.is_true),
        ]
        for name, pages in results.items()
        for page in pages
    ]
    _table(
        "Alarms on the real streams", ["Stream", "Alarm", "Fired", "Since", "It said", "It turned out"], rows
    )


def _print_label_alarms(by_case):
    rows = [
        [
            name,
            sum(len(run.early) for run in runs),
            _days([run.days if run.said else None for run in runs]),
            max(run.alarms for run in runs),
        ]
        for name, runs in by_case.items()
    ]
    _table(
        "Alarms under awkward labels",
        ["Labels", "Alarms before the fall", "Days to the alarm", "Most pages"],
        rows,
    )


def _print_tasks(results):
    columns = {
        "error": ".3f",
        "so far": ".3f",
        "by arrival": ".3f",
        "covers": ".0%",
        "width": ".3f",
        "defined": ".0%",
    }
    rows = [
        [name, *(_number(own[key], form) for key, form in columns.items())] for name, own in results.items()
    ]
    _table("Real streams with no settings", ["Stream", *columns], rows)


def _print_shapes(by_shape):
    columns = {
        "truth": ".2f",
        "error": ".3f",
        "observed": ".3f",
        "covers": ".0%",
        "width": ".3f",
        "defined": ".0%",
    }
    rows = []
    for name, runs in by_shape.items():
        for metric in runs[0]:
            found = label_shapes.figures(np.vstack([run[metric] for run in runs]))
            rows.append(
                [name, f"`{metric}`", *(_number(found.get(key), form) for key, form in columns.items())]
            )
    _table("How labels come, over 7 days", ["Labels", "Metric", *columns], rows)


def _print_wandering(runs):
    pages = [page for result, _ in runs for page in result.pages]
    row = [len(runs), len(pages), sum(not page.is_true for page in pages), _days([days for _, days in runs])]
    _table("A recall that wanders", ["Runs", "Alarms", "False", "Days to announce the collapse"], [row])


def _print_sampled(by_scheme):
    def row(name, runs):
        steady = [look for looks in runs for day, look in looks.items() if day <= sampled_labels.FALL]
        every = [look for looks in runs for look in looks.values()]
        found = [
            next((day for day, look in looks.items() if "recall_drop" in look["alarms"]), None)
            for looks in runs
        ]
        return [
            name,
            *(_number(np.mean([look[basis] for look in every])) for basis in ("corrected", "observed")),
            _number(np.mean([look["covered"] for look in every]), ".0%"),
            sum(bool(look["alarms"]) for look in steady),
            _days([day and day - sampled_labels.FALL for day in found]),
        ]

    header = [
        "Sample",
        "Corrected error",
        "Observed error",
        "Covers",
        "Alarms before the fall",
        "Days to `recall_drop`",
    ]
    _table("Sampled labels, 7-day recall", header, [row(*own) for own in by_scheme.items()])


def _print_late(by_scenario):
    runs = by_scenario[MAIN]

    def reads_low(method):
        return _days(late_labels.days_until(runs, lambda look: (look.recall[method] or 1) < 0.72))

    rows = [
        [method, _number(late_labels.mean_error(runs, "recall", method)), reads_low(method)]
        for method in runs[0][0].recall
    ]
    _table(f"Late labels, {len(runs)} runs", ["7-day recall", "Mean error", "Days to read under 0.72"], rows)

    runs = by_scenario[SLOW_POSITIVES]
    methods = list(runs[0][0].precision)[1:]
    rows = [[method, _number(late_labels.mean_error(runs, "precision", method))] for method in methods]
    _table(
        f"Labels for positives only, all in weeks, {len(runs)} runs", ["7-day precision", "Mean error"], rows
    )

    header = ["Delays", "Runs", "Recall error", "With labels so far", "Interval covers", "Precision error"]
    header += ["Days to `recall_drop`", "Runs with an alarm before the fall"]
    rows = [
        [
            name,
            len(runs),
            _number(late_labels.mean_error(runs, "recall", "corrected")),
            _number(late_labels.mean_error(runs, "recall", "labels so far")),
            _number(late_labels.coverage(runs), ".0%"),
            _number(late_labels.mean_error(runs, "precision", "corrected")),
            _days(late_labels.days_to_alarm(runs)),
            sum(map(bool, late_labels.early_alarms(runs))),
        ]
        for name, runs in by_scenario.items()
    ]
    _table("Shapes of delay", header, rows)


def _print_prompt(delays, steady):
    header = ["Detector", f"Mean delay in positives, {len(delays)} runs"]
    header += [f"False alarms in {len(steady) * _STEADY_POSITIVES:,} positives"]
    rows = [
        [name, f"{np.mean([run[name] for run in delays]):.0f}", sum(run[name] for run in steady)]
        for name in delays[0]
    ]
    _table("Prompt labels, recall from 0.9 to 0.8", header, rows)


def _print_places(deploys, segments):
    def row(title, runs, is_right):
        right = sum(alarm is not None and is_right(alarm) for alarm, _ in runs)
        return [title, f"{right} of {len(runs)}", f"{np.mean([positives for _, positives in runs]):.0f}"]

    fallen = {"shop": prompt_labels.FALLEN_SEGMENT}
    rows = [
        row("a new version", deploys, lambda alarm: alarm.version == "v2"),
        row("one of 20 segments", segments, lambda alarm: alarm.segment == fallen),
    ]
    _table("Recall from 0.8 to 0.6", ["In", "Fired and named it", "Mean delay in its positives"], rows)


def _print_car_loan():
    files = [DATA / f"car_loan_{part}.csv.gz" for part in ("predictions", "labels")]
    if not all(file.exists() for file in files):
        print("\nThe car-loan replay was not run: its files are not in ../shared/data.")
        return
    first = car_loan.first_alarms(car_loan.stream_from(*files))
    rows = [[f"`{kind}`", f"{row:,}", alarm.message] for kind, (row, alarm) in first.items()]
    _table("Car loans, worse from row 75,000", ["Alarm", "First at row", "Message"], rows)
