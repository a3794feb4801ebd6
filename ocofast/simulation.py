"""`simulate`: many replicas of some learners on random losses."""

import pickle
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ocofast import streams
from ocofast._data.labels import Names, match_names
from ocofast._regret.curves import Checkpoints
from ocofast._run.draws import Replica, Source
from ocofast._run.executors import finished
from ocofast._run.replicas import GROUP, Experiment, Outcome
from ocofast._util import checks
from ocofast._util.checks import Floats, Recorded
from ocofast._util.config import thread_count
from ocofast._util.progress import progress_bar
from ocofast._util.summary import by_member, estimate, settings, summary
from ocofast.domains import Domain
from ocofast.hindsight import require_least
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner

if TYPE_CHECKING:
    import pandas as pd

MAX_TASKS = 256


class _Draws:
    """The way back to a simulation's losses.

    In a pickle the stream is a pickle of its own, so the results open where its class is missing.
    """

    def __init__(self, source: Source | bytes | None, checksums: list[int]) -> None:
        self._source, self._checksums = source, checksums

    def of(self, index: int) -> Any:
        index = checks.count(index, "replica", 0, len(self._checksums) - 1)
        if self._source is None:
            raise ValueError("this copy has no draws, because its stream could not be pickled")
        source = self._source
        replica = Replica(pickle.loads(source) if isinstance(source, bytes) else source, index)
        losses = replica.all_losses()
        if replica.checksum != self._checksums[index]:
            raise ValueError(
                "the stream now draws other losses than it did: it must not be changed, take all "
                "its randomness from rng, and keep state only in what replica(rng) returns"
            )
        return losses

    def __deepcopy__(self, memo: Any) -> "_Draws":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source
        try:
            source = pickle.dumps(source) if isinstance(source, Source) else source
        except Exception:  # a user's object can refuse in any way
            source = None
        return _Draws, (source, self._checksums)


class Simulation:
    """What `simulate` returns for one learner.

    Each result has one entry per replica, or the shape (B, replicas) for a batch of B learners.

    Attributes:
        learner_name: the name of the learner's class.
        rounds: the number of rounds in each replica.
        replicas: the number of replicas.
        total_loss: the learner's cumulative loss.
        checkpoints: the numbers of rounds along the last axis of the curves, or None.
        rates: for a batch, the parameters that were given as lists, by name.
    """

    rates: dict[str, Floats] | None = None
    _settings: dict[str, str] | None = None
    _numbers: Mapping[str, float] = {}  # the parameters that were single numbers
    _draws: _Draws | None = None

    def __init__(
        self, learner: Learner, table: Floats, rounds: int, checkpoints: Any, draws: _Draws
    ) -> None:
        self.rounds, self.replicas, self.checkpoints = rounds, len(table), checkpoints
        self.learner_name, self._settings = learner._title, settings(learner)
        self._numbers = {
            name: value for name, value in learner._parameters().items() if isinstance(value, float)
        }
        self._domain: Domain = learner.domain
        self._draws = draws
        if learner._batch:
            self.rates = learner._rates()
        members = np.moveaxis(table, (0, 1, 2), (2, 0, 1))
        losses, self._regrets, self._pseudo = members if learner._batch else members[:, 0]
        self.total_loss: Floats = losses[..., -1].copy()

    def _shown(self, regrets: Floats, curve: bool) -> Any:
        if (curve and self.checkpoints is None) or np.isnan(regrets).any():
            return None
        shown = regrets[..., :-1] if curve else regrets[..., -1]
        require_least(self._domain, -shown)  # a regret is infinite only by its least loss
        return shown.copy()

    @property
    def regret(self) -> Floats:
        """The regret against the best fixed point for the losses that were drawn."""
        return self._shown(self._regrets, curve=False)

    @property
    def pseudo_regret(self) -> Recorded:
        """Regret with each linear loss replaced by its mean. None if there are no such means."""
        return self._shown(self._pseudo, curve=False)

    @property
    def regret_curve(self) -> Recorded:
        """`regret` at each checkpoint."""
        return self._shown(self._regrets, curve=True)

    @property
    def pseudo_regret_curve(self) -> Recorded:
        """`pseudo_regret` at each checkpoint."""
        return self._shown(self._pseudo, curve=True)

    def draws(self, replica: int) -> Any:
        """That replica's losses, drawn again for `run`: an array if they are linear."""
        if self._draws is None:
            raise ValueError("this simulation was saved by a version that did not keep its draws")
        return self._draws.of(replica)

    def to_pandas(self, pseudo: bool = False, *, curves: bool = False) -> "pd.DataFrame":
        """A row for each batch member and replica, with the columns of `Study.to_pandas`."""
        return Study({self.learner_name: self}).to_pandas(pseudo, curves=curves)

    def _columns(self, pseudo: bool, curves: bool) -> dict[str, Any]:
        """The results, flattened in the order of members, replicas and checkpoints."""
        if pseudo and self.pseudo_regret is None:
            raise ValueError("there is no pseudo-regret: it needs linear losses with means")
        if curves and self.checkpoints is None:
            raise ValueError("there are no curves: pass checkpoints to simulate")
        columns = (
            {"round": np.tile(self.checkpoints, self.total_loss.size)}
            if curves
            else {"total_loss": self.total_loss.ravel()}
        )
        for field in ("regret", *["pseudo_regret"] * pseudo):
            columns[field] = getattr(self, field + "_curve" * curves).ravel()
        return columns

    def _fields(self) -> dict[str, Floats]:
        """Those that can be shown."""
        fields = {"total_loss": self.total_loss}
        for name, regrets in (("regret", self._regrets), ("pseudo_regret", self._pseudo)):
            if np.isfinite(regrets[..., -1]).all():
                fields[name] = regrets[..., -1]
        return fields

    def _heading(self, kind: str) -> str:
        return f"{kind} of {self.replicas:,} x {self.rounds:,} rounds (mean +- standard error)"

    def _table(self, title: str) -> str:
        if self.rates is not None:
            return by_member(title, self.rates | self._fields())
        return summary(title, {name: estimate(each) for name, each in self._fields().items()})

    def __repr__(self) -> str:
        return self._table(self._heading("Simulation"))


