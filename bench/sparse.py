"""Sparse passes beside Vowpal Wabbit, scikit-learn and River."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import vowpalwabbit
from harness import DATA, Case, report
from river import linear_model, optim
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier

import ocofast as oco
import ocofast.river

RIVER_ROWS = 10_000


def clicks(rng: np.random.Generator, rounds=200_000, fields=32, dim=2**22):
    """Hashed categories, one for each field, whose frequencies follow Zipf's law."""
    width = dim // fields
    columns = rng.zipf(1.1, (rounds, fields)) % width
    for field in range(fields):
        columns[:, field] = rng.permutation(width)[columns[:, field]] + field * width
    starts = np.arange(0, columns.size + 1, fields)
    x = csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(rounds, dim))
    return x, np.where(x @ rng.normal(0, 0.3, dim) + rng.logistic(size=rounds) > 0, 1.0, -1.0)


def data_sets(rng: np.random.Generator):
    if (path := DATA / "a9a.svm").exists():
        yield "a9a", *load_svmlight_file(path)
    yield "300 columns", *clicks(rng, fields=15, dim=300)
    yield "4,194,304 columns", *clicks(rng)


def as_dicts(x) -> Iterator[dict[int, float]]:
    for start, stop in zip(x.indptr, x.indptr[1:], strict=False):
        yield dict(zip(x.indices[start:stop].tolist(), x.data[start:stop].tolist(), strict=True))


def ftrl(x, y) -> float:
    result = oco.run(oco.FTRLProximal(x.shape[1]), oco.losses.Logistic(x, y), record="totals")
    return result.total_loss / len(y)


def vw_ftrl(*arguments: str) -> float:
    rule = "--loss_function logistic --noconstant --ftrl --ftrl_alpha 0.1 --ftrl_beta 1 --quiet"
    workspace = vowpalwabbit.Workspace(arg_list=[*rule.split(), *arguments])
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss


def beside_vw(name: str, x, y, folder: Path) -> Case:
    text, cache = folder / f"{x.shape[1]}.txt", folder / f"{x.shape[1]}.cache"
    with text.open("w") as file:
        for label, row in zip(y, as_dicts(x), strict=True):
            print(int(label), "|", *(f"{i}:{value:g}" for i, value in row.items()), file=file)
    arguments = (
        "-b",
        str((x.shape[1] - 1).bit_length()),
        "-d",
        str(text),
        "--cache_file",
        str(cache),
    )
    vw_ftrl(*arguments)  # writes the cache, which later passes read
    peers = {"vowpalwabbit": partial(vw_ftrl, *arguments)}
    return Case(f"FTRL-Proximal, {name}", 8, partial(ftrl, x, y), peers, 1e-5)


def ogd(x, y):
    learner = oco.OGD(oco.Reals(x.shape[1]), eta=0.5, decay=0.5)
    oco.run(learner, oco.losses.Logistic(x, y), record="totals")
    return learner.weights


def sgd_classifier(x, y):
    model = SGDClassifier("log_loss", penalty=None, fit_intercept=False, shuffle=False)
    model.set_params(learning_rate="invscaling", eta0=0.5, max_iter=1, tol=None)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(x, y).coef_[0]


def predict_and_learn(make_model, rows, labels) -> None:
    model = make_model()
    for row, label in zip(rows, labels, strict=True):
        model.predict_proba_one(row)
        model.learn_one(row, label)


def beside_river(name: str, x, y) -> Case:
    stream = list(as_dicts(x[:RIVER_ROWS])), (y[:RIVER_ROWS] > 0).tolist()
    ours = partial(ocofast.river.Classifier, oco.FTRLProximal(1))

    def theirs():
        return linear_model.LogisticRegression(optim.FTRLProximal(0.1, 1.0, 0.0, 0.0))

    peers = {"river": partial(predict_and_learn, theirs, *stream)}
    # River's weights lag one update, so the answers differ.
    return Case(f"River adapter, {name}", 3, partial(predict_and_learn, ours, *stream), peers, None)


def cases(folder: Path) -> Iterator[Case]:
    for name, x, y in data_sets(np.random.default_rng(0)):
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)  # for the peer
        yield beside_vw(name, x, y, folder)
        peers = {"SGDClassifier": partial(sgd_classifier, x, y)}
        yield Case(f"OGD, {name}", 2, partial(ogd, x, y), peers, repeats=15)
        yield beside_river(name, x, y)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report(cases(Path(folder)))
