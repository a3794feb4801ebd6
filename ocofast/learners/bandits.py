"""Learners that see only the loss of what they played."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data.labels import by_name
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.domains import Domain, as_domain
from ocofast.domains.base import InnerBall
from ocofast.learners.actions import Arm, Arms, Probe
from ocofast.learners.base import Learner
from ocofast.learners.descent import bounded_diameter
from ocofast.learners.hedge import ExpertLearner


class Bandit(Learner):
    """Live, a round is `action = select(rng)` and then `update(action, loss)`.

    The action remembers how it was drawn, so its loss may come late, in a batch or out of order.
    In `run` and `simulate` the same happens inside the kernel. Losses must lie in `loss_range`.
    The members of a batch share their random numbers, so they differ only through their rates.
    """

    loss_range: tuple[float, float]

    def select(self, rng: Any = None) -> Any:
        """Draw an action from a `Generator`, or one for each member. The learner is unchanged."""
        raise NotImplementedError

    def _tell(self, player: Learner, action: Any, loss: ArrayLike | None = None) -> None:
        """`update`, for this bandit or for a `Delayed` that stands before it."""
        raise NotImplementedError

    def _learn(self, player: Learner, action: Any, loss: ArrayLike | None, draw: Any) -> None:
        """Convert the inputs that the engine did not take, or say what is wrong with them."""
        if loss is None:
            raise TypeError(f"{type(self).__name__} sees no gradient: call update(action, loss)")
        losses = self._each_member(loss, "loss", ())
        if self._action_shape:
            action = by_name(action, player._names, "action")[1]
        actions = self._each_member(action, "action", self._action_shape)
        if not engine.learn_from_actions(player, actions, losses, draw):
            low, high = self.loss_range
            if (losses < low).any() or (losses > high).any():
                raise ValueError(f"loss must lie in loss_range={self.loss_range}, not {loss}")
            raise ValueError(self._why_not_drawn(actions, draw))

    def _each_member(self, value: Any, name: str, shape: tuple[int, ...]) -> Floats:
        values, members = checks.floats(value, name), (self._batch,) if self._batch else ()
        if values.shape != members + shape and (values.shape != members or shape != (1,)):
            raise ValueError(f"{name} must have shape {members + shape}, not {values.shape}")
        if not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite, not {values}")
        return values.reshape(members + shape)

    def _why_not_drawn(self, actions: Floats, draw: Any) -> str:
        raise NotImplementedError

    def _refusal(self, t: int) -> str:
        return f"the loss played in round {t} is outside loss_range={self.loss_range}"


def check_loss_range(loss_range: ArrayLike) -> tuple[float, float]:
    low, high = map(float, checks.point(loss_range, "loss_range", 2))
    if not 1e-300 < high - low < math.inf:
        raise ValueError(f"loss_range must be (low, high) with low < high, not {(low, high)}")
    return low, high


def _running_generator(rng: Any) -> "np.random.Generator":
    if isinstance(rng, np.random.Generator):
        return rng
    if rng is None or isinstance(rng, np.random.BitGenerator | np.random.RandomState):
        return checks.generator(rng)
    raise TypeError(
        f"rng must be a NumPy Generator, not {rng!r:.80}. A seed would repeat its draw: make "
        "rng = numpy.random.default_rng(seed) once, and pass that to every select"
    )


class ArmBandit(Bandit, ExpertLearner):
    """Its action is the index of an arm. Its estimate of that arm's loss is loss / probability."""

    _feedback, _action_shape = "arm", ()

    def select(self, rng: Any = None) -> Any:
        """Draw an arm from `weights`, using a NumPy `Generator`. The learner is unchanged.

        The arm is an `int`, or an array for a batch. Its attribute `probability` is the probability
        with which it was drawn.
        """
        weights, uniform = self.weights, _running_generator(rng).random()
        if self._batch:
            probabilities = np.empty(self._batch)
            return Arms.of(engine.draw(weights, uniform, probabilities), probabilities)
        arm = Arm(engine.draw(weights, uniform))
        arm.probability = weights.item(arm)
        return arm

    def update(
        self,
        action: Any,
        loss: ArrayLike | None = None,
        probability: ArrayLike | None = None,
        *,
        rng: Any = None,
    ) -> None:
        """Learn that the arm `action` had this loss. A batch takes one of each for each member.

        `probability` is that with which the arm was drawn, as in logged data. By default it is
        `action.probability`, or for a plain integer the arm's present weight. `rng` is for a
        compiled rule that takes random numbers.
        """
        if rng is None:
            self._tell(self, action, loss, probability)
        else:
            self._with_seed(rng, self.update, action, loss, probability)

    def _tell(
        self,
        player: Learner,
        action: Any,
        loss: ArrayLike | None = None,
        probability: ArrayLike | None = None,
    ) -> None:
        if probability is None and type(action) is Arm:
            if engine.learn_from_arm(player, action, loss, probability := action.probability):
                return
        elif probability is None:
            probability = _probabilities(action)
        if type(action) is Arms:
            action = np.asarray(action)
        if not engine.learn_from_actions(player, action, loss, probability):
            if probability is not None:
                probability = self._each_member(probability, "probability", ())
            self._learn(player, action, loss, probability)

    def _why_not_drawn(self, actions: Floats, draw: Any) -> str:
        if not ((actions >= 0) & (actions < self.domain.dim) & (actions % 1 == 0)).all():
            return f"action must be an arm from 0 to {self.domain.dim - 1}, not {actions}"
        if draw is None:
            return (
                f"action {actions} has probability 0 now: if it was drawn earlier, pass the arm "
                "as select returned it, or its probability"
            )
        if ((draw > 0) & (draw <= 1)).all():
            return f"probability {draw} is so small that the estimate of the loss overflows"
        return f"probability must be above 0 and at most 1, not {draw}"


