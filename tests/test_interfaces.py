"""What each domain and each loss says of itself is true."""

import inspect

import numpy as np
import pytest
from catalogue import DOMAINS, LOSSES, loss_arguments
from numpy.testing import assert_allclose

import ocofast as oco
from ocofast._compiled import engine

DIM = 5
SUPERVISED = [
    name for name in LOSSES if issubclass(getattr(oco.losses, name), oco.losses.Supervised)
]


def points_of(domain, rng, around=0.0):
    scales = np.geomspace(1e-4, 10, 100)[:, None]
    return domain.project(around + scales * rng.standard_normal((100, domain.dim)))


def test_no_domain_escapes():
    public = {kind for kind in vars(oco.domains).values() if inspect.isclass(kind)}
    assert public - {oco.Domain} == {type(make(DIM)) for make in DOMAINS.values()}


def test_a_domain_must_describe_itself():
    class Silent(oco.Domain):
        pass

    with pytest.raises(TypeError, match=r"_constraints.*_inner_ball"):
        Silent(2)


@pytest.mark.parametrize("parameters", [{}, {"bounds": [[0], [1]], "arrays": [[1.0]]}])
def test_a_kernel_gets_the_arrays_that_it_reads(parameters):
    with pytest.raises(ValueError, match="wrong parameters"):
        engine.Projector("box", 1, **parameters)


@pytest.mark.parametrize("name", DOMAINS)
def test_a_domain_describes_its_own_points(name, rng):
    domain = DOMAINS[name](DIM)
    points = points_of(domain, rng)
    assert_allclose(domain.project(np.zeros(DIM)), domain._first_point(), atol=1e-14)
    assert domain._shift_invariant <= (np.ptp(points.sum(axis=1)) < 1e-12)
    assert np.linalg.norm(points - points[-1], axis=1).max() <= domain.diameter + 1e-12
    assert np.linalg.norm(points - 0.3, axis=1).max() <= domain._farthest(np.full(DIM, 0.3)) + 1e-12
    if known := domain._constraints:
        assert ((known.lower - 1e-12 <= points) & (points <= known.upper + 1e-12)).all()
        assert known.total is None or np.allclose(points.sum(axis=1), known.total)
        assert_allclose(domain._divided(4.0).project(points / 2), domain.project(2 * points) / 4)
    if ball := domain._inner_ball():
        moves = rng.standard_normal((100, DIM))
        moves -= domain._shift_invariant * moves.mean(axis=1, keepdims=True)
        moves *= min(ball.radius, 1e6) / np.linalg.norm(moves, axis=1, keepdims=True)
        assert domain.contains(ball.centre + moves).all()
    if domain._minimizes_linear and np.isfinite(domain.diameter):
        gradients = rng.standard_normal((9, DIM))
        least, vertices = domain._minimize(gradients, with_points=True)
        assert domain.contains(vertices).all()
        assert_allclose((gradients * vertices).sum(axis=1), least, atol=1e-12)
        assert (gradients @ points.T >= least[:, None] - 1e-12).all()


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("name", DOMAINS)
def test_the_best_point_is_certified(name, kind, rng):
    domain = DOMAINS[name](DIM)
    losses = getattr(oco.losses, kind)(*loss_arguments(kind, 40, DIM, rng))
    best = oco.best_in_hindsight(domain, losses)
    assert best.gap <= 1e-6 * best.loss
    assert_allclose(domain.project(best.point), best.point, atol=1e-9)
    assert losses.total(best.point) == pytest.approx(best.loss, rel=1e-9)
    assert min(map(losses.total, points_of(domain, rng, best.point))) >= best.loss - best.gap - 1e-9


@pytest.mark.parametrize("kind", [*SUPERVISED, "SquaredDistance"])
def test_curvature_bounds_the_second_differences(kind, rng):
    losses = getattr(oco.losses, kind)(*loss_arguments(kind, 40, DIM, rng))
    least, most, _ = oco.curvature(losses)
    for w, step in rng.standard_normal((20, 2, DIM)) / 4:
        bend = (losses.total(w + step) + losses.total(w - step) - 2 * losses.total(w)) / (
            step @ step
        )
        assert least - 1e-9 <= bend <= most + 1e-9
