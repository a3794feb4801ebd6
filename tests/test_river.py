"""The River adapter."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit

import ocofast as oco
from ocofast.learners import coordinates
from ocofast.sklearn import OnlineClassifier, OnlineRegressor

pytest.importorskip("river")

from river import checks, compose, datasets, evaluate, linear_model, metrics, preprocessing

from ocofast.river import Classifier, Regressor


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
        chances.append(model.predict_proba_one(row).get(True))
        model.learn_one(row, label)
    expected = oco.run(make(40), oco.losses.Logistic(x, labels)).predictions
    both = labels.index(not labels[0]) + 1
    assert_allclose(chances[both:], expit(expected[both:]), rtol=1e-9)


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
        ({"new": 1, "b": np.inf}, 2.0, 1, ValueError, "'b' must be finite"),
        ({"new": 1, "b": "red"}, 2.0, 1, TypeError, "'b' must be a real number"),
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


@pytest.mark.parametrize("make", [Classifier, Regressor])
def test_an_overflow_admits_no_name_and_no_label(make):
    model = make(oco.OGD(oco.Reals(1), eta=1e100), standardize=False)
    for y in (1.0, 2.0, 3.0) if make is Classifier else (1.0,):
        model.learn_one({"a": 1, "b": 1, "c": 1, "d": 1}, y)
    before = pickle.dumps(model)
    for y in (2.0, 4.0):
        with pytest.raises(ValueError, match="overflow"):
            model.learn_one({"a": 1e300, "new": 1}, y)
        assert pickle.dumps(model) == before


def test_only_labels_that_were_seen_are_predicted():
    model, frame = Classifier(), pd.DataFrame({"a": [1.0, 2.0]})
    assert model.predict_proba_one({"a": 1}) == {}
    assert model.predict_many(frame).tolist() == [None, None]
    for label in (0, True, "spam"):
        model = Classifier()
        model.learn_one({"a": 1}, label)
        assert model.predict_proba_one({"a": 5}) == {label: 1.0}
        assert model.predict_proba_many(frame).to_dict("list") == {label: [1.0, 1.0]}


@pytest.mark.parametrize("share", [0.001, 0.05, 0.25])
def test_a_feature_far_from_zero_may_be_missing(share, rng):
    x, gaps = rng.normal(size=(2000, 2)), rng.random(2000) < share
    gaps[1] = True
    models = {gap: Regressor() for gap in ("absent", None, np.nan)}
    for (a, b), is_missing in zip(x.tolist(), gaps, strict=True):
        for gap, model in models.items():
            row = {"kelvin": gap if is_missing else 290 + a, "b": b}
            model.learn_one({"b": b} if row["kelvin"] == "absent" else row, 2 * a - b)
    first, *others = models.values()
    assert first.weights == pytest.approx({"kelvin": 2, "b": -1}, abs=0.15)
    assert first.predict_one({"b": 1.0}) == pytest.approx(-1, abs=0.25)
    assert first.predict_one({"kelvin": 0, "b": 1.0}) < -20
    assert all(other.weights == first.weights for other in others)


def test_an_absent_flag_is_zero(rng):
    model = Regressor()
    for flag in (rng.random(2000) < 0.9).tolist():
        model.learn_one({"flag": 1} if flag else {}, 5.0 * flag)
    assert [model.predict_one(x) for x in ({}, {"flag": 1})] == pytest.approx([0, 5], abs=0.05)


@pytest.mark.parametrize("make", [Classifier, Regressor])
def test_frames_are_learned_as_their_rows_would_be(make, rng):
    x, y = emerging(rng, dim=12)
    x[:, 0] = np.where(rng.random(300) < 0.1, np.nan, rng.normal(500, 1, 300))
    x[150, 1], weights = 1e7, rng.integers(3, size=300) * np.where(np.arange(300) < 9, 1e-12, 1)
    y = np.minimum(rng.integers(5, size=300), np.arange(300) // 40) if make is Classifier else y
    frame = pd.DataFrame(x, np.arange(300)[::-1]).add_prefix("f")
    rows, single, batched = frame.to_dict("records"), make(), make()
    for example in zip(rows, y.tolist(), weights, strict=True):
        single.learn_one(*example)
    for part in np.split(np.arange(300), [1, 1, 100]):
        batched.learn_many(frame.iloc[part], pd.Series(y[part]), pd.Series(weights[part]))
    predictions = batched.predict_many(frame.iloc[:, ::-1].assign(unseen=1))
    assert predictions.index.equals(frame.index)
    assert_allclose(predictions, [single.predict_one(row) for row in rows], atol=1e-9)
    if make is Classifier:
        expected = pd.DataFrame(map(single.predict_proba_one, rows), frame.index)
        pd.testing.assert_frame_equal(batched.predict_proba_many(frame), expected, rtol=1e-9)


@pytest.mark.parametrize("make", [Classifier, Regressor])
@pytest.mark.parametrize(
    ("x", "y", "w", "error", "cause"),
    [
        ([1, np.inf], [1, 2], 1, ValueError, "'a' must be finite, but in row 1"),
        (["1", "red"], [1, 2], 1, TypeError, "'a' must be a real number"),
        ([1, 2], [1, np.nan], 1, ValueError, "y must .* in row 1"),
        ([1, 2], [1], 1, ValueError, "y must have an entry for each"),
        ([1, 2], [1, 2], [1, -1], ValueError, "w must .* in row 1"),
    ],
)
def test_a_bad_frame_changes_nothing(make, x, y, w, error, cause):
    model = make()
    before = pickle.dumps(model)
    with pytest.raises(error, match=cause):
        model.learn_many(pd.DataFrame({"a": x}), pd.Series(y), w)
    assert pickle.dumps(model) == before


def test_a_mutated_learner_takes_over():
    model = Regressor(oco.OGD(oco.Reals(1), eta=0.25), fit_intercept=False, standardize=False)
    model.learn_one({"a": 1}, 2.0)
    model.mutate({"learner": oco.OGD(oco.Reals(1), eta=0.125)})
    model.learn_one({"a": 1}, 2.0)
    assert model.weights == {"a": 1.25}
