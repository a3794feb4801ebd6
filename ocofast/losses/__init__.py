"""Sequences of convex losses, one a round.

Most are a function of the prediction `p = w . x[t]`, where `x` is rounds x dim and `y` has one
entry a round. A sequence keeps a reference to its data, and checks the values as they are played.

>>> import numpy as np
>>> rounds = Squared(np.eye(2), [1.0, 3.0])
>>> len(rounds), rounds.total([1.0, 1.0]), rounds[:1].total([1.0, 1.0])
(2, 4.0, 0.0)
"""

from ocofast.losses.base import Blocks as Blocks
from ocofast.losses.base import DataLosses as DataLosses
from ocofast.losses.base import Losses
from ocofast.losses.base import Supervised as Supervised
from ocofast.losses.base import require_finite as require_finite
from ocofast.losses.callbacks import Adversary, Function
from ocofast.losses.callbacks import Evaluations as Evaluations
from ocofast.losses.callbacks import value_and_gradient as value_and_gradient
from ocofast.losses.classification import Hinge, Logistic
from ocofast.losses.distance import SquaredDistance
from ocofast.losses.linear import Linear
from ocofast.losses.linear import as_losses as as_losses
from ocofast.losses.linear import is_stream as is_stream
from ocofast.losses.log_wealth import LogWealth
from ocofast.losses.log_wealth import Ruin as Ruin
from ocofast.losses.regression import Absolute, Pinball, Squared
from ocofast.losses.regression import check_quantile as check_quantile

__all__ = [
    "Absolute",
    "Adversary",
    "Function",
    "Hinge",
    "Linear",
    "LogWealth",
    "Logistic",
    "Losses",
    "Pinball",
    "Squared",
    "SquaredDistance",
]
