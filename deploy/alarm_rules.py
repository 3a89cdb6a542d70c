"""The Prometheus rules that carry scorewatch's alarms to Alertmanager."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from grafana.promql import UNQUOTABLE
from scorewatch.analysis.alarms.kinds import FLOOR, RULE
from scorewatch.export import catalogue
from scorewatch.tasks.registry import alarm_measures

UP = "job:scorewatch_up:max"
REPORTED = "model_version_kind:scorewatch_alarm:max"
HELD = "model_version_kind:scorewatch_alarm:held"
ACKNOWLEDGED = "model_version_kind:scorewatch_alarm:acknowledged"
FURTHER = "model_version_kind_number:scorewatch_alarm_further_fall:held"
ABANDONED = "model_version_kind:scorewatch_alarm:abandoned"

_NUMBER = 'printf "%.3g"'
_DURATION = "humanizeDuration"


class Kind(NamedTuple):
    name: str
    severity: str
    headline: str
    # What stands before the value and before the reference, and the template function that prints them.
    words: tuple[str, str] = ("to", "from")
    format: str = _NUMBER

    @property
    def alert(self) -> str:
        return "Scorewatch" + self.name.title().replace("_", "")

    @property
    def is_stall(self) -> bool:
        return self.name.endswith("_stalled")


def _falls() -> Iterator[Kind]:
    """Those of the tasks' measures."""
    for name, (measure, spec) in alarm_measures().items():
        title = measure.named(spec.title)
        metric = title if title.isupper() else title.lower()
        yield Kind(
            name,
            "critical" if measure.is_critical else "warning",
            f"{metric} {'fell' if spec.higher_is_better else 'rose'}",
            format=_NUMBER if spec.high == 1 else 'printf "%.6g"',
        )


_SILENCE = ("for", "against a limit of")
KINDS = (
    Kind(FLOOR, "critical", "recall is too low", ("at", "against a floor of")),
    Kind(
        RULE,
        "critical",
        'rule {{ printf "%q" $labels.rule }} is broken',
        ("at", "against a limit of"),
        'printf "%.6g"',
    ),
    *sorted(dict.fromkeys(_falls()), key=lambda kind: kind.severity),
    Kind("score_drift", "warning", "the scores drifted", ("to a PSI of", "against a limit of")),
    Kind("feature_drift", "warning", "an input drifted", ("to a PSI of", "against a limit of")),
    Kind("feature_missing", "warning", "the share of missing values rose"),
    Kind("predictions_stalled", "critical", "no prediction has come", _SILENCE, _DURATION),
    Kind("labels_stalled", "warning", "no label has come", _SILENCE, _DURATION),
)
_ANY_OTHER = Kind("other_alarm", "warning", "{{ $labels.kind }} is firing", ("at", "against"))

# Go's %q makes a string that PromQL reads back unchanged, and that stays on one line.
_SUBJECT = (
    'Model {{ printf "%q" $labels.model }}'
    '{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}'
)
_OWN = (
    '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" '
    "$labels.job $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}"
)


def _with(series: str, text: str) -> str:
    """`text`, with the dot set to this alarm's sample of the series, if there is one."""
    return '{{ with print "' + series + '" $own | query }}{{ with first . }}' + text + "{{ end }}{{ end }}"


def _annotations(kind: Kind) -> dict[str, str]:
    # The numbers and the place are looked up, not joined in: as labels, a change in them would end the page.
    value, reference = (f" {word} {{{{ {kind.format} .Value }}}}" for word in kind.words)
    place = '{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}'
    since = ', since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC'
    unreported = (
        '{{ if not (print "' + REPORTED + '" $own | query) }}'
        " scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}"
    )
    summary = [
        f"{_OWN}{_SUBJECT}: {kind.headline}",
        _with(catalogue.ALARM_VALUE.name, value),
        _with(catalogue.ALARM_REFERENCE.name, reference),
        _with(catalogue.ALARM_SINCE.name, place + since),
        f".{unreported}",
    ]
    return {
        "summary": "".join(summary),
        "dashboard": _dashboard_path(kind),
        "runbook": f"docs/runbook.md#{kind.alert.lower()}",
    }


def _dashboard_path(kind: Kind) -> str:
    if kind.is_stall:
        name = "health"
    elif kind.name in ("score_drift", "feature_drift", "feature_missing"):
        name = "drift"
    else:
        model = f'printf "{catalogue.MODEL_INFO.name}{{job=%q,model=%q}}" $labels.job $labels.model'
        name = "{{ with " + model + ' | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}'
    job = "?var-job={{ urlquery $labels.job }}"
    # Only the operator knows what Grafana calls this Prometheus. Without it, the default source opens.
    job += "{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}"
    # Grafana cannot quote these characters in a query, so such a name never goes into a variable.
    return (
        '{{ if match "[' + UNQUOTABLE + ']" (print $labels.model $labels.model_version) }}'
        f"/d/scorewatch-fleet{job}"
        "{{ else }}"
        f"/d/scorewatch-{name}{job}"
        "&var-model={{ urlquery $labels.model }}"
        "{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}"
        "{{ end }}"
    )


