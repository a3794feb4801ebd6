"""Every learner x domain x loss against the reference, and every learner against the contract."""

import inspect

import numpy as np
import pytest
from catalogue import (
    BANDITS,
    BATCHES,
    DIMS,
    DOMAINS,
    ENTROPIC,
    LEARNERS,
    LOSSES,
    loss_arguments,
    pairs,
)
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import reference, testing

ROUNDS = 36  # beyond the round in which Hedge refreshes its weights
CLOSE = {"rtol": 1e-8, "atol": 1e-10}


def losses_for(domain):
    """Wealth is positive only where the weights are."""
    return [name for name in LOSSES if name != "LogWealth" or domain in ENTROPIC]


@pytest.mark.parametrize(("name", "domain"), pairs(LEARNERS))
def test_learner_matches_reference(name, domain, rng):
    make, kinds = LEARNERS[name][0], losses_for(domain)
    if name == "FTL":  # on curved losses it is exact, and has a suite of its own
        kinds = ["Linear", "Adversary"]
    slow = name.startswith("ONS")  # its reference iterates in every round
    rounds = 10 if slow else ROUNDS
    cases = [("Linear", dim) for dim in DIMS[: 8 if slow else None]]
    cases += [(kind, dim) for kind in kinds[1:] for dim in ((3,) if slow else (3, 9, 25))]
    for kind, dim in cases:
        arguments, space = loss_arguments(kind, rounds, dim, rng), DOMAINS[domain](dim)
        learner, twin = make(oco, space), make(reference, space)
        result = oco.run(learner, getattr(oco.losses, kind)(*arguments), record="weights")
        expected = reference.run(twin, getattr(reference.losses, kind)(*arguments))
        label = f"{kind}, dimension {dim}"
        assert_allclose(result.weights, expected.weights, **CLOSE, err_msg=label)
        assert_allclose(result.losses, expected.losses, **CLOSE, err_msg=label)
        assert_allclose(result.total_loss, expected.total_loss, **CLOSE, err_msg=label)
        assert_allclose(learner.weights, twin.weights, **CLOSE, err_msg=label)
        assert learner.rounds == twin.rounds == rounds


@pytest.mark.parametrize(("name", "domain"), pairs(BANDITS))
def test_bandit_matches_reference(name, domain, rng):
    make = BANDITS[name][0]
    cases = [("Linear", dim) for dim in DIMS[1:]]
    cases += [(kind, 5) for kind in losses_for(domain)[1:] if kind != "Adversary"]
    for kind, dim in cases:
        arguments, space = loss_arguments(kind, ROUNDS, dim, rng), DOMAINS[domain](dim)
        losses = getattr(oco.losses, kind)(*arguments)
        result = oco.run(make(oco, space), losses, record="weights", rng=7)
        twin, draws = make(reference, space), np.random.default_rng(7)
        for t, loss in enumerate(getattr(reference.losses, kind)(*arguments)):
            assert_allclose(result.weights[t], twin.weights, **CLOSE)
            action = twin.select(draws)
            value = loss(np.eye(dim)[action] if isinstance(action, int) else action)[0]
            assert_allclose(result.actions[t], action, **CLOSE)
            assert_allclose(result.losses[t], value, **CLOSE)
            twin.update(action, value)


@pytest.mark.parametrize(("name", "domain"), pairs(BATCHES))
def test_batch_matches_its_members(name, domain, rng):
    make = BATCHES[name][0]
    for members, dim, kind in [
        (1, 3, "Linear"),
        (3, 2, "Squared"),
        (9, 12, "Linear"),
        (9, 13, "Logistic"),
        (9, 5, "SquaredDistance"),
        (37, 17, "Linear"),
        (4, 300, "Linear"),
        (3, 4, "Function"),
    ]:
        rates, space = np.geomspace(0.002, 0.6, members), DOMAINS[domain](dim)
        losses = getattr(oco.losses, kind)(*loss_arguments(kind, ROUNDS, dim, rng))
        batch = make(space, rates)
        result = oco.run(batch, losses, record="weights", rng=3)
        assert batch.weights.shape == (members, dim)
        for b, rate in enumerate(rates):
            alone = oco.run(single := make(space, rate), losses, record="weights", rng=3)
            assert_allclose(result.weights[b], alone.weights, **CLOSE)
            assert_allclose(result.losses[b], alone.losses, **CLOSE)
            assert_allclose(batch.weights[b], single.weights, **CLOSE)
            if kind == "Linear" and alone.bound is not None:
                assert_allclose(result.bound[b], alone.bound, **CLOSE)


@pytest.mark.parametrize(("name", "domain"), pairs(BATCHES))
def test_members_play_their_own_sequences(name, domain, rng):
    make, rates = BATCHES[name][0], np.geomspace(0.002, 0.6, 11)
    for dim in (3, 17, 50):
        x, space = rng.random((len(rates), ROUNDS, dim)) / dim, DOMAINS[domain](dim)
        result = oco.run(make(space, rates), x, rng=3)
        for b, rate in enumerate(rates):
            alone = oco.run(make(space, rate), x[b], rng=3)
            assert_allclose(result.losses[b], alone.losses, **CLOSE)
            if domain != "reals":
                assert_allclose(result.regret[b], alone.regret, **CLOSE)


