"""Reports and alarms in the terminal. Every cell is Text, so that no name is read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scorewatch.events import printable
from scorewatch.notebook import confusion_rows
from scorewatch.results import UNDEFINED, Alarm, Metric, ModelWarning, Report

_MOST_ROWS = 30
_MOST_MATRIX_CLASSES = 12
_FEATURE_COLUMNS = ("impact", "psi", "mean", "missing_rate")
_CLASS_COLUMNS = ("precision", "recall", "f1", "roc_auc")

_GROUP_COLUMNS = 4


def plain_text(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def number(value: float | None) -> str:
    if value is None:
        return "undefined"
    if 0 < abs(value) < 0.001 or abs(value) >= 1e15:
        return f"{value:.4g}"
    text = f"{value:,.{4 if abs(value) < 1000 else 1}f}"
    # 0.9999995 must not pass for perfect.
    return f"{value:.8g}" if text == "1.0000" and value != 1 else text


def interval(metric: Metric) -> str:
    return (
        "" if metric.low is None or metric.high is None else f"{number(metric.low)} to {number(metric.high)}"
    )


def print_table(
    console: Console, headers: Sequence[str], rows: Sequence[Sequence[object]], caption: str = ""
) -> None:
    """After a blank line, with the first column to the left. Nothing is printed if there are no rows."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    cells = [list(map(plain_text, row)) for row in rows]
    for place, header in enumerate(map(plain_text, headers)):
        # A broken number or word reads as two, so the table overflows a narrow terminal instead.
        own = [row[place].plain for row in cells]
        whole = [*header.plain.split(), *(own if place else " ".join(own).split())]
        table.add_column(
            header, justify="right" if place else "left", min_width=max(map(cell_len, whole), default=0)
        )
    for row in cells:
        table.add_row(*row)
    if rows:
        console.print()
        console.print(table, crop=False)
    if caption:
        console.print(plain_text(caption, "dim"), soft_wrap=True)


def print_warnings(warnings: Iterable[ModelWarning], console: Console) -> None:
    for warning in warnings:
        line = plain_text(f"Warning ({warning['code']}): ", "bold yellow") + plain_text(
            warning["message"], "not bold"
        )
        console.print(line, soft_wrap=True)


def print_report(report: Report, console: Console, alarms: Sequence[Alarm] | None = None) -> None:
    """Alarms and warnings come before any number. `alarms` is None where none are judged."""
    title = plain_text(report.model, "bold") + Text(f"  {report.task or 'task not known yet'}", "dim")
    if report.start and report.end:
        title += Text(f", {report.start:%Y-%m-%d %H:%M:%S} to {report.end:%Y-%m-%d %H:%M:%S} UTC", "dim")
    console.print(title, soft_wrap=True)
    if alarms is not None:
        print_alarms(alarms, console)
    print_warnings(report.warnings, console)
    if alarms is not None or report.warnings:
        console.print()
    counts = {
        name: count for name, count in report.counts.items() if count or name in ("predictions", "labelled")
    }
    console.print(plain_text(", ".join(_counted(count, name) for name, count in counts.items())))
    if report.versions not in ([], ["default"]):
        console.print(plain_text(f"versions: {', '.join(report.versions)}"), soft_wrap=True)
    rows = [[name, number(metric.value), interval(metric)] for name, metric in report.metrics.items()]
    if report.observed in ({}, report.metrics):
        print_table(console, ["metric", "observed", "95% interval"], rows)
    else:
        rows = [[*row, number(report.observed[row[0]].value)] for row in rows]
        print_table(console, ["metric", "corrected", "95% interval", "observed"], rows)
    if any(metric.value is not None for metric in report.by_amount.values()):
        rows = [[name, number(metric.value), interval(metric)] for name, metric in report.by_amount.items()]
        print_table(console, ["metric", "by amount", "95% interval"], rows)
    _print_other_bases(report, console)
    _print_confusion(report, console)
    _print_classes(report, console)
    _print_groups(report, console)
    rows = [[name, number(metric.value)] for name, metric in report.drift.items() if metric.value is not None]
    print_table(console, ["drift", "value"], rows)
    _print_features(report, console)
    if report.notes:
        console.print()
    for note in report.notes:
        console.print(plain_text(f"Note: {note}", "dim"), soft_wrap=True)


def _counted(count: int, name: str) -> str:
    return f"{count:,} {'prediction' if (count, name) == (1, 'predictions') else name.replace('_', ' ')}"


