"""Learning in games: two learners play each other, and so find equilibria."""

from ocofast.games.openspiel import SequenceForm, from_openspiel
from ocofast.games.playing import self_play
from ocofast.games.result import SelfPlay
from ocofast.games.solving import Equilibrium, NotConverged, solve_game

__all__ = [
    "Equilibrium",
    "NotConverged",
    "SelfPlay",
    "SequenceForm",
    "from_openspiel",
    "self_play",
    "solve_game",
]
