"""What a user's type checker sees. `make lint` runs mypy on this file."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import ocofast as oco

Floats = NDArray[np.float64]


class Mine:
    weights: list[float]

    def update(self, gradient: Floats) -> None: ...


def usage() -> None:
    result = oco.run(Mine(), np.zeros((3, 2)))
    assert_type(result, oco.Result)
    assert_type(result.total_loss, float | Floats)
    assert_type(result.regret, float | Floats)
    assert_type(result.bound, float | Floats | None)
    assert_type(result.losses, Floats | Any)
    assert_type(result.best.point, Floats)
    assert_type(oco.Hedge(2).weights, Floats)
    assert_type(oco.FTL(oco.Ball(2)).copy(), oco.FTL)
    assert_type(
        oco.simulate(Mine(), oco.streams.Bernoulli(0.5), rounds=1, replicas=1).regret, Floats
    )
    assert_type(oco.capi.update(oco.capi.Handle(Mine()), np.zeros(2)), int)

    # Strict mypy reports an `ignore` that is not needed, so each of these must be an error.
    oco.run("Hedge", [[0.0]])  # type: ignore[arg-type]
    oco.Hedg(2)  # type: ignore[attr-defined]
