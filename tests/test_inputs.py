"""Data as users hold it gives the result of a clean array, by the short ways and by the long."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco

FORMS = {
    "list": lambda x: x.tolist(),
    "tuple": lambda x: tuple(x.tolist()),
    "scalars": lambda x: list(x.astype(np.int64)),
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "long double": lambda x: x.astype(np.longdouble),
    "int8": lambda x: x.astype(np.int8),
    "strided": lambda x: x.repeat(2, axis=-1)[..., ::2],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("eta", "shape"), [(0.3, (4,)), ([0.1, 1, 2], (4,)), ([0.1, 1], (2, 4))])
def test_update_takes_any_form(form, eta, shape, rng):
    learner, twin = oco.Hedge(4, eta), oco.Hedge(4, eta)
    for gradient in 1.0 * rng.integers(-3, 4, (5, *shape)):
        learner.update(form(gradient))
        twin.update(gradient)
    assert_array_equal(learner.weights, twin.weights)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("eta", [0.3, [0.1, 1]])
def test_a_short_run_takes_any_form(form, eta, rng):
    x = 1.0 * rng.integers(-3, 4, (10, 3))
    short = oco.run(oco.Hedge(3, eta), form(x), record="weights")
    long = oco.run(oco.Hedge(3, eta), iter([x]), record="weights")
    for field in ("total_loss", "losses", "weights", "regret", "bound"):
        assert_array_equal(getattr(short, field), getattr(long, field))


@pytest.mark.parametrize(
    ("gradient", "error", "cause"),
    [
        ([0, 1, None], TypeError, "None: write a gap as NaN"),
        ([0, 1, "2"], TypeError, "strings"),
        ([0, 1, 2j], TypeError, "complex"),
        ([0, 1, 10**400], ValueError, "too large"),
        ([0, 1, [2]], ValueError, "rectangular"),
        ([0, 1, np.ma.masked], ValueError, "masked"),
        ([0, 1, np.nan], ValueError, "NaN"),
        (np.broadcast_to(np.float32(1), (10**13, 3)), ValueError, "shape"),
    ],
)
def test_a_bad_gradient_is_named(gradient, error, cause):
    learner = oco.Hedge(3, 0.1)
    with pytest.raises(error, match=cause):
        learner.update(gradient)
    assert learner.rounds == 0


@pytest.mark.parametrize(
    "shape", [(1, 5), (3, 2), (9, 9), (70, 1), (4099, 13), (5, 9001), (67, 515)]
)
@pytest.mark.parametrize("threads", [1, 3])
def test_columns_become_rows(shape, threads, rng):
    x = rng.random((shape[0] + 2, shape[1]))
    columns = np.asfortranarray(x)[1:-1]
    start = np.linspace(0, 1, shape[1])
    ours = oco.run(oco.Constant(start), columns, threads=threads)
    assert_allclose(ours.losses, x[1:-1] @ start, rtol=1e-13)


def test_a_frame_of_mixed_types(rng):
    x = 1.0 * rng.integers(0, 2, (50, 5))
    frame = pd.DataFrame(x).astype({0: bool, 1: "Int64", 2: "float32", 3: object, 4: "category"})
    for columns in (3, 5):
        expected = oco.run(oco.Hedge(columns), x[:, :columns]).losses
        assert_array_equal(oco.run(oco.Hedge(columns), frame.iloc[:, :columns]).losses, expected)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("bad", [["n/a", "1"], np.array(["2025-01-01", "2025-01-02"], "M8[ms]")])
def test_a_bad_column_is_named(library, bad):
    frame = library.DataFrame({"good": [1.0, 2.0], "odd": bad})
    for call in (lambda: oco.run(oco.Hedge(2), frame), lambda: oco.Ball(2).project(frame)):
        with pytest.raises(TypeError, match="column 'odd'"):
            call()
