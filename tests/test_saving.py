"""Saved learners: old ones keep opening, and damaged ones are refused.

The files in `saved/` must never be written again: a new format gets new files, and a migration that
opens these. `python tests/test_saving.py` adds a file for any kind of learner that has none.
"""

import copy
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import BANDITS, BATCHES, DOMAINS, LEARNERS
from numpy.testing import assert_allclose

import ocofast as oco
from ocofast import reference
from ocofast._util import saving
from ocofast.learners.base import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
COMBINERS = SAVED / "combiners_format_1.pickle"
DIM = 3
X = np.sin(np.arange(30.0).reshape(10, DIM) ** 2)
Y = np.cos(np.arange(10.0))


def played():
    """A learner of every kind and in every mode, each with the losses that it plays."""
    found = {}
    for name, (make, domains) in {**LEARNERS, **BANDITS}.items():
        found[name] = make(oco, DOMAINS[domains[0]](DIM)), "Linear"
    for name in ("Hedge", "OGD", "Exp3"):
        found[f"batch-{name}"] = BATCHES[name][0](oco.Simplex(DIM), [0.1, 0.2]), "Linear"
    for domain in ("ball", "l1_ball", "box"):
        found[f"OGD-{domain}"] = oco.OGD(DOMAINS[domain](DIM)), "Squared"
    found["least-squares"] = oco.FTL(oco.Reals(DIM)), "Squared"
    found["ridge"] = oco.FTRL(oco.Reals(DIM), eta=[1.0, 2.0], exact=True), "Squared"
    for kind in ("Squared", "Logistic", "Absolute", "LogWealth", "SquaredDistance"):
        found[f"exact-{kind}"] = oco.FTRL(oco.Simplex(DIM), exact=True), kind
    for learner, kind in found.values():
        oco.run(learner, sequence(kind)[:2], rng=0)
    return found


def sequence(kind, lib=oco):
    arguments = {
        "Logistic": (X, Y > 0),
        "LogWealth": (X + 2,),
        "Squared": (X, Y),
        "Absolute": (X, Y),
    }
    return getattr(lib.losses, kind)(*arguments.get(kind, (X,)))


def continued(learner, kind):
    return oco.run(learner, sequence(kind)[2:5], record="weights", rng=1).weights


def samples():
    found = {}
    for path in SAVED.glob("format_*.pickle"):
        found |= {
            f"{name} in {path.name}": each for name, each in pickle.loads(path.read_bytes()).items()
        }
    return found


def without_a_sample():
    sampled = {type(learner) for learner, _, _ in samples().values()}
    return {name: each for name, each in played().items() if type(each[0]) not in sampled}


def test_every_kind_of_learner_has_a_sample():
    assert not without_a_sample(), "run `python tests/test_saving.py`"


def continued_by_the_reference(name, kind, monkeypatch):
    """In format 1 the default rates on a simplex followed the norm of the whole gradient. A twin
    learns the first rounds in that way, and the next ones by the present rule."""
    space, losses = oco.Simplex(DIM), list(sequence(kind, reference))
    exact = name.startswith("exact")
    twin = reference.FTRL(space, exact=True) if exact else LEARNERS[name][0](reference, space)
    with monkeypatch.context() as patch:
        patch.setattr(reference.convex, "felt", lambda _, g: g)
        for loss, row in zip(losses[:2], X, strict=False):
            patch.setattr(reference.newton, "norm", lambda _, row=row: np.linalg.norm(row))
            twin.face(loss)
    return reference.run(twin, losses[2:5]).weights


@pytest.mark.parametrize("sample", samples())
def test_a_saved_learner_opens_and_continues(sample, monkeypatch):
    (learner, kind, expected), (name, _, file) = samples()[sample], sample.split()
    assert learner.rounds == 2
    assert_allclose(learner.weights, expected[..., 0, :], atol=1e-15)
    solved = name.startswith("exact")  # iteratively, to about this tolerance
    tolerance = 1e-7 if solved else 1e-12
    if file == "format_1.pickle" and (solved or name in ("OGD", "FTRL", "ONS", "Ensemble")):
        expected = continued_by_the_reference(name, kind, monkeypatch)
        tolerance = 1e-6 if solved else 1e-12  # that of the reference's own solver
    assert_allclose(continued(learner, kind), expected, atol=tolerance)


def combiners():
    found = [
        oco.forecast.Combiner(),
        oco.forecast.Combiner(convex=False, block=3),
        oco.forecast.Combiner(oco.MLPoly(DIM), loss="pinball", quantile=0.8),
    ]
    for combiner in found:
        combiner.run(X[:5], Y[:5])
    return found


def forecasts(combiner):
    return combiner.run(X[5:], Y[5:]).predictions


def test_combiners_of_format_1_open_and_continue_as_they_did():
    for combiner, expected in pickle.loads(COMBINERS.read_bytes()):
        assert_allclose(forecasts(combiner), expected, atol=1e-10)