def _probabilities(arms: Any) -> Any:
    """Those that a batch's arms carry, together or each for itself."""
    if type(arms) is Arms:
        return arms._draw
    if type(arms) in (list, tuple) and all(type(arm) is Arm for arm in arms):
        return [arm.probability for arm in arms]
    return None


class Exp3(ArmBandit):
    """Exponential weights for the adversarial multi-armed bandit.

    It runs Hedge on importance-weighted estimates: `loss / probability` for the arm drawn, and 0
    for the others. With the default rate and an oblivious adversary, expected regret is at most
    `2 sqrt(T n ln n)` times the width of `loss_range`.

    Args:
        n: the number of arms.
        eta: a fixed learning rate for losses scaled to [0, 1], or a list of them for a batch. The
            default in round `t` is `sqrt(ln(n) / (n t))`.
        loss_range: the smallest and the largest possible loss.

    References:
        - Auer, Cesa-Bianchi, Freund and Schapire (2002). *The Nonstochastic Multiarmed Bandit
          Problem*.

    >>> learner = Exp3(2, eta=math.log(3) / 2)
    >>> learner.update(action=1, loss=1.0)
    >>> learner.weights
    array([0.75, 0.25])
    """

    def __init__(
        self, n: int, eta: ArrayLike | None = None, loss_range: ArrayLike = (0.0, 1.0)
    ) -> None:
        super().__init__(n)
        self.eta = None if eta is None else checks.rates(eta, "eta")
        self.loss_range = self._loss_range = check_loss_range(loss_range)
        reach = math.sqrt(math.log(self.n) / self.n) if self.eta is None else 0.0
        first_rate = reach if self.eta is None else self.eta
        self._start("exp3", eta=first_rate, reach=reach, sums=0.0, least=0.0)


class TsallisINF(ArmBandit):
    """FTRL with the 1/2-Tsallis entropy, for stochastic and adversarial bandits alike.

    At the learning rate `2 / sqrt(t)` it plays `w = t / (L + v)^2`, where `L` sums the
    importance-weighted loss estimates and `v` normalizes. It needs no tuning. Expected regret is of
    order `sqrt(n T)` against an oblivious adversary, and of order `ln T` on stochastic losses with
    a unique best arm.

    Args:
        n: the number of arms.
        loss_range: the smallest and the largest possible loss.
        reduced_variance: use the paper's reduced-variance estimator, at the rate
            `eta = 4 / sqrt(t)`. It is `B + (loss - B) / probability` for the arm drawn and `B` for
            the others, where `B` is 1/2 for an arm whose weight is at least `eta^2`, and otherwise
            0.

    References:
        - Zimmert and Seldin (2021). *Tsallis-INF: An Optimal Algorithm for Stochastic and
          Adversarial Bandits*.

    >>> learner = TsallisINF(2)
    >>> learner.update(action=1, loss=1.0)
    >>> learner.weights.round(3)
    array([0.841, 0.159])
    """

    def __init__(
        self, n: int, loss_range: ArrayLike = (0.0, 1.0), *, reduced_variance: bool = False
    ) -> None:
        super().__init__(n)
        self.loss_range = self._loss_range = check_loss_range(loss_range)
        self.reduced_variance = checks.flag(reduced_variance, "reduced_variance")
        fields = {"baseline": 0.5} if self.reduced_variance else {}
        self._start_uniformly(
            "tsallis_inf", normalizer=math.sqrt(self.n), sums=0.0, least=0.0, **fields
        )


