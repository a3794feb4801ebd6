"""The errors that docs/numerics.md states, measured against mpmath."""

import math

import mpmath
import numpy as np
import pytest

import ocofast as oco
from ocofast._compiled import engine

mpmath.mp.dps = 40


def ulps(computed, exact):
    return max(
        abs(float((c - e) / math.ulp(float(e)))) for c, e in zip(computed, exact, strict=True)
    )


def test_exp(rng):
    """At this rate, Hedge's unnormalized weights are the kernel's 2^-x."""
    x = np.r_[0, rng.random(4000), rng.random(4000) * 1020]
    learner = oco.Hedge(len(x), eta=math.log(2))
    learner.update(x)
    assert ulps(learner._tree["point"][0], [2 ** -mpmath.mpf(value) for value in x]) <= 2


def test_log(rng):
    x = np.r_[
        rng.uniform(0.5, 2, 4000), 1 + rng.normal(0, 1e-9, 500), 10 ** rng.uniform(-320, 308, 2000)
    ]
    assert (
        ulps(
            engine.losses_and_slopes("log_wealth", 0, x, x)[0], [-mpmath.log(value) for value in x]
        )
        <= 2
    )


def test_logistic_loss(rng):
    margins = rng.uniform(-5, 5, 3000)
    exact = [mpmath.log1p(mpmath.exp(-mpmath.mpf(margin))) for margin in margins]
    assert ulps(engine.losses_and_slopes("logistic", 0, margins, np.ones(3000))[0], exact) <= 8


@pytest.mark.parametrize("eta", [1e-3, 0.012, 0.13, 1.0])
@pytest.mark.parametrize("chunks", [1, 2500])
def test_weights_after_a_million_rounds(eta, chunks, rng):
    """The experts' losses are shuffles of each other's but for the last, so none falls behind."""
    column = rng.random(10**6)
    x = np.stack([column, column.reshape(-1, 50)[:, ::-1].ravel(), np.roll(column, 7)], axis=1)
    x = np.r_[x, rng.random((29, 3))]
    learner = oco.Hedge(3, eta=eta)
    oco.run(learner, iter(np.array_split(x, chunks)), record="totals")
    masses = [mpmath.exp(-mpmath.mpf(eta) * mpmath.fsum(own[-29:])) for own in x.T]
    exact = [float(mass / sum(masses)) for mass in masses]
    assert np.abs(learner.weights / exact - 1).max() <= 1e-14 + 1e-12 * eta


@pytest.mark.parametrize("step", [0.0229, 0.135, 0.919])
def test_a_small_step_is_exact_to_the_edge_of_its_polynomial(step):
    x = np.linspace(0, 1, 2001)
    learner = oco.Hedge(len(x), eta=step)
    learner.update(x)
    masses = [mpmath.exp(-mpmath.mpf(step) * value) for value in x]
    ratios = [
        float(w / mass * masses[0] / learner.weights[0] - 1)
        for w, mass in zip(learner.weights, masses, strict=True)
    ]
    assert np.ptp(ratios) <= 4 * np.finfo(float).eps
