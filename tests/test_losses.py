"""The losses, and data as users hold it."""

import datetime

import numpy as np
import pandas as pd
import pytest
from catalogue import LOSSES, loss_arguments
from numpy.testing import assert_allclose, assert_array_equal
from optional import pl
from sklearn import metrics
from sklearn.linear_model import SGDRegressor

import ocofast as oco
from ocofast import losses, reference


def test_totals_match_scikit_learn(rng):
    x, y, w = rng.standard_normal((50, 4)), rng.standard_normal(50), rng.standard_normal(4)
    p, labels = x @ w, y > 0
    for sequence, mean in [
        (losses.Squared(x, y), metrics.mean_squared_error(y, p)),
        (losses.Absolute(x, y), metrics.mean_absolute_error(y, p)),
        (losses.Pinball(x, y, 0.2), metrics.mean_pinball_loss(y, p, alpha=0.2)),
        (losses.Logistic(x, labels), metrics.log_loss(labels, 1 / (1 + np.exp(-p)))),
        (losses.Hinge(x, labels), metrics.hinge_loss(2 * labels - 1, p)),
    ]:
        assert sequence.total(w) == pytest.approx(50 * mean, rel=1e-13)


def test_gradient_descent_matches_scikit_learn(rng):
    x, y = rng.standard_normal((200, 6)), rng.standard_normal(200)
    theirs = SGDRegressor(penalty=None, fit_intercept=False, shuffle=False, eta0=0.02, power_t=0.25)
    ours = oco.OGD(oco.Reals(6), eta=0.01, decay=0.25)  # their loss has a half
    oco.run(ours, losses.Squared(x, y))
    assert_allclose(ours.weights, theirs.partial_fit(x, y).coef_, rtol=1e-11)


@pytest.mark.parametrize("name", [name for name in LOSSES if name != "Adversary"])
def test_slices_and_totals(name, rng):
    arguments, w = loss_arguments(name, 20, 3, rng), [0.2, 0.3, 0.5]
    sequence = getattr(losses, name)(*arguments)
    each = [loss(w)[0] for loss in getattr(reference.losses, name)(*arguments)]
    for rounds in (slice(None), slice(3, 9), slice(None, None, -2), slice(5, 5)):
        assert len(sequence[rounds]) == len(each[rounds])
        assert sequence[rounds].total(w) == pytest.approx(sum(each[rounds]))
    assert sequence[-1].total(w) == pytest.approx(each[-1])


@pytest.mark.parametrize(
    ("loss", "slope"),
    [
        (losses.Absolute([1.0], 1.0), 0.0),
        (losses.Hinge([1.0], 1), 0.0),
        (losses.Pinball([1.0], 1.0, 0.3), -0.3),
        (losses.Logistic([1e4], 0), 1e4),
    ],
)
def test_slopes_at_kinks_and_extremes(loss, slope):
    learner = oco.OGD(oco.Reals(1), eta=1.0, start=[1.0])
    learner.update(loss)
    assert learner.weights == pytest.approx([1 - slope])


def played(sequence):
    return oco.run(oco.OGD(oco.Ball(3), eta=0.1), sequence).losses


def test_containers_give_the_same_result(rng, tmp_path):
    x, y = rng.integers(0, 2, (30, 3)), rng.integers(0, 2, 30)
    np.save(tmp_path / "x.npy", x.astype(np.float32))
    mixed = pd.DataFrame(x).astype({0: "Int64", 1: bool, 2: "float32"})
    expected = played(losses.Logistic(x * 1.0, 2.0 * y - 1))
    for table in (
        x.astype(bool),
        x.astype(object),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        np.ma.masked_invalid(x * 1.0),
        mixed,
        pl.DataFrame(x, orient="row"),
    ):
        for labels in (y, y[:, None], y.astype(bool), pd.Series(y), pl.Series(y), y.tolist()):
            assert_array_equal(played(losses.Logistic(table, labels)), expected)


def test_columns_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.random((20, 3)), columns=["a", "b", "c"])
    ordered, shuffled = oco.Hedge(3), oco.Hedge(3)
    oco.run(ordered, frame)
    assert oco.run(shuffled, iter([frame[:10], frame[10:19][["c", "a", "b"]]])).names == tuple(
        "abc"
    )
    shuffled.update(frame.iloc[19][["b", "c", "a"]])
    assert_allclose(shuffled.weights, ordered.weights)
    with pytest.raises(ValueError, match=r"unknown \['z'\], missing \['a'\]"):
        oco.run(shuffled, frame.rename(columns={"a": "z"}))


class Summing:
    def __init__(self):
        self.weights = np.zeros(2)

    def update(self, gradient):
        self.weights = self.weights + gradient


