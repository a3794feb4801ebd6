"""Exp3 against Tsallis-INF, with bands of replicas.

It saves bandits.png.
"""

import ocofast as oco
from ocofast import plot

arms = oco.streams.Bernoulli([0.4, 0.5, 0.5, 0.5, 0.5])
ax = None
for learner in (oco.Exp3(5), oco.TsallisINF(5)):
    study = oco.simulate(
        learner, arms, rounds=10_000, replicas=1000, checkpoints=range(0, 10_001, 100), rng=0
    )
    print(learner, study, sep="\n")
    ax = plot.replicas(study, ax, [type(learner).__name__], pseudo=True)

ax.set_title("Five Bernoulli arms, 1,000 replicas")
ax.figure.set_size_inches(7, 3.4)
ax.figure.savefig("bandits.png", dpi=100, bbox_inches="tight")
