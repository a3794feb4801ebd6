"""What all learners share: their contract with `run`, saving, and the compiled base class."""

import copy
import copyreg
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from ocofast import _checks, _data, _sparse
from ocofast._checks import Floats, PerMember
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._labels import Names, as_names, by_name, names_of
from ocofast._playing import Match, Sheet
from ocofast._saving import loading, saved_array, sealed
from ocofast._summary import call_text
from ocofast.domains import ConvexSet, Domain, norm
from ocofast.losses import DataLosses, Linear, Losses, as_losses

FORMAT_VERSION = 2

# A regret bound, or a function that works it out on first use. That is handed another, which
# finds the best point in hindsight.
Bound: TypeAlias = PerMember | Callable[[Callable[[], Floats]], PerMember | None] | None


class Learner(engine.Guard):
    """A rule that picks a point of its domain each round, and then learns from the loss.

    The constructor is the only list of parameters: each is kept, as given, under its own name,
    and `repr`, copies and pickles are built from them.
    """

    domain: Domain
    _batch: int | None = None  # the number of members, if this is a batch
    _exact = False  # it learns from a loss itself, where others take the gradient
    _rounds: int
    _feedback = "full"  # or what a bandit is told
    _action_shape: tuple[int, ...] = ()
    _takes_sparse = False  # its kernel plays sparse rows as they are

    @functools.cached_property
    def _names(self) -> Names | None:
        """Those of the coordinates: the domain's, until labelled data has been seen."""
        return self.domain._names

    @property
    def rounds(self) -> int:
        """The number of rounds learned from, over the learner's life."""
        return self._rounds

    @property
    def weights(self) -> Floats:
        """The point to play now, as a fresh array: B x dim for a batch of B."""
        raise NotImplementedError

    def update(self, gradient: Any) -> None:
        """Learn from one round: a gradient at `weights`, or a loss of one round."""
        self._update(gradient)

    def _update(self, gradient: Any) -> None:
        if isinstance(gradient, Losses):
            loss = as_losses(gradient, self.domain.dim)
            if len(loss) != 1:
                raise ValueError(f"update takes one round, not {len(loss)}: use run for more")
        else:
            loss = self._as_linear(gradient)
        if not self._learned_briefly(loss):
            self._change(self._play_round, loss)

    def _learned_briefly(self, loss: Losses) -> bool:
        """Try one round without the cost of a match."""
        return False

    def _play_round(self, loss: Losses) -> None:
        match = Match(self, subject="gradient", keeps_sums=False)
        match.play(match.matched(loss))
        self._names = match.names

    def _named(self, point: Any, subject: str) -> Any:
        """A first point in the domain's order. If only the point has labels, they set the order."""
        self._names, point = by_name(point, self.domain._names, subject)
        return point

    def _as_linear(self, gradient: Any) -> Linear:
        dim, values = self.domain.dim, _data.as_table(gradient, "gradient")
        if _sparse.is_sparse(values) and values.shape == (1, dim):
            return Linear(values)
        each_its_own = values.shape == (self._batch, dim)
        if each_its_own or values.shape == (dim,) or (values.shape, dim) == ((), 1):
            loss = Linear(
                _checks.real_array(values, "gradient")[:, None] if each_its_own else values
            )
            loss._names = names_of(values) or names_of(gradient)
            return loss
        shapes = f"({dim},)" + (f" or ({self._batch}, {dim})" if self._batch else "")
        raise ValueError(f"gradient must have shape {shapes}, not {values.shape}")

    # Playing

    def _play(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        """Play a block, fill in the sheet and the match's ledger. Returns the round that failed."""
        raise NotImplementedError

    def _work(self) -> int:
        """About how many nanoseconds a round may take. It sets how often Ctrl-C is noticed."""
        return (self._batch or 1) * (self.domain.dim + 8)

    def _refusal(self, t: int) -> str:
        """Why round t failed, when its data is finite."""
        rate = next(
            (name for name in ("eta", "alpha") if getattr(self, name, None) is not None), None
        )
        return f"the loss or the weights overflow by round {t}" + (
            f": is {rate} too large?" if rate else ""
        )

    def _noise(self, rng: "np.random.Generator", rounds: int) -> Floats:
        """The random numbers that decide so many rounds' actions."""
        return rng.random(rounds)

    def _repeated(self, copies: int) -> Self | None:
        """A batch of so many copies of all its members, if it can be one."""
        return None

    def _bound_of(self, match: Match, fresh: bool) -> Bound:
        return self._bound(match.ledger.evidence, fresh)

    def _bound(self, evidence: Floats, fresh: bool) -> Bound:
        """The regret bound of the run just played, for each member.

        `evidence` is the sum that the kernel kept. `fresh` says that the learner had not played
        before.
        """
        return None

    def _snapshot(self) -> Any:
        """What `_restore` needs to undo a failed call."""
        raise NotImplementedError

    def _restore(self, snapshot: Any) -> None:
        raise NotImplementedError

    # Saving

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
            if type(value) is np.ndarray and name not in ("prior", "start")
        }

    def _state(self) -> dict[str, Any]:
        """What has been learned, in a form that does not depend on the instruction set."""
        raise NotImplementedError

    def _load(self, state: dict[str, Any]) -> None:
        """Check and take over the result of `_state`."""
        raise NotImplementedError

    def _upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        """A state of format 1, as `_load` takes it."""
        return state

    def __repr__(self) -> str:
        return call_text(type(self).__name__, self._parameters())

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        state = self._read(
            lambda: {
                "format": FORMAT_VERSION,
                "parameters": self._parameters(),
                "rounds": self._rounds,
                "names": self._names,
                "state": self._state(),
            }
        )
        return sealed(state)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading(type(self).__name__, saved, FORMAT_VERSION):
            type(self).__init__(self, **saved["parameters"])
            self._load(self._upgraded(saved["state"]) if saved["format"] == 1 else saved["state"])
            self._rounds = _checks.count(saved["rounds"], "rounds", least=0)
            if (names := saved["names"]) is not None and len(names) != self.domain.dim:
                raise ValueError(f"{len(names)} names for {self.domain.dim} coordinates")
            self._names = names and as_names(names)

    def copy(self) -> Self:
        """An independent learner that continues as this one would."""
        return copy.copy(self)


