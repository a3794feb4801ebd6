"""Beside the R package opera, on real series."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import ocofast as oco
from ocofast.forecast import Combiner, oracle

LOSSES = {"square": "squared", "absolute": "absolute", "pinball": "pinball"}
LEARNERS = {
    "EWA": lambda n, p: oco.Hedge(n, p["eta"]),
    "FS": lambda n, p: oco.FixedShare(n, p["eta"], p["alpha"]),
    "MLpol": lambda n, p: oco.MLPoly(n),
    "BOA": lambda n, p: oco.BOA(n),
    "Ridge": lambda n, p: oco.FTRL(
        oco.Reals(n), eta=0.5 / p["lambda"], start=np.full(n, 1 / n), exact=True
    ),
}


def series(shared, name):
    table = pd.read_csv(shared / "data" / f"{name}.csv", index_col=0)
    return table.iloc[:, 1:], table.iloc[:, 0]


def expected(shared, name):
    return json.loads((shared / "expected" / "opera" / f"{name}.json").read_text())


def test_every_stored_case(shared):
    experts, y = series(shared, "electric_load_experts")
    folder, cases = shared / "expected" / "opera", expected(shared, "cases")["cases"]
    awake = pd.read_csv(folder / "awake.csv", index_col=0)
    assert len(cases) == 18
    for name, case in cases.items():
        combiner = Combiner(
            LEARNERS[case["model"]](6, case["parameters"]),
            loss=LOSSES[case["loss"]],
            quantile=case.get("tau"),
            gradient=case["gradient"],
        )
        result = combiner.run(experts, y, awake if case["awake"] else None)
        stored = pd.read_csv(folder / case["file"], index_col=0)
        np.testing.assert_allclose(result.predictions, stored.prediction, 1e-10, err_msg=name)
        np.testing.assert_allclose(result.weights, stored.iloc[:, 1:], 0, 1e-9, err_msg=name)
        np.testing.assert_allclose(combiner.weights, case["next_weights"], 0, 1e-9, err_msg=name)
        assert result.mean_loss == pytest.approx(case["mean_loss"], rel=1e-9)


def test_every_stored_oracle(shared):
    experts, y = series(shared, "electric_load_experts")
    for name, case in expected(shared, "oracles").items():
        found = oracle(experts, y, name.split("_")[0], switches=case.get("max_switches"))
        assert found.mean_loss == pytest.approx(case["mse"], rel=1e-9), name
        if "weights" in case:
            np.testing.assert_allclose(found.weights, case["weights"], 0, 1e-6, err_msg=name)


@pytest.mark.parametrize(("convex", "target"), [(True, 0.95), (False, 0.91)])
def test_the_default_beats_that_of_opera(shared, convex, target):
    prices, price = series(shared, "epf_de_price_experts")
    data = {
        "electric_load": series(shared, "electric_load_experts"),
        "trump": series(shared, "trump_approval_pollsters"),
        "epf_de_18h": (prices[18::24], price[18::24]),
    }
    ratios = [
        math.sqrt(Combiner(convex=convex).run(*data[name]).mean_loss) / rmse["MLpol"]
        for name, rmse in expected(shared, "defaults_rmse").items()
    ]
    assert math.prod(ratios) ** (1 / 3) <= target
    assert max(ratios) <= 1.02


def test_the_default_holds_for_prices_issued_a_day_at_a_time(shared):
    data = series(shared, "epf_de_price_experts")
    default, ml_poly = (Combiner(each, block=24).run(*data) for each in (None, oco.MLPoly(8)))
    assert default.mean_loss < ml_poly.mean_loss
