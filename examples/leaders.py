"""Follow the leader: when it works, when it fails, and how a regularizer repairs it."""

import numpy as np

import ocofast as oco

rng = np.random.default_rng(0)

print("Online regression. Each round's leader is the least-squares line of the points so far.")
x = rng.uniform(-3, 3, 1000)
y = 2 * x - 1 + rng.normal(scale=0.5, size=len(x))
points = oco.losses.Squared(np.column_stack([x, np.ones(len(x))]), y)
result = oco.run(oco.FTL(oco.Reals(2)), points, record="weights", checkpoints=[10, 100, 1000])
print(f"  slope and intercept after 10 points: {result.weights[10].round(4)}")
print(f"  numpy.polyfit on those 10 points:    {np.polyfit(x[:10], y[:10], 1).round(4)}")
print(f"  regret after 10, 100 and 1000 rounds: {result.regret_curve.round(2)}")
print(f"  the stability bound: {result.bound:.2f}")

print("\nLosses w/2, -w, w, -w, ... on [-1, 1]. The leader is always one round late.")
rounds, interval = 1000, oco.Box(-1, 1)
slopes = np.append(0.5, np.resize([-1.0, 1.0], rounds - 1))
result = oco.run(oco.FTL(interval), slopes, record="weights")
print(f"  FTL plays {result.weights[:5, 0]} ...")
print(f"  regret {result.regret}, bound {result.bound}")

print("\nA Euclidean regularizer keeps the point within eta / 2 of the origin.")
for eta in (1.0, 0.2, rounds**-0.5):
    result = oco.run(oco.FTRL(interval, eta=eta), slopes, record="weights")
    print(f"  eta {eta:.3f}: plays {result.weights[1:4, 0].round(3)} ...", end=" ")
    print(f"regret {result.regret:.1f}, bound {result.bound:.1f}")

print("\nOn a simplex, the entropy regularizer gives the multiplicative weights of Hedge.")
losses = rng.random((rounds, 3))
for learner in (oco.FTRL(oco.Simplex(3), "entropy", eta=0.1), oco.Hedge(3, eta=0.1)):
    oco.run(learner, losses)
    print(f"  {type(learner).__name__:5} {learner.weights.round(6)}")
