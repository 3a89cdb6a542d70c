"""What a report says of its correction. Where something is undefined, the note names what settles it."""

from scorewatch.counts.snapshot import Snapshot
from scorewatch.events import shown

LOOKS_CENSORED = (
    "The metrics are undefined: flagged cases turn out positive far less often than those just under the "
    "threshold, as when acting on them hides their outcome. Log those that were acted on with "
    "`censored=True`, and let a random few through."
)
TOO_EARLY = (
    "Some metrics are undefined: hardly any of the labels that they need are due in this range yet. "
    "Ask for a longer range."
)
OLD_COUNTS = (
    "The metrics are undefined: some outcomes are labelled later than others, and an earlier release counted "
    "too little detail to correct for that. Ranges after the upgrade have them once the history since is "
    "twice as long as the label delays. Until then, see `settled` or `observed`."
)


def rests_on(labelled: int, predictions: int) -> str:
    return (
        f"{labelled:,} of {predictions:,} predictions ({labelled / predictions:.0%}) have a label, and they "
        "are no fair sample. The metrics allow for the rest; `observed` is on the labels alone."
    )


def silent_class(name: str, snapshot: Snapshot) -> str:
    if snapshot.settings.missing_label is None:
        return (
            f"No label is {shown(name)}, so the metrics that need that class are undefined. If a prediction "
            f"with no label is {shown(name)}, set `missing_label`."
        )
    wait = f"history is longer than the horizon of {snapshot.horizon.text}"
    if not snapshot.horizon.is_known:
        wait = "the label delays have levelled off, or `horizon` is set"
    return f"The metrics that need class {shown(name)}, which is `missing_label`, are undefined until {wait}."


def never_labelled(names: list[str]) -> str:
    return (
        f"No prediction of {' or '.join(map(shown, names[:3]))} has had more than a stray label, so the "
        "metrics that need some are undefined. Let a few through, picked at random, or have a few reviewed."
    )


def nothing_stands_for(count: float, has_censored: bool) -> str:
    action = "let a random few of the censored through" if has_censored else "label a random few there"
    return (
        f"About {count:,.0f} predictions have scores or segments that get too few labels, so the metrics "
        f"that depend on them are undefined: {action}."
    )


def overdue(count: float) -> str:
    return (
        f"About {count:,.0f} predictions lack a label that is usually in by now. So the intervals cover "
        "whatever they could be, and a metric with no such bound is undefined. Stamp each label with the "
        "time at which it could be sent. If these will get none, set `horizon`."
    )


def too_little_history(count: float) -> str:
    return (
        f"History is too short to tell whether about {count:,.0f} predictions get their label late or never. "
        "So the intervals cover whatever they could be, and a metric with no such bound is undefined. If "
        "labels come within a known time, set `horizon`."
    )
