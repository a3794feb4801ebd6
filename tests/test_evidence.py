"""What a run shows to be false is refused, and what only rounding disturbs is not."""

import numpy as np
import pytest

import ocofast as oco


@pytest.mark.parametrize("dim", [2, 200])
def test_an_understated_diameter_is_refused(rng, dim):
    learner = oco.OGD(oco.ConvexSet(oco.Ball(dim).project, dim, diameter=1.5))
    there_and_back = np.repeat([1.0, -1.0], 50)[:, None] * rng.random(dim)
    with pytest.raises(ValueError, match=r"diameter is 1\.5, but .* apart"):
        oco.run(learner, there_and_back)
    assert not learner.weights.any()


def test_an_exact_diameter_survives_single_precision(rng):
    def project(w):
        return (1e5 + oco.Ball(2).project(w - 1e5)).astype(np.float32)

    points = oco.ConvexSet(project, 2, diameter=2).project(1e5 + 9 * rng.normal(size=(500, 2)))
    assert np.linalg.norm(points - points[:, None], axis=2).max() > 2.002
