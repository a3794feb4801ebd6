"""The River adapter."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from river import checks, compose, datasets, evaluate, linear_model, metrics, preprocessing
from scipy.special import expit

import ocofast as oco
from ocofast.learners import coordinates
from ocofast.river import Classifier, Regressor
from ocofast.sklearn import OnlineClassifier, OnlineRegressor


def as_dicts(x):
    return [{f"f{i}": value for i, value in enumerate(row) if value} for row in x.tolist()]


def emerging(rng, rounds=300, dim=40):
    """Feature i first appears in round 5 i or later."""
    present = (rng.random((rounds, dim)) < 0.7) & (np.arange(rounds)[:, None] >= 5 * np.arange(dim))
    x = rng.normal(2, 1, (rounds, dim)) * present
    return x, x @ rng.normal(size=dim)


@pytest.mark.parametrize("model", [Classifier(), Regressor(), Regressor("ftrl")], ids=str)
def test_rivers_own_checks(model):
    checks.check_estimator(model)


@pytest.mark.parametrize(
    "make",
    [
        lambda dim: oco.FTRLProximal(dim, l1=0.5),
        lambda dim: oco.AdaGrad(oco.Reals(dim), 0.1),
        lambda dim: oco.OGD(oco.Reals(dim), 0.1, 0.5),
        oco.CoinBetting,
    ],
)
def test_a_growing_model_plays_as_a_learner_that_knew_every_feature(make, rng, monkeypatch):
    monkeypatch.setattr(coordinates, "INTERLEAVED_DIM", 16)  # it changes layout on the way
    x, y = emerging(rng)
    labels = (y > np.median(y)).tolist()
    model, chances = Classifier(make(1), fit_intercept=False, standardize=False), []
    for row, label in zip(as_dicts(x), labels, strict=True):
        chances.append(model.predict_proba_one(row)[True])
        model.learn_one(row, label)
    expected = oco.run(make(40), oco.losses.Logistic(x, labels)).predictions
    assert_allclose(chances, expit(expected), rtol=1e-9)


def test_it_agrees_with_the_scikit_learn_estimators(rng):
    x, y = emerging(rng)
    weights, rows = rng.integers(3, size=300), as_dicts(x)
    regressor, classifier = Regressor(), Classifier()
    for row, target, weight in zip(rows, y, weights, strict=True):
        regressor.learn_one(row, target, w=weight)
        classifier.learn_one(row, target > y.mean(), w=weight)
    twin = OnlineRegressor().partial_fit(sp.csr_array(x), y, weights)
    assert_allclose([regressor.predict_one(row) for row in rows], twin.predict(x), atol=1e-9)
    assert_allclose([regressor.weights[f"f{i}"] for i in range(40)], twin.coef_)
    assert regressor.intercept == pytest.approx(twin.intercept_)
    twin = OnlineClassifier().partial_fit(x, y > y.mean(), sample_weight=weights)
    chances = [classifier.predict_proba_one(row)[True] for row in rows]
    assert_allclose(chances, twin.predict_proba(x)[:, 1])


@pytest.mark.parametrize(
    ("data", "model", "metric", "goal"),
    [
        (datasets.Phishing, Classifier, metrics.Accuracy, 0.88),
        (datasets.ImageSegments, Classifier, metrics.Accuracy, 0.8),
    ],
)
def test_the_defaults_need_no_scaler(data, model, metric, goal):
    assert evaluate.progressive_val_score(data(), model(), metric()).get() > goal


def test_the_default_regressor_matches_rivers_scaled_and_tuned_one():
    peer = preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1)
    ours, theirs = (
        evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get()
        for model in (Regressor(), peer)
    )
    assert ours < theirs


def test_in_a_pipeline_with_labels_that_arrive_late():
    model = compose.Pipeline(preprocessing.OneHotEncoder(), Classifier())
    assert model.predict_one({"word": "a"}) is None
    for word in "ab" * 20 + "abcd" * 30:
        model.learn_one({"word": word}, word.upper())
    assert [model.predict_one({"word": word}) for word in "abcd"] == list("ABCD")


def test_a_pickle_continues_with_the_same_bits(rng):
    x, y = emerging(rng)
    examples, model = list(zip(as_dicts(x), y, strict=True)), Regressor()
    for example in examples[:100]:
        model.learn_one(*example)
    saved = pickle.dumps(model)
    twins = pickle.loads(saved), model.clone(include_attributes=True)
    for one in (model, *twins):
        for example in examples[100:]:
            one.learn_one(*example)
    assert model.weights == twins[0].weights == twins[1].weights
    assert b"ocofast._" not in saved


@pytest.mark.parametrize("make", [Classifier, Regressor])
@pytest.mark.parametrize(
    ("x", "y", "w", "error", "cause"),
    [
        ({"new": 1, "b": np.nan}, 2.0, 1, ValueError, "'b' must be finite"),
        ({"new": 1, "b": "red"}, 2.0, 1, TypeError, "'b' must be a real number"),
        ({"new": 1, "b": None}, 2.0, 1, TypeError, "'b' must be a real number"),
        ([1.0, 2.0], 2.0, 1, TypeError, "x must be a dictionary"),
        ({"new": 1}, np.nan, 1, ValueError, "y must"),
        ({"new": 1}, 2.0, -1, ValueError, "w must"),
    ],
)
def test_bad_input_changes_nothing(make, x, y, w, error, cause):
    model = make()
    model.learn_one({"a": 1}, 1.0)
    before = pickle.dumps(model)
    with pytest.raises(error, match=cause):
        model.learn_one(x, y, w=w)
    assert pickle.dumps(model) == before


def test_an_overflow_names_eta_and_spares_the_weights():
    model = Regressor(oco.OGD(oco.Reals(1), eta=1.0), standardize=False)
    model.learn_one({"a": 1}, 1.0)
    with pytest.raises(ValueError, match="eta"):
        model.learn_one({"a": 1e200}, 1.0)
    assert (model.weights, model.intercept) == ({"a": 2.0}, 2.0)
