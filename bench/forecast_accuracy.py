"""The default's accuracy on public forecasts. It needs the data sets that `harness.DATA` names."""

import numpy as np
import pandas as pd
from harness import DATA

import ocofast as oco
from ocofast.forecast import Combiner, Panel

PANELS = {"cv_retail": 0.66, "cv_carparts": 0.92, "cv_m4hourly": 0.605}
# Each has its block, and the RMSE of the nine rules of a combiner of format 1.
SERIES = {
    "epf_de_price_experts": (24, 5.819),
    "epf_fr": (24, 11.31),
    "epf_pjm": (24, 4.627),
    "fr_load_covid": (1, 1057),
    "electric_load_experts": (1, 1463),
    "trump_approval_pollsters": (1, 0.5227),
}
# The geometric means over the three markets of DtACI's and SAOCP's interval scores.
PEER_SCORES = 24.29, 23.76
WARM_UP = 56 * 24


def show(name, value, most, least=-np.inf):
    target = f"at most {most:g}" if np.isinf(least) else f"{least:g} to {most:g}"
    print(f"{'ok   ' if least <= value <= most else 'SHORT'} {name:66} {value:8.4f} ({target})")


def rmse(forecasts, y):
    return np.sqrt(np.mean((forecasts - y) ** 2))


def panels():
    for name, target in PANELS.items():
        result = Panel(level=[80, 95]).run(pd.read_csv(DATA / f"{name}.csv"))
        show(f"{name}: RMSE over the mean's", result.summary().scores["relative"][0], target)
        frame = result.frame
        late = frame[frame.groupby("unique_id").cutoff.rank("dense") > 12]
        for level in (80, 95):
            covered = late.y.between(late[f"combined-lo-{level}"], late[f"combined-hi-{level}"])
            show(f"{name}: coverage after 12 windows", 100 * covered.mean(), level + 3, level - 3)


def single_series():
    scores = []
    for name, (block, simpler) in SERIES.items():
        table = pd.read_csv(DATA / f"{name}.csv", index_col=0).to_numpy()
        x, y = table[:, 1:], table[:, 0]
        result = Combiner(block=block, level=90).run(x, y)
        own = rmse(result.predictions, y)
        show(f"{name}: RMSE over the mean's", own / rmse(x.mean(axis=1), y), 1.01)
        show(f"{name}: RMSE over that of the nine rules", own / simpler, 1.015)
        if block > 1:
            scores.append(prices(name, x, y, result))
    show("prices: interval score", np.exp(np.log(scores).mean()), min(PEER_SCORES))


def prices(name, x, y, result):
    def loss(hour, learner):
        return Combiner(learner).run(x[hour::24], y[hour::24]).mean_loss

    hours = (loss(hour, None) / loss(hour, oco.MLPoly(x.shape[1])) for hour in range(24))
    show(f"{name}: worst hour, over MLPoly", np.sqrt(max(hours)), 1.02)
    late = max(Combiner(block=24, delay=days).run(x, y).mean_loss for days in range(1, 8))
    most = 1 if "_de_" in name else 1.02
    show(f"{name}: worst delay, over the mean", np.sqrt(late) / rmse(x.mean(axis=1), y), most)
    for quantile in (5, 95):
        combiner = Combiner(loss="pinball", quantile=quantile / 100, block=24)
        below = 100 * np.mean(y <= combiner.run(x, y).predictions)
        show(f"{name}: outcomes below a quantile", below, quantile + 2, quantile - 2)
    lower, upper, y = result.lower[WARM_UP:], result.upper[WARM_UP:], y[WARM_UP:]
    show(f"{name}: coverage", 100 * np.mean((lower <= y) & (y <= upper)), 91, 89)
    return np.mean(upper - lower + 20 * np.abs(y - y.clip(lower, upper)))


def flu():
    dates = ["reference_date", "known_from"]
    table = pd.read_csv(DATA / "flusight_quantiles.csv", parse_dates=dates)
    table["ds"] = table.reference_date + pd.to_timedelta(7 * table.horizon, "D")
    panel = Panel(
        id="location",
        cutoff="reference_date",
        target="y_first",
        known="known_from",
        quantile="quantile",
    )
    errors = (
        table.y - panel.run(table.drop(columns=["horizon", "y", "hub_ensemble"])).frame.combined
    )
    show(
        "flu: twice the pinball loss", 2 * np.mean((table["quantile"] - (errors < 0)) * errors), 97
    )


if __name__ == "__main__" and DATA.exists():
    panels()
    single_series()
    flu()
