"""Every learner, domain and loss, for the suites that cross them.

A maker takes a library, `ocofast` or `ocofast.reference`, so that one line builds both twins.
"""

import numpy as np

import ocofast as oco

# Either side of each vector width, of the short and long loops, and of the quadratic projection.
DIMS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17, 25, 49)


def clip_to_cube(x):
    return np.clip(x, -0.25, 0.5)


def ramp(dim):
    return np.linspace(0.1, 0.9, dim)


def branching(dim):
    """Information sets of 2, 3 and 1 actions in turn, some of which share a parent."""
    infosets, first = [], 1
    while first < dim:
        count = min((2, 3, 1)[len(infosets) % 3], dim - first)
        infosets.append((first // 4, first, count))
        first += count
    return oco.Treeplex(infosets)


DOMAINS = {
    "simplex": lambda dim: oco.Simplex(dim),
    "wide_simplex": lambda dim: oco.Simplex(dim, radius=2.5),
    "ball": lambda dim: oco.Ball(dim, radius=0.7),
    "l1_ball": lambda dim: oco.L1Ball(dim, radius=0.9),
    "box": lambda dim: oco.Box(-ramp(dim), 0.3),
    "positive_box": lambda dim: oco.Box(0.05, 0.1 + ramp(dim)),
    "capped_simplex": lambda dim: oco.CappedSimplex(dim, (1.2 + ramp(dim)) / dim),
    "polytope": lambda dim: oco.Polytope(
        [ramp(dim) + 0.5, np.cos(np.arange(dim)), -np.ones(dim)], [0.6, 0.3, -0.1], -0.3, 0.7
    ),
    "reals": lambda dim: oco.Reals(dim),
    "treeplex": branching,
    "convex_set": lambda dim: oco.ConvexSet(clip_to_cube, dim, diameter=0.75 * dim**0.5),
}
ANY = tuple(DOMAINS)
BOUNDED = tuple(name for name in ANY if name != "reals")
ENTROPIC = ("simplex", "wide_simplex", "positive_box", "capped_simplex")
SIMPLEX, REALS = ("simplex",), ("reals",)

# name: (maker, the domains that it takes)
LEARNERS = {
    "Hedge": (lambda lib, d: lib.Hedge(d.dim), SIMPLEX),
    "Hedge-prior": (lambda lib, d: lib.Hedge(d.dim, prior=ramp(d.dim)), SIMPLEX),
    "Hedge-horizon": (lambda lib, d: lib.Hedge(d.dim, horizon=400), SIMPLEX),
    "Hedge-slow": (lambda lib, d: lib.Hedge(d.dim, eta=0.004), SIMPLEX),
    "Hedge-fast": (lambda lib, d: lib.Hedge(d.dim, eta=0.7, prior=ramp(d.dim)), SIMPLEX),
    "OGD": (lambda lib, d: lib.OGD(d), BOUNDED),
    "OGD-fixed": (lambda lib, d: lib.OGD(d, eta=0.05, start=ramp(d.dim)), ANY),
    "OGD-decay": (lambda lib, d: lib.OGD(d, eta=0.3, decay=0.6), ANY),
    "OptimisticOGD": (lambda lib, d: lib.OptimisticOGD(d), BOUNDED),
    "OptimisticOGD-fixed": (lambda lib, d: lib.OptimisticOGD(d, 0.05, ramp(d.dim)), ANY),
    "Ader": (lambda lib, d: lib.Ader(d), ("simplex", "ball", "box", "convex_set")),
    "Ader-horizon": (lambda lib, d: lib.Ader(d, horizon=20), ("l1_ball",)),
    "Sword": (lambda lib, d: lib.Sword(d), ("simplex", "ball")),
    "StronglyAdaptive": (lambda lib, d: lib.StronglyAdaptive(lib.OGD(d)), ("simplex", "ball")),
    "FTL": (lambda lib, d: lib.FTL(d), BOUNDED[:-1]),
    "FTRL": (lambda lib, d: lib.FTRL(d), ANY),
    "FTRL-fixed": (lambda lib, d: lib.FTRL(d, eta=0.05), ANY),
    "FTRL-start": (lambda lib, d: lib.FTRL(d, eta=0.05, start=ramp(d.dim)), ANY),
    "FTRL-entropy": (lambda lib, d: lib.FTRL(d, "entropy"), ENTROPIC),
    "FTRL-prior": (lambda lib, d: lib.FTRL(d, "entropy", 0.2, ramp(d.dim)), ENTROPIC),
    "Constant": (lambda lib, d: lib.Constant(d.project(ramp(d.dim)), d), ("simplex", "ball")),
    "FixedShare": (lambda lib, d: lib.FixedShare(d.dim, 0.8, 0.05), SIMPLEX),
    "FixedShare-none": (lambda lib, d: lib.FixedShare(d.dim, 0.8, 0.0), SIMPLEX),
    "MLPoly": (lambda lib, d: lib.MLPoly(d.dim), SIMPLEX),
    "BOA": (lambda lib, d: lib.BOA(d.dim), SIMPLEX),
    "BOA-forgetful": (lambda lib, d: lib.BOA(d.dim, forget=0.05), SIMPLEX),
    "RegretMatching": (lambda lib, d: lib.RegretMatching(d.dim), SIMPLEX),
    "RegretMatching-plain": (lambda lib, d: lib.RegretMatching(d.dim, plus=False), SIMPLEX),
    "RegretMatching-predictive": (lambda lib, d: lib.RegretMatching(d.dim, True, True), SIMPLEX),
    "OptimisticHedge": (lambda lib, d: lib.OptimisticHedge(d.dim, 0.3), SIMPLEX),
    "OptimisticHedge-prior": (lambda lib, d: lib.OptimisticHedge(d.dim, 0.3, ramp(d.dim)), SIMPLEX),
    "SwapRegret": (lambda lib, d: lib.SwapRegret(lib.Hedge(d.dim, 0.7)), SIMPLEX),
    "CFR": (lambda lib, d: lib.CFR(d), ("treeplex",)),
    "CFR-plain": (lambda lib, d: lib.CFR(d, plus=False), ("treeplex",)),
    "CFR-predictive": (lambda lib, d: lib.CFR(d, predictive=True), ("treeplex",)),
    "ONS": (lambda lib, d: lib.ONS(d), BOUNDED),
    "ONS-fixed": (lambda lib, d: lib.ONS(d, eta=0.05, start=ramp(d.dim)), ("simplex", "reals")),
    "Ensemble": (
        lambda lib, d: lib.Ensemble([lib.OGD(d), lib.FTRL(d, eta=0.1), lib.OGD(d, eta=0.01)]),
        ("simplex", "ball"),
    ),
    "Ensemble-shared": (
        lambda lib, d: lib.Ensemble([lib.OGD(d), lib.FTRL(d, eta=0.1)], shared_gradient=True),
        ("ball",),
    ),
    "Ensemble-nested": (
        lambda lib, d: lib.Ensemble(
            [lib.Ensemble([lib.OGD(d), lib.OGD(d, eta=0.01)]), lib.FTRL(d, eta=0.1)],
            lib.Hedge(2, eta=0.5),
        ),
        ("box",),
    ),
    "Delayed": (lambda lib, d: lib.Delayed(lib.RegretMatching(d.dim), 3), SIMPLEX),
    "Delayed-descent": (lambda lib, d: lib.Delayed(lib.OGD(d), 1), ("ball",)),
    "FTRLProximal": (lambda lib, d: lib.FTRLProximal(d.dim), REALS),
    "FTRLProximal-l1": (lambda lib, d: lib.FTRLProximal(d.dim, 0.3, 0.0, 0.2, 0.5), REALS),
    "AdaGrad": (lambda lib, d: lib.AdaGrad(d), ("box", "positive_box", "reals")),
    "AdaGrad-fixed": (lambda lib, d: lib.AdaGrad(d, eta=0.1, eps=0.0), ("box", "reals")),
    "CoinBetting": (lambda lib, d: lib.CoinBetting(d.dim), REALS),
}

# These play alike in any unit.
SCALE_FREE = ["Hedge", "Hedge-prior", "OGD", "FTL", "FTRL", "FTRL-entropy", "MLPoly", "BOA", "ONS"]
SCALE_FREE += [name for name in LEARNERS if name.startswith(("RegretMatching", "CFR"))]
SCALE_FREE += ["OptimisticOGD", "Ader", "Sword", "StronglyAdaptive"]

WIDE = (-40.0, 40.0)
PROBED = ("simplex", "ball", "l1_ball", "box", "capped_simplex", "polytope")
BANDITS = {
    "Exp3": (lambda lib, d: lib.Exp3(d.dim, loss_range=WIDE), SIMPLEX),
    "Exp3-fixed": (lambda lib, d: lib.Exp3(d.dim, 0.05, WIDE), SIMPLEX),
    "TsallisINF": (lambda lib, d: lib.TsallisINF(d.dim, WIDE), SIMPLEX),
    "TsallisINF-reduced": (
        lambda lib, d: lib.TsallisINF(d.dim, WIDE, reduced_variance=True),
        SIMPLEX,
    ),
    "Delayed-bandit": (
        lambda lib, d: lib.Delayed(lib.TsallisINF(d.dim, WIDE, reduced_variance=True), 2),
        SIMPLEX,
    ),
    "BanditGD": (lambda lib, d: lib.BanditGD(d, loss_range=WIDE), PROBED),
    "BanditGD-fixed": (lambda lib, d: lib.BanditGD(d, 0.01, 0.01, WIDE), (*PROBED, "reals")),
}

# Makers of a batch from a list of rates, or of one member from its rate.
BATCHES = {
    "Hedge": (lambda d, rate: oco.Hedge(d.dim, eta=rate), SIMPLEX),
    "OGD": (lambda d, rate: oco.OGD(d, eta=rate), ANY),
    "OGD-decay": (lambda d, rate: oco.OGD(d, eta=0.1, decay=rate), ("ball",)),
    "FTRL": (lambda d, rate: oco.FTRL(d, eta=rate), ANY),
    "FTRL-entropy": (lambda d, rate: oco.FTRL(d, "entropy", eta=rate), ENTROPIC),
    "FixedShare": (lambda d, rate: oco.FixedShare(d.dim, 0.5, rate * (rate > 0.01)), SIMPLEX),
    "OptimisticHedge": (lambda d, rate: oco.OptimisticHedge(d.dim, rate), SIMPLEX),
    "SwapRegret": (lambda d, rate: oco.SwapRegret(oco.Hedge(d.dim, rate)), SIMPLEX),
    "OptimisticOGD": (lambda d, rate: oco.OptimisticOGD(d, rate), ("simplex", "ball")),
    "ONS": (lambda d, rate: oco.ONS(d, rate), ("ball",)),
    "FTRLProximal": (lambda d, rate: oco.FTRLProximal(d.dim, l1=rate), REALS),
    "AdaGrad": (lambda d, rate: oco.AdaGrad(d, eps=rate), ("box", "reals")),
    "Exp3": (lambda d, rate: oco.Exp3(d.dim, rate, WIDE), SIMPLEX),
    "BanditGD": (lambda d, rate: oco.BanditGD(d, rate, 0.01, WIDE), ("ball",)),
}

LOSSES = (
    "Linear",
    "Squared",
    "Absolute",
    "Pinball",
    "Logistic",
    "Hinge",
    "LogWealth",
    "SquaredDistance",
    "Function",
    "Adversary",
)


def pairs(table):
    return [(name, domain) for name, (_, domains) in table.items() for domain in domains]


def loss_arguments(name, rounds, dim, rng):
    """What both libraries' constructors of this name take."""
    x, y = rng.standard_normal((rounds, dim)) / dim**0.5, rng.standard_normal(rounds)

    def smooth(t, w):
        offset = np.asarray(w) - x[t]
        return np.sqrt(1 + offset @ offset), offset / np.sqrt(1 + offset @ offset)

    return {
        "Linear": (x,),
        "Squared": (x, y),
        "Absolute": (x, y),
        "Pinball": (x, y, 0.3),
        "Logistic": (x, y > 0),
        "Hinge": (x, np.sign(y)),
        "LogWealth": (np.exp(x / 4),),
        "SquaredDistance": (x,),
        "Function": (smooth, rounds),
        "Adversary": (lambda t, w: x[t] + np.asarray(w) / 4, rounds),
    }[name]
