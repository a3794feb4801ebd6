"""Quantiles of a forecast's errors, calibrated online. They make intervals, or correct a quantile.

A score is an error divided by its series' recent mean absolute error, so series of any unit can
pool theirs. There is a pool for each horizon, and for each quantile that is corrected.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._util.checks import Floats
from ocofast.forecast.keys import NO_INTS, Ints, opens_run, sort_key
from ocofast.forecast.schedule import Forecasts, Schedule

DECAY = 0.9  # of a series' mean absolute error, each round
WILD = 10.0  # a lone error counts in that mean for at most this many times the mean
LARGEST_SCORE = 1e100
# A mean of very few errors is often tiny by chance, and the huge scores that follow would widen the
# intervals of all series. So a scale from fewer rounds than FEW_ROUNDS is raised, once the outcomes
# are known, to a share of their mean absolute error.
FEW_ROUNDS, LEAST_SHARE = 4, 0.25


class Pool(NamedTuple):
    shifts: Floats  # of each level
    scores: Floats = np.empty(0)
    times: Ints = NO_INTS  # at which each became known
    latest: int = np.iinfo(np.intp).min


class Calibration(NamedTuple):
    """It is never changed: `play` returns its successor."""

    levels: tuple[float, ...]  # the rising shares that intervals cover. None of them to correct
    scales: Floats = np.empty((0, 3))  # the state of `engine.running_scales` for each series
    pools: dict[tuple[int, float], Pool] = {}  # noqa: RUF012

    @property
    def width(self) -> int:
        """It keeps beside each row the forecast, the scale and the quantiles of the scores.

        A minus sign marks a scale from few rounds.
        """
        return 2 + max(1, len(self.levels))

    def play(
        self, rows: Forecasts, kept: Floats, schedule: Schedule, quantile: float
    ) -> tuple[Self, Floats]:
        """Given the new rows' forecasts in `kept`, fill in the rest and return their margins."""
        learned, turns, new = schedule.learned, schedule.learned_in, slice(schedule.first, None)
        errors = rows.y[learned] - kept[learned, 0]
        errors[np.abs(errors) <= 1e-13 * np.abs(rows.y[learned])] = 0  # rounding is no scale
        learned, turns, errors = (each[errors == errors] for each in (learned, turns, errors))
        count = len(schedule.series)
        with np.errstate(invalid="ignore"):
            means = np.bincount(turns, np.abs(errors), count) / np.bincount(turns, None, count)
        state, scales, rounds = self._scales(schedule.series, means)
        kept[new, 1] = np.where(rounds < FEW_ROUNDS, -scales, scales)[schedule.issued_in]

        # The first rows of a series were issued without a scale, and take the one that they set.
        units = np.where(np.isnan(kept[learned, 1]), -scales[turns], kept[learned, 1])
        units = np.where(units < 0, np.maximum(-units, LEAST_SHARE * means[turns]), units)
        learned, turns, errors, units = (
            each[units > 0] for each in (learned, turns, errors, units)
        )
        scores = np.empty(rows.size)
        with np.errstate(over="ignore"):
            scores[learned] = np.clip(errors / units, -LARGEST_SCORE, LARGEST_SCORE)
        if self.levels:
            scores[learned] = np.abs(scores[learned])
        order = scores[learned].argsort()
        visits = np.concatenate([learned[order], np.arange(schedule.first, rows.size)])
        times = schedule.cutoffs[np.concatenate([turns[order], schedule.issued_in])]
        kept[new, 2:] = np.nan
        found = kept[:, 2:].copy()
        pools = self._pools(rows, quantile, visits, times, len(learned), scores, found)
        kept[new, 2:] = found[new]
        return self._replace(scales=state, pools=pools), np.abs(kept[new, 1:2]) * found[new]

    def _scales(self, series: Ints, means: Floats) -> tuple[Floats, Floats, Floats]:
        """The state afterwards, the scale at each turn, and the number of rounds behind it.

        That number is exact up to 5, as far as the discounted count rounds up to the true one.
        """
        state = np.zeros((max(len(self.scales), series[-1] + 1), 3))
        state[: len(self.scales)] = self.scales
        counts = np.concatenate([[0], (means == means).cumsum()])
        rounds = np.ceil(state[series, 1]) + counts[1:] - counts[series.searchsorted(series)]
        return state, engine.running_scales(series, means, state, DECAY, WILD), rounds

    def _pools(
        self,
        rows: Forecasts,
        quantile: float,
        visits: Ints,
        times: Ints,
        learned: int,
        scores: Floats,
        found: Floats,
    ) -> dict[tuple[int, float], Pool]:
        """Each pool takes its visits in order of time. The first `learned` of them bring scores."""
        horizons = rows.horizon[visits]
        quantiles = (
            np.full(len(visits), quantile) if rows.quantile is None else rows.quantile[visits]
        )
        order = sort_key(horizons, quantiles, times).argsort(kind="stable")
        visits, times = visits[order], times[order]
        horizons, quantiles = horizons[order], quantiles[order]
        opens = opens_run(horizons, quantiles, times)
        horizons, quantiles, times = horizons[opens], quantiles[opens], times[opens]
        phases = 2 * opens.cumsum() - (order < learned)
        phases = np.bincount(phases, minlength=2 * len(times) + 1).cumsum()
        starts = np.flatnonzero(opens_run(horizons, quantiles)).tolist()
        pools = dict(self.pools)
        for start, stop in zip(starts, [*starts[1:], len(times)], strict=False):
            key = int(horizons[start]), float(quantiles[start])
            levels, own = self.levels or key[1:], phases[2 * start : 2 * stop + 1]
            before = pools.get(key) or Pool(np.zeros(len(levels)))
            pool = engine.ScorePool(levels, *before, own[-1] - own[0])
            pool.play(visits, own, times[start:stop], scores, found)
            pools[key] = Pool(*pool.state())
        return pools

    def saved(self) -> dict[str, Any]:
        return {"scales": self.scales, "pools": {k: tuple(v) for k, v in self.pools.items()}}

    def loaded(self, saved: dict[str, Any]) -> Self:
        pools = {key: Pool(*pool) for key, pool in saved["pools"].items()}
        return self._replace(scales=saved["scales"], pools=pools)
