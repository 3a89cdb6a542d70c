"""The functions of `scipy.special`. The first call imports it, as that is slow and ingest needs none."""

from collections.abc import Callable
from typing import Any


def _deferred(name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return call


expit, exprel, logit, kl_div, rel_entr = map(_deferred, ("expit", "exprel", "logit", "kl_div", "rel_entr"))
ndtr, ndtri, stdtr, stdtrit = map(_deferred, ("ndtr", "ndtri", "stdtr", "stdtrit"))
betaincinv, chdtrc, chdtri = map(_deferred, ("betaincinv", "chdtrc", "chdtri"))