class Study(Mapping[Any, Simulation]):
    """What `simulate` returns for a dictionary of learners: a `Simulation` under each name.

    All have played the same draws, so their results may be compared replica by replica.
    """

    def __init__(self, simulations: Mapping[Any, Simulation]) -> None:
        self._simulations = dict(simulations)

    def __getitem__(self, name: Any) -> Simulation:
        return self._simulations[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._simulations)

    def __len__(self) -> int:
        return len(self._simulations)

    def draws(self, replica: int) -> Any:
        """That replica's losses, drawn again for `run`: an array if they are linear."""
        return next(iter(self.values())).draws(replica)

    def to_pandas(self, pseudo: bool = False, *, curves: bool = False) -> "pd.DataFrame":
        """A row for each learner, member and replica.

        The columns are `learner`, `replica`, `total_loss`, `regret` and, if `pseudo`,
        `pseudo_regret`. Each parameter that made some batch has one too, which is NaN for the
        learners without it. If no parameter tells a batch's members apart, `member` counts them.

        With `curves` there is a row for each checkpoint too. The column `round` then takes the
        place of `total_loss`, and the regrets are those after that many rounds.
        """
        import pandas as pd

        pseudo, curves = checks.flag(pseudo, "pseudo"), checks.flag(curves, "curves")
        rates = dict.fromkeys(rate for each in self.values() for rate in each.rates or ())
        has_twins = any(map(_has_twins, self.values()))
        frames = []
        for name, each in self.items():
            fields = each._columns(pseudo, curves)
            runs = np.arange(each.total_loss.size).repeat(len(each.checkpoints) if curves else 1)
            members, replicas = np.divmod(runs, each.replicas)
            columns = {"learner": [name] * len(members), "replica": replicas, **fields}
            columns |= {"member": members} if has_twins else {}
            for rate in rates:
                values = np.ravel((each.rates or {}).get(rate, each._numbers.get(rate, np.nan)))
                columns[rate + "_" * (rate in columns)] = values[members % len(values)]
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        tables = "\n".join(each._table(str(name)) for name, each in self.items())
        return f"{next(iter(self.values()))._heading('Study')}\n{tables}"


def _has_twins(simulation: Simulation) -> bool:
    """Whether some members of a batch have the same rates."""
    rates = zip(*(simulation.rates or {}).values(), strict=True)
    return simulation.rates is not None and len(set(rates)) < len(simulation.total_loss)


