"""Saved results, estimators and combiners keep opening, with all that they have learned.

Each sample is an object, beside what `observed` found in it when it was saved. The files must never
be written again. `python tests/test_saved_objects.py N` writes those of a new format version N.
"""

import copy
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from optional import river
from own_learners import ExponentialWeights

import ocofast as oco
from ocofast import sklearn
from ocofast.forecast import Combination, Combiner, Panel

SAVED = Path(__file__).parent / "saved"
X = np.sin(np.arange(120.0).reshape(40, 3) ** 2)
Y = X @ [0.5, 0.3, 0.2] + 0.1 * np.cos(np.arange(40.0))
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [-0.2, 0.2])]
GAPS = np.where(np.arange(120).reshape(40, 3) % 7 == 0, np.nan, X)
FRAME = pd.DataFrame(X).assign(unique_id=[0, 1] * 20, cutoff=range(40), ds=range(3, 43), y=Y)
ROWS = [dict(zip("abc", row, strict=True)) for row in (X + np.array([0, 10, 0])).tolist()]


def results():
    squared, arms = oco.losses.Squared(X, Y), oco.streams.Bernoulli([0.3, 0.5, 0.6])
    return {
        "linear": oco.run(oco.Hedge(3), X, record="weights", checkpoints=[5, 40]),
        "batch": oco.run(oco.OGD(oco.Ball(3), [0.1, 0.2]), squared, checkpoints=[5, 40]),
        "bandit": oco.run(oco.Exp3(3, loss_range=(-1, 1)), X, rng=0),
        "iterator": oco.run(oco.OGD(oco.Ball(3)), iter([squared]), record="totals"),
        "best": oco.best_in_hindsight(oco.Simplex(3), squared),
        "simulation": oco.simulate(
            oco.Hedge(3, [0.1, 1.0]), arms, rounds=20, replicas=3, checkpoints=[5, 20], rng=0
        ),
        "backtest": oco.portfolio.backtest(oco.Hedge(3, 0.5), np.exp(X / 10), fee=0.01),
        "combination": Combiner().run(X, Y),
        "oracle": oco.forecast.oracle(X, Y, "convex"),
        "equilibrium": oco.solve_game([[3, -1], [-2, 1]]),
        "stream": oco.streams.Switching([arms, oco.streams.Gaussian(0), oco.streams.Uniform()], 2),
    }


def estimators():
    found = {}
    for name in ("adagrad", "ftrl", "ogd", "coin"):
        found[f"regressor-{name}"] = sklearn.OnlineRegressor(name).partial_fit(X + 5, Y)
        found[f"river-regressor-{name}"] = taught(river.Regressor(name), Y)
    penalized = oco.FTRLProximal(1, 0.5, l1=0.1)
    return found | {
        "regressor-raw": sklearn.OnlineRegressor(penalized, standardize=False).fit(X, Y),
        "binary-sparse": sklearn.OnlineClassifier().fit(sp.csr_array(X * (X > 0.3)), Y > 0),
        "multiclass": sklearn.OnlineClassifier().partial_fit(X, LABELS),
        "unfitted": sklearn.OnlineClassifier(penalized, max_iter=3),
        "river-binary": taught(river.Classifier(), Y > 0),
        "river-multiclass": taught(river.Classifier("ftrl"), LABELS),
    }


def taught(model, outcomes):
    for row, y in zip(ROWS, outcomes.tolist(), strict=True):
        model.learn_one(row, y)
    return model


def combiners():
    ridge = oco.FTRL(oco.Reals(3), eta=0.5, exact=True)
    rates = oco.Ensemble([oco.FixedShare(3, [0.5, 2.0], 0.01), ExponentialWeights(3)])
    found = {
        "mid-block": (Combiner(block=4), GAPS),
        "mid-block-linear": (Combiner(block=4, convex=False), X),
        "mid-block-given": (Combiner(oco.BOA(3), loss="absolute", block=4), X),
        "own-learner": (Combiner(ExponentialWeights(3)), GAPS),
        "ensemble": (Combiner(rates, gradient=False), X),
        "ridge": (Combiner(ridge), X),
        "awaiting": (Combiner(), X),
        "delayed": (Combiner(loss="pinball", quantile=0.8, delay=2, level=80), X),
    }
    for combiner, x in found.values():
        combiner.run(x[:22], Y[:22])
    found["awaiting"][0].predict(X[22:24])
    return {name: combiner for name, (combiner, _) in found.items()} | {"new": Combiner()}


