"""Reports and alarms in the terminal. Every cell is Text, so that no name is read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scorewatch.events import printable
from scorewatch.results import UNDEFINED, Alarm, Metric, Report

_MOST_CLASS_ROWS = 30
_MOST_MATRIX_CLASSES = 12
_LEAST_NAME_WIDTH = 12
_CLASS_COLUMNS = ("precision", "recall", "f1", "roc_auc")


def plain_text(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def number(value: float | None) -> str:
    if value is None:
        return "undefined"
    text = f"{value:,.4f}"
    # 0.9999995 must not pass for perfect, nor 0.00001 for nothing.
    return f"{value:.8g}" if float(text.replace(",", "")) in (0, 1) and value not in (0, 1) else text


def interval(metric: Metric) -> str:
    return "" if metric.low is None or metric.high is None else f"{metric.low:.4f} to {metric.high:.4f}"


def table_of(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """The first column is to the left, and the others to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    cells = [list(map(plain_text, row)) for row in rows]
    for place, header in enumerate(headers):
        # A number that is folded reads as two, so the table overflows a narrow terminal instead.
        widest = max((row[place].cell_len for row in cells), default=0)
        table.add_column(
            plain_text(header),
            justify="right" if place else "left",
            overflow="fold",
            min_width=widest if place else min(widest, _LEAST_NAME_WIDTH),
        )
    for row in cells:
        table.add_row(*row)
    return table


def print_report(report: Report, console: Console) -> None:
    title = plain_text(report.model, "bold") + Text(f"  {report.task or 'task not known yet'}", "dim")
    if report.start and report.end:
        title += Text(f", {report.start:%Y-%m-%d %H:%M:%S} to {report.end:%Y-%m-%d %H:%M:%S} UTC", "dim")
    console.print(title)
    counts = {
        name: count for name, count in report.counts.items() if count or name in ("predictions", "labelled")
    }
    console.print(plain_text(", ".join(_counted(count, name) for name, count in counts.items())))
    if report.versions not in ([], ["default"]):
        console.print(plain_text(f"versions: {', '.join(report.versions)}"))
    for warning in report.warnings:
        console.print(plain_text(f"Warning ({warning['code']}): {warning['message']}", "yellow"))
    for table in (_metrics(report), _confusion(report), _classes(report), _drift(report)):
        if table is not None and table.row_count:
            console.print()
            console.print(table, crop=False)
    if report.notes:
        console.print()
    for note in report.notes:
        console.print(plain_text(f"Note: {note}", "dim"))


def _counted(count: int, name: str) -> str:
    return f"{count:,} {'prediction' if (count, name) == (1, 'predictions') else name.replace('_', ' ')}"


def _metrics(report: Report) -> Table:
    later = {"corrected": report.corrected, "estimated": report.estimated, "settled": report.settled}
    bases = {
        name: metrics
        for name, metrics in later.items()
        if metrics != report.metrics and any(metric.value is not None for metric in metrics.values())
    }
    rows = [
        [
            name,
            number(metric.value),
            interval(metric),
            *(number(own[name].value) if name in own else "" for own in bases.values()),
        ]
        for name, metric in report.metrics.items()
    ]
    return table_of(["metric", "observed", "95% interval", *bases], rows)


def _confusion(report: Report) -> Table | None:
    cells = report.confusion
    if report.task == "binary":
        cells = {
            "positive": {"positive": cells["tp"], "negative": cells["fn"]},
            "negative": {"positive": cells["fp"], "negative": cells["tn"]},
        }
    occurring = {*cells, *(name for row in cells.values() for name in row)}
    names = [name for name in report.classes or cells if name in occurring]
    if not 0 < len(names) <= _MOST_MATRIX_CLASSES:
        return None
    rows = [[actual, *(f"{cells.get(actual, {}).get(name, 0):,}" for name in names)] for actual in names]
    return table_of(["actual \\ predicted", *names], rows)


def _classes(report: Report) -> Table:
    support = {name: int(own.get("support", UNDEFINED).value or 0) for name, own in report.classes.items()}
    commonest = set(sorted(support, key=lambda name: -support[name])[:_MOST_CLASS_ROWS])
    rows = [
        [name, f"{support[name]:,}", *(number(own[column].value) for column in _CLASS_COLUMNS)]
        for name, own in report.classes.items()
        if name in commonest
    ]
    table = table_of(["class", "labels", *_CLASS_COLUMNS], rows)
    if len(support) > len(rows):
        table.caption = f"The {len(rows)} commonest of {len(support):,} classes; --json has all."
    return table


def _drift(report: Report) -> Table:
    rows = [[name, number(metric.value)] for name, metric in report.drift.items() if metric.value is not None]
    return table_of(["drift", "value"], rows)


def print_alarms(alarms: Sequence[Alarm], console: Console) -> None:
    console.print()
    if not alarms:
        console.print("No alarm is firing.")
    for alarm in alarms:
        console.print(plain_text(f"ALARM {alarm.kind}", "bold red") + plain_text(f"  {alarm.message}"))
