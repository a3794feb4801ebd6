"""Fast online convex optimization, with exact regret.

A learner picks points of a domain, a sequence of losses charges it, and `run` plays the rounds.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ocofast import losses, streams
from ocofast._config import VERSION as __version__
from ocofast._config import show_config
from ocofast.domains import Ball, Box, ConvexSet, Domain, L1Ball, Reals, Simplex
from ocofast.games import Equilibrium, NotConverged, solve_game
from ocofast.hindsight import Best, best_in_hindsight
from ocofast.learners.bandits import BanditGD, Exp3, TsallisINF
from ocofast.learners.base import Learner
from ocofast.learners.constant import Constant
from ocofast.learners.coordinates import AdaGrad, CoinBetting, FTRLProximal
from ocofast.learners.descent import OGD
from ocofast.learners.ensemble import Ensemble
from ocofast.learners.experts import BOA, FixedShare, MLPoly, OptimisticHedge, RegretMatching
from ocofast.learners.hedge import Hedge
from ocofast.learners.leaders import FTL, FTRL
from ocofast.learners.newton import ONS
from ocofast.offline import curvature, gradient_descent
from ocofast.play import run
from ocofast.result import Result
from ocofast.simulation import Simulation, simulate

if TYPE_CHECKING:
    from ocofast import forecast as forecast
    from ocofast import portfolio as portfolio

_LAZY = ("forecast", "portfolio")  # modules that are imported on first use

__all__ = [
    "BOA",
    "FTL",
    "FTRL",
    "OGD",
    "ONS",
    "AdaGrad",
    "Ball",
    "BanditGD",
    "Best",
    "Box",
    "CoinBetting",
    "Constant",
    "ConvexSet",
    "Domain",
    "Ensemble",
    "Equilibrium",
    "Exp3",
    "FTRLProximal",
    "FixedShare",
    "Hedge",
    "L1Ball",
    "Learner",
    "MLPoly",
    "NotConverged",
    "OptimisticHedge",
    "Reals",
    "RegretMatching",
    "Result",
    "Simplex",
    "Simulation",
    "TsallisINF",
    "__version__",
    "best_in_hindsight",
    "curvature",
    "gradient_descent",
    "losses",
    "run",
    "show_config",
    "simulate",
    "solve_game",
    "streams",
]


def __getattr__(name: str) -> ModuleType:
    if name not in _LAZY:
        raise AttributeError(f"module 'ocofast' has no attribute {name!r}")
    return importlib.import_module(f"ocofast.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
