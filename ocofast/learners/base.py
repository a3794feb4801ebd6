"""What all learners share: a tree of compiled rules, feeding it losses, copying and saving."""

import copy
import copyreg
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self, TypeAlias

import numpy as np

from ocofast._compiled import engine
from ocofast._data import csr, tables
from ocofast._data.labels import Names, as_names, by_name, names_of
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast._util.linalg import norm
from ocofast._util.saving import loading, saved_array, sealed
from ocofast._util.seeds import Visit, visit
from ocofast._util.summary import call_text
from ocofast.domains import Domain
from ocofast.losses import (
    Adversary,
    Blocks,
    DataLosses,
    Evaluations,
    Function,
    Linear,
    Losses,
    Ruin,
    as_losses,
    require_finite,
)
from ocofast.losses.compiled import require_value

FORMAT_VERSION = 2
NO_DATA = np.empty((1, 0))

# A regret bound, or a function that works it out on first use. That is handed another, which
# finds the best point in hindsight.
Bound: TypeAlias = PerMember | Callable[[Callable[[], Floats]], PerMember | None] | None


class Learner(engine.Program):
    """The base class of the built-in learners.

    A learner exposes the point to play now as `weights`, and learns from a round through `update`
    or from many through `run`. Each constructor argument is kept as an attribute of the same name.
    Do not subclass it: write a `jit.rule`, or a plain class with `weights` and `update`.
    """

    domain: Domain
    _parts: tuple["Learner", ...] = ()  # the learners inside this one
    _depth = 0  # to which they are nested
    _copies: int | None = None  # if `repeat` made this batch
    _exact = False  # it learns from a loss itself, where others take the gradient
    _feedback = "full"  # or what a bandit is told
    _loss_range = (0.0, 0.0)  # that a bandit may be told
    _action_shape: tuple[int, ...] = ()
    _master_size: int | None = None  # the number of experts of its master, if it has one
    _takes_seed = False  # its rule draws random numbers itself
    _last_kind: str | None = None  # of the losses that `_expect` last made ready for

    def __init_subclass__(cls) -> None:
        is_built_on = not cls.__module__.startswith("ocofast.") and cls.__base__ is not Learner
        if is_built_on and {"update", "weights"} & vars(cls).keys():
            raise TypeError(
                f"{cls.__name__} overrides a method that run would never call: write a plain class "
                "with `weights` and `update`, and keep the built-in learner in an attribute"
            )

    def repeat(self, count: int) -> Self:
        """A batch of `count` copies of this learner, as it stands now.

        >>> from ocofast import Hedge
        >>> batch = Hedge(2).repeat(3)
        >>> batch.update([[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> batch.weights.round(3)
        array([[0.8, 0.2],
               [0.2, 0.8],
               [0.5, 0.5]])
        """
        if self._batch:
            raise ValueError(f"repeat needs a single learner, not a batch of {self._batch}")
        return self._read(self._repeated, checks.count(count, "count"))

    def copy(self) -> Self:
        """An independent learner that continues as this one would."""
        return copy.copy(self)

    # Starting

    def _start(
        self,
        rule: str,
        *,
        projects: bool = False,
        interleaved: bool = False,
        foreign: Any = None,
        compiled: tuple[int, int, int, bool] | None = None,
        **fields: Any,
    ) -> None:
        """Play this rule on `self.domain`, given the first value of each of its fields.

        A number fills an array, and an array in place of a number makes this a batch. A rule that
        `projects` each round remembers where its last projection ended.
        """
        if projects and self.domain._keeps_threshold:
            fields["threshold"] = 0.0
        tree = engine.Tree(
            rule,
            self.domain._projector,
            fields,
            _batch_that_fits,
            foreign=foreign,
            compiled=compiled,
            interleaved=interleaved,
            exact=self._exact,
            feedback=self._feedback,
            loss_range=self._loss_range,
        )
        self._tree = tree if self._copies is None else _repeated_tree(tree, self._copies)

    @functools.cached_property
    def _names(self) -> Names | None:
        """Those of the coordinates: the domain's, until labelled data has been seen."""
        return self.domain._names

    def _named(self, point: Any, subject: str) -> Any:
        """A first point in the domain's order. If only the point has labels, they set the order."""
        self._names, point = by_name(point, self.domain._names, subject)
        return point

    def _repeated(self, copies: int) -> Self:
        """A batch of so many copies of all the members."""
        batch = type(self).__new__(type(self))
        vars(batch).update(vars(self), _copies=copies * (self._copies or 1))
        batch._tree = _repeated_tree(self._tree, copies)
        return batch

    def _tiled(self, rate: PerMember) -> PerMember:
        """A parameter for each member, also where a whole batch has been repeated."""
        return np.tile(rate, self._copies) if self._copies and np.ndim(rate) else rate

    def _with_parts(self) -> list["Learner"]:
        """This learner, and then all those inside it, level by level."""
        found: list[Learner] = [self]
        for part in found:
            found += part._parts
        return found

    def _wait_behind(self, queue: engine.Tree) -> None:
        """From now on its rounds pass through this queue of a `Delayed`."""

    def _seed(self, rngs: Sequence["np.random.Generator"]) -> list[Callable[[], object]]:
        """Seed the rules that draw, from one generator or from one for each replica.

        Returns the functions that undo this.
        """
        visits = list(map(visit, rngs)) if self._takes_seed else []
        return [undo for part in self._with_parts() for undo in part._seed_rule(visits)]

    def _seed_rule(self, visits: list[Visit]) -> list[Callable[[], object]]:
        return []

    # One round

    def _with_seed(self, rng: Any, update: Callable[..., None], *arguments: Any) -> None:
        undoers = self._read(self._seed, [checks.generator(rng)])
        try:
            update(*arguments)
        except BaseException:
            for undo in undoers:
                self._read(undo)
            raise

    def _update(self, gradient: Any) -> None:
        """Whatever `update` could not hand to the engine as it was."""
        if isinstance(gradient, DataLosses) and gradient.kind == self._last_kind:
            is_in_order = gradient._names is None or gradient._names == self._names
            if is_in_order and gradient._step(self):
                return
        self._change(self._play_round, self._as_round(gradient))

    def _as_round(self, gradient: Any) -> Losses:
        if not isinstance(gradient, Losses):
            return self._as_linear(gradient, "gradient")
        loss = as_losses(gradient, self.domain.dim)
        if len(loss) != 1:
            raise ValueError(f"update takes one round, not {len(loss)}: use run for more")
        return loss

    def _as_linear(self, gradient: Any, name: str) -> Linear:
        dim, values = self.domain.dim, tables.as_table(gradient, name)
        if csr.is_sparse(values) and values.shape == (1, dim):
            return Linear(values)
        each_its_own = values.shape == (self._batch, dim)
        if each_its_own or values.shape == (dim,) or (values.shape, dim) == ((), 1):
            loss = Linear(checks.real_array(values, name)[:, None] if each_its_own else values)
            loss._names = names_of(values) or names_of(gradient)
            return loss
        shapes = f"({dim},)" + (f" or ({self._batch}, {dim})" if self._batch else "")
        raise ValueError(f"{name} must have shape {shapes}, not {values.shape}")

    def _play_round(self, loss: Losses) -> None:
        loss = loss._matched(self._names, "gradient")
        totals = engine.Totals(self._batch or 1, self.domain.dim, keeps_sums=False)
        for block in self._blocks_of(loss):
            self._play_block(block, engine.Recording(), totals, 0, subject="gradient")
        self._keep_names(loss._names or self._names)

    # Blocks of rounds. The caller has begun a change.

    def _blocks_of(
        self, losses: Losses, threads: int = 1, evaluations: Evaluations | None = None
    ) -> Iterator[Block]:
        """A user's function may read the learner, so it gets one round at a time."""
        if isinstance(losses, DataLosses):
            self._require_sequences(losses)
            yield from (block for _, block in self._block_sizes()(losses, threads))
        elif isinstance(losses, Adversary):
            for t in range(len(losses)):
                yield Block("linear", losses._respond(t, self.weights)[..., None, :])
        elif isinstance(losses, Function):
            self._expect("function", losses)
            evaluate = losses._evaluate if evaluations is None else evaluations.evaluate
            for t in range(len(losses)):
                yield Block("function", NO_DATA, function=functools.partial(evaluate, t))
        else:
            raise TypeError(f"{type(losses).__name__} is not a loss that can be played")

    def _block_sizes(self) -> Blocks:
        return Blocks(self._work(), (self._batch or 1) * self._takes_sparse)

    def _require_sequences(self, losses: DataLosses) -> None:
        shape = losses.x.shape
        if len(shape) == 3 and shape[0] != (batch := self._batch):
            wanted = f"(rounds, {losses.dim})"
            wanted += f" or ({batch}, rounds, {losses.dim})" if batch else ""
            raise ValueError(f"losses have shape {shape}, but this learner needs shape {wanted}")

    def _play_block(
        self,
        block: Block,
        recording: engine.Recording,
        totals: engine.Totals,
        first_round: int,
        threads: int = 1,
        noise: Floats | None = None,
        subject: str = "losses",
    ) -> None:
        self._expect(block.kind)
        self._last_kind = block.kind
        failed = self._play(block, recording, totals, first_round, threads, noise)
        if failed is not None:
            self._explain(block, failed, first_round, subject)

    def _expect(self, kind: str, function: Function | None = None) -> None:
        """Make ready for losses of this kind, and for all the rounds of this function."""

    def _work(self) -> int:
        """About how many nanoseconds a round may take. It sets how often Ctrl-C is noticed."""
        own = (self._batch or 1) * self.domain._work
        return own + sum(part._work() for part in self._parts) if self._parts else own

    def _noise(self, rng: "np.random.Generator", rounds: int) -> Floats:
        """The random numbers that decide so many rounds' actions."""
        return rng.random(rounds)

    def _explain(self, block: Block, failed: int, first_round: int, subject: str) -> NoReturn:
        """Raise the error for a block whose round `failed` had no finite loss."""
        self._require_points(first_round + failed - 1)
        require_finite(block, first_round, subject, last=failed)
        if failed < block.rounds:
            for part in self._with_parts():
                if part.domain == self.domain:
                    require_value(block, first_round, failed, np.atleast_2d(part.weights))
        t = first_round + min(failed, block.rounds - 1)
        if block.kind == "log_wealth" and failed < block.rounds:
            hint = "" if self._feedback == "full" else f", or {self._refusal(t)}"
            raise Ruin(f"LogWealth needs w . x to be positive, but in round {t} it is not{hint}")
        raise ValueError(self._refusal(t))

    def _require_points(self, t: int) -> None:
        for part in self._with_parts():
            part._require_a_point(t)

    def _require_a_point(self, t: int) -> None:
        """After a failure: raise if the cause is that round t left the rule no point to play."""

    def _refusal(self, t: int) -> str:
        """Why round t failed, when its data is finite."""
        rates = (
            name
            for part in self._with_parts()
            for name in ("eta", "alpha")
            if getattr(part, name, None) is not None
        )
        rate = next(rates, None)
        return f"the loss or the weights overflow by round {t}" + (
            f": is {rate} too large?" if rate else ""
        )

    # After a run

    def _bound(self, fresh: bool) -> Bound:
        """The regret bound of the run just played, for each member.

        `fresh` says that the learner had not played before.
        """
        return None

    def _pool_size(self) -> int | None:
        """How many of its master's experts have joined, if they come one by one."""
        return None

    def _keep_names(self, names: Names | None) -> None:
        self._names = names

    def _straying(self) -> str | None:
        """How a point that was played lay outside the domain, if one did."""
        found = [part._straying() for part in self._parts]  # asking each makes it forget
        return next(filter(None, found), None)

    # Describing and saving

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameter_names(type(self).__init__)}

    @property
    def _title(self) -> str:
        return type(self).__name__

    def _rates(self) -> dict[str, Floats]:
        """The parameters that make this a batch."""
        return {
            name: value
            for name, value in self._parameters().items()
            if type(value) is np.ndarray and name not in ("prior", "start", "weights")
        }

    def __repr__(self) -> str:
        return self._text()

    def _text(self, within: int | None = None) -> str:
        """`within` is the number of copies of a composite around it, which shows that itself."""
        if self._copies in (None, within):
            return self._call()
        return f"{self._call()}.repeat({(self._copies or 1) // (within or 1)})"

    def _call(self) -> str:
        return call_text(type(self).__name__, self._parameters())

    def _state(self) -> dict[str, Any]:
        """What has been learned, in a form that does not depend on the instruction set."""
        return saved_fields(self._tree)

    def _load(self, state: dict[str, Any]) -> None:
        """Check and take over the result of `_state`."""
        load_fields(self._tree, state)
        # A user's projection may be inexact, and a Constant may stand anywhere.
        if self._tree.rule != "constant" and not self.domain._user_defined:
            weights = self.weights
            if not np.all(norm(self.domain.project(weights) - weights) <= 1e-6 * norm(weights)):
                raise ValueError(f"its weights are not in {self.domain!r}")

    def _upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        """A state of format 1, as `_load` takes it."""
        return state

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        checks.fits_in_memory(2 * self._tree.size, "copying or saving this learner")
        state = self._read(
            lambda: {
                "format": FORMAT_VERSION,
                "parameters": self._parameters(),
                "copies": self._copies,
                "rounds": self._tree["age"].copy() if self._batch else self.rounds,
                "names": self._names,
                "state": self._state(),
            }
        )
        return sealed(state)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading(type(self).__name__, saved, FORMAT_VERSION):
            if saved["format"] > 1 and saved["copies"] is not None:
                self._copies = checks.count(saved["copies"], "copies")
            type(self).__init__(self, **saved["parameters"])
            self._load(self._upgraded(saved["state"]) if saved["format"] == 1 else saved["state"])
            load_ages(self._tree, saved["rounds"])
            if (names := saved["names"]) is not None and len(names) != self.domain.dim:
                raise ValueError(f"{len(names)} names for {self.domain.dim} coordinates")
            self._names = names and as_names(names)


