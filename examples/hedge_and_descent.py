"""Hedge against its regret bound, and gradient descent against its linear rate."""

import math

import numpy as np

import ocofast as oco

rng = np.random.default_rng(0)
experts = 20

print("Hedge at the rate sqrt(2 ln(n) / T), against an adversary who hits its heaviest experts.")
for rounds in (100, 1000, 10_000):
    adversary = oco.losses.Adversary(lambda t, w: w.argsort().argsort() >= experts / 2, rounds)
    result = oco.run(oco.Hedge(experts, horizon=rounds), adversary)
    promise = math.sqrt(2 * rounds * math.log(experts))
    print(f"  T = {rounds:6}: regret {result.regret:6.1f} <= bound {result.bound:6.1f}", end=" ")
    print(f"<= sqrt(2 T ln n) = {promise:.1f}")

print("\nDrawing one expert a round has the same regret on average.")
losses = rng.random((1000, experts)) * np.linspace(0.6, 1, experts)
expected = oco.run(oco.Hedge(experts, horizon=1000), losses).regret
drawn = [
    oco.run(oco.Hedge(experts, horizon=1000), losses, sample=True, rng=rng).regret
    for _ in range(200)
]
print(f"  with weights {expected:.1f}, over 200 runs of draws {np.mean(drawn):.1f}")

print("\nGradient descent at the step 1 / smoothness shrinks the excess loss by 1 - gamma a step.")
x = rng.normal(size=(200, 3)) * [1, 2, 3]
squares = oco.losses.Squared(x, x @ [1, -2, 0.5] + rng.normal(size=200))
alpha, beta, gamma = oco.curvature(squares)
print(f"  strong convexity {alpha:.0f}, smoothness {beta:.0f}, gamma {gamma:.3f}")
least = oco.best_in_hindsight(oco.Reals(3), squares).loss
excess = oco.gradient_descent(squares, np.zeros(3), steps=60).losses - least
for step in (0, 20, 40, 60):
    print(f"  step {step:2}: excess {excess[step]:.2e} <= {excess[0] * (1 - gamma) ** step:.2e}")

print("\nOnline, strong convexity and steps of 1 / t give regret that grows as ln(T).")
ball, lengths = oco.Ball(3), [100, 1000, 10_000, 100_000]
targets = oco.losses.SquaredDistance(ball.project(rng.normal(size=(100_000, 3))))
result = oco.run(oco.OGD(ball, eta=1, decay=1), targets, checkpoints=lengths)
for rounds, regret in zip(lengths, result.regret_curve, strict=True):
    print(f"  T = {rounds:6}: regret {regret:.2f}")
