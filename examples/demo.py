"""A study, a forecast panel and a game.

This is what `make demo` runs. All data is simulated. It saves demo.png.
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot

import ocofast as oco
from ocofast import jit, plot

figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(12, 3.6), layout="constrained")


@jit.rule(parameters={"eta": 0.05})
def Prod(w, g, eta):
    """Multiply each expert's weight by 1 - eta times its loss."""
    w *= 1 - eta * g
    w /= w.sum()


print("1. A rule of our own, Prod, against two built-in learners on the same random losses\n")
learners = {"Prod": Prod(oco.Simplex(3)), "AdaHedge": oco.Hedge(3), "OGD": oco.OGD(oco.Simplex(3))}
losses = oco.streams.Bernoulli([0.4, 0.5, 0.5])
study = oco.simulate(
    learners, losses, rounds=2000, replicas=500, checkpoints=range(0, 2001, 20), rng=0
)
print(study)
plot.replicas(study, left).set_title("Three experts, 500 replicas")

print("\n2. Three models' daily forecasts for 20 shops, combined, with prediction intervals\n")
rng = np.random.default_rng(0)
shop, day = np.indices((20, 70)).reshape(2, -1)
demand = (100 + 10 * shop + day) * (1 + 0.3 * np.sin(2 * np.pi * day / 7))
frame = pd.DataFrame({"unique_id": shop, "cutoff": day, "ds": day + 1, "y": rng.poisson(demand)})
frame["too low"] = 0.8 * demand
frame["noisy"] = rng.normal(demand, 0.1 * demand)
frame["last week"] = frame.groupby("unique_id").y.shift(7)  # NaN at first: the expert sleeps
result = oco.forecast.Panel(level=[80, 95], bounds=(0, None)).run(frame)
print(result.summary())
plot.forecast(result, series=0, ax=middle).set(
    title="One of 20 shops", xlabel="day", ylabel="sales"
)

print("\n3. Self-play in a zero-sum game whose equilibrium is (1/4, 1/2, 1/4)\n")
payoffs = [[0, -1, 2], [1, 0, -1], [-2, 1, 0]]
for learner in (oco.Hedge(3, eta=0.2), oco.OptimisticHedge(3, eta=0.2)):
    play = oco.self_play([learner, learner], payoffs, 2000, checkpoints=range(1, 2001))
    print(play, f"  the row player ends at {play.last[0].round(3)}", sep="\n")
    plot.gap(play, right, [type(learner).__name__])
right.set(title="A zero-sum game", ylabel="duality gap", ylim=(1e-5, 5))

figure.savefig("demo.png", dpi=100)
print("\nThe figure is saved as demo.png.")