def _print_other_bases(report: Report, console: Console) -> None:
    columns = []
    for basis, metrics in (("estimated", report.estimated), ("settled", report.settled)):
        defined = {name: metric for name, metric in metrics.items() if metric.value is not None}
        if defined and metrics != report.metrics:
            columns.append((basis, {name: number(metric.value) for name, metric in defined.items()}))
    names = dict.fromkeys(name for _, cells in columns for name in cells)
    rows = [[name, *(cells.get(name, "") for _, cells in columns)] for name in names]
    print_table(console, ["metric", *(header for header, _ in columns)], rows)


def _print_confusion(report: Report, console: Console) -> None:
    cells = report.confusion
    if report.task == "multilabel":
        commonest = sorted(cells, key=lambda tag: -cells[tag]["tp"] - cells[tag]["fn"])[:_MOST_ROWS]
        counts = [[tag, *(f"{own:,}" for own in cells[tag].values())] for tag in cells if tag in commonest]
        print_table(console, ["tag", "tn", "fp", "fn", "tp"], counts)
        return
    if not (matrix := confusion_rows(cells, report.classes, _MOST_MATRIX_CLASSES)):
        return
    names, rows = list(matrix), [[actual, *(f"{own:,}" for own in row)] for actual, row in matrix.items()]
    if sum(cell_len(name) + 3 for name in [*names, max(names, key=cell_len)]) > console.width:
        # The names do not fit side by side, so the columns take the numbers of the rows.
        names = [f"({place + 1})" for place in range(len(names))]
        rows = [[f"{place} {row[0]}", *row[1:]] for place, row in zip(names, rows, strict=True)]
    print_table(console, ["actual \\ predicted", *names], rows)


def _print_classes(report: Report, console: Console) -> None:
    support = {name: int(own.get("support", UNDEFINED).value or 0) for name, own in report.classes.items()}
    commonest = set(sorted(support, key=lambda name: -support[name])[:_MOST_ROWS])
    rows = [
        [name, f"{support[name]:,}", *(number(own.get(column, UNDEFINED).value) for column in _CLASS_COLUMNS)]
        for name, own in report.classes.items()
        if name in commonest
    ]
    caption = f"The {len(rows)} commonest of {len(support):,} classes; --json has all."
    print_table(
        console, ["class", "labels", *_CLASS_COLUMNS], rows, caption if len(support) > len(rows) else ""
    )


def _print_groups(report: Report, console: Console) -> None:
    def shown(group: Report, key: str) -> str:
        own = group.selection_rate if key == "selection_rate" else group.metrics.get(key)
        return number((own or UNDEFINED).value)

    groups, keys = report.groups, list(report.ratios)[:_GROUP_COLUMNS]
    busiest = set(sorted(groups, key=lambda value: -groups[value].counts["predictions"])[:_MOST_ROWS])
    rows = [
        [value, f"{own.counts['predictions']:,}", *(shown(own, key) for key in keys)]
        for value, own in groups.items()
        if value in busiest
    ]
    caption = f"The {len(rows)} busiest of {len(groups):,} groups; --json has all."
    print_table(console, [report.by or "", "predictions", *keys], rows, caption * (len(groups) > len(rows)))
    rows = [
        [key, number(own.value), interval(own), own.lowest or "", own.highest or ""]
        for key, own in report.ratios.items()
    ]
    print_table(console, ["lowest over highest", "ratio", "95% interval", "lowest", "highest"], rows)


def _print_features(report: Report, console: Console) -> None:
    """Those of the highest impact first."""
    values = {
        name: {key: own.get(key, UNDEFINED).value for key in _FEATURE_COLUMNS}
        for name, own in report.features.items()
    }
    names = sorted(values, key=lambda name: -(values[name]["impact"] or 0))[:_MOST_ROWS]
    keys = [key for key in _FEATURE_COLUMNS if any(own[key] is not None for own in values.values())]
    rows = [
        [name, *(number(values[name][key]) if key in report.features[name] else "" for key in keys)]
        for name in names
    ]
    caption = f"{len(rows)} of {len(values):,} features; --json has all."
    print_table(console, ["feature", *keys], rows, caption if len(values) > len(rows) else "")


def print_alarms(alarms: Sequence[Alarm], console: Console) -> None:
    if not alarms:
        console.print("No alarm is firing.")
    for alarm in alarms:
        heading, until = (
            f"ALARM {alarm.kind}" + " (acknowledged)" * alarm.acknowledged,
            alarm.acknowledged_until,
        )
        quiet = f" It is acknowledged until {until:%Y-%m-%dT%H:%M:%SZ}." if until else ""
        text = f"  {alarm.message}{quiet}" + f" Id: {alarm.id}" * bool(alarm.id)
        line = plain_text(heading, "bold red") + plain_text(text, "not bold default")
        console.print(line, soft_wrap=True)
