"""Hedge, gradient descent, FTRL and projections, beside C, Numba and JAX."""

from functools import partial

import c_loops
import jax
import loops
import numpy as np
from harness import Case, report

import ocofast as oco

jax.config.update("jax_enable_x64", True)

ENTRIES = 4_000_000
SIZES = (3, 10, 100, 1000, 100_000)
RATES = np.geomspace(1e-3, 1, 2048)
REGRESSION = loops.descent_in_ball("Squared")


@jax.jit
def hedge_by_jax(losses, etas):
    def turn(summed, loss):
        masses = jax.numpy.exp(jax.numpy.multiply.outer(summed.min() - summed, etas))
        return summed + loss, loss @ masses / masses.sum(axis=0)

    return jax.lax.scan(turn, jax.numpy.zeros(losses.shape[1]), losses)[1].sum(axis=0)


def total(make, *arguments, losses):
    return oco.run(make(*arguments), losses, record="totals").total_loss


def expert_losses(rng, n, entries=ENTRIES):
    return rng.random((entries // n, n)) * np.linspace(0.9, 1, n)


def race(name, target, ours, peers, data=None):
    floor = None if data is None else partial(loops.read_once, data)
    return Case(name, target, ours, peers, repeats=3, floor=floor, on_one_thread=True)


def hedge_peers(x, eta, by_numba):
    on_device = jax.numpy.asarray(x)
    return {
        "c": partial(c_loops.play, "hedge", x, eta),
        "numba": by_numba,
        "jax": lambda: np.asarray(hedge_by_jax(on_device, eta)),
    }


def expert_cases(rng, n):
    x, simplex, step = expert_losses(rng, n), oco.Simplex(n), ENTRIES**-0.5
    peers = {"c": partial(c_loops.play, "adahedge", x)}
    yield race(f"Hedge(n), n={n}", 2, partial(total, oco.Hedge, n, losses=x), peers, x)
    eta = np.sqrt(2 * np.log(n) / len(x))
    ours, by_numba = partial(total, oco.Hedge, n, eta, losses=x), partial(loops.hedge, x, eta)
    yield race(f"Hedge at a fixed rate, n={n}", 3, ours, hedge_peers(x, eta, by_numba), x)
    for name, make in (("OGD", oco.OGD), ("FTRL", oco.FTRL)):
        peers = {
            "c": partial(c_loops.play, name.lower(), x, step),
            "numba": partial(loops.descent_on_simplex, x, step, name == "FTRL"),
        }
        ours = partial(total, partial(make, eta=step), simplex, losses=x)
        yield race(f"{name} on the simplex, n={n}", 2, ours, peers, x)


def feature_cases(rng, n):
    x = rng.standard_normal((ENTRIES // n, n))
    signal = x @ rng.normal(0, 2 / n**0.5, n)
    labels = np.sign(signal + rng.logistic(size=len(x)))
    ours = partial(total, oco.OGD, oco.Ball(n), losses=oco.losses.Logistic(x, labels))
    peers = {"numba": partial(loops.adaptive_classifier, x, labels)}
    yield race(f"OGD(Ball(n)) on logistic loss, n={n}", 2, ours, peers, x)

    y = signal + rng.standard_normal(len(x))
    ours = partial(total, oco.OGD, oco.Ball(n), 0.05 / n, losses=oco.losses.Squared(x, y))
    peers = {"numba": partial(REGRESSION, x, y, 0.05 / n, np.zeros(n))}
    yield race(f"regression in a ball, n={n}", 2, ours, peers, x)

    rows = x[: len(x) // 8]
    peers = {"numba": partial(loops.project_rows, rows)}
    yield race(f"projecting rows, n={n}", 2, partial(oco.Simplex(n).project, rows), peers)


def loop_case(rng, n):
    rows = list(expert_losses(rng, n, min(ENTRIES, 20_000 * n)))

    def ours():
        learner = oco.Hedge(n, eta=0.01)
        for row in rows:
            weights = learner.weights
            learner.update(row)
        return weights

    def by_numba():
        summed = np.zeros(n)
        for row in rows:
            weights = loops.hedge_turn(summed, row, 0.01)
        return weights

    return Case(f"weights and update from Python, n={n}", 2.5, ours, {"numba": by_numba})


def sweep_cases(rng, n):
    x = expert_losses(rng, n, 8000)
    ours = partial(total, oco.Hedge, n, RATES, losses=x)
    peers = hedge_peers(x, RATES, partial(loops.sweep, x, RATES, True))
    yield race(f"2,048 Hedge rates, n={n}", 3, ours, peers)
    ours = partial(total, oco.OGD, oco.Simplex(n), RATES, losses=x)
    peers = {
        "c": partial(c_loops.play, "ogd", x, RATES),
        "numba": partial(loops.sweep, x, RATES, False),
    }
    yield race(f"2,048 OGD rates, n={n}", 5 if n <= 16 else 2, ours, peers)


def cases(rng):
    for n in SIZES:
        yield from expert_cases(rng, n)
        yield from feature_cases(rng, n)
        yield loop_case(rng, n)
        if n <= 100:
            yield from sweep_cases(rng, n)


if __name__ == "__main__":
    report(cases(np.random.default_rng(0)))
