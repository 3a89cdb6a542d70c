"""Fills in a dashboard's variables and runs its queries, the way that Grafana's source does."""

import math
import re
import time

from tests.deploy.shipped import queries_of

_BUILT_IN = {"$__rate_interval": "10m", "$__range": "1h"}


def _as_regex(text):
    return re.sub(r"[\\^$*+?.()|\[\]{}/]", r"\\\g<0>", text)


class View:
    """A dashboard as it opens. `choices` are by variable: one of its options, or a list of them."""

    def __init__(self, prometheus, dashboard, **choices):
        self.prometheus, self.dashboard = prometheus, dashboard
        self.options, self._patterns = {}, {}
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "datasource":
                continue
            name = variable["name"]
            options = self.options[name] = self._options_of(variable)
            assert options, f"the variable {name} has no option"
            default = variable.get("current", {}).get("value")
            if name not in choices and default == "$__all":
                self._patterns[name] = variable["allValue"]
                continue
            chosen = choices.get(name, default if default in options else options[0])
            chosen = chosen if isinstance(chosen, list) else [chosen]
            assert set(chosen) <= set(options), f"{name} offers {options}"
            pattern = "|".join(map(_as_regex, chosen))
            self._patterns[name] = pattern if len(chosen) == 1 else f"({pattern})"

    def _options_of(self, variable):
        if variable["type"] == "custom":
            return variable["query"].split(",")
        query = re.fullmatch(r"query_result\((.+)\)", self._filled(variable["query"]))[1]
        found = [labels for labels, _ in self.prometheus.query(query)]
        lines = [f'{{{label}="{value}"}} 1 0' for labels in found for label, value in labels.items()]
        offered = [match[1] for line in lines if (match := re.match(variable["regex"].strip("/"), line))]
        return sorted(offered, reverse=variable["sort"] % 2 == 0)

    def _filled(self, text):
        for name, value in _BUILT_IN.items():
            text = text.replace(name, value)
        assert "$" not in re.sub(r"\$\{\w+:regex\}", "", text), f"a variable is not escaped in {text}"
        return re.sub(r"\$\{(\w+):regex\}", lambda match: self._patterns[match[1]], text)

    def run(self, target):
        """Each series' labels and last value."""
        query, now = self._filled(target["expr"]), time.time()
        if target["instant"]:
            found = self.prometheus.query(query)
        else:
            found = [
                (labels, own[-1]) for labels, own in self.prometheus.query_range(query, now - 60, now, 20)
            ]
        assert all(math.isfinite(value) for _, value in found), f"{query} gives {found}"
        return found

    def check_every_query(self):
        """It returns data, and its legend tells its lines apart."""
        for place, target in queries_of(self.dashboard):
            found = self.run(target)
            assert found, f"{place} returns no data"
            if "legendFormat" in target:
                shown = re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])
                legends = {tuple(labels[label] for label in shown) for labels, _ in found}
                assert len(legends) == len(found), f"{place} has two lines of one name"

    def panel(self, title, kind, query=0):
        (found,) = [own for own in self.dashboard["panels"] if (own["title"], own["type"]) == (title, kind)]
        return self.run(found["targets"][query])
