"""Backtests, beside the package universal-portfolios.

That package pins an old pandas, so it is in no dependency group: install it by hand.
"""

import importlib.util
import warnings
from collections.abc import Iterator
from functools import partial

import pandas as pd
from harness import DATA, Case, best_times, report

import ocofast as oco


def ours(learner, prices) -> float:
    return oco.portfolio.backtest(learner, prices=prices).wealth.iloc[-1]


def by_universal(name, prices) -> float:
    with warnings.catch_warnings(action="ignore"):
        from universal import algos

        return getattr(algos, name)().run(prices).total_wealth


def cases() -> Iterator[Case]:
    relatives = pd.read_csv(DATA / "nyse_o.csv")
    prices = pd.concat([relatives[:1] * 0 + 1, relatives.cumprod()], ignore_index=True)
    n = prices.shape[1]
    # The two ONS differ in their default rate, so their wealth does too.
    for name, learner, target, tolerance in (
        ("EG", oco.Hedge(n, eta=0.05), 100, 1e-8),
        ("ONS", oco.ONS(oco.Simplex(n)), 20, None),
    ):
        peers = {"universal-portfolios": partial(by_universal, name, prices)}
        yield Case(f"{name} on nyse_o", target, partial(ours, learner, prices), peers, tolerance, 2)


if __name__ == "__main__":
    if not (DATA / "nyse_o.csv").exists():
        print("skipped: nyse_o.csv is absent")
    elif importlib.util.find_spec("universal"):
        report(cases())
    else:
        for name, seconds in best_times({case.name: case.ours for case in cases()}, 5).items():
            print(f"      {name:52} {seconds * 1e3:9.3f} ms (universal-portfolios is absent)")
