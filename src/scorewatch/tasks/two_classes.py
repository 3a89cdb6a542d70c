"""Which of two classes a name means. The binary task and the file reader both ask."""

from scorewatch.config import ModelSettings, folded, same_binary_class
from scorewatch.errors import ConfigError
from scorewatch.events import BadValue, binary_spelling, shown


class BinaryClasses:
    def __init__(self, settings: ModelSettings, learned: list[str]) -> None:
        """`learned` holds the first negative name seen, if the settings give none."""
        self.positive = settings.positive or "1"
        self._learned = learned
        self._positive_spelling = binary_spelling(self.positive)
        classes = settings.classes or ()
        if classes and (
            len(classes) != 2 or sum(same_binary_class(own, self.positive) for own in classes) != 1
        ):
            raise ConfigError(
                f"classes is {shown(list(classes))} and positive is {shown(self.positive)}: "
                + (
                    "give two classes, and set positive to one of them"
                    if settings.declared_task
                    else "set `positive` to one of them"
                )
            )
        # Where the classes are 1 and 2, a 1 may be the negative one, and a 0 is neither.
        self._reads_spellings = not any(
            name.strip().isdigit() and binary_spelling(name) is None for name in (self.positive, *classes)
        )
        named = [*classes, *filter(None, [settings.missing_label])]
        others = [name for name in named if not same_binary_class(name, self.positive)]
        self._configured = next(iter(others), None) if classes or settings.positive else None

    @property
    def negative(self) -> str | None:
        return self._configured or next(iter(self._learned), None)

    @property
    def titles(self) -> tuple[str, str]:
        """Of the negative class and the positive one."""
        if self._positive_spelling is True:
            return "negative", "positive"
        return self.negative or "negative", self.positive

    def is_positive(self, name: str, field: str) -> bool:
        if same_binary_class(name, self.positive):
            return True
        if self.negative is not None and folded(name) == folded(self.negative):
            return False
        spelling = binary_spelling(name)
        if spelling is not None and self._reads_spellings:
            return spelling == (self._positive_spelling is not False)
        if self._positive_spelling is not None and self.negative is None:
            raise BadValue(
                f"{field} {shown(name)} is not 1/0, 1/-1, true/false or yes/no: set the model's `positive` "
                'to the name of its positive class, or task = "multiclass" if it has more than two'
            )
        if self.negative is not None or not folded(name):
            raise BadValue(
                f"{field} {shown(name)} is a third class, beside {shown(self.positive)} and "
                f'{shown(self.negative)}: mend the value, or use a model with task = "multiclass"'
            )
        self._learned.append(name)
        return False


def learns_negative_class(settings: ModelSettings) -> bool:
    """Whether the settings name a positive class, and leave it to the first events to name the other."""
    if settings.positive is None or binary_spelling(settings.positive) is not None:
        return False
    return BinaryClasses(settings, []).negative is None
