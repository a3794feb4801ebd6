"""Fast online convex optimization, with exact regret.

A learner picks points of a domain, a sequence of losses charges it, and `run` plays the rounds.
"""

from ocofast import losses
from ocofast._config import VERSION as __version__
from ocofast._config import show_config
from ocofast.domains import Ball, Box, ConvexSet, Domain, L1Ball, Reals, Simplex
from ocofast.hindsight import Best, best_in_hindsight
from ocofast.learners.base import Learner
from ocofast.learners.descent import OGD
from ocofast.learners.hedge import Hedge
from ocofast.learners.leaders import FTL, FTRL
from ocofast.offline import curvature, gradient_descent
from ocofast.play import run
from ocofast.result import Result

__all__ = [
    "FTL",
    "FTRL",
    "OGD",
    "Ball",
    "Best",
    "Box",
    "ConvexSet",
    "Domain",
    "Hedge",
    "L1Ball",
    "Learner",
    "Reals",
    "Result",
    "Simplex",
    "__version__",
    "best_in_hindsight",
    "curvature",
    "gradient_descent",
    "losses",
    "run",
    "show_config",
]
