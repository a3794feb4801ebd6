"""Regret and its bound on real data.

The data is the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), from scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_diabetes

import ocofast as oco


def table(title, learners, losses):
    print(f"\n{title}\n{'':34}{'loss':>10}{'regret':>10}{'bound':>10}")
    for name, learner in learners.items():
        result = oco.run(learner, losses)
        bound = "-" if result.bound is None else f"{result.bound:.1f}"
        print(f"  {name:32}{result.total_loss:10.1f}{result.regret:10.1f}{bound:>10}")
    print(f"  {'the best point in hindsight':32}{result.best.loss:10.1f}")


# Ten measurements of each of 442 patients, and how far their diabetes had advanced a year later.
x, y = load_diabetes(return_X_y=True)
x, y = x / x.std(axis=0), (y - y.mean()) / y.std()
ball = oco.Ball(10)
table(
    "Predicting diabetes patient by patient: squared error, weights in the unit ball",
    {
        "gradient descent": oco.OGD(ball),
        "follow the regularized leader": oco.FTRL(ball),
        "follow the leader": oco.FTL(ball),
        "Newton steps": oco.ONS(ball),
    },
    oco.losses.Squared(x, y),
)

simplex = oco.Simplex(10)
table(
    "The same, with each measurement as an expert that predicts by itself",
    {
        "Hedge": oco.Hedge(10),
        "gradient descent": oco.OGD(simplex),
        "follow the regularized leader": oco.FTRL(simplex),
        "follow the leader": oco.FTL(simplex),
        "ML-Poly": oco.MLPoly(10),
    },
    np.square(x / 2 - y[:, None]),
)
