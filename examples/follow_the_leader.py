"""FlipFlop, NormalHedge and Squint as compiled rules.

The sequences are after de Rooij, van Erven, Grünwald and Koolen (2014). Run as a script, this
writes follow_the_leader.png.
"""

import math

import numpy as np
from numba import njit

import ocofast as oco
from ocofast import jit


@njit
def mix(eta, sums, w):
    """Write the exponential weights, and return the mix loss so far. eta may be infinite."""
    least, total = sums.min(), 0.0
    for k in range(len(w)):
        w[k] = 1.0 if sums[k] == least else math.exp(-eta * (sums[k] - least))
        total += w[k]
    w /= total
    return least - math.log(total / len(w)) / eta


@jit.rule(state={"sums": "dim", "gaps": 2, "regime": 1}, parameters={"phi": 2.37, "alpha": 1.243})
def FlipFlop(w, g, sums, gaps, regime, phi, alpha):
    """FTL (regime 0) or AdaHedge (1), until its mixability gap has outgrown the other's."""
    now = int(regime[0])
    eta = math.log(len(w)) / gaps[1] if now else math.inf
    expected, before = w @ g, mix(eta, sums, w)
    sums += g
    gaps[now] += max(0.0, expected - (mix(eta, sums, w) - before))
    if gaps[now] > (alpha if now else phi / alpha) * gaps[1 - now]:
        regime[0] = now = 1 - now
    mix(math.log(len(w)) / gaps[1] if now else math.inf, sums, w)


@jit.rule(state={"regrets": "dim"})
def NormalHedge(w, g, regrets):
    """Weights R exp(u R^2) for the positive regrets R, where exp(u R^2) has the mean e."""
    regrets += w @ g - g
    if regrets.max() <= 0:
        w[:] = 1 / len(w)
        return
    shares = np.maximum(regrets, 0) / regrets.max()
    u, step = 1 + math.log(len(w)), 1.0
    while step > 1e-12:  # Newton's method, from above
        terms = np.exp(u * shares**2)
        step = (math.log(terms.sum() / len(w)) - 1) * terms.sum() / (terms * shares**2).sum()
        u -= step
    w[:] = shares * np.exp(u * shares**2)
    w /= w.sum()


@njit
def log_erfcx(x):
    """ln(exp(x^2) erfc(x)), by its asymptotic series where erfc would underflow."""
    if x < 25:
        return x * x + math.log(math.erfc(x))
    z = 0.5 / (x * x)
    return math.log((1 - z * (1 - 3 * z * (1 - 5 * z))) / (x * math.sqrt(math.pi)))


@jit.rule(state={"regrets": "dim", "squares": "dim"})
def Squint(w, g, regrets, squares):
    """Weights in proportion to the integral of exp(eta R - eta^2 V) over eta from 0 to 1/2.

    R sums an expert's regrets, and V their squares (Koolen and van Erven 2015).
    """
    expected = w @ g
    for k in range(len(w)):
        regrets[k] += expected - g[k]
        squares[k] += (expected - g[k]) ** 2
        r, v = regrets[k], max(squares[k], 1e-12)
        end = r / 2 - v / 4  # the exponent at eta = 1/2. Integrate from the higher end
        a = (r - v if end > 0 else -r) / (2 * math.sqrt(v))
        near, far = log_erfcx(a), log_erfcx(a + math.sqrt(v) / 2) - abs(end)
        w[k] = max(end, 0.0) + near + math.log(-math.expm1(far - near) / math.sqrt(v))
    w[:] = np.exp(w - w.max())
    w /= w.sum()


def sequence(first, lead, rounds=1000):
    """Two experts. Each loss brings the difference of their sums as near as it can to lead(t)."""
    losses, difference = [[first, 0.0]], first
    for t in range(2, rounds + 1):
        sign = 1 if difference < lead(t) else -1
        losses.append([(1 + sign) / 2, (1 - sign) / 2])
        difference += sign
    return np.array(losses)


SEQUENCES = {
    "The leader changes each round": sequence(0.5, lambda t: 0),
    "The leader never changes": sequence(1.0, lambda t: 1.5),
    "The lead grows as $t^{0.4}$": sequence(1.0, lambda t: t**0.4),
    "The lead grows as $t^{0.6}$": sequence(1.0, lambda t: t**0.6),
}

if __name__ == "__main__":
    from matplotlib import pyplot

    experts, rounds = oco.Simplex(2), range(0, 1001, 2)
    learners = {"FTL": oco.FTL(experts), "AdaHedge": oco.Hedge(2)}
    learners |= {rule.__name__: rule(experts) for rule in (FlipFlop, NormalHedge, Squint)}
    figure, axes = pyplot.subplots(2, 2, figsize=(8, 5.4), sharex=True, layout="constrained")
    for ax, (title, losses) in zip(axes.flat, SEQUENCES.items(), strict=True):
        print(title)
        for name, learner in learners.items():
            result = oco.run(learner.copy(), losses, checkpoints=rounds)
            ax.plot(rounds, result.regret_curve, linewidth=1)
            print(f"  {name:12} {result.regret:7.2f}")
        ax.set(title=title, ylim=(0, min(ax.get_ylim()[1], 40)))
    figure.legend(axes[0, 0].lines, learners, loc="outside upper center", ncols=5)
    figure.supxlabel("round")
    figure.supylabel("regret")
    figure.savefig("follow_the_leader.png", dpi=100)
