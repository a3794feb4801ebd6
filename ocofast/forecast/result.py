"""What `Combiner.run` returns, and its summary."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from ocofast._data.labels import labelled
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.summary import figure, summary
from ocofast.forecast.aggregator import Combined, Options
from ocofast.forecast.comparison import Comparison, compare, interval_score
from ocofast.forecast.keys import Ints
from ocofast.forecast.oracles import best_fixed
from ocofast.forecast.printing import Printed, as_text
from ocofast.forecast.rounds import Rounds, Table, checksum
from ocofast.forecast.schedule import Forecasts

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
class Summary(Printed):
    """The combination beside each expert, the uniform mix and the oracles. It prints as a table."""

    title: str
    scores: tuple[Score, ...]

    def to_pandas(self) -> Any:
        """The scores as a DataFrame, indexed by kind and name."""
        import pandas as pd

        return pd.DataFrame(list(self.scores)).set_index(["kind", "name"])

    def _lines(self) -> tuple[list[tuple[str, ...]], int]:
        cells = (
            (kind, as_text(name), f"{rounds:,}", figure(own), figure(combination))
            for kind, name, rounds, own, combination in self.scores
        )
        return [HEADINGS, *cells], 2


def labelled_interval(ends: Any, index: Any, level: float | list[float]) -> Any:
    """A copy of one end of the intervals, with a column for each level if they were a list."""
    if isinstance(level, list):
        return labelled(ends.copy(), index, tuple(level))
    return labelled(ends[:, 0].copy(), index)


class Combination:
    """The combined forecasts of one run. After pandas input, the arrays are pandas objects.

    Attributes:
        predictions: the forecast of each round; NaN if nobody was awake.
        weights: rounds x experts, as used for each forecast, so 0 for a sleeper. None if not
            recorded.
        asleep: rounds x experts, True where the default rule excluded a forecast as an
            outlier. None for another learner, or if the weights are not recorded.
        lower, upper: with a `level`, the intervals' ends. A list of levels gives a column each.
        names: the experts' names, if the combiner has seen any.
    """

    asleep: Any = None
    lower: Any = None
    upper: Any = None
    _levels: tuple[float, ...] = ()
    _ends: tuple[Any, Any] = (None, None)
    _horizons: Ints | None = None  # if the rounds came in blocks

    def __init__(
        self, combined: Combined, source: Source, options: Options, horizons: Ints | None
    ) -> None:
        self._source, self._loss, self._horizons = source, options.loss, horizons
        self._predictions, weights, asleep, *ends = combined
        index, self.names = source.table.index, source.table.names
        self.predictions = labelled(self._predictions.copy(), index, name="prediction")
        self.weights = None if weights is None else labelled(weights, index, self.names)
        if asleep is not None:
            self.asleep = labelled(asleep, index, self.names)  # type: ignore[arg-type]
        if options.level is not None:
            self._levels, self._ends = tuple(options.levels), (ends[0], ends[1])
            self.lower, self.upper = (labelled_interval(end, index, options.level) for end in ends)

    @cached_property
    def _losses(self) -> Floats:
        return self._loss.of(self._predictions, self._source.table.y)

    @property
    def losses(self) -> Any:
        """The loss of each forecast; NaN if it or the outcome is missing."""
        return labelled(self._losses.copy(), self._source.table.index, name="loss")

    @property
    def mean_loss(self) -> float:
        """The mean loss over the rounds that have a forecast and an outcome."""
        return _mean(self._losses[~np.isnan(self._losses)])

    @overload
    def summary(self, by: None = None) -> Summary: ...
    @overload
    def summary(self, by: str) -> Comparison: ...
    def summary(self, by: str | None = None) -> Summary | Comparison:
        """Compare the combination with each expert, the uniform mix and the oracles.

        Each is scored on the rounds in which it has a forecast. For the oracles, those are the
        rounds in which every expert has one. With `by="horizon"` or `"series"` it is the table of
        a `Panel` instead, in which a horizon is a place in the block.
        """
        checks.fits_in_memory(5 * math.prod(self._source.table.shape), "the summary of this run")
        rounds, loss = self._source.rounds(), self._loss
        if by is not None:
            return self._comparison(rounds, checks.choice(by, "by", ("horizon", "series")))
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
        lines = (f"\n  {name}: {text}" for name, text in self._coverages().items())
        return Summary(self._title() + note + "".join(lines), tuple(scores))

    def _comparison(self, rounds: Rounds, by: str) -> Comparison:
        series = np.zeros(len(rounds.y), np.intp)
        horizons = series + 1 if self._horizons is None else self._horizons
        x = np.where(rounds.degrees() > 0, rounds.x, np.nan)
        rows = Forecasts(series, series, series, horizons, x, rounds.y, series)
        labels, codes = np.unique(getattr(rows, by), return_inverse=True)
        combined = Combined(self._predictions, None, None, *self._ends)
        names = self.names or tuple(range(x.shape[1]))
        groups = {by: (codes, labels.tolist())}
        return compare(self._title(), rows, combined, names, self._loss, self._levels, groups)

    def _coverages(self) -> dict[str, str]:
        y, found = self._source.table.y, {}
        for k, level in enumerate(self._levels):
            lower, upper = (end[:, k] for end in self._ends)
            scores = interval_score(lower, upper, y, level)
            share = _mean(1.0 * ((lower <= y) & (y <= upper))[scores == scores])
            score = figure(_mean(scores[scores == scores]))
            found[f"{level:g}% interval"] = f"coverage {share:.1%}, interval score {score}"
        return found

    def _title(self) -> str:
        count, n = self._source.table.shape
        return f"Combination of {n:,} experts over {count:,} rounds, by {self._loss}"

    def __repr__(self) -> str:
        return summary(self._title(), {"mean_loss": figure(self.mean_loss), **self._coverages()})


def _mean(values: Floats) -> float:
    with np.errstate(over="ignore"):
        return float(values.mean()) if len(values) else math.nan
