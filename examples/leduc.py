"""Leduc poker by three forms of CFR.

It needs `pip install open_spiel`, and saves leduc.png.
"""

import numpy as np
import pyspiel

import ocofast as oco
from ocofast import plot

ROUNDS = 10_000
FORMS = {
    "CFR": ({"plus": False}, 0),
    "CFR+": ({}, 1),
    "predictive CFR+": ({"predictive": True}, 2),
}

poker = pyspiel.load_game("leduc_poker")
game = oco.games.from_openspiel(poker)
print(game)

ax, checkpoints = None, np.geomspace(1, ROUNDS, 100).round()
for name, (options, power) in FORMS.items():
    players = [oco.CFR(tree, **options) for tree in game.domains]
    result = oco.self_play(
        players, game.payoff, ROUNDS, alternate=True, average=power, checkpoints=checkpoints
    )
    print(f"{name:16} exploitability {result.gap / 2:.2e}")
    ax = plot.gap(result, ax, [name], last=False)
ax.set_title("Leduc poker")
ax.figure.savefig("leduc.png", dpi=100)

solved = oco.solve_game(game.payoff, domains=game.domains)
policy = game.policy(0, solved.row) | game.policy(1, solved.column)
table = {state: list(chances.items()) for state, chances in policy.items()}
print(f"The first player's value is {solved.value:.6f}, within {solved.gap:.1e}.")
print(f"OpenSpiel finds a gap of {pyspiel.nash_conv(poker, table):.1e} for the same policy.")
