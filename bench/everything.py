"""Every learner, loss, domain and option through `run`, alone and in batches.

Where there is no tuned peer, a case stands beside a stated baseline. A target below 1 is what its
extra arithmetic or memory traffic explains.
"""

from functools import partial

import loops
import numpy as np
import pandas as pd
from catalogue import LEARNERS, RATES, SHAPES, TINY, domains, in_ball, label, losses_on, play
from harness import Case, beside, repeated, report

import ocofast as oco

IN_BALL = {name: loops.descent_in_ball(name) for name in loops.CHARGES}
PEERS = {
    "TsallisINF": lambda x: loops.tsallis_inf(x, np.random.default_rng(0).random(len(x))),
    "BanditGD": lambda x: loops.bandit_descent(x, np.random.default_rng(0)),
}


def batch_case(name, maker, losses):
    """`maker` takes a rate, or all of them."""
    ours = partial(play, partial(maker, RATES), losses)

    def singly():
        return [play(partial(maker, rate), losses) for rate in RATES]

    return beside(f"32 rates of {name}", 1, ours, "one at a time", singly)


def learner_cases(x):
    n, size = x.shape[1], label(x)
    by_numba = "Hedge in Numba", partial(loops.hedge, x, 0.01)
    for name, (maker, takes_rate) in LEARNERS.items():
        ours = partial(play, partial(maker, n, 0.01), x)
        if name in PEERS:
            yield beside(f"{name}, {size}", 1, ours, "numba", partial(PEERS[name], x))
        else:
            yield beside(f"{name}, {size}", 0.5, ours, *by_numba)
        if takes_rate:
            yield batch_case(f"{name}, n={n}", partial(maker, n), x[: len(x) // 8])
    parts = [oco.Hedge(n), oco.MLPoly(n), oco.BOA(n)]
    ours = partial(play, partial(oco.Ensemble, parts), x)
    yield beside(
        f"Ensemble, {size}", 0.4, ours, "its parts", lambda: [play(p.copy, x) for p in parts]
    )
    if n < 1000:
        short = x[:2000]
        ours = partial(play, partial(oco.ONS, oco.Simplex(n)), short)
        yield beside(f"ONS, n={n}", 1, ours, "its matrix in NumPy", partial(invert_online, short))


def invert_online(x):
    """The update of a Newton step's inverse, without any projection."""
    inverse = np.eye(x.shape[1])
    for g in x:
        direction = inverse @ g
        inverse -= np.outer(direction, direction / (1 + g @ direction))


def loss_cases(x):
    n, size = x.shape[1], label(x)
    for losses in losses_on(x):
        name = type(losses).__name__
        y = x[:, 0] * 1.0 if losses.y is None else losses.y
        loop = IN_BALL.get(name, IN_BALL["Squared"])
        peer = partial(loop, x, y, 0.1 / n, in_ball(n).weights)

        def ours(losses=losses):
            return play(partial(in_ball, n), losses).total_loss

        if name in IN_BALL:
            yield Case(f"{name}, {size}", 1, ours, {"numba": peer}, repeats=2)
        else:
            yield beside(f"{name}, {size}", 0.3, ours, "regression in Numba", peer)
        yield batch_case(f"{name}, n={n}", partial(in_ball, n), losses[: len(x) // 8])


def domain_cases(x):
    n, size, centred = x.shape[1], label(x), x - 0.5
    for domain in domains(n):
        name, ours = type(domain).__name__, partial(play, partial(oco.OGD, domain, 0.01), centred)
        if name == "L1Ball":
            descent = "numba", partial(loops.descent_in_l1_ball, centred, 0.01)
            target, rows = 1, ("numba", partial(loops.project_rows_onto_l1_ball, centred))
        else:
            descent = (
                "the simplex in Numba",
                partial(loops.descent_on_simplex, centred, 0.01, False),
            )
            target, rows = 0.3, ("a copy", centred.copy)
        yield beside(f"OGD in {name}, {size}", 1, ours, *descent)
        yield beside(
            f"project onto {name}, {size}", target, partial(domain.project, centred), *rows
        )
        yield batch_case(f"OGD in {name}, n={n}", partial(oco.OGD, domain), centred[: len(x) // 8])


def option_cases(x):
    size, make = label(x), partial(oco.Hedge, x.shape[1], 0.01)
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


def tiny_cases(x):
    """Construction is most of the work, so all stand beside the shortest way to write Hedge."""
    n, size = x.shape[1], label(x)

    def one_liner():
        return ((w := np.exp(-0.1 * (x.cumsum(0) - x))) / w.sum(1, keepdims=True) * x).sum()

    ours = repeated(lambda: oco.run(oco.Hedge(3, eta=0.1), x).total_loss, 1000)
    yield Case(f"1,000 runs of {size}, constructed", 1, ours, {"numpy": repeated(one_liner, 1000)})
    runs = {name: (partial(maker, n, 0.01), x) for name, (maker, _) in LEARNERS.items()}
    runs |= {type(each).__name__: (partial(in_ball, n), each) for each in losses_on(x)}
    runs |= {type(each).__name__: (partial(oco.OGD, each, 0.01), x) for each in domains(n)}
    for name, case in runs.items():
        ours, baseline = repeated(partial(play, *case), 100), repeated(one_liner, 1000)
        yield beside(f"100 runs of {name}, {size}", 1, ours, "a line of NumPy a round", baseline)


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
    yield from tiny_cases(rng.random(TINY))
    for shape in SHAPES:
        x = rng.random(shape)
        for group in (learner_cases, loss_cases, domain_cases, option_cases):
            yield from group(x)
    yield from cliff_cases(rng)


if __name__ == "__main__":
    report(cases(np.random.default_rng(0)))