def panels():
    found = {"panel": Panel(level=80), "panel-given": Panel(oco.Hedge(3))}
    for panel in found.values():
        panel.run(FRAME[:24])
    return found


def composites():
    inner = oco.Ensemble([oco.Hedge(3, [0.5, 2.0]), ExponentialWeights(3)], oco.MLPoly(3))
    leaders = [oco.FTL(oco.Reals(3)), oco.OGD(oco.Reals(3), 0.1), oco.CoinBetting(3)]
    found = {
        "nested": oco.Ensemble([inner, oco.FTL(oco.Simplex(3))], ExponentialWeights(2)),
        "leaders": oco.Ensemble(leaders),
    }
    for learner in found.values():
        oco.run(learner, oco.losses.Squared(X[:22], Y[:22]))
    return found


FIELDS = (
    *("total_loss", "losses", "predictions", "weights", "actions", "bound", "regret_curve"),
    *("rounds", "point", "loss", "pseudo_regret", "wealth", "uniform", "mean_loss", "row", "value"),
    *("coef_", "intercept_", "progressive_loss_", "intercept", "max_iter"),
)


def observed(name, saved):
    """Numbers that show what the object holds."""
    found = {field: getattr(saved, field, None) for field in FIELDS}
    if isinstance(found["weights"], dict):
        found["weights"] = list(found["weights"].values())
    if isinstance(saved, oco.Result | oco.Simulation) and name != "iterator":
        found["regret"] = saved.regret
    if isinstance(saved, Combination):
        found["summary"] = [score.mean_loss for score in saved.summary().scores]
    if isinstance(saved, Combiner):
        if name == "awaiting":
            saved.update(Y[22:24])
        found["forecasts"] = saved.run(X[24:], Y[24:]).predictions
    if isinstance(saved, Panel):
        found["forecasts"] = saved.run(FRAME[24:]).frame.filter(like="combined")
    if isinstance(saved, oco.Ensemble):
        found["forecasts"] = oco.run(saved, oco.losses.Squared(X[24:], Y[24:])).predictions
    if hasattr(saved, "predict_proba_one"):
        found["probabilities"] = sorted(saved.predict_proba_one(ROWS[0]).values())
    if hasattr(saved, "draw"):
        found["draws"] = saved.draw(np.random.default_rng(0), 0, (8, 3))
    return {field: np.array(value, float) for field, value in found.items() if value is not None}


def samples():
    for path in sorted(SAVED.glob("objects_format_*.pickle")):
        for name, (saved, expected) in pickle.loads(path.read_bytes()).items():
            yield pytest.param(name, saved, expected, id=f"{path.stem}-{name}")


@pytest.mark.parametrize(("name", "saved", "expected"), list(samples()))
def test_a_saved_object_opens_whole(name, saved, expected):
    loaded = pickle.loads(saved)
    saved_again = pickle.loads(pickle.dumps(loaded))
    if name == "new":  # it has learned nothing, so it plays today's default
        expected = observed(name, Combiner())
    for found in (observed(name, loaded), observed(name, saved_again)):
        for field, values in expected.items():
            assert_allclose(found[field], values, rtol=1e-7, atol=1e-9, err_msg=field)


if __name__ == "__main__":
    objects = results() | estimators() | combiners() | panels() | composites()
    with (SAVED / f"objects_format_{sys.argv[1]}.pickle").open("xb") as file:
        pickle.dump(
            {
                name: (pickle.dumps(each), observed(name, copy.deepcopy(each)))
                for name, each in objects.items()
            },
            file,
        )
