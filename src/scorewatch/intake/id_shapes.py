"""Says how an id is spelled without showing it, for those who may read metrics but not rows."""

import re
import string

_KINDS = {
    "digits": str.isdecimal,
    "lower-case letters": str.islower,
    "upper-case letters": str.isupper,
    "spaces": str.isspace,
}


def shape_of(id: str) -> str:
    """
    >>> [shape_of(id) for id in ("1234567", "1234567.0", "0012")]
    ['7 digits', '7 digits and .0', '4 digits with a leading zero']
    >>> shape_of("TX-17 ")
    "6 characters (digits, upper-case letters, spaces, '-')"
    """
    if number := re.fullmatch(r"(\d+)(\.0+)?", id):
        digits, fraction = number.groups()
        return (
            _counted(len(digits), "digit")
            + " with a leading zero" * (len(digits) > 1 and digits[0] == "0")
            + (f" and {fraction}" if fraction else "")
        )
    kinds = [name for name, fits in _KINDS.items() if any(map(fits, id))]
    rest = {own for own in set(id) if not any(fits(own) for fits in _KINDS.values())}
    kinds += map(repr, sorted(rest.intersection(string.punctuation)))
    kinds += ["others"] * bool(rest.difference(string.punctuation))
    return f"{_counted(len(id), 'character')} ({', '.join(kinds)})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