def test_names_reach_every_kind_of_learner():
    frame = pd.DataFrame([[1.0, 0.0]], columns=["a", "b"])
    swapped, only_b = frame[["b", "a"]], pd.Series({"b": 1.0, "a": 0.0})
    member, own, unlabelled = oco.OGD(oco.Reals(2), 1.0), Summing(), oco.OGD(oco.Reals(2), 1.0)
    oco.run(unlabelled, pd.DataFrame([[0.0, 0.0]]))
    for learner in (member, own, unlabelled):
        oco.run(learner, frame)
    for learner in (oco.Ensemble([member]), own, unlabelled):
        oco.run(learner, swapped)
        assert_array_equal(np.abs(learner.weights), [2, 0])
    for learner in (
        oco.Constant(only_b),
        oco.Hedge(2, prior=only_b),
        oco.OGD(oco.Ball(2), start=only_b),
    ):
        assert oco.run(learner, frame).total_loss == 0
    assert losses.Linear(frame).total(only_b) == 0
    assert oco.portfolio.backtest(oco.Constant(only_b), frame + 1).wealth.item() == 1


X, Y, DAY = np.ones((4, 3)), np.ones(4), datetime.date(2027, 1, 1)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: X.T, ValueError, r"\(3, 4\).*\(rounds, 3\).*transposed"),
        (lambda: X[0], ValueError, r"\(rounds, 3\).*\(3,\)"),
        (lambda: X[None], ValueError, r"\(1, 4, 3\)"),
        (lambda: losses.Squared(X, Y[1:]), ValueError, r"\(4, 3\).*\(3,\)"),
        (lambda: [[1, 2, 3], [4, 5]], ValueError, "rectangular"),
        (lambda: X + 1j, TypeError, "complex"),
        (lambda: X.astype(str), TypeError, "strings"),
        (lambda: X.astype(str).astype(object), TypeError, "str"),
        (lambda: [[1, None, 3]], TypeError, "None"),
        (lambda: np.ma.masked_equal(np.eye(3), 0), ValueError, "masked"),
        (lambda: list(np.ma.masked_equal(np.eye(3), 0)), ValueError, "masked"),
        (
            lambda: pd.DataFrame({"a": [1], "b": [2], "day": pd.to_datetime([DAY])}),
            TypeError,
            "day",
        ),
        (lambda: pl.DataFrame({"a": [1], "b": [2], "day": [DAY]}), TypeError, "day"),
        (lambda: pd.DataFrame([[1, 2, 3], [4, pd.NA, 6]], dtype="Int64"), ValueError, "round 1"),
        (lambda: losses.Squared(pd.DataFrame(X), pd.Series(Y)[::-1]), ValueError, "indexes"),
        (lambda: losses.Hinge(X, [1, -1, 0, 1]), ValueError, "labels.*round 2"),
        (lambda: losses.Logistic(X, [1, 2, 2, 1]), ValueError, "labels.*round 1"),
        (lambda: losses.Pinball(X, Y, 1.0), ValueError, "quantile"),
        (lambda: losses.LogWealth(X), ValueError, "positive.*round 0"),
        (lambda: losses.Function(lambda t, w: 1.0, 2), TypeError, "value, gradient"),
        (lambda: losses.Function(lambda t, w: (0, w[:2]), 2), ValueError, "gradient.*round 0"),
        (lambda: losses.Adversary(lambda t, w: w + [0, np.nan][t], 2), ValueError, "round 1"),
    ],
)
def test_bad_data_is_named(make, error, words):
    with pytest.raises(error, match=words):
        played(make())


@pytest.mark.parametrize("name", ["Squared", "Absolute", "Pinball", "Logistic", "Hinge"])
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", ["x", "y"])
def test_every_loss_refuses_what_is_not_finite(name, poison, where, rng):
    x, y, *rest = loss_arguments(name, 20, 3, rng)
    data = {"x": x, "y": y * 1.0}
    data[where][13] = poison
    sequence = getattr(losses, name)(*data.values(), *rest)
    with pytest.raises(ValueError, match=f"{where} of the losses.*round 13"):
        played(sequence)
    with pytest.raises(ValueError, match="round 13"):
        sequence.total([1, 1, 1])


def test_callbacks_see_each_round_once_and_cannot_touch_the_learner():
    seen = []

    def adversary(t, w):
        seen.append(t)
        loss = np.eye(2)[w.argmax()]
        w[:] = np.nan
        return loss

    result = oco.run(oco.Hedge(2, eta=0.1), losses.Adversary(adversary, 10)[4:])
    assert seen == [4, 5, 6, 7, 8, 9]
    assert result.best.loss == 3
