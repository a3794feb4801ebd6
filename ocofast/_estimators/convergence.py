"""Whether a fit has stopped far short of the best linear model."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import lsqr
from scipy.special import expit, logit

from ocofast._data import csr
from ocofast._estimators.linear import LinearModel
from ocofast._estimators.passes import Epoch, rows_per_block
from ocofast._util.checks import Floats

LEAST_ROWS, MOST_ROWS = 50, 4000
MOST_LEARNERS = 10  # the others see the same rows
STEPS = 20
SHORTFALL = 0.05  # of the loss of a constant prediction


def falls_short(model: LinearModel, x: Any, y: Floats, epoch: Epoch) -> bool:
    """Does a correction that is fitted to some of the rows clearly lower the loss of others?

    The progress of the last pass would not tell: along a narrow valley it is slight throughout.
    Conjugate gradients cross such a valley in a few steps.
    """
    played = np.flatnonzero(epoch.weights)
    if len(played) < LEAST_ROWS or model.is_penalized:
        return False
    sample = np.random.default_rng(0).permutation(played)[: min(MOST_ROWS, 4 * rows_per_block(x))]
    rows, weights = epoch.rows[sample], epoch.weights[sample]
    standard, y, *_ = model.standardizer.examples(csr.take_rows(x, rows), y[rows], weights, False)
    used, table = csr.without_empty_columns(csr.as_scipy(standard))
    trained, regresses = rows % 2 == 0, model.options.regresses  # copies of a row stay together
    if not weights[trained].any() or not weights[~trained].any():
        return False
    weights = weights / weights.max()
    roots = np.sqrt(weights * trained)
    system, tested = table.multiply(roots[:, None]).tocsr(), weights * ~trained

    def losses(scores: Any, outcomes: Floats) -> Floats:
        if regresses:
            return np.square(scores - outcomes)
        return np.logaddexp(0, scores) - outcomes * scores

    gains, baseline = np.zeros(len(rows)), 0.0
    with np.errstate(all="ignore"):
        for k, point in enumerate(model.weights_at(used)[:MOST_LEARNERS]):
            scores, outcomes = table @ point, model.outcomes(y, k)
            # The logistic loss has a curvature of at most 1/4.
            residuals = outcomes - scores if regresses else 4 * (outcomes - expit(scores))
            step = lsqr(system, roots * residuals, iter_lim=STEPS)[0]
            gains += tested * (losses(scores, outcomes) - losses(scores + table @ step, outcomes))
            mean = np.average(outcomes, weights=weights)
            constant = mean if regresses else logit(np.clip(mean, 1e-9, 1 - 1e-9))
            baseline += tested @ losses(constant, outcomes)
        # Twice the standard error, so that a few lucky rows are no evidence.
        return bool(gains.sum() - 2 * np.linalg.norm(gains) > SHORTFALL * baseline > 0)
