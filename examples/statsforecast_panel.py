"""Combining StatsForecast's models: a backtest and a daily job.

The sales are simulated. It needs `pip install statsforecast`.
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from statsforecast import StatsForecast, models

import ocofast as oco

HORIZON, LIVE_DAYS = 7, 3


def daily_sales(shops=12, days=160):
    """Shops differ in size, in how much their level wanders, and in their weekly pattern."""
    rng = np.random.default_rng(0)
    level = 1 + rng.uniform(0, 0.03, (shops, 1)) * rng.normal(size=(shops, days)).cumsum(axis=1)
    weekly = 1 + rng.uniform(0, 0.4, (shops, 1)) * np.sin(2 * np.pi * np.arange(days) / 7)
    sales = rng.poisson(np.geomspace(10, 1000, shops)[:, None] * level.clip(0.1) * weekly)
    keys = [[f"shop {k}" for k in range(shops)], pd.date_range("2025-01-01", periods=days)]
    index = pd.MultiIndex.from_product(keys, names=["unique_id", "ds"])
    return pd.DataFrame({"y": sales.ravel().astype(float)}, index).reset_index()


forecaster = StatsForecast(
    [
        models.Naive(),
        models.SeasonalNaive(season_length=7),
        models.SeasonalWindowAverage(season_length=7, window_size=4),
        models.SimpleExponentialSmoothing(alpha=0.2),
        models.HistoricAverage(),
    ],
    freq="D",
)


def backtest(sales, saved):
    """The windows overlap, and the panel learns each outcome only once its day has come."""
    cv = forecaster.cross_validation(df=sales, h=HORIZON, step_size=1, n_windows=60)
    panel = oco.forecast.Panel(level=[80, 95], bounds=(0, None))
    print(panel.run(cv).summary())
    saved.write_bytes(pickle.dumps(panel))


def daily_job(sales, saved):
    """It may be run twice on one day, which changes nothing."""
    panel, today = pickle.loads(saved.read_bytes()), sales.ds.max()
    panel.observe(sales[sales.ds == today])
    forecasts = panel.predict(forecaster.forecast(df=sales, h=HORIZON).assign(cutoff=today))
    saved.write_bytes(pickle.dumps(panel))
    return forecasts


if __name__ == "__main__":
    sales = daily_sales()
    days = sales.ds.unique()
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "panel.pickle"
        backtest(sales[sales.ds < days[-LIVE_DAYS]], saved)
        for today in days[-LIVE_DAYS:]:
            forecasts = daily_job(sales[sales.ds <= today], saved)
    print(
        forecasts.set_index(["unique_id", "ds"]).filter(like="combined").tail(HORIZON).to_string()
    )