def saved_fields(tree: engine.Tree) -> dict[str, Any]:
    return {name: tree[name].copy() for name in tree.names}


def load_ages(tree: engine.Tree, rounds: Any) -> None:
    """One number for all members, or one each. A queue is indexed by them."""
    if not isinstance(rounds, np.ndarray):
        rounds = np.full(tree.members, checks.count(rounds, "rounds", least=0))
    ages = saved_array(rounds, "rounds", (tree.members,))
    if not np.all((ages >= 0) & (ages < 2**53) & (ages % 1 == 0)):
        raise ValueError(f"{ages} are no numbers of rounds")
    tree["age"][...] = ages


def load_fields(tree: engine.Tree, state: dict[str, Any]) -> None:
    if set(state) != set(tree.names):
        raise ValueError(f"it has the fields {sorted(state)}, not {sorted(tree.names)}")
    for name, values in state.items():
        tree[name][...] = saved_array(values, name, tree[name].shape)


def members_that_fit(members: int | None, record_size: int) -> int | None:
    entries = 2 * (members or 1) * record_size
    checks.fits_in_memory(entries, "this learner, with the copy that undoes a call,")
    return members


def _batch_that_fits(rates: Mapping[str, Floats], record_size: int) -> int | None:
    return members_that_fit(checks.batch_size(rates), record_size)


def _repeated_tree(tree: engine.Tree, copies: int) -> engine.Tree:
    checks.fits_in_memory(2 * copies * tree.size, f"{copies:,} copies of this learner")
    return tree.repeated(copies)


@functools.cache
def _parameter_names(constructor: Callable[..., None]) -> tuple[str, ...]:
    return tuple(inspect.signature(constructor).parameters)[1:]
