"""Last-iterate convergence in rock, paper, scissors.

Hedge spirals away from the equilibrium, and optimistic Hedge converges to it. The average
strategies of both converge. It saves cycling.png.
"""

import numpy as np

import ocofast as oco
from ocofast import plot

PAYOFFS = [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
ROUNDS = 3000

ax = None
for kind in (oco.Hedge, oco.OptimisticHedge):
    players = kind(3, eta=0.2, prior=[3, 2, 2]), kind(3, eta=0.2, prior=[2, 3, 2])
    result = oco.self_play(players, PAYOFFS, ROUNDS, checkpoints=np.arange(1, ROUNDS + 1))
    print(result)
    print(f"  the row player ends at {result.last[0].round(3)}")
    ax = plot.gap(result, ax)

ax.set(title="Rock, paper, scissors", ylim=(1e-8, 4))
ax.figure.savefig("cycling.png", dpi=100)
