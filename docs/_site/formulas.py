"""A MkDocs hook that turns LaTeX into MathML, which browsers draw without a script or a network."""

import html
import re
from typing import Any

from latex2mathml.converter import convert
from mkdocs.exceptions import PluginError

FORMULA = re.compile(r'<(span|div) class="arithmatex">(.*?)</\1>', re.S)
FUNCTION = re.compile(r"<m[io]>(ln|log|exp|min|max)</m[io]>")  # spaced as TeX does it


def on_page_content(content: str, **_: Any) -> str:
    return FORMULA.sub(_mathml, content)


def _mathml(match: re.Match[str]) -> str:
    tag, latex = match[1], html.unescape(match[2])
    mathml = convert(latex, display="block" if tag == "div" else "inline")
    if unknown := re.search(r"\\[a-zA-Z]+", mathml):  # the converter would print it as text
        raise PluginError(f"{unknown[0]} has no MathML form, in the formula {latex}")
    mathml = FUNCTION.sub(r'<mo lspace="0.17em" rspace="0.17em">\1</mo>', mathml)
    return f'<{tag} class="formula">{mathml}</{tag}>'
