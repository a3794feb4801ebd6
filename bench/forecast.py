"""Combining forecasts, beside loops written for Numba, and panels beside pandas."""

import pickle
import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numba
import numpy as np
import pandas as pd
from harness import DATA, Budget, Case, best_times, report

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


def backtest_frame(series, cutoffs=25, horizon=4, models=7):
    """Like StatsForecast's, with overlapping windows."""
    rng = np.random.default_rng(0)
    s, c, h = np.indices((series, cutoffs, horizon)).reshape(3, -1)
    y = (100 + rng.normal(size=(series, cutoffs + horizon)))[s, c + h]
    days = pd.date_range("2025-01-01", periods=cutoffs + horizon)
    labels = pd.Index([f"series {k}" for k in range(series)])
    columns = {"unique_id": labels[s], "ds": days[c + h + 1], "cutoff": days[c], "y": y}
    forecasts = {f"model {k}": y + rng.normal(0, 1 + k / 3, len(y)) for k in range(models)}
    return pd.DataFrame(columns | forecasts)


def run_panel(frame):
    return oco.forecast.Panel().run(frame)


def daily_job(series=10_000):
    """Load, learn yesterday's outcomes, forecast and save: a panel, or a combiner a series."""
    frame, panel = backtest_frame(series, cutoffs=6), oco.forecast.Panel()
    today = frame.cutoff.max()
    panel.run(frame[frame.cutoff < today])
    actuals, forecasts = frame[frame.ds == today], frame[frame.cutoff == today]
    saved = pickle.dumps(panel)

    def with_panel():
        panel = pickle.loads(saved)
        panel.observe(actuals)
        return panel.predict(forecasts), pickle.dumps(panel)

    late, y = actuals.filter(like="model").to_numpy().reshape(series, 4, -1), actuals.y.to_numpy()
    new, combiner = forecasts.filter(like="model").to_numpy(), oco.forecast.Combiner()
    combiner.run(late[0], y[:4])
    each_saved = pickle.dumps(combiner)

    def with_combiners():
        for k in range(series):
            combiner = pickle.loads(each_saved)
            combiner.run(late[k], y[4 * k : 4 * k + 4])
            combiner.predict(new[4 * k : 4 * k + 4])
            pickle.dumps(combiner)

    name = f"a day's job for {series:,} series"
    return Case(name, 10, with_panel, {"a Combiner each": with_combiners}, None, repeats=1)


def panel_cases() -> Iterator[Case | Budget]:
    frame = backtest_frame(10_000)
    yield Budget(
        "Panel.run, a million rows",
        15,
        partial(run_panel, frame),
        "groupby",
        lambda: frame.groupby(["unique_id", "cutoff"]).mean(),
    )
    yield daily_job()


def time_the_growth() -> None:
    """The time and the peak memory of a row should not grow with the panel."""
    for series in (10_000, 100_000):
        frame = backtest_frame(series)
        seconds = best_times({"run": partial(run_panel, frame)}, repeats=1)["run"]
        tracemalloc.start()
        run_panel(frame)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"      {f'Panel.run, {len(frame):,} rows':52} {seconds / len(frame) * 1e9:9.0f} ns "
            f"and {peak / len(frame):.0f} bytes a row"
        )


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for rounds, n in ((100_000, 12), (20_000, 100)):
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
    time_the_growth()
    report(chain(cases(), panel_cases()))
