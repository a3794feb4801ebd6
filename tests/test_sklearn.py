"""The scikit-learn estimators."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import ocofast as oco
from ocofast._estimators import passes
from ocofast._estimators.linear import LinearModel
from ocofast.sklearn import OnlineClassifier, OnlineRegressor

both = pytest.mark.parametrize("make", [OnlineClassifier, OnlineRegressor])


@pytest.fixture
def examples(rng):
    """Columns from rare to always present, and three classes that also serve as targets."""
    x = rng.normal(3, 1, (400, 8)) * (rng.random((400, 8)) < np.linspace(0.1, 1, 8))
    score = x @ rng.normal(size=8) + rng.normal(size=400)
    return x, np.digitize(score, np.quantile(score, [0.3, 0.7]))


@parametrize_with_checks([OnlineClassifier(), OnlineRegressor()])
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    if "class_weight" in str(check):  # it makes 1,000 passes with weights of 1,000
        monkeypatch.setattr(passes, "LONG_PASS", 0)
    check(estimator)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_the_default_classifier_on_unscaled_data(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    peer = make_pipeline(StandardScaler(), LogisticRegression())
    with threadpool_limits(1):  # on a busy machine, BLAS threads make the peer crawl
        ours, theirs = (cross_val_score(model, x, y).mean() for model in (OnlineClassifier(), peer))
    assert ours > theirs - 0.03
    x, x_test, y, y_test = train_test_split(x, y, random_state=0)
    one_pass = OnlineClassifier().partial_fit(x, y).score(x_test, y_test)
    assert one_pass > (0.75 if name == "iris" else 0.92)  # iris has 112 rows to learn from


@pytest.mark.parametrize("learner", ["adagrad", "ftrl", "coin", "ogd"])
def test_the_regressor_on_unscaled_data(learner):
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    ours, theirs = (
        cross_val_score(model, x, y).mean()
        for model in (OnlineRegressor(learner), LinearRegression())
    )
    assert ours > theirs - 0.03


def test_one_default_pass_on_a9a(shared):
    x, y = datasets.load_svmlight_file(shared / "data" / "a9a.svm")
    assert OnlineClassifier().partial_fit(x, y, [-1, 1]).progressive_loss_ < 0.335
    assert OnlineClassifier().fit(x, y).progressive_loss_ < 0.335


@pytest.mark.parametrize("size", [1e-150, 1e-12, 1e12, 1e150])
def test_units_and_offsets_do_not_matter(size, rng):
    x = rng.normal(size=(500, 3))
    y = x @ [1, -2, 3] + rng.normal(size=500)
    moved = (x + np.array([0, 2000, -50])) * [size, 1, 1 / size]
    plain, other = OnlineRegressor().partial_fit(x, y), OnlineRegressor()
    other.partial_fit(sp.csr_array(moved), (y + 1e4) * size)
    assert_allclose(other.predict(moved) / size - 1e4, plain.predict(x), atol=1e-7)
    assert plain.score(x, y) > 0.9


@both
def test_layouts_and_chunks_agree(make, examples, monkeypatch):
    x, y = examples
    fitted, whole, chunked = make().fit(x, y), make().partial_fit(x, y), make()
    monkeypatch.setattr(passes, "BLOCK_ENTRIES", 500)
    assert_array_equal(make().fit(sp.csc_array(x[::-1]), y[::-1]).coef_, fitted.coef_)
    for rows in np.split(np.arange(400), [30, 31, 38, 200]):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(sp.coo_array(x[rows]), y[rows])))
    assert_array_equal(chunked.coef_, whole.coef_)
    assert chunked.progressive_loss_ == pytest.approx(whole.progressive_loss_)
    assert_array_equal(make(max_iter=1, shuffle=False).fit(x, y).coef_, whole.coef_)
    assert b"ocofast._" not in pickle.dumps(chunked)


def test_without_standardizing_it_is_the_learner_itself(examples):
    x, y = examples[0], examples[1] > 0
    learner = oco.FTRLProximal(9, l1=8.0)
    model = OnlineClassifier(learner, standardize=False).partial_fit(x, y)
    assert learner.rounds == 0
    result = oco.run(learner, oco.losses.Logistic(np.c_[np.ones(400), x], y))
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], learner.weights)
    assert model.progressive_loss_ == pytest.approx(result.losses.mean())


def test_the_progressive_loss_is_that_of_predicting_first(examples):
    x, y = examples
    model, chances = OnlineClassifier(standardize=False), [np.full(3, 1 / 3)]
    for t in range(60):
        chances.append(model.partial_fit(x[[t]], y[[t]], [0, 1, 2]).predict_proba(x[[t + 1]])[0])
    assert model.progressive_loss_ == pytest.approx(log_loss(y[:60], chances[:60]))


def test_the_progressive_loss_does_not_see_the_target_first():
    assert OnlineRegressor().partial_fit([[1], [1]], [3, 7]).progressive_loss_ == (9 + 16) / 2


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_sample_weights_find_the_weighted_optimum(method, unit, rng):
    x, y = rng.normal(size=(5000, 2)), rng.random(5000) < 0.5
    weights = np.where(y, 4.0, 1.0) * unit
    model = getattr(OnlineClassifier(), method)(x, y, sample_weight=weights)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(0.8, abs=0.03)


def test_many_copies_of_few_rows_are_all_played():
    x = np.tile([[0.0], [1.0]], (5000, 1))
    assert OnlineRegressor(max_iter=1).fit(x, 3 + 2 * x[:, 0]).coef_ == pytest.approx(2, abs=0.01)


@both
def test_no_intercept(make, examples):
    assert not np.any(make(fit_intercept=False).fit(*examples).intercept_)


def test_a_grid_of_learners_in_a_pipeline(examples):
    learners = [oco.FTRLProximal(1, l1=1e9), oco.AdaGrad(oco.Reals(1), 0.5)]
    pipeline = make_pipeline(StandardScaler(), OnlineClassifier(max_iter=3))
    search = GridSearchCV(pipeline, {"onlineclassifier__learner": learners}).fit(*examples)
    assert search.best_index_ == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_failure_changes_nothing(method, examples, monkeypatch):
    x, y = examples
    x = sp.hstack([x, sp.csr_array((400, 5000))], "csr")
    model = OnlineClassifier().partial_fit(x[:50], y[:50])
    before, play, calls = pickle.dumps(model), LinearModel.learn, []

    def interrupted(*arguments):
        if len(calls) == 2:
            raise KeyboardInterrupt
        calls.append(play(*arguments))
        return calls[-1]

    monkeypatch.setattr(passes, "BLOCK_ENTRIES", 500)
    monkeypatch.setattr(LinearModel, "learn", interrupted)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(x, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"learner": "adam"}, "learner must be one of"),
        ({"learner": oco.Hedge(2)}, "learner must be one of"),
        ({"learner": oco.FTRLProximal(1, l1=[0, 1])}, "no batch"),
        ({"max_iter": 0}, "max_iter"),
        ({"standardize": "yes"}, "standardize"),
    ],
)
def test_bad_parameters(options, cause, examples):
    model = OnlineRegressor(**options)
    with pytest.raises((TypeError, ValueError), match=cause):
        model.fit(*examples)
    assert not hasattr(model, "n_features_in_")


def test_bad_data(examples):
    x, y = examples
    model, corrupt = OnlineClassifier().partial_fit(x, y), sp.csr_array(x)
    corrupt.indices[5] = 10**6
    with pytest.raises(ValueError, match="not among"):
        model.partial_fit(x, y + 1)
    with pytest.raises(ValueError, match="classes must stay"):
        model.partial_fit(x, y, classes=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="non-negative"):
        model.partial_fit(x, y, sample_weight=-y)
    with pytest.raises(ValueError, match="corrupt"):
        model.predict(corrupt)
    with pytest.raises(ValueError, match="masked"):
        model.fit(np.ma.masked_equal(x, 0), y)


def test_class_weights_multiply_sample_weights(examples, rng):
    (x, y), weights = examples, rng.random(400)
    for method in ("fit", "partial_fit"):
        model = getattr(OnlineClassifier(class_weight={0: 3, 2: 0.5}), method)
        twin = getattr(OnlineClassifier(), method)
        expected = twin(x, y, sample_weight=weights * np.array([3, 1, 0.5])[y]).coef_
        assert_array_equal(model(x, y, sample_weight=weights).coef_, expected)
    with pytest.raises(ValueError, match="class_weight"):
        OnlineClassifier(class_weight={0: -1}).fit(x, y)


def test_balanced_classes_are_equally_likely(rng):
    x, y = rng.normal(size=(4000, 2)), rng.random(4000) < 0.05
    model = OnlineClassifier(class_weight="balanced")
    assert model.fit(x, y).predict_proba(x)[:, 1].mean() == pytest.approx(0.5, abs=0.03)
    with pytest.raises(ValueError, match="partial_fit"):
        model.partial_fit(x, y)


@pytest.mark.parametrize("learner", ["ftrl", oco.FTRLProximal(1, 0.5)])
def test_a_grid_of_the_learners_rates(learner, examples):
    model = OnlineClassifier(learner, max_iter=3)
    plain = clone(model).fit(*examples).coef_
    assert_array_equal(clone(model).set_params(learner__l1=0).fit(*examples).coef_, plain)
    search = GridSearchCV(model, {"learner__l1": [1e9, 0.5]}, cv=2).fit(*examples)
    assert clone(search.best_estimator_).get_params()["learner__l1"] == 0.5
    assert not clone(model).set_params(learner__l1=1e9).fit(*examples).coef_.any()
    with pytest.raises(ValueError, match="no parameter 'eta'"):
        model.set_params(max_iter=7, learner__eta=1)
    assert model.max_iter == 3
    assert getattr(learner, "l1", 0) == 0


@pytest.mark.parametrize(
    ("learner", "change"),
    [
        ("adagrad", {"learner__eta": 1e-12}),
        ("adagrad", {"learner__eps": 1e30}),
        ("ogd", {"learner__eta": 1e-12}),
        ("ftrl", {"learner__alpha": 1e-12}),
        ("coin", {"learner": oco.FTRLProximal(1, 1e-12)}),
    ],
)
def test_a_new_rate_takes_over_from_the_same_weights(learner, change, rng):
    x = rng.normal(size=(300, 2))
    model = OnlineRegressor(learner, standardize=False).partial_fit(0.3 * x, x @ [1, 2])
    before = model.coef_.copy()
    assert_allclose(model.set_params(**change).partial_fit(x, -x[:, 0]).coef_, before, atol=1e-7)
    with pytest.raises(ValueError, match="standardize was False"):
        model.set_params(standardize=True).partial_fit(x, x[:, 0])


@both
@pytest.mark.parametrize("learner", ["adagrad", "ogd", "coin", oco.FTRLProximal(1, l1=0.1, l2=1)])
def test_edited_coefficients_last(make, learner, examples):
    x, y = examples
    model = make(learner).partial_fit(x, y)
    model.coef_[..., 2] = 0
    model.coef_ *= 2
    model.intercept_ = model.intercept_ + 1
    slopes, intercepts = model.coef_.copy(), np.copy(model.intercept_)
    model = pickle.loads(pickle.dumps(model)).partial_fit(x, y, sample_weight=1e-18)
    assert_allclose(model.coef_, slopes, atol=1e-9)
    assert_allclose(model.intercept_, intercepts, atol=1e-9)


def test_an_edit_that_cannot_last_is_refused(examples):
    x, y = np.c_[examples[0], np.zeros(400)], examples[1]
    model = OnlineRegressor().partial_fit(x, y)
    model.coef_[8] = 7
    with pytest.raises(ValueError, match="not yet varied"):
        model.partial_fit(x, y)
    assert model.coef_[8] == 7


@pytest.mark.parametrize("learner", ["adagrad", "ftrl", "ogd", "coin"])
def test_learning_mends_an_edit(learner, rng):
    x = rng.normal(size=(2000, 3))
    y = x @ [1, 2, 3] + rng.normal(0, 0.3, 2000)
    model = OnlineRegressor().partial_fit(x[:200], y[:200]).set_params(learner=learner)
    model.coef_ = [0, -2, 6]
    assert_allclose(model.partial_fit(x, y).coef_, [1, 2, 3], atol=0.15)


@both
def test_a_fit_that_stops_far_short_warns(make, rng):
    z = rng.normal(size=(3000, 3))
    x, y = z[:, :1] + 0.01 * z, 1 * (z[:, 1] > z[:, 2])
    with pytest.warns(ConvergenceWarning, match="max_iter") as seen:
        make().fit(x, y)
    assert seen[0].filename == __file__
    make().fit(z, y)
    make().fit(x, rng.permutation(y))


@both
def test_a_sparse_prediction_reads_only_its_own_columns(make, examples, monkeypatch):
    x, y = sp.hstack([examples[0], sp.eye_array(400, 5000)], "csr"), examples[1]
    model, read, weights_at = make().partial_fit(x, y), [], LinearModel.weights_at
    monkeypatch.setattr(
        LinearModel, "weights_at", lambda own, at: read.append(np.size(at)) or weights_at(own, at)
    )
    scores = getattr(model, "decision_function", model.predict)(x[:3])
    assert sum(read) < 30
    assert_allclose(scores, x[:3] @ model.coef_.T + model.intercept_)


def test_too_many_classes_and_columns_are_refused():
    with pytest.raises(ValueError, match="5,000 classes"):
        OnlineClassifier().fit(sp.eye_array(15_000, 2**28, format="csr"), np.arange(15_000) // 3)


def test_format_1_keeps_its_coefficients_after_a_stray_zero():
    """That format took a zero in at its full distance: here the values are 0, 100, 102, ..."""
    learner, values = oco.OGD(oco.Reals(2), 0.5), np.r_[0, np.tile([100, 102], 50)]
    learner.update([0, -2])
    moments = [[101, 1, 0, 101, 0, 0], [100, 102, 101 / 102, 100 / 102**2, 1, 0]]
    saved = {"format": 1, "moments": moments, "progress": (101, 101, 101, [1])}
    saved["parameters"] = "squared", [learner], True, True
    slopes, intercepts = LinearModel.restored(saved, named=False).show()
    assert_allclose([slopes[0, 0], intercepts[0]], np.array([1, -values.mean()]) / values.std())
