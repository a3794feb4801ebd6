"""Learners whose rule is a user's compiled function."""

import functools
import inspect
import keyword
import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast._util.saving import saved_array
from ocofast._util.seeds import Visit
from ocofast.definitions import Definition, blank_instance
from ocofast.domains import Domain, Simplex, as_domain
from ocofast.learners.bandits import ArmBandit
from ocofast.learners.base import Learner, load_fields
from ocofast.learners.descent import first_point

Shape: TypeAlias = int | str | tuple[int | str, ...]

TOLD = {
    "gradient": ("w", "g", "loss", "t", "rng"),
    "bandit": ("w", "arm", "loss", "probability", "t", "rng"),
}
RESERVED = {"self", "domain", "start", *TOLD["gradient"], *TOLD["bandit"]}
SEEDS = 2**53  # a record holds one as a double


class Layout(NamedTuple):
    """What a rule keeps, and what it is told."""

    state: dict[str, tuple[int | str, ...]]
    parameters: dict[str, float]
    feedback: str
    project: bool

    @classmethod
    def checked(cls, state: Any, parameters: Any, feedback: Any, project: Any) -> Self:
        state, parameters = _by_names(state, "state"), _by_names(parameters, "parameters")
        if both := state.keys() & parameters.keys():
            raise ValueError(f"{both.pop()!r} cannot be both state and a parameter")
        defaults = {name: _finite(value, name) for name, value in parameters.items()}
        if lists := [name for name, value in defaults.items() if not isinstance(value, float)]:
            raise ValueError(f"the default of {lists[0]} must be one number")
        return cls(
            {name: _axes(shape, name) for name, shape in state.items()},
            {name: float(value) for name, value in defaults.items()},
            checks.choice(feedback, "feedback", tuple(TOLD)),
            checks.flag(project, "project"),
        )

    @property
    def names(self) -> tuple[str, ...]:
        """All that a function may ask for."""
        return *TOLD[self.feedback], *self.state, *self.parameters

    def shapes(self, dim: Any) -> dict[str, tuple[Any, ...]]:
        """The arrays lie end to end, in this order."""
        return {
            name: tuple(dim if axis == "dim" else axis for axis in axes)
            for name, axes in self.state.items()
        }


def _by_names(given: Any, subject: str) -> Mapping[str, Any]:
    if not isinstance(given := {} if given is None else given, Mapping):
        raise TypeError(f"{subject} must be a dictionary, not {given!r:.80}")
    for name in given:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise ValueError(f"the keys of {subject} must be names of arguments, not {name!r}")
        if name in RESERVED:
            raise ValueError(f"{subject} cannot have {name!r}, which has a meaning of its own")
    return given


def _axes(shape: Any, name: str) -> tuple[int | str, ...]:
    axes, subject = shape if isinstance(shape, tuple | list) else [shape], f"the length of {name}"
    if any(isinstance(axis, float | np.ndarray) for axis in axes):
        raise TypeError(
            f'state gives the shape of {name}, such as "dim" or 1, not its first value '
            f"{shape!r:.80}. It starts at zero: set it in the rule when t == 1"
        )
    if not axes or any(isinstance(axis, str) and axis != "dim" for axis in axes):
        raise ValueError(f'{subject} must be an integer, "dim" or a tuple of those, not {shape!r}')
    return tuple(axis if isinstance(axis, str) else checks.count(axis, subject) for axis in axes)


def _finite(value: Any, name: str) -> PerMember:
    values = checks.floats(value, name).copy()
    if values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"{name} must be a finite number or a list of them, not {value!r:.80}")
    values.flags.writeable = False
    return values if values.ndim else float(values)


