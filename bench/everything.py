"""Every learner, loss, domain and option, on tiny, ordinary and huge inputs.

Most have no tuned peer, so each stands beside a stated baseline. A target below 1 is what its
extra arithmetic or memory traffic explains.
"""

from functools import partial

import loops
import numpy as np
import pandas as pd
from harness import Case, report

import ocofast as oco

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


def beside(name, target, ours, baseline_name, baseline):
    return Case(name, target, ours, {baseline_name: baseline}, tolerance=None, repeats=2)


def turns(make, rows):
    learner, rng = make(), np.random.default_rng(0)
    for row in rows:
        if hasattr(learner, "select"):
            learner.update(learner.select(rng), row[0])
        else:
            _ = learner.weights
            learner.update(row)


def numpy_turns(rows):
    summed = np.zeros(len(rows[0]))
    for row in rows:
        weights = np.exp(summed.min() - summed)
        weights /= weights.sum()
        summed += row


def learner_cases(x):
    n, size, rows = x.shape[1], "{:,} x {:,}".format(*x.shape), list(x[:2000])
    by_numba = "Hedge in Numba", partial(loops.hedge, x, 0.01)
    for name, (maker, takes_rate) in LEARNERS.items():
        make = partial(maker, n, 0.01)
        yield beside(f"run {name}, {size}", 0.5, partial(play, make, x), *by_numba)
        ours = partial(turns, make, rows)
        yield beside(f"update {name}, n={n}", 1, ours, "Hedge in NumPy", partial(numpy_turns, rows))
        if takes_rate and n < 1000:
            short = x[: len(x) // 8]
            singly = partial(lambda *case: [play(*case) for _ in RATES], make, short)
            ours = partial(play, partial(maker, n, RATES), short)
            yield beside(f"32 rates of {name}, n={n}", 1, ours, "one at a time", singly)
    parts = [oco.Hedge(n), oco.MLPoly(n), oco.BOA(n)]
    ours = partial(play, partial(oco.Ensemble, parts), x)
    yield beside(
        f"run Ensemble, {size}", 0.4, ours, "its parts", lambda: [play(p.copy, x) for p in parts]
    )
    if n < 1000:
        ours = partial(play, partial(oco.ONS, oco.Simplex(n)), x[:2000])
        yield beside(f"run ONS, n={n}", 1, ours, "Hedge in NumPy", partial(numpy_turns, rows))


def loss_and_domain_cases(x):
    n, size, y = x.shape[1], "{:,} x {:,}".format(*x.shape), x[:, 0] * 1.0
    by_numba = "regression in Numba", partial(loops.regression_in_ball, x, y, 0.1 / n)
    in_ball = partial(oco.OGD, oco.Ball(n), 0.1 / n, start=np.ones(n))
    for losses in (
        oco.losses.Linear(x),
        oco.losses.Squared(x, y),
        oco.losses.Absolute(x, y),
        oco.losses.Pinball(x, y, 0.9),
        oco.losses.Logistic(x, y > 0.5),
        oco.losses.Hinge(x, y > 0.5),
        oco.losses.LogWealth(x),
        oco.losses.SquaredDistance(x),
    ):
        yield beside(
            f"{type(losses).__name__}, {size}", 0.3, partial(play, in_ball, losses), *by_numba
        )
    centred = x - 0.5
    by_numba = "the simplex in Numba", partial(loops.descent_on_simplex, centred, 0.01, False)
    for domain in (oco.Ball(n), oco.L1Ball(n), oco.Box(0, np.ones(n)), oco.Reals(n)):
        name, ours = type(domain).__name__, partial(play, partial(oco.OGD, domain, 0.01), centred)
        yield beside(f"OGD in {name}, {size}", 1, ours, *by_numba)
        yield beside(
            f"project onto {name}, {size}",
            0.3,
            partial(domain.project, centred),
            "a copy",
            centred.copy,
        )


def callback_cases():
    rows, make = list(np.random.default_rng(0).random((2000, 10))), partial(oco.Hedge, 10, 0.1)
    by_numpy = "Hedge in NumPy", partial(numpy_turns, rows)
    function = oco.losses.Function(lambda t, w: (0.0, rows[t]), len(rows))
    yield beside("Function, n=10", 0.3, partial(play, make, function), *by_numpy)
    adversary = oco.losses.Adversary(lambda t, w: rows[t], len(rows))
    yield beside("Adversary, n=10", 0.5, partial(play, make, adversary), *by_numpy)
    orthant = partial(oco.OGD, oco.ConvexSet(lambda w: np.maximum(w, 0), 10), 0.1)
    yield beside("OGD in a ConvexSet, n=10", 1, partial(play, orthant, np.array(rows)), *by_numpy)


def option_cases(x):
    size, make = "{:,} x {:,}".format(*x.shape), partial(oco.Hedge, x.shape[1], 0.01)
    single, frame = x.astype(np.float32), pd.DataFrame(np.asfortranarray(x), copy=False)
    for name, target, ours in [
        ('record="losses"', 0.7, partial(play, make, x, record="losses")),
        ('record="weights"', 0.3, partial(play, make, x, record="weights")),
        ("sample=True", 0.3, partial(play, make, x, sample=True)),
        ("float32", 0.5, partial(play, make, single)),
        ("a DataFrame", 0.3, partial(play, make, frame)),
        ("reading regret", 0.5, lambda: play(make, x).regret),
        ("every checkpoint", 0.1, lambda: play(make, x, checkpoints=range(len(x))).regret_curve),
    ]:
        yield beside(f"{name}, {size}", target, ours, "a plain run", partial(play, make, x))


def tiny_case():
    x = np.random.default_rng(0).random((10, 3))

    def one_liner():
        return ((w := np.exp(-0.1 * (x.cumsum(0) - x))) / w.sum(1, keepdims=True) * x).sum()

    def thousand(call):
        return lambda: [call() for _ in range(1000)][-1]

    ours = thousand(lambda: oco.run(oco.Hedge(3, eta=0.1), x).total_loss)
    return Case("1,000 runs of 10 x 3, with construction", 1, ours, {"numpy": thousand(one_liner)})


def cliff_cases(rng):
    """Inputs that are hard for the arithmetic or the projection, beside ordinary ones."""
    x = rng.random((2000, 500))
    sinking = np.tile(np.linspace(0.1, 0.2, 500), (2000, 1))
    stuck = np.r_[[np.r_[0, np.full(499, 707.0)]], x[1:] * 1e-3]
    for name, losses in {
        "sinking weights": sinking,
        "tiny weights": stuck,
        "tiny losses": x * 1e-307,
    }.items():
        make = partial(oco.Hedge, 500, 1.0 if name == "tiny weights" else 4.0)
        yield beside(
            name, 1 / 3, partial(play, make, losses), "uniform losses", partial(play, make, x)
        )
    for dim in (100, 100_000):
        project, usual = oco.Simplex(dim).project, rng.random((10**6 // dim, dim))
        for name, row in {
            "tied": np.ones(dim),
            "sorted": np.sort(usual[0]),
            "adversarial": -np.geomspace(1e-16, 1, dim),
            "subnormal": usual[0] * 1e-310,
        }.items():
            hard = partial(project, np.tile(row, (len(usual), 1)))
            yield beside(
                f"project {name} rows, n={dim}",
                1 / 3,
                hard,
                "uniform rows",
                partial(project, usual),
            )
    make, long = partial(oco.Hedge, 10), rng.random((10**6, 10))
    yield beside(
        "ten times the rounds",
        0.09,
        partial(play, make, long),
        "a tenth",
        partial(play, make, long[: 10**5]),
    )


def cases(rng):
    yield tiny_case()
    for shape in SHAPES:
        x = rng.random(shape)
        for group in (learner_cases, loss_and_domain_cases, option_cases):
            yield from group(x)
    yield from callback_cases()
    yield from cliff_cases(rng)


if __name__ == "__main__":
    report(cases(np.random.default_rng(0)))