@pytest.mark.parametrize(("name", "domain"), pairs(LEARNERS))
def test_recording_changes_no_bit(name, domain, rng):
    for dim, kind in [
        (3, "Linear"),
        (10, "Linear"),
        (60, "Linear"),
        (3, "Squared"),
        (60, "Squared"),
    ]:
        if name == "FTL" and kind != "Linear":
            continue
        losses = getattr(oco.losses, kind)(*loss_arguments(kind, ROUNDS, dim, rng))
        first, second = (LEARNERS[name][0](oco, DOMAINS[domain](dim)) for _ in range(2))
        totals, weights = (
            oco.run(first, losses, record="totals"),
            oco.run(second, losses, record="weights"),
        )
        assert totals.total_loss == weights.total_loss
        assert_array_equal(first.weights, second.weights)


@pytest.mark.parametrize("domain", ["simplex", "wide_simplex", "ball", "reals"])
@pytest.mark.parametrize("kind", LOSSES[:6])
def test_descent_alone_has_loops_for_each_size(domain, kind, rng):
    """A run that records no weights takes them."""
    for dim in (*range(1, 28), 49, 50):
        arguments, space = loss_arguments(kind, ROUNDS, dim, rng), DOMAINS[domain](dim)
        learner, twin = oco.OGD(space, 0.3), reference.OGD(space, 0.3)
        result = oco.run(learner, getattr(oco.losses, kind)(*arguments))
        expected = reference.run(twin, getattr(reference.losses, kind)(*arguments))
        assert_allclose(result.losses, expected.losses, **CLOSE)
        assert_allclose(learner.weights, twin.weights, **CLOSE)


@pytest.mark.parametrize("kind", ["Linear", "Squared", "Logistic"])
@pytest.mark.parametrize("domain", ["simplex", "ball"])
@pytest.mark.parametrize("dim", [7, 90, 1500])
def test_threads_change_no_bit_of_a_small_batch(kind, domain, dim, rng):
    """More threads leave fewer members in a tile, down to one."""
    losses = getattr(oco.losses, kind)(*loss_arguments(kind, 60_000 // dim, dim, rng))
    first, *others = (
        oco.run(oco.OGD(DOMAINS[domain](dim), [0.01, 0.3]), losses, threads=threads).losses
        for threads in (1, 2, 5)
    )
    assert_array_equal(others, [first, first])


CUMULATIVE = ["Hedge-slow", "Hedge-fast", "FTL", "FTRL-fixed", "FTRL-start", "FTRL-prior"]


@pytest.mark.parametrize(("name", "domain"), pairs({key: LEARNERS[key] for key in CUMULATIVE}))
@pytest.mark.parametrize(("rounds", "dim"), [(2501, 3), (1100, 14), (1500, 90)])
def test_long_runs_are_cut_into_spans_unnoticed(name, domain, rounds, dim, rng):
    x, space = rng.standard_normal((rounds, dim)), DOMAINS[domain](dim)
    whole, stepped = (LEARNERS[name][0](oco, space) for _ in range(2))
    result = oco.run(whole, x, record="weights")
    expected = oco.run(stepped, iter(np.array_split(x, 50)), record="weights")
    assert_allclose(result.weights, expected.weights, **CLOSE)
    assert_allclose(whole.weights, stepped.weights, **CLOSE)
    assert_allclose(result.total_loss, expected.total_loss, **CLOSE)
    if domain in ENTROPIC:
        assert_allclose([result.regret, result.bound], [expected.regret, expected.bound], **CLOSE)
    assert_array_equal(oco.run(LEARNERS[name][0](oco, space), x, threads=1).losses, result.losses)


def contract_cases():
    for name, (make, domains) in {**LEARNERS, **BANDITS}.items():
        for domain in domains[:3]:
            yield pytest.param(
                lambda dim, make=make, domain=domain: make(oco, DOMAINS[domain](dim)),
                id=f"{name}-{domain}",
            )
    for name, (make, domains) in BATCHES.items():
        yield pytest.param(
            lambda dim, make=make, domain=domains[0]: make(
                DOMAINS[domain](dim), np.linspace(0.005, 0.05, 9)
            ),
            id=f"batch-{name}",
        )


@pytest.mark.parametrize("make", list(contract_cases()))
def test_contract(make):
    testing.check_learner(make)


def test_no_learner_or_loss_escapes():
    public = {name: getattr(oco, name) for name in oco.__all__}
    learners = {
        name
        for name, kind in public.items()
        if inspect.isclass(kind) and issubclass(kind, oco.Learner)
    } - {"Learner"}
    assert learners == {name.partition("-")[0] for name in {**LEARNERS, **BANDITS}}
    assert set(LOSSES) == set(oco.losses.__all__) - {"Losses"}
    for name in learners:
        ours, plain = (inspect.signature(getattr(lib, name)).parameters for lib in (oco, reference))
        assert [(p.name, p.default) for p in ours.values()] == [
            (p.name, p.default) for p in plain.values()
        ]
