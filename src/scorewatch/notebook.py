"""Results as data frames, and a report as HTML. It works on what `to_dict` gives, and needs no plotting."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

Plain = Mapping[str, Any]

_BASES = ("corrected", "observed", "settled", "estimated")
_MOST_MATRIX_CLASSES = 20
_BLUE = "#3b82c4"


def frame(rows: Iterable[Plain], columns: Sequence[str] = (), times: Sequence[str] = ()) -> Any:
    """`columns` come first, and are there even with no rows. An undefined number is NaN."""
    try:
        import pandas as pd
    except ImportError:
        raise ImportError("to_frame() needs pandas: run `pip install pandas`, or use to_dict()") from None
    rows = list(rows)
    found = pd.DataFrame(rows, columns=list(dict.fromkeys([*columns, *(key for row in rows for key in row)])))
    for name in times:
        found[name] = pd.to_datetime(found[name], utc=True)
    return found


def number(value: float | None) -> float:
    return float("nan") if value is None else value


def report_frame(report: Plain) -> Any:
    """It has the column `group` only if the report was asked for by a segment."""
    rows = _report_rows(report) + _metric_rows("ratio", None, report["ratios"])
    for value, group in report["groups"].items():
        rows += [row | {"group": value} for row in _report_rows(group)]
    return frame(rows, ["basis", "metric", "class_name", "value", "low", "high"])


def _report_rows(report: Plain) -> list[dict[str, Any]]:
    parts: list[tuple[str, str | None, Plain]] = [
        (basis, None, report[basis]) for basis in (*_BASES, "by_amount", "drift")
    ]
    parts += [("corrected", name, metrics) for name, metrics in report["classes"].items()]
    if report["selection_rate"]:
        parts.append(("corrected", None, {"selection_rate": report["selection_rate"]}))
    return [row for part in parts for row in _metric_rows(*part)]


def _metric_rows(basis: str, class_name: str | None, metrics: Plain) -> list[dict[str, Any]]:
    return [
        {"basis": basis, "class_name": class_name, "metric": metric}
        | {key: number(found.get(key)) for key in ("value", "low", "high")}
        for metric, found in metrics.items()
    ]


def history_frame(history: Plain) -> Any:
    def row(point: Plain) -> dict[str, Any]:
        cells = {"start": point["start"], "end": point["end"], **point["counts"]}
        for prefix, metrics in (
            ("", point["metrics"]),
            *((f"{basis}_", point[basis]) for basis in _BASES[:2]),
        ):
            for name, found in metrics.items():
                cells[prefix + name] = number(found["value"])
                cells |= {f"{prefix}{name}_{end}": found[end] for end in ("low", "high") if end in found}
        return cells

    return frame(map(row, history["points"]), ["start", "end"], times=["start", "end"])


def curves_frame(curves: Plain) -> Any:
    names = ["tp", "fp", "fn", "tn", "precision", "recall", "false_positive_rate"]
    names += ["cost"] * bool(curves["cost"])
    rows = (
        {"threshold": threshold} | {name: number(curves[name][place]) for name in names}
        for place, threshold in enumerate(curves["thresholds"])
    )
    return frame(rows, ["threshold", *names])


def report_html(report: Plain) -> str:
    """Styled inline and in the text's own colour, as notebooks drop style sheets and may be dark."""
    counts = ", ".join(
        f"{count:,} {name.replace('_', ' ')}" for name, count in report["counts"].items() if count
    )
    period = f", {report['start']} to {report['end']}" if report["start"] else ""
    parts = [
        f"<p><b>{escape(report['model'])}</b> ({escape(report['task'] or 'no task yet')}){escape(period)}"
        f"<br>{escape(counts or 'No predictions')}</p>",
        *(
            '<p style="border-left:4px solid #d97706;padding-left:8px">'
            f"<b>Warning:</b> {escape(own['message'])}</p>"
            for own in report.get("warnings", ())
        ),
        '<div style="display:flex;flex-wrap:wrap;gap:24px;align-items:flex-start">',
        _metrics_table(report),
        _tags_table(report["confusion"]) if report["task"] == "multilabel" else _matrix(report),
        _ratios_table(report),
        "</div>",
        *(f'<div style="opacity:.75;font-size:90%">{escape(note)}</div>' for note in report["notes"]),
    ]
    # Or MathJax would take the text between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _metrics_table(report: Plain) -> str:
    bases = [key for key in _BASES if any(own["value"] is not None for own in report[key].values())]
    if report["observed"] == report["metrics"]:
        bases = ["observed", *(key for key in bases if key not in _BASES[:2])]
    else:
        bases = [*_BASES[:2], *(key for key in bases if key not in _BASES[:2])]
    bases += ["by_amount"] * bool(report["by_amount"])
    rows = [
        [_cell(escape(name), "th"), *(_cell(_reading(report[key].get(name))) for key in bases)]
        for name in report["metrics"]
    ]
    return _table(["", *bases], rows) if rows else ""


def _ratios_table(report: Plain) -> str:
    rows = [
        [_cell(escape(name), "th"), _cell(_reading(own))]
        + [_cell(escape(own.get(end, ""))) for end in ("lowest", "highest")]
        for name, own in report["ratios"].items()
    ]
    return _table([f"by {report['by']}", "ratio", "lowest", "highest"], rows) if rows else ""


def _reading(metric: Plain | None) -> str:
    if metric is None:
        return ""
    if metric["value"] is None:
        return "<i>undefined</i>"
    value, low, high = metric["value"], metric.get("low"), metric.get("high")
    if low is None or high is None:
        return _digits(value)
    return f'{_digits(value)} <small style="opacity:.75">({_digits(low)} to {_digits(high)})</small>'


def _digits(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _tags_table(confusion: Plain) -> str:
    rows = [
        [_cell(escape(tag), "th"), *(_cell(f"{count:,}") for count in own.values())]
        for tag, own in confusion.items()
    ]
    return _table(["", "tn", "fp", "fn", "tp"], rows) if 0 < len(rows) <= _MOST_MATRIX_CLASSES else ""


def confusion_rows(confusion: Plain, classes: Iterable[str], most: int) -> dict[str, list[int]]:
    """By actual class, its count under each predicted one. It is empty for more than `most` classes."""
    if isinstance(confusion.get("tp"), int):
        return {
            "positive": [confusion["tp"], confusion["fn"]],
            "negative": [confusion["fp"], confusion["tn"]],
        }
    occurring = {*confusion, *(name for row in confusion.values() for name in row)}
    if len(occurring) > most:
        return {}
    names = [name for name in dict.fromkeys([*classes, *confusion, *sorted(occurring)]) if name in occurring]
    return {actual: [confusion.get(actual, {}).get(name, 0) for name in names] for actual in names}


def _matrix(report: Plain) -> str:
    matrix, rows = confusion_rows(report["confusion"], report["classes"], _MOST_MATRIX_CLASSES), []
    for actual, counts in matrix.items():
        # Shaded by the share of its row.
        shades = [f"background:{_BLUE}{round(160 * count / max(sum(counts), 1)):02x}" for count in counts]
        cells = [_cell(f"{count:,}", style=shade) for count, shade in zip(counts, shades, strict=True)]
        rows.append([_cell(escape(actual), "th"), *cells])
    return _table(["actual \\ predicted", *matrix], rows) if rows else ""


def _cell(html: str, tag: str = "td", style: str = "") -> str:
    return f'<{tag} style="text-align:left;padding:2px 10px;{style}">{html}</{tag}>'


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    every = [[_cell(escape(text), "th") for text in headings], *rows]
    return "<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in every) + "</table>"
