"""The learners that an estimator can use, and their rates."""

from collections.abc import Callable, Mapping
from typing import Any

from ocofast._util import checks
from ocofast.domains import Reals
from ocofast.learners.base import Learner
from ocofast.learners.coordinates import AdaGrad, CoinBetting, FTRLProximal
from ocofast.learners.descent import OGD

# Rates for standardized rows. Logits travel farther than targets, and most among many classes.
LEARNERS: dict[str, Callable[[bool, int], Learner]] = {
    "adagrad": lambda logistic, outputs: (
        AdaGrad(Reals(1), min(outputs, 2), eps=0.1) if logistic else AdaGrad(Reals(1), 0.5, eps=1)
    ),
    "ftrl": lambda logistic, outputs: (
        FTRLProximal(1, min(outputs, 2), beta=0.1) if logistic else FTRLProximal(1, 0.5, beta=0.5)
    ),
    "ogd": lambda logistic, _: OGD(Reals(1), eta=8.0 if logistic else 0.6, decay=0.5),
    "coin": lambda *_: CoinBetting(1),
}


def template_of(learner: Any, loss: str, outputs: int) -> Learner:
    """The learner whose parameters an estimator's own learners take."""
    if isinstance(learner, str):
        return LEARNERS[checks.choice(learner, "learner", tuple(LEARNERS))](
            loss == "logistic", outputs
        )
    if not isinstance(learner, AdaGrad | FTRLProximal | OGD | CoinBetting):
        raise TypeError(
            f"learner must be one of {tuple(LEARNERS)}, or an AdaGrad, FTRLProximal, OGD or "
            f"CoinBetting, not {learner!r}"
        )
    has_start = getattr(learner, "start", None) is not None
    if learner._batch or has_start or not isinstance(learner.domain, Reals):
        raise ValueError(f"learner must be on Reals, with no start and no batch, not {learner!r}")
    return learner


def rates_of(learner: Learner) -> dict[str, Any]:
    """The parameters that an estimator takes over from a learner."""
    parameters = learner._parameters()
    return {name: parameters[name] for name in parameters if name not in ("dim", "domain", "start")}


def fresh_like(learner: Learner, dim: int, rates: Mapping[str, Any] | None = None) -> Learner:
    parameters, known = learner._parameters(), rates_of(learner)
    for name, value in (rates or {}).items():
        if name not in known:
            raise ValueError(
                f"the learner {type(learner).__name__} has no parameter {name!r} to set: "
                f"it has {list(known)}"
            )
        parameters[name] = value
    parameters |= {"dim": dim} if "dim" in parameters else {"domain": Reals(dim)}
    return type(learner)(**parameters)
