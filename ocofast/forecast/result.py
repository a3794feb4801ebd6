"""What `Combiner.run` returns, and its summary."""

import html
import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ocofast._data.labels import labelled
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.summary import figure, summary
from ocofast.forecast.oracles import best_fixed
from ocofast.forecast.rounds import Loss, Rounds, Table, checksum

ORACLES = {"expert": "best expert", "convex": "best convex mix", "linear": "best linear mix"}
HEADINGS = ("", "", "rounds", "mean loss", "combination")


class Source:
    """The table of a run. It is not copied, so checksums tell whether it is still the same."""

    def __init__(self, table: Table, step: int) -> None:
        self.table, self._step = table, step
        self._checksums: list[tuple[int, int | None]] = []

    def note(self, rounds: Rounds) -> None:
        of_awake = None if rounds.awake is None else checksum(rounds.awake)
        self._checksums.append((checksum(rounds.x, rounds.y), of_awake))

    def _noted_again(self) -> "Source":
        again = Source(self.table, self._step)
        for start in range(0, self.table.shape[0], self._step):
            again.note(self.table.rows(start, start + self._step))
        return again

    def _has_changed(self) -> bool:
        return self._noted_again()._checksums != self._checksums

    def rounds(self) -> Rounds:
        if self._has_changed():
            raise ValueError(
                "experts or awake has changed since the run, so the summary can no longer be "
                "made: ask for it before you overwrite them"
            )
        return self.table.rows()

    def __getstate__(self) -> dict[str, Any]:
        """Checksums depend on the instruction set, so a copy takes its own."""
        return {"table": self.table, "_step": self._step, "changed": self._has_changed()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.table, self._step = state["table"], state["_step"]
        self._checksums = [] if state.get("changed") else self._noted_again()._checksums


class Score(NamedTuple):
    """One row of a summary. A mean over no rounds is NaN."""

    kind: str  # "combination", "expert", "baseline" or "oracle"
    name: Hashable
    rounds: int  # in which it has a forecast, and the outcome is known
    mean_loss: float
    combination: float  # the mean loss of the combination in those same rounds


@dataclass(frozen=True, repr=False)
class Summary:
    """The combination beside each expert, the uniform mix and the oracles. It prints as a table."""

    title: str
    scores: tuple[Score, ...]

    def to_pandas(self) -> Any:
        """The scores as a DataFrame, indexed by kind and name."""
        import pandas as pd

        return pd.DataFrame(list(self.scores)).set_index(["kind", "name"])

    def _cells(self) -> list[tuple[str, ...]]:
        return [
            (kind, _as_text(name), f"{rounds:,}", figure(own), figure(combination))
            for kind, name, rounds, own, combination in self.scores
        ]

    def __repr__(self) -> str:
        rows = [HEADINGS, *self._cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        line = "  {:<{}}  {:<{}}  {:>{}}  {:>{}}  {:>{}}".format
        lines = (line(*(x for pair in zip(row, widths, strict=True) for x in pair)) for row in rows)
        return "\n".join([self.title, *lines])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[str, ...]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = "".join(row("td", cells) for cells in self._cells())
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{self.title}</caption>'
            f"<thead>{row('th', HEADINGS)}</thead><tbody>{body}</tbody></table>"
        )


def _as_text(name: Hashable) -> str:
    """A name with control characters, which a terminal would obey, is shown escaped."""
    return str(name) if str(name).isprintable() else repr(str(name))


class Combination:
    """The combined forecasts of one run. After pandas input, the arrays are pandas objects.

    Attributes:
        predictions: the forecast of each round; NaN if nobody was awake.
        weights: rounds x experts, as used for each forecast, so 0 for a sleeper. None if not
            recorded.
        names: the experts' names, if the combiner has seen any.
    """

    def __init__(
        self, predictions: Floats, weights: Floats | None, source: Source, loss: Loss
    ) -> None:
        self._source, self._loss, self._predictions = source, loss, predictions
        index, self.names = source.table.index, source.table.names
        self.predictions = labelled(predictions.copy(), index, name="prediction")
        self.weights = None if weights is None else labelled(weights, index, self.names)

    @cached_property
    def _losses(self) -> Floats:
        return self._loss.of(self._predictions, self._source.table.y)

    @property
    def losses(self) -> Any:
        """The loss of each forecast; NaN if it or the outcome is missing."""
        return labelled(self._losses.copy(), self._source.table.index, name="loss")

    @property
    def mean_loss(self) -> float:
        """Over the rounds that have a forecast and an outcome."""
        return _mean(self._losses[~np.isnan(self._losses)])

    def summary(self) -> Summary:
        """Set the combination beside each expert, the uniform mix and the oracles.

        Each is scored on the rounds in which it has a forecast. For the oracles, those are the
        rounds in which every expert has one.
        """
        checks.fits_in_memory(5 * math.prod(self._source.table.shape), "the summary of this run")
        rounds, loss = self._source.rounds(), self._loss
        degrees, scored = rounds.degrees(), ~np.isnan(self._losses)
        awake, x = (degrees > 0) & scored[:, None], np.where(degrees > 0, rounds.x, 0)

        def score(kind: str, name: Hashable, counts: Any, mean_loss: float) -> Score:
            return Score(kind, name, int(counts.sum()), mean_loss, _mean(self._losses[counts]))

        scores = [score("combination", "combination", scored, self.mean_loss)]
        for name, column, counts in zip(self.names or range(x.shape[1]), x.T, awake.T, strict=True):
            own = loss.of(column[counts], rounds.y[counts])
            scores.append(score("expert", name, counts, _mean(own)))
        uniform = (degrees * x).sum(axis=1)[scored] / degrees.sum(axis=1)[scored]
        own = loss.of(uniform, rounds.y[scored])
        scores.append(score("baseline", "uniform mix", scored, _mean(own)))
        if (whole := awake.all(axis=1)).any():
            for kind, name in ORACLES.items():
                best = best_fixed(x[whole], rounds.y[whole], kind, loss)
                scores.append(score("oracle", name, whole, best.mean_loss))
        note = "" if whole.any() else " (no oracles: no round has every expert's forecast)"
        return Summary(self._title() + note, tuple(scores))

    def _title(self) -> str:
        count, n = self._source.table.shape
        return f"Combination of {n:,} experts over {count:,} rounds, by {self._loss}"

    def __repr__(self) -> str:
        return summary(self._title(), {"mean_loss": figure(self.mean_loss)})


def _mean(values: Floats) -> float:
    with np.errstate(over="ignore"):
        return float(values.mean()) if len(values) else math.nan
