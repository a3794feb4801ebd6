"""Wherever labelled input meets labelled input, the order of its labels makes no difference."""

import pickle
import types

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import pl

import ocofast as oco
from ocofast.forecast import Combiner
from ocofast.losses import Adversary, Function, Squared
from ocofast.streams import Bernoulli, Gaussian, Switching, Uniform

NAMES, TURNED = ["ore", "oil", "tea"], ["tea", "ore", "oil"]
X = pd.DataFrame(
    np.random.default_rng(0).normal(size=(20, 3)) + np.array([-2, 1, -1]), columns=NAMES
)
Y = X @ [3.0, -1.0, 0.5]
CAPS, POINT = pd.Series([0.1, 0.5, 0.9], NAMES), pd.Series([0.7, 0.05, 0.25], NAMES)
BOX = oco.Box(-CAPS, CAPS)


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


def after(learner, gradient):
    learner.update(gradient)
    return learner.weights


def simulated(stream):
    study = oco.simulate(oco.Hedge(3, 0.5, prior=CAPS), stream, rounds=9, replicas=2, rng=0)
    return study.total_loss, study.pseudo_regret


def own_stream(x, means):
    return types.SimpleNamespace(draw=lambda *_: x[:9], expectation=lambda *_: means)


def numbered_then_named():
    combiner = Combiner()
    combiner.run(pd.DataFrame(X.to_numpy()), Y)
    combiner.run(X, Y)
    return reloaded(combiner)


def own_learner():
    return types.SimpleNamespace(weights=POINT, update=lambda gradient: None)


def after_a_probe(names):
    bandit = oco.BanditGD(BOX)
    bandit.update(pd.Series(np.asarray(bandit.select(np.random.default_rng(0))), NAMES)[names], 0.2)
    return bandit.weights


# Each is given the labels with which to select its second input.
MEETINGS = {
    "bounds": lambda n: oco.Box(-CAPS, POINT[n]).upper,
    "project": lambda n: BOX.project(POINT[n]),
    "project rows": lambda n: reloaded(BOX).project(X[n]),
    "project Polars": lambda n: BOX.project(pl.from_pandas(X[n])),
    "contains": lambda n: BOX.contains(CAPS[n]),
    "OGD start": lambda n: reloaded(oco.OGD(BOX, start=POINT[n])).weights,
    "ONS start": lambda n: oco.ONS(BOX, start=POINT[n]).weights,
    "FTRL start": lambda n: oco.FTRL(BOX, start=POINT[n]).weights,
    "Constant": lambda n: oco.Constant(POINT[n], BOX).weights,
    "run": lambda n: oco.run(reloaded(oco.AdaGrad(BOX)), X[n]).losses,
    "run Arrow": lambda n: oco.run(oco.FTL(BOX), pa.Table.from_pandas(X[n])).regret,
    "Ensemble": lambda n: oco.run(oco.Ensemble([oco.OGD(BOX), oco.FTL(BOX)]), X[n]).losses,
    "update": lambda n: after(oco.OGD(BOX), POINT[n]),
    "batch": lambda n: after(oco.Hedge(3, [1, 2], prior=CAPS), X[n][:2]),
    "list for a batch": lambda n: after(oco.OGD(BOX, [1, 2]), [POINT[n], CAPS]),
    "list of rows": lambda n: oco.run(oco.OGD(BOX), [POINT[n], CAPS, POINT[n]]).losses,
    "list of tables": lambda n: oco.run(oco.OGD(BOX, [1, 2]), [X[n], X]).losses,
    "Adversary": lambda n: oco.run(oco.OGD(BOX), Adversary(lambda t, w: X[n].iloc[t], 5)).losses,
    "Function": lambda n: after(oco.OGD(BOX), Function(lambda t, w: (w @ POINT, POINT[n]), 1)),
    "probe": after_a_probe,
    "own learner": lambda n: oco.run(own_learner(), X[n]).losses,
    "best": lambda n: oco.best_in_hindsight(BOX, Squared(X[n], Y)).point,
    "best of chunks": lambda n: oco.best_in_hindsight(BOX, iter([X[n], X])).point,
    "descent start": lambda n: oco.gradient_descent(Squared(X, Y), POINT[n], steps=2).point,
    "descent domain": lambda n: oco.gradient_descent(X[n], POINT[n], domain=BOX, steps=2).point,
    "Bernoulli": lambda n: simulated(reloaded(Bernoulli(POINT[n]))),
    "Gaussian": lambda n: simulated(Gaussian(POINT[n], CAPS)),
    "Switching": lambda n: simulated(Switching([Uniform(0, CAPS[n]), Bernoulli(POINT)], 2)),
    "own stream": lambda n: simulated(own_stream(X[n], POINT[n])),
    "numbered experts": lambda n: numbered_then_named().predict(POINT[n]),
    "combiner on a Box": lambda n: Combiner(oco.OGD(BOX)).run(X[n], Y).predictions,
}


@pytest.mark.parametrize("meet", MEETINGS.values(), ids=MEETINGS)
def test_labels_are_matched(meet):
    assert_allclose(meet(TURNED), meet(NAMES), rtol=1e-12)


def test_a_box_holds_each_name_to_its_own_bound():
    assert BOX.project(POINT[TURNED]).to_dict() == {"ore": 0.1, "oil": 0.05, "tea": 0.25}
    best = oco.best_in_hindsight(BOX, X[TURNED])
    assert best.point.to_dict() == {"ore": 0.1, "oil": -0.5, "tea": 0.9}
    assert type(BOX.project(POINT)) is np.ndarray
    assert reloaded(BOX) == BOX != oco.Box(-CAPS.set_axis(TURNED), CAPS.set_axis(TURNED))


@pytest.mark.parametrize(
    "call",
    [
        BOX.project,
        lambda other: oco.Box(-CAPS, other),
        lambda other: oco.OGD(BOX, start=other),
        lambda other: oco.gradient_descent(X, other),
        lambda other: simulated(Bernoulli(other)),
        lambda other: numbered_then_named().predict(other),
    ],
)
def test_an_unknown_name_is_refused(call):
    with pytest.raises(ValueError, match=r"unknown \['gas'\], missing \['oil'\]"):
        call(POINT.rename({"oil": "gas"}))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([2.5, np.nan, 1.0]),
        pd.Index(["b", None, "a"], "string"),
        pd.to_datetime(["2020", None, "2021"]),
        pd.MultiIndex.from_tuples([("a", 1.0), ("a", np.nan), ("b", 1.0)]),
    ],
)
def test_a_missing_label_is_a_name_like_any_other(labels):
    x, learner = X.set_axis(labels, axis=1), oco.Hedge(3, 0.1)
    oco.run(learner, x)
    again = oco.run(reloaded(learner), x.iloc[:, [1, 2, 0]])
    assert_array_equal(again.losses, oco.run(learner, X.to_numpy()).losses)
