"""The convex sets in which learners play."""

from ocofast.domains.ball import Ball
from ocofast.domains.base import Domain
from ocofast.domains.base import as_domain as as_domain
from ocofast.domains.box import Box
from ocofast.domains.capped_simplex import CappedSimplex
from ocofast.domains.convex_set import ConvexSet
from ocofast.domains.l1_ball import L1Ball
from ocofast.domains.polytope import Polytope
from ocofast.domains.reals import Reals
from ocofast.domains.simplex import Simplex
from ocofast.domains.treeplex import Treeplex

__all__ = [
    "Ball",
    "Box",
    "CappedSimplex",
    "ConvexSet",
    "Domain",
    "L1Ball",
    "Polytope",
    "Reals",
    "Simplex",
    "Treeplex",
]