@overload
def simulate(
    learner: AnyLearner,
    stream: streams.AnyStream,
    *,
    rounds: int,
    replicas: int,
    checkpoints: ArrayLike | None = None,
    rng: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Simulation: ...
@overload
def simulate(
    learner: Mapping[Any, AnyLearner],
    stream: streams.AnyStream,
    *,
    rounds: int,
    replicas: int,
    checkpoints: ArrayLike | None = None,
    rng: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Study: ...
def simulate(
    learner: Any,
    stream: streams.AnyStream,
    *,
    rounds: int,
    replicas: int,
    checkpoints: ArrayLike | None = None,
    rng: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Simulation | Study:
    """Play independent replicas of one or more learners on random losses.

    Each replica has its own generator, spawned from `rng`. All members of a batch see the same
    losses in a given replica, and so does any other learner given the same seed. `learner` is not
    changed. The generators held by each copy of a Python learner are reseeded from `rng`.

    Args:
        learner: a learner or a batch, which gives a `Simulation`; or a dictionary of those by name,
            which gives a `Study`.
        stream: a stream from `ocofast.streams`, or any object with a `draw` or `replica` method.
        rounds: the number of rounds in each replica.
        replicas: the number of replicas.
        checkpoints: the numbers of rounds at which to record regret and pseudo-regret.
        rng: a seed or a NumPy `Generator`.
        threads: the maximum number of threads. It does not affect the result.
        executor: a `concurrent.futures.Executor` to play the replicas on. It does not affect the
            result.
        progress: show a tqdm progress bar.

    >>> from ocofast import Exp3
    >>> arms = streams.Bernoulli([0.3, 0.5])
    >>> simulate(Exp3(2), arms, rounds=1000, replicas=100, rng=0).pseudo_regret.shape
    (100,)
    >>> from ocofast import Hedge
    >>> study = simulate({"bandit": Exp3(2), "full": Hedge(2)}, arms, rounds=99, replicas=9, rng=0)
    >>> study["full"].regret.shape, study.draws(0).shape
    ((9,), (99, 2))
    """
    if type(learner) in (list, tuple):
        raise TypeError('to compare learners, pass a dictionary that names them: {"name": learner}')
    is_study = isinstance(learner, Mapping) and not hasattr(learner, "weights")
    learners = _copies(learner) if is_study else {None: as_learner(learner).copy()}
    stream, (dim, names) = streams.as_stream(stream), _coordinates(learners)
    if getattr(stream, "dim", None) not in (None, dim):
        domain = next(iter(learners.values())).domain
        raise ValueError(f"{stream!r} does not have the dimension of {domain!r}")
    stream, names = streams.matched(stream, names), streams.names_with(stream, names)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    rounds, replicas = checks.count(rounds, "rounds", 0), checks.count(replicas, "replicas")
    members = sum(each._batch or 1 for each in learners.values())
    given = Checkpoints([] if checkpoints is None else checkpoints, members)
    given.require_within(rounds)
    stops = Checkpoints(np.append(given.lengths, rounds), members)
    size = replicas * members * len(stops.lengths)
    checks.fits_in_memory(6 * size, "the results of so many replicas")
    threads = thread_count(threads)
    # Drawn, not taken from the generator's seed: one that was jumped or set has left that behind.
    generator = checks.generator(rng)
    entropy = generator.integers(2**32, size=4).tolist()
    source = Source(stream, dim, names, rounds, type(generator.bit_generator), entropy)

    step = GROUP * -(-replicas // (GROUP * MAX_TASKS))
    tasks = [range(first, min(first + step, replicas)) for first in range(0, replicas, step)]
    outcomes: dict[range, Outcome] = {}
    with progress_bar(progress, replicas, "replicas") as advance:
        for task, outcome in finished(
            Experiment(learners, source, stops), tasks, threads, executor
        ):
            outcomes[task] = outcome
            if advance:
                advance(len(task))
    tables, checksums = Outcome.joined([outcomes[task] for task in tasks])
    lengths, draws = None if checkpoints is None else given.lengths, _Draws(source, checksums)
    simulations = {
        name: Simulation(each, table, rounds, lengths, draws)
        for (name, each), table in zip(learners.items(), tables, strict=True)
    }
    return Study(simulations) if is_study else simulations[None]


def _copies(learners: Mapping[Any, Any]) -> dict[Any, Learner]:
    if not learners:
        raise ValueError("learner is an empty dictionary: a study needs at least one")
    return {name: as_learner(each, f"learner[{name!r}]").copy() for name, each in learners.items()}


def _coordinates(learners: dict[Any, Learner]) -> tuple[int, Names | None]:
    """The dimension and the names that all must share, to play the same draws."""
    dims = {name: each.domain.dim for name, each in learners.items()}
    if len(set(dims.values())) > 1:
        raise ValueError(f"the learners of a study must have one dimension, not {dims}")
    names = None
    for name, each in learners.items():
        names, order = match_names(each._names, names, f"learner[{name!r}]")
        if order:
            raise ValueError(f"learner[{name!r}] must have its coordinates in the order {names}")
    return next(iter(dims.values())), names
