"""Prometheus's text format, as prometheus-client writes it, in pieces that can be kept until they change.

The format wants all the lines of one family together. So a model's text is one piece for each family, and a
scrape joins the pieces family by family.
"""

import sys
from collections.abc import Iterable
from types import SimpleNamespace

from prometheus_client import generate_latest

from scorewatch.export.samples import Samples

# By family's name: its HELP and TYPE lines, and its samples' lines.
Text = dict[str, tuple[str, bytes]]


def text_of(samples: Samples) -> Text:
    text = {}
    for family in samples.families():
        help, type, lines = generate_latest(SimpleNamespace(collect=[family].copy)).split(b"\n", 2)
        # Every model has the same names and headings, so they are shared.
        text[sys.intern(family.name)] = sys.intern(f"{help.decode()}\n{type.decode()}\n"), lines
    return text


def joined(texts: Iterable[Text]) -> bytes:
    families: dict[str, list[bytes]] = {}
    for text in texts:
        for name, (heading, lines) in text.items():
            if name not in families:
                families[name] = [heading.encode()]
            families[name].append(lines)
    return b"".join([piece for pieces in families.values() for piece in pieces])
