"""Any sequence of calls, failed ones included, leaves a learner where the reference is."""

import copy
import pickle

import numpy as np
import pytest
from catalogue import DOMAINS, LEARNERS, pairs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ocofast as oco
from ocofast import reference

CALLS = [
    "update",
    "update_loss",
    "run",
    "failed_update",
    "failed_run",
    "copy",
    "deepcopy",
    "pickle",
]


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    case=st.sampled_from(pairs(LEARNERS)),
    dim=st.sampled_from([2, 5, 9]),
    calls=st.lists(st.sampled_from(CALLS), max_size=10),
    seed=st.integers(0, 1000),
)
def test_calls_match_the_reference(case, dim, calls, seed):
    make, domain, rng = LEARNERS[case[0]][0], DOMAINS[case[1]](dim), np.random.default_rng(seed)
    learner, twin = make(oco, domain), make(reference, domain)
    for call in calls:
        x = rng.standard_normal((rng.integers(1, 7) if "run" in call else 1, dim))
        if call.startswith("failed"):
            x[-1, -1] = np.nan
            with pytest.raises(ValueError, match=f"round {len(x) - 1}"):
                oco.run(learner, x) if "run" in call else learner.update(x[0])
        elif call == "pickle":
            learner = pickle.loads(pickle.dumps(learner))
        elif "copy" in call:
            original, learner = learner, getattr(copy, call)(learner)
            original.update(x[0])
        else:
            reference.run(twin, x)
            if call == "run":
                oco.run(learner, x)
            else:
                learner.update(x[0] if call == "update" else oco.losses.Linear(x))
        assert_allclose(learner.weights, twin.weights, rtol=1e-8, atol=1e-9)
        assert learner.rounds == twin.rounds
