"""The textbook, executable: every learner in plain Python, with the same names and signatures.

It is written to be read, and the kernels are tested against it. It takes lists and single rates,
checks nothing, and takes no care with extreme numbers.

>>> learner = Hedge(2, eta=1.0)
>>> run(learner, losses.Linear([[0.0, 1.0], [1.0, 0.0]])).losses[0], learner.weights
(0.5, [0.5, 0.5])
"""

from ocofast.reference import losses
from ocofast.reference.bandits import BanditGD, Exp3, TsallisINF
from ocofast.reference.convex import FTL, FTRL, OGD
from ocofast.reference.coordinates import AdaGrad, CoinBetting, FTRLProximal
from ocofast.reference.delayed import Delayed
from ocofast.reference.domains import (
    Ball,
    Box,
    CappedSimplex,
    ConvexSet,
    L1Ball,
    Polytope,
    Reals,
    Simplex,
    Treeplex,
)
from ocofast.reference.drift import Ader, OptimisticOGD, StronglyAdaptive, Sword
from ocofast.reference.experts import (
    BOA,
    FixedShare,
    Hedge,
    MLPoly,
    OptimisticHedge,
    RegretMatching,
)
from ocofast.reference.games import CFR, SwapRegret
from ocofast.reference.mixtures import Constant, Ensemble
from ocofast.reference.newton import ONS
from ocofast.reference.protocol import Learner, run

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
    "Box",
    "CappedSimplex",
    "CoinBetting",
    "Constant",
    "ConvexSet",
    "Delayed",
    "Ensemble",
    "Exp3",
    "FTRLProximal",
    "FixedShare",
    "Hedge",
    "L1Ball",
    "Learner",
    "MLPoly",
    "OptimisticHedge",
    "OptimisticOGD",
    "Polytope",
    "Reals",
    "RegretMatching",
    "Simplex",
    "StronglyAdaptive",
    "SwapRegret",
    "Sword",
    "Treeplex",
    "TsallisINF",
    "losses",
    "run",
]
