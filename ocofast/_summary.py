"""Short text summaries of results."""

from typing import Any

import numpy as np

from ocofast._checks import Floats

SHOWN = 6  # entries of a batch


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
    """The mean over the last axis, and its standard error."""
    if samples.ndim > 1:
        return _listed([estimate(row) for row in samples])
    if len(samples) == 1:
        return figure(samples[0])
    return f"{samples.mean():.6g} +- {samples.std(ddof=1) / len(samples) ** 0.5:.2g}"