class BanditGD(Bandit):
    """Bandit convex optimization by gradient descent on one-point gradient estimates.

    The action is `w + delta (u + (c - w) / r)`, for a random unit vector `u`. Here `c` and `r` are
    the centre and radius of the domain's largest inscribed ball, so the action is feasible. The
    gradient estimate is `k / delta * (loss - mean) * u`, where `k` is that ball's dimension and
    `mean` is the mean of the earlier losses. With the defaults and an oblivious adversary, expected
    regret is of order `T^(3/4)`.

    Args:
        domain: any but a `ConvexSet` or a `Treeplex`, for which no inscribed ball is known.
        eta: a fixed step size for losses scaled to [0, 1], or a list of them for a batch. The
            default adapts as in `OGD`, and needs a bounded domain.
        delta: a fixed perturbation radius of at most `r`, or a list of them. The default in round
            `t` is `r / (2 t^(1/4))`.
        loss_range: the smallest and the largest possible loss.

    References:
        - Flaxman, Kalai and McMahan (2005). *Online Convex Optimization in the Bandit Setting:
          Gradient Descent without a Gradient*.

    >>> from ocofast import Ball
    >>> learner = BanditGD(Ball(2))
    >>> action = learner.select(np.random.default_rng(0))
    >>> learner.update(action, loss=0.3)
    >>> learner.domain.contains(action), learner.rounds
    (True, 1)
    """

    _feedback = "probe"

    def __init__(
        self,
        domain: Domain,
        eta: ArrayLike | None = None,
        delta: ArrayLike | None = None,
        loss_range: ArrayLike = (0.0, 1.0),
    ) -> None:
        self.domain = as_domain(domain)
        self._action_shape = (domain.dim,)
        centre, inradius, freedom = _inner_ball(domain)
        self.eta = None if eta is None else checks.rates(eta, "eta")
        self.delta = None if delta is None else checks.rates(delta, "delta", most=inradius)
        self.loss_range = self._loss_range = check_loss_range(loss_range)
        numbers: dict[str, Any] = {"mean_loss": 0.5, "inverse_inradius": 1 / inradius}
        if self.eta is None:
            reach = bounded_diameter(domain, "BanditGD") / math.sqrt(2)
            numbers |= {"reach": reach, "gradient_norm": 0.0}
        numbers |= {
            "eta": 0.0 if self.eta is None else self.eta,
            "freedom": float(freedom),
            "probe_radius": min(inradius, 1e300) / 2 if self.delta is None else self.delta,
            "probe_decay": 0.25 if self.delta is None else 0.0,
        }
        if self.delta is None and math.isinf(inradius):
            numbers["probe_radius"] = 0.5
        self._start("bandit_gd", **numbers, projects=True, point=centre, start=centre)

    def _noise(self, rng: "np.random.Generator", rounds: int) -> Floats:
        return rng.standard_normal((rounds, self.domain.dim))

    def select(self, rng: Any = None) -> Floats:
        """Draw a point near `weights` from a `Generator`, or one for each member.

        The array carries the direction and the radius that it was drawn with.
        """
        return Probe.of(*engine.aim_probes(self, self._noise(_running_generator(rng), 1)))

    def update(self, action: Any, loss: ArrayLike | None = None) -> None:  # type: ignore[override]
        """Learn that the point `action` had this loss. A batch takes one of each for each member.

        A plain array, unlike that from `select`, must have been drawn at the present `weights`.
        """
        self._tell(self, action, loss)

    def _tell(self, player: Learner, action: Any, loss: ArrayLike | None = None) -> None:
        draw = None
        if type(action) is Probe:
            action, draw = np.asarray(action), action._draw
        if not engine.learn_from_actions(player, action, loss, draw):
            self._learn(player, action, loss, draw)

    def _why_not_drawn(self, actions: Floats, draw: Any) -> str:
        if draw is not None:
            return "the step overflows: is eta too large?"
        overflow = "" if self.eta is None else ", or eta is so large that the step overflows"
        return (
            f"action is not one that select can draw at the present weights{overflow}. If it was "
            "drawn earlier, pass the array as select returned it"
        )


def _inner_ball(domain: Domain) -> InnerBall:
    checks.fits_in_memory(5 * domain.dim, "a learner of this dimension")
    if (ball := domain._inner_ball()) is None:
        raise ValueError(
            f"BanditGD cannot keep its probes inside a {type(domain).__name__}: "
            "no interior is known"
        )
    if ball.radius == 0:
        raise ValueError(
            f"BanditGD has no room to probe in {domain!r}, which is a single point or flat"
        )
    return ball