def _alert(kind: Kind, matcher: str) -> dict[str, Any]:
    # scorewatch has already waited for evidence enough. But its own downtime is a silence too, which
    # the clients need a moment to end.
    wait = {"for": "2m"} if kind.is_stall else {}
    return {
        "alert": kind.alert,
        "expr": f"{HELD}{{{matcher}}} == 1",
        **wait,
        "labels": {"severity": kind.severity},
        "annotations": _annotations(kind),
    }


def _holding_rules() -> list[dict[str, str]]:
    """Prometheus ends an alert when its series goes. These hold an alarm at 1 until scorewatch says 0.

    One that a running server has not reported for 15 minutes is let go, and ScorewatchAlarmVanished says so.
    The order matters: ABANDONED reads what HELD was at the last evaluation.
    """
    up = 'up{job=~"scorewatch.*"}'
    was_firing = f"last_over_time({HELD}[1h]) == 1"
    return [
        {
            # A target that has left service discovery counts as down, for a day.
            "record": UP,
            "expr": f"max by (job, namespace) ({up})\n"
            f"or 0 * max by (job, namespace) (last_over_time({up}[1d]))\n",
        },
        {"record": REPORTED, "expr": f"max without (instance, pod) ({catalogue.ALARM.name})"},
        {
            "record": ABANDONED,
            "expr": f"{was_firing}\n"
            f"unless ignoring (team) present_over_time({REPORTED}[15m])\n"
            f"unless on (job, namespace) min_over_time({UP}[15m]) == 0\n",
        },
        {
            # An alarm that is reported for another team has moved there, and ends for the team before.
            "record": HELD,
            "expr": f"{REPORTED}\nor 0 * {ABANDONED}\n"
            f"or 0 * ({was_firing} and ignoring (team) {REPORTED})\nor {was_firing}\n",
        },
        {
            # Held too, or an outage would page again for what someone has taken on.
            "record": ACKNOWLEDGED,
            "expr": f"max without (instance, pod) ({catalogue.ALARM_ACKNOWLEDGED.name})\n"
            f"or (last_over_time({ACKNOWLEDGED}[1h]) and {HELD} == 1)\n",
        },
        {
            "record": FURTHER,
            "expr": f"max without (instance, pod) ({catalogue.ALARM_FURTHER_FALL.name})\n"
            f"or (last_over_time({FURTHER}[1h]) and ignoring (number) {HELD} == 1)\n",
        },
    ]


def _further_fall_alerts() -> list[dict[str, Any]]:
    """Each further fall is an alert of its own, beside the first. None ends before the alarm does."""
    pages = "|".join(kind.name for kind in KINDS if kind.severity == "critical")
    worse = Kind("further_fall", "", "{{ $labels.kind }} has got worse again", ("and is at", "against"))
    return [
        {
            "alert": worse.alert,
            "expr": f'{FURTHER}{{kind{matches}"{pages}"}}',
            "labels": {"severity": severity},
            "annotations": _annotations(worse),
        }
        for matches, severity in (("=~", "critical"), ("!~", "warning"))
    ]


def alarm_rules() -> dict[str, Any]:
    vanished = {
        "alert": "ScorewatchAlarmVanished",
        "expr": f"max_over_time({ABANDONED}[6h]) unless ignoring (team) {REPORTED}",
        "labels": {"severity": "warning"},
        "annotations": {
            "summary": _SUBJECT + ": {{ $labels.kind }} ended without a recovery. "
            "scorewatch stopped reporting it while it fired.",
            "runbook": "docs/runbook.md#scorewatchalarmvanished",
        },
    }
    # Alertmanager inhibits the alarm's other alerts by this one. Were they to end, it would say "resolved".
    acknowledged = {
        "alert": "ScorewatchAlarmAcknowledged",
        "expr": f"{ACKNOWLEDGED} == 1",
        "labels": {"severity": "none"},
        "annotations": {
            "summary": _SUBJECT
            + ": {{ $labels.kind }} is acknowledged. It pages no one, and has not recovered.",
            "runbook": "docs/runbook.md#scorewatchalarmacknowledged",
        },
    }
    alerts = [_alert(kind, f'kind="{kind.name}"') for kind in KINDS]
    other = _alert(_ANY_OTHER, f'kind!~"{"|".join(kind.name for kind in KINDS)}"')
    return {
        "groups": [
            {
                "name": "scorewatch-alarms",
                "rules": [*_holding_rules(), acknowledged, *alerts, other, *_further_fall_alerts(), vanished],
            }
        ]
    }
