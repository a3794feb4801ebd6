"""A Griffe extension that prepares the docstrings for Markdown."""

import re
from typing import Any

import griffe

DOCTEST = re.compile(r"^>>> .*?(?=\n\n|\Z)", re.M | re.S)
SEVERAL_NAMES = re.compile(r"^    \w+(, \w+)+:", re.M)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = SEVERAL_NAMES.sub(_as_one_name, text)


def _as_one_name(match: re.Match[str]) -> str:
    """Griffe takes what follows a plain space for a type."""
    return match[0].replace(", ", ",\N{NO-BREAK SPACE}")
