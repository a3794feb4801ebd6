"""Fast online convex optimization, with exact regret.

A learner picks points of a domain and suffers a sequence of losses. `run` plays the rounds.
"""

import importlib
from typing import TYPE_CHECKING

from ocofast import losses, streams
from ocofast._util.config import VERSION as __version__
from ocofast._util.config import get_include, show_config
from ocofast.domains import (
    Ball,
    Box,
    CappedSimplex,
    ConvexSet,
    Domain,
    L1Ball,
    Polytope,
    Reals,
    Simplex,
    Treeplex,
)
from ocofast.learners.bandits import BanditGD, Exp3, TsallisINF
from ocofast.learners.base import Learner
from ocofast.learners.cfr import CFR
from ocofast.learners.constant import Constant
from ocofast.learners.coordinates import AdaGrad, CoinBetting, FTRLProximal
from ocofast.learners.delayed import Delayed
from ocofast.learners.descent import OGD
from ocofast.learners.ensemble import Ensemble
from ocofast.learners.experts import BOA, FixedShare, MLPoly, OptimisticHedge, RegretMatching
from ocofast.learners.hedge import Hedge
from ocofast.learners.newton import ONS
from ocofast.learners.optimistic import OptimisticOGD
from ocofast.learners.pools import Ader, StronglyAdaptive, Sword
from ocofast.learners.swap_regret import SwapRegret
from ocofast.losses import Ruin

# These load on first use. Most need the solvers, which take longer to import than all the rest.
_SUBMODULES = ("capi", "forecast", "games", "jit", "portfolio", "reference", "testing")
_HOMES = {
    "Best": "hindsight",
    "Equilibrium": "games",
    "FTL": "learners.leaders",
    "FTRL": "learners.leaders",
    "NotConverged": "games",
    "Result": "result",
    "SelfPlay": "games",
    "Simulation": "simulation",
    "Study": "simulation",
    "Unbounded": "hindsight",
    "Unsolved": "hindsight",
    "best_in_hindsight": "hindsight",
    "curvature": "offline",
    "gradient_descent": "offline",
    "run": "_run.play",
    "self_play": "games",
    "simulate": "simulation",
    "solve_game": "games",
}

if TYPE_CHECKING:
    from ocofast import capi as capi
    from ocofast import forecast as forecast
    from ocofast import games as games
    from ocofast import jit as jit
    from ocofast import portfolio as portfolio
    from ocofast import reference as reference
    from ocofast import testing as testing
    from ocofast._run.play import run
    from ocofast.games import Equilibrium, NotConverged, SelfPlay, self_play, solve_game
    from ocofast.hindsight import Best, Unbounded, Unsolved, best_in_hindsight
    from ocofast.learners.leaders import FTL, FTRL
    from ocofast.offline import curvature, gradient_descent
    from ocofast.result import Result
    from ocofast.simulation import Simulation, Study, simulate
else:  # hidden from type checkers, which would otherwise accept any name

    def __getattr__(name):
        if name in _SUBMODULES:
            return importlib.import_module(f"ocofast.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'ocofast' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"ocofast.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*__all__, *_SUBMODULES} - {"jit"})  # which help() would import, with Numba


__all__ = [
    "BOA",
    "CFR",
    "FTL",
    "FTRL",
    "OGD",
    "ONS",
    "AdaGrad",
    "Ader",
    "Ball",
    "BanditGD",
    "Best",
    "Box",
    "CappedSimplex",
    "CoinBetting",
    "Constant",
    "ConvexSet",
    "Delayed",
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
    "OptimisticOGD",
    "Polytope",
    "Reals",
    "RegretMatching",
    "Result",
    "Ruin",
    "SelfPlay",
    "Simplex",
    "Simulation",
    "StronglyAdaptive",
    "Study",
    "SwapRegret",
    "Sword",
    "Treeplex",
    "TsallisINF",
    "Unbounded",
    "Unsolved",
    "__version__",
    "best_in_hindsight",
    "curvature",
    "get_include",
    "gradient_descent",
    "losses",
    "run",
    "self_play",
    "show_config",
    "simulate",
    "solve_game",
    "streams",
]
