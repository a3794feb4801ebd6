"""The estimators under Ctrl-C and among threads."""

import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from optional import river

from ocofast.sklearn import OnlineRegressor

X = np.sin(np.arange(36.0).reshape(12, 3) ** 2)
Y = np.arange(12) % 3
FRAME = pd.DataFrame(X, columns=list("abc"))


def stops(call, model, entries):
    """Raise KeyboardInterrupt on entering a function of the library for the so-manieth time."""
    count = itertools.count()

    def interrupt(frame, event, _):
        code = frame.f_code
        is_ours = frame.f_globals["__name__"].startswith("ocofast") and code.co_name != "<genexpr>"
        if event == "call" and is_ours and next(count) == entries:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        call(model)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def taught(model):
    if isinstance(model, OnlineRegressor):
        return model.partial_fit(X, Y)
    for y in (0, 1):
        model.learn_one({"a": 1.0 + y}, y)
    return model


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (river.Regressor, lambda model: model.learn_one({"a": 3.0}, 1.0)),
        (river.Regressor, lambda model: model.learn_one({"a": 3.0}, 1.0, w=1e9)),
        (river.Classifier, lambda model: model.learn_one({"a": 1, "b": 2, "c": 3}, 2)),
        (river.Classifier, lambda model: model.learn_many(FRAME, Y)),
        (OnlineRegressor, lambda model: model.partial_fit(X, Y)),
    ],
)
def test_an_interrupted_call_does_all_or_nothing(kind, call):
    def state(model):
        saved = model.__getstate__()
        inner = saved.pop("_model")
        learners = [(each.rounds, each.weights.tolist()) for each in inner["parameters"][0]]
        return repr(saved), learners, inner["moments"].tolist(), inner["progress"]

    saved = pickle.dumps(taught(kind()))
    before = state(finished := pickle.loads(saved))
    call(finished)
    for entries in itertools.count():
        if not stops(call, model := pickle.loads(saved), entries):
            break
        assert state(model) in (before, state(finished))
    assert entries > 5


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_threads_lose_no_lesson(pool):
    shared, alone = OnlineRegressor(), OnlineRegressor()
    list(pool.map(lambda _: shared.partial_fit(X, Y).predict(X), range(40)))
    for _ in range(40):
        alone.partial_fit(X, Y)
    assert_array_equal(shared.coef_, alone.coef_)


def test_threads_grow_one_river_model(pool):
    model = river.Classifier()

    def work(k):
        model.learn_one({k: 1.0}, k % 7)
        if k % 20 == 0:
            pickle.loads(pickle.dumps(model))
        return sum(model.predict_proba_one({k: 1.0}).values())

    assert list(pool.map(work, range(300))) == pytest.approx([1] * 300)
    assert sorted(model._columns.values()) == list(range(300))
    assert model._model.learners[0].rounds == 300
