"""Combining forecasts, beside loops written for Numba."""

from collections.abc import Iterator
from functools import partial

import numba
import numpy as np
from harness import DATA, Case, best_times, report

import ocofast as oco

DEFAULT_LIMIT = 0.05  # seconds, for two years of hourly prices


@numba.njit(fastmath=True, error_model="numpy")
def ml_poly(x, y):
    rounds, n = x.shape
    regrets, squares, weights = np.zeros(n), np.zeros(n), np.ones(n)
    predictions, mass, largest = np.empty(rounds), float(n), 1e-300
    for t in range(rounds):
        row, forecast = x[t], 0.0
        for k in range(n):
            forecast += weights[k] * row[k]
        predictions[t] = forecast = forecast / mass
        slope, exceeding = 2 * (forecast - y[t]), 0
        for k in range(n):
            r = slope * (forecast - row[k])
            regrets[k] += r
            squares[k] += r * r
            exceeding += r * r > largest  # a count is vectorized, and a maximum is not
        if exceeding:
            for k in range(n):
                largest = max(largest, (slope * (forecast - row[k])) ** 2)
        mass = 0.0
        for k in range(n):
            weights[k] = max(regrets[k], 0.0) / (largest + squares[k])
            mass += weights[k]
        if mass == 0:
            weights[:], mass = 1.0, float(n)
    return predictions


def combined(learner, x, y):
    return oco.forecast.Combiner(learner).run(x, y, record="predictions").predictions


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for rounds, n in ((100_000, 10), (20_000, 100)):
        y = rng.normal(size=rounds)
        x = y[:, None] + rng.normal(size=(rounds, n)) * rng.uniform(0.5, 2, n)
        y += rng.normal(size=rounds)
        yield Case(
            f"MLPoly, {rounds:,} rounds of {n} experts",
            2,
            partial(combined, oco.MLPoly(n), x, y),
            {"numba": partial(ml_poly, x, y)},
            repeats=20,
        )


def time_the_default() -> None:
    if not (path := DATA / "epf_de_price_experts.csv").exists():
        return
    table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 10))

    def default(block):
        return oco.forecast.Combiner(block=block).run(table[:, 1:], table[:, 0])

    calls = {f"default, {len(table):,} hours, block={b}": partial(default, b) for b in (1, 24)}
    for name, seconds in best_times(calls, repeats=5).items():
        print(
            f"{'ok   ' if seconds < DEFAULT_LIMIT else 'SHORT'} {name:52} {seconds * 1e3:9.3f} ms "
            f"(target {DEFAULT_LIMIT * 1e3:g} ms)"
        )


if __name__ == "__main__":
    time_the_default()
    report(cases())
