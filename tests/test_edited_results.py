"""Editing an array that a result hands out changes none of its other reports."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import ocofast as oco

X = 1 + np.random.default_rng(0).random((12, 3))
FRAME = pd.DataFrame(X, columns=list("abc"))


def of_a_batch():
    batch = oco.OGD(oco.Reals(3), [0.01, 0.02])
    return oco.run(batch, oco.losses.Squared(X, X[:, 0] + 1), record="weights", checkpoints=[5, 9])


RUN = "total_loss losses predictions weights checkpoints best regret regret_curve bound"
COMBINATION = "predictions weights losses mean_loss summary __repr__"
BACKTEST = "wealth log_wealth weights best_weights best_constant uniform baselines __repr__"
RESULTS = {
    "run": (of_a_batch, RUN),
    "saved run": (lambda: pickle.loads(pickle.dumps(of_a_batch())), RUN),
    "combination": (lambda: oco.forecast.Combiner().run(X, X[:, 0] + 1), COMBINATION),
    "labelled combination": (lambda: oco.forecast.Combiner().run(FRAME, FRAME.a + 1), COMBINATION),
    "backtest": (lambda: oco.portfolio.backtest(oco.Hedge(3), X), BACKTEST),
    "labelled backtest": (lambda: oco.portfolio.backtest(oco.Hedge(3), FRAME), BACKTEST),
}


def parts(result, name):
    value = getattr(result, name)
    if callable(value):
        return [str(value())]
    return value.values() if isinstance(value, dict) else value if name == "best" else [value]


@pytest.mark.parametrize(("make", "fields"), RESULTS.values(), ids=RESULTS)
def test_an_edit_changes_no_other_field(make, fields):
    untouched = make()
    for edited in fields.split():
        result = make()
        for part in parts(result, edited):
            if np.ndim(part):
                with contextlib.suppress(ValueError):  # it is read-only
                    getattr(part, "iloc", part)[:] = 2
        for name in set(fields.split()) - {edited}:
            found, expected = (list(map(np.asarray, parts(r, name))) for r in (result, untouched))
            assert_equal(found, expected, err_msg=f"{name} after editing {edited}")
