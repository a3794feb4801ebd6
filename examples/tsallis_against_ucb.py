"""Tsallis-INF against UCB1 and Thompson sampling, on eight arms with a constant gap.

The study is after Zimmert and Seldin (2021). When the level of all the losses shifts, an arm's past
mean misleads. Run as a script, this writes tsallis_against_ucb.png.
"""

import math

import numpy as np

import ocofast as oco
from ocofast import jit, plot


@jit.rule(state={"pulls": "dim", "sums": "dim"}, parameters={"alpha": 1.5}, feedback="bandit")
def UCB1(w, arm, loss, t, pulls, sums, alpha):
    """Pull each arm once, and then that with the least mean - sqrt(alpha ln(t) / pulls)."""
    pulls[arm] += 1
    sums[arm] += loss
    width, best, least = alpha * math.log(t + 1), 0, math.inf
    for k in range(len(w)):
        index = (sums[k] - math.sqrt(width * pulls[k])) / pulls[k] if pulls[k] else -math.inf
        if index < least:
            best, least = k, index
    w[:] = 0
    w[best] = 1


@jit.rule(state={"ones": "dim", "zeros": "dim"}, feedback="bandit")
def Thompson(w, arm, loss, rng, ones, zeros):
    """Draw each arm's mean from its posterior, under a uniform prior, and pull the least."""
    ones[arm] += loss
    zeros[arm] += 1 - loss
    for k in range(len(w)):
        w[k] = rng.beta(1 + ones[k], 1 + zeros[k])
    best = w.argmin()
    w[:] = 0
    w[best] = 1


GAPS = np.array([0] + [1 / 8] * 7)


class ShiftingLevel:
    """The best arm's mean is 7/8, then 0, and so on, in phases of length 1.6^i."""

    ends = np.floor(np.cumsum(1.6 ** np.arange(60)))

    def expectation(self, start, shape):
        phases = self.ends.searchsorted(np.arange(start, start + shape[0]), side="right")
        return np.where(phases % 2, 0, 7 / 8)[:, None] + GAPS

    def draw(self, rng, start, shape):
        return rng.random(shape) < self.expectation(start, shape)


STREAMS = {"Fixed means": oco.streams.Bernoulli(7 / 16 + GAPS), "A shifting level": ShiftingLevel()}

if __name__ == "__main__":
    from matplotlib import pyplot

    learners = {
        "Tsallis-INF": oco.TsallisINF(8),
        "with reduced variance": oco.TsallisINF(8, reduced_variance=True),
        "UCB1": UCB1(oco.Simplex(8)),
        "Thompson sampling": Thompson(oco.Simplex(8)),
    }
    options = {"rounds": 20_000, "replicas": 100, "checkpoints": range(0, 20_001, 200), "rng": 0}
    figure, axes = pyplot.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
    for ax, (title, stream) in zip(axes, STREAMS.items(), strict=True):
        study = oco.simulate(learners, stream, **options)
        print(title, study, sep="\n")
        plot.replicas(study, ax, band="se", pseudo=True).set_title(title)
    axes[0].get_legend().remove()
    figure.savefig("tsallis_against_ucb.png", dpi=100)
