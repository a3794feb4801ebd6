"""Short text for the reprs of learners and results."""

from typing import Any

import numpy as np

from ocofast._util.checks import Floats

SHOWN = 6  # entries of a vector
SHOWN_MEMBERS = 12


def summary(title: str, rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join([title, *(f"  {name:{width}}  {text}" for name, text in rows.items())])


def _listed(texts: list[str]) -> str:
    if len(texts) > SHOWN:
        texts = [*texts[: SHOWN // 2], "...", *texts[-SHOWN // 2 :]]
    return f"[{', '.join(texts)}]"


def figure(value: Any) -> str:
    """A number, or a list of them."""
    return f"{value:.6g}" if np.ndim(value) == 0 else _listed([f"{each:.6g}" for each in value])


def estimate(samples: Floats) -> str:
    """The mean, and its standard error."""
    if len(samples) == 1:
        return figure(samples[0])
    return f"{samples.mean():.6g} +- {samples.std(ddof=1) / len(samples) ** 0.5:.2g}"


def by_member(title: str, columns: dict[str, Any]) -> str:
    """A row for each member of a batch, or for the first and last few. Its entry in a column is a
    number, or samples to estimate it from."""
    members, half = range(len(next(iter(columns.values())))), SHOWN_MEMBERS // 2
    shown = members if len(members) <= SHOWN_MEMBERS else [*members[:half], None, *members[-half:]]
    cells = [
        [name, *("..." if k is None else estimate(np.atleast_1d(column[k])) for k in shown)]
        for name, column in columns.items()
    ]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return "\n".join([title, *("  " + "  ".join(row) for row in zip(*padded, strict=True))])


def call_text(name: str, parameters: dict[str, Any]) -> str:
    """`name(key=value, ...)` without the parameters that are None, for a repr."""

    def text(value: Any) -> str:
        if not isinstance(value, np.ndarray):
            return repr(value)
        shown = np.array2string(value, separator=", ", threshold=8, formatter={"float_kind": str})
        return " ".join(shown.split())

    given = (f"{key}={text(value)}" for key, value in parameters.items() if value is not None)
    return f"{name}({', '.join(given)})"


def settings(learner: Any) -> dict[str, str]:
    """Its parameters that are single numbers or words, which tell its curve from another's."""
    return {
        name: figure(value) if isinstance(value, float) else str(value)
        for name, value in vars(learner).items()
        if name[0] != "_" and isinstance(value, int | float | str)
    }