@functools.cache
def _parameter_names(constructor: Callable[..., None]) -> tuple[str, ...]:
    return tuple(inspect.signature(constructor).parameters)[1:]


class KernelLearner(engine.Core, Learner):
    """A learner whose rule is a compiled kernel, and whose state is the kernel's fields."""

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("ocofast.") and {"update", "weights"} & vars(cls).keys():
            raise TypeError(
                f"{cls.__name__} overrides a method that run would never call: write a plain class "
                "with `weights` and `update`, and keep the built-in learner in an attribute"
            )

    def _admit(self, rates: Mapping[str, Floats], record_size: int) -> int | None:
        """`_start` asks this before it allocates a batch or a large state: the batch's size."""
        self._batch = _checks.batch_size(rates)
        entries = 2 * (self._batch or 1) * record_size
        _checks.fits_in_memory(entries, "this learner, with the copy that undoes a call,")
        return self._batch

    def _learned_briefly(self, loss: Losses) -> bool:
        if not isinstance(loss, DataLosses) or type(loss.x) is not np.ndarray:
            return False
        if loss._names not in (None, self._names) or (self._exact and loss.kind != "linear"):
            return False
        return engine.learn_briefly(self, next(loss._blocks(1))[1])

    def _play(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        if not match.rngs:
            return self._play_kernel(block, sheet, match, match.feedback)
        return self._play_kernel(block, sheet, match, "sampled", match.noise(block))

    def _repeated(self, copies: int) -> Self | None:
        self._require_room(copies, f"{copies} replicas of this learner at a time")
        batch = type(self).__new__(type(self))
        batch.__dict__.update(self.__dict__, _batch=copies * (self._batch or 1))
        batch._repeat(self, copies)
        return batch

    def _require_room(self, copies: int, what: str) -> None:
        entries = sum(self._field(name).size for name in self._field_names)
        _checks.fits_in_memory(copies * entries, what)

    def _state(self) -> dict[str, Any]:
        self._require_room(2, "copying or saving this learner")
        return {name: self._field(name).copy() for name in self._field_names}

    def _load(self, state: dict[str, Any]) -> None:
        if set(state) != set(self._field_names):
            raise ValueError(f"it has the fields {sorted(state)}, not {sorted(self._field_names)}")
        for name, values in state.items():
            self._field(name)[...] = saved_array(values, name, self._field(name).shape)
        # A user's projection may be inexact, and a Constant may stand anywhere.
        checked = "weights" not in self._parameters() and not isinstance(self.domain, ConvexSet)
        if checked and not self._is_near_the_domain():
            raise ValueError(f"its weights are not in {self.domain!r}")

    def _is_near_the_domain(self) -> bool:
        weights = self.weights
        return bool(np.all(norm(self.domain.project(weights) - weights) <= 1e-6 * norm(weights)))