class CompiledLearner(Learner):
    """A learner whose rule is a user's compiled function.

    Args:
        domain: where the points lie.
        start: the first point, once projected. By default the origin.
        parameters: each is a number, or a list of them for a batch.
    """

    _definition: ClassVar[Definition]
    _layout: ClassVar[Layout]

    def __init__(self, domain: Domain, start: ArrayLike | None = None, **parameters: Any) -> None:
        layout, self.domain = self._layout, as_domain(domain)
        if unknown := parameters.keys() - layout.parameters.keys():
            raise TypeError(
                f"{self._title} has no parameter {unknown.pop()!r}, only {list(layout.parameters)}"
            )
        if isinstance(start, int | float) and self.domain.dim > 1 and layout.parameters:
            raise TypeError(
                f"the second argument of {self._title} is start, a point, not {start}: pass "
                f"parameters by name, as in {next(iter(layout.parameters))}={start}"
            )
        given = layout.parameters | parameters
        self._values = {name: _finite(value, name) for name, value in given.items()}
        for name, value in self._values.items():
            if not hasattr(type(self), name):
                vars(self).setdefault(name, value)
        dim, batch = self.domain.dim, checks.batch_size(self._values)
        self.start = (
            start if start is None else checks.point(self._named(start, "start"), "start", dim)
        )
        size = sum(map(math.prod, layout.shapes(dim).values()))
        checks.fits_in_memory(2 * size, f"the state of {self._title}")
        self._start(
            "compiled",
            compiled=(self._definition.address(), len(given), size, layout.project),
            point=first_point(self.domain, self.start),
            age=np.zeros(batch) if batch else 0.0,
            seed=float(1 + secrets.randbelow(SEEDS - 1)) if self._takes_seed else 0.0,
            seed_origin=0.0,
            rounds_to_failure=0.0,
            status=0.0,
        )
        kept = self._tree.beyond_fields
        for k, value in enumerate(self._values.values()):
            kept[:, k] = np.resize(value, len(kept))

    @property
    def state(self) -> dict[str, Floats]:
        """A copy of the rule's arrays, by name. For a batch of B each has a leading axis of B."""
        arrays = self._read(self._copied_arrays)
        return arrays if self._batch else {name: each[0] for name, each in arrays.items()}

    def _arrays(self) -> dict[str, Floats]:
        kept, start, views = self._tree.beyond_fields, len(self._values), {}
        for name, shape in self._layout.shapes(self.domain.dim).items():
            views[name] = kept[:, start : (start := start + math.prod(shape))].reshape(-1, *shape)
        return views

    def _copied_arrays(self) -> dict[str, Floats]:
        return {name: view.copy() for name, view in self._arrays().items()}

    def _seed_rule(self, visits: list[Visit]) -> list[Callable[[], object]]:
        """The seed is kept if the generator is as the last call left it, so that several calls
        draw what a single one would."""
        if not self._takes_seed:
            return []
        fields = [self._tree[name].reshape(len(visits), -1) for name in ("seed", "seed_origin")]
        undoers = [functools.partial(np.copyto, each, each.copy()) for each in fields]
        for (rng, before, after), seeds, origins in zip(visits, *fields, strict=True):
            if origins[0] != before:
                seeds[...] = rng.integers(1, SEEDS)
            origins[...] = after
        return [*undoers]

    def _work(self) -> int:
        """Its function may be slow."""
        return 16 * (super()._work() + self._tree.size)

    def _require_a_point(self, t: int) -> None:
        tree = self._tree
        if not (rounds := tree["rounds_to_failure"]).any():
            return
        k = np.where(rounds > 0, rounds, np.inf).argmin()
        when = f"after round {int(rounds[k]) - 1}"
        if rates := self._rates():
            own = (f"{name}={each[k % len(each)]:g}" for name, each in rates.items())
            when += f" with {', '.join(own)}"
        if tree["status"][k]:
            self._definition.refuse_step(int(tree["status"][k]), when)
        point = tree["point"][k]
        fault = (
            f"outside {self.domain!r}: keep it inside, or define the rule with project=True"
            if np.isfinite(np.abs(point).sum())
            else "not finite"
        )
        shown = np.array2string(point, threshold=8, precision=9)
        raise ValueError(f"{self._definition.title} left w = {shown} {when}, which is {fault}")

    # Describing and saving

    def _parameters(self) -> dict[str, Any]:
        return {"domain": self.domain, "start": self.start, **self._values}

    def _rates(self) -> dict[str, Floats]:
        return {name: each for name, each in self._values.items() if isinstance(each, np.ndarray)}

    def _state(self) -> dict[str, Any]:
        return {"fields": super()._state(), "arrays": self._copied_arrays()}

    def _load(self, state: dict[str, Any]) -> None:
        load_fields(self._tree, state["fields"])
        if state["arrays"].keys() != (arrays := self._arrays()).keys():
            raise ValueError(f"it has the state {list(state['arrays'])}, not {list(arrays)}")
        for name, saved in state["arrays"].items():
            saved_array(np.nan_to_num(saved), name, arrays[name].shape)  # a rule may keep infinity
            arrays[name][...] = saved

    def __reduce__(self) -> tuple[Any, ...]:
        return blank_instance, (self._definition.origin_of(self),), self.__getstate__()


class CompiledBandit(CompiledLearner, ArmBandit):
    """A bandit whose rule is a user's compiled function. It may be told any finite loss.

    Args:
        domain: the unit simplex over the arms.
        start: the first distribution, once projected. By default it is uniform.
        parameters: each is a number, or a list of them for a batch.
    """

    loss_range = _loss_range = (-1e300, 1e300)
    _weighs: ClassVar[bool]  # it reads the arm's probability

    def __init__(self, domain: Domain, start: ArrayLike | None = None, **parameters: Any) -> None:
        if not (isinstance(as_domain(domain), Simplex) and domain.radius == 1):  # type: ignore[attr-defined]
            raise ValueError(f"a bandit's domain must be a unit Simplex, not {domain!r}")
        super().__init__(domain, start, **parameters)

    def select(self, rng: Any = None) -> Any:
        """Draw an arm with probability `weights`, from a `Generator` that also seeds the rule."""
        if self._takes_seed and isinstance(rng, np.random.Generator):
            self._read(self._seed, [rng])
        return super().select(rng)

    def _tell(
        self,
        player: Learner,
        action: Any,
        loss: ArrayLike | None = None,
        probability: ArrayLike | None = None,
    ) -> None:
        if probability is None and not self._weighs:  # so any arm will do, drawn or not
            probability = np.ones(self._batch) if self._batch else 1.0
        super()._tell(player, action, loss, probability)


def rule_class(definition: Definition, layout: Layout, reads: Sequence[str]) -> Any:
    """`reads` names what the function may look at."""
    kinds, bandit = inspect.Parameter, layout.feedback == "bandit"
    signature = [
        kinds("domain", kinds.POSITIONAL_OR_KEYWORD),
        kinds("start", kinds.POSITIONAL_OR_KEYWORD, default=None),
        *(
            kinds(name, kinds.KEYWORD_ONLY, default=each)
            for name, each in layout.parameters.items()
        ),
    ]
    return definition.make(
        CompiledBandit if bandit else CompiledLearner,
        __signature__=inspect.Signature(signature),
        _layout=layout,
        _takes_seed="rng" in reads,
        _weighs="probability" in reads,
    )
