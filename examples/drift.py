"""Tracking a regression that drifts.

It compares static, dynamic and interval regret, and saves the weights that Ader gives to each step
size as drift.png.
"""

import numpy as np
from matplotlib import pyplot

import ocofast as oco
from ocofast import plot

rng = np.random.default_rng(0)
rounds, ball = 12_000, oco.Ball(5)

# The true weights stand still for a third of the rounds, and then jump in every hundredth.
truth = ball.project(rng.normal(size=(rounds // 100, 5))).repeat(100, axis=0)
truth[: rounds // 3] = truth[0]
x = rng.normal(size=(rounds, 5))
losses = oco.losses.Squared(x, (x * truth).sum(axis=1) + rng.normal(scale=0.5, size=rounds))

steps = np.geomspace(1e-3, 1, 30)
sweep = oco.run(oco.OGD(ball, steps), losses).regret_against(truth)
print(f"In hindsight the best step is {steps[sweep.argmin()]:.3f}: regret {sweep.min():.0f}.\n")

print(f"{'regret against':17}{'one point':>12}{'the truth':>12}{'worst 100':>12}")
results = {}
for learner in (
    oco.OGD(ball),
    oco.Ader(ball),
    oco.Sword(ball),
    oco.StronglyAdaptive(oco.OGD(ball)),
):
    result = oco.run(learner, losses, record="weights")
    regrets = result.regret, result.regret_against(truth), result.interval_regret(100).regret
    print(f"{result.learner_name:17}" + "".join(f"{regret:12.0f}" for regret in regrets))
    results[result.learner_name] = result

ader = results["Ader"]
names = [f"{2.0 ** (k - 3):g} x OGD's step" for k in range(ader.master_weights.shape[1])]
figure, (above, below) = pyplot.subplots(2, sharex=True, figsize=(8, 5))
above.plot(np.c_[truth[:, 0], ader.weights[:, 0]], linewidth=0.8, label=["truth", "Ader"])
above.set_ylabel("first coordinate")
beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": "small"}
above.legend(**beside)
plot.weights(ader, below, names, master=True).legend(**beside)
figure.savefig("drift.png", dpi=100, bbox_inches="tight")