def test_a_pickle_names_only_public_classes():
    """So that private ones can be renamed."""
    operations = pickletools.genops(pickle.dumps(played(), protocol=2))
    names = {argument for operation, argument, _ in operations if operation.name == "GLOBAL"}
    assert {name.split()[1] for name in names if name.startswith("ocofast")} <= set(oco.__all__)


def damaged(state):
    """Every way to drop, empty, cut short or poison one part of a nested state."""
    for key in state if isinstance(state, dict) else range(len(state)):
        value = state[key]
        variants = list(damaged(value)) if isinstance(value, dict | list) else []
        if isinstance(value, np.ndarray) and value.size:
            variants = [value[..., :-1], value * np.nan, "text"]
        for variant in variants:
            changed = copy.copy(state)
            changed[key] = variant
            yield changed
        if isinstance(state, dict):
            yield {name: value for name, value in state.items() if name != key}


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
def test_a_damaged_state_is_a_clear_error():
    for learner, _ in played().values():
        saved = learner.__getstate__()
        broken = [{**saved, "state": state} for state in damaged(saved["state"])]
        broken += [{name: value for name, value in saved.items() if name != key} for key in saved]
        broken += [{**saved, "rounds": -1}, {**saved, "names": ("a",)}, [], None]
        for state in broken:
            with pytest.raises(ValueError, match="damaged"):
                type(learner).__new__(type(learner)).__setstate__(state)


def test_a_state_that_contradicts_its_parameters_is_refused():
    saved = oco.Hedge(3, eta=0.1).__getstate__()
    for change in (
        {"parameters": {**saved["parameters"], "n": 4}},
        {"parameters": {**saved["parameters"], "eta": None}},
        {"state": {**saved["state"], "point": np.array([[5.0, -1.0, 0.0]])}},
    ):
        with pytest.raises(ValueError, match="damaged"):
            oco.Hedge.__new__(oco.Hedge).__setstate__(saved | change)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=r"version 9.*upgrade"):
        oco.Hedge.__new__(oco.Hedge).__setstate__(oco.Hedge(3).__getstate__() | {"format": 9})


def payloads(whole):
    """The first and last byte of each float and array in a pickle."""
    for operation, argument, start in pickletools.genops(whole):
        if operation.name == "BINFLOAT":
            yield from (start + 1, start + 8)
        elif operation.name == "SHORT_BINBYTES" and len(argument) >= 8:
            yield from (start + 2, start + 1 + len(argument))


def test_a_flipped_bit_is_refused():
    found = played()
    names = ("Hedge-prior", "OGD-box", "ONS", "Ensemble", "CoinBetting", "ridge", "exact-Logistic")
    for each in [found[name][0] for name in names] + combiners()[1:]:
        whole = pickle.dumps(each, protocol=4)
        places = list(payloads(whole))
        assert places
        for place in places:
            flipped = bytearray(whole)
            flipped[place] ^= 1
            with pytest.raises(ValueError, match="checksum"):
                pickle.loads(flipped)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_the_checksum_holds_under_any_protocol(protocol):
    named = oco.OGD(DOMAINS["convex_set"](DIM))
    oco.run(named, pd.DataFrame(X, columns=["\xe9", (1, 2.5), pd.Timestamp("2020")]))
    for each in [named, *(learner for learner, _ in played().values()), *combiners()]:
        assert type(pickle.loads(pickle.dumps(each, protocol))) is type(each)


def test_the_checksum_is_that_of_the_values():
    """Saved files hold these numbers, so they can never change."""
    for array in (X, np.asfortranarray(X), X.astype(">f8")):
        state = {"a": [np.round(array, 1), None, ("\xe9", 0.1)], "b": oco.Ball(2), "c": object()}
        assert pickle.loads(pickle.dumps(saving.sealed(state)))["checksum"] == 4152294668


def test_a_copy_works_out_no_checksum(monkeypatch):
    monkeypatch.delattr(saving, "_checksum")
    for each in (oco.Hedge(3), *combiners()):
        assert repr(each.copy()) == repr(copy.deepcopy(each)) == repr(each)


def test_a_truncated_pickle_is_an_error():
    whole = pickle.dumps(oco.Hedge(3))
    for length in range(len(whole)):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            pickle.loads(whole[:length])


def test_a_learner_that_was_never_set_up_cannot_crash():
    hollow = oco.Hedge.__new__(oco.Hedge)
    for call in (lambda: hollow.weights, lambda: hollow.update(np.ones(0)), hollow.copy):
        with pytest.raises((AttributeError, ValueError)):
            call()


if __name__ == "__main__":
    for name, (learner, kind) in without_a_sample().items():
        sample = {name: (learner, kind, continued(learner.copy(), kind))}
        (SAVED / f"format_{FORMAT_VERSION}_{name}.pickle").write_bytes(pickle.dumps(sample))
    if not COMBINERS.exists():
        sample = [(one, forecasts(copy.deepcopy(one))) for one in combiners()]
        COMBINERS.write_bytes(pickle.dumps(sample))
