"""Every learner, loss and domain, for the suites that cross them."""

import numpy as np

import ocofast as oco

TINY = (10, 3)
SHAPES = ((200_000, 4), (20_000, 60), (40, 50_000))
RATES = np.geomspace(0.001, 0.1, 32)

# name: (maker from a dimension and a rate, whether it takes the rate)
LEARNERS = {
    "Hedge()": (lambda n, _: oco.Hedge(n), False),
    "Hedge": (oco.Hedge, True),
    "OGD()": (lambda n, _: oco.OGD(oco.Simplex(n)), False),
    "OGD": (lambda n, eta: oco.OGD(oco.Simplex(n), eta, decay=0.5), True),
    "FTL": (lambda n, _: oco.FTL(oco.Simplex(n)), False),
    "FTRL()": (lambda n, _: oco.FTRL(oco.Simplex(n)), False),
    "FTRL entropy": (lambda n, eta: oco.FTRL(oco.Box(0, np.ones(n)), "entropy", eta), True),
    "Constant": (lambda n, _: oco.Constant(np.full(n, 1 / n)), False),
    "FixedShare": (lambda n, eta: oco.FixedShare(n, eta, 0.01), True),
    "MLPoly": (lambda n, _: oco.MLPoly(n), False),
    "BOA": (lambda n, _: oco.BOA(n), False),
    "RegretMatching": (lambda n, _: oco.RegretMatching(n), False),
    "OptimisticHedge": (oco.OptimisticHedge, True),
    "FTRLProximal": (oco.FTRLProximal, True),
    "AdaGrad": (lambda n, eta: oco.AdaGrad(oco.Reals(n), eta), True),
    "CoinBetting": (lambda n, _: oco.CoinBetting(n), False),
    "Exp3": (oco.Exp3, True),
    "TsallisINF": (lambda n, _: oco.TsallisINF(n), False),
    "BanditGD": (lambda n, _: oco.BanditGD(oco.Simplex(n)), False),
}


def play(make, losses, **options):
    return oco.run(make(), losses, **{"record": "totals", "rng": 0, **options})


def label(x):
    return "{:,} x {:,}".format(*x.shape)


def losses_on(x):
    """One of each kind that is given by data. Labels are -1 and 1."""
    y, labels = x[:, 0] * 1.0, np.sign(x[:, 0] - 0.5)
    return [
        oco.losses.Linear(x),
        oco.losses.Squared(x, y),
        oco.losses.Absolute(x, y),
        oco.losses.Pinball(x, y, 0.9),
        oco.losses.Logistic(x, labels),
        oco.losses.Hinge(x, labels),
        oco.losses.LogWealth(x),
        oco.losses.SquaredDistance(x),
    ]


def domains(n):
    """All that are built in, but the simplex, on which most of `LEARNERS` play."""
    return oco.Ball(n), oco.L1Ball(n), oco.Box(0, np.ones(n)), oco.Reals(n)


def in_ball(n, eta=0.1):
    """Its first point has positive wealth."""
    return oco.OGD(oco.Ball(n), eta / n, start=np.ones(n))
