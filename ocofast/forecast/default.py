"""The default rule: a master over learners that suit different kinds of series.

No single rule is best everywhere. The gradient trick finds mixtures that beat every expert, while
the experts' own losses identify a clear leader sooner; a long memory suits a steady series, and a
short one a changing series. The master combines all those forecasts as if they were experts'. It
judges them as they were issued, so with blocks it favours the rules that are good far ahead.
"""

from typing import Any, Self

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._saving import saved_array
from ocofast.domains import Reals
from ocofast.forecast.playing import Forecasts, Terms, issue
from ocofast.forecast.rounds import Loss, Rounds
from ocofast.learners import regression
from ocofast.learners.base import Learner
from ocofast.learners.coordinates import CoinBetting
from ocofast.learners.ensemble import TIE
from ocofast.learners.experts import BOA, MLPoly
from ocofast.learners.leaders import FTRL

FORGETTING = (0, 1 / 256, 1 / 32, 1 / 4)  # a memory of all rounds, and then of a geometric series
PENALTIES = (10, 100, 1000)  # of ridge regression, in rounds' worth of typical errors
WILD = 3  # an error this many times the largest so far may be a fault in the data


class Stack:
    """The default rule's state. Off the simplex, a second stage corrects the convex forecast."""

    def __init__(self, learners: dict[str, Learner], errors: Floats) -> None:
        self.learners = learners
        self.errors = errors  # the sum of the rounds' mean absolute errors, and their count
        self.peak = 0.0  # the largest absolute error of any expert so far

    @classmethod
    def fresh(cls, n: int, convex: bool) -> Self:
        learners: dict[str, Learner] = {
            "polynomial": MLPoly(n),
            "on_gradients": BOA(n, FORGETTING),
            "on_losses": BOA(n, FORGETTING),
            "master": BOA(1 + 2 * len(FORGETTING)),
        }
        if not convex:
            learners["bets"] = CoinBetting(n + 1)
            if has_ridge := n < regression.MAX_DIM:
                learners["ridge"] = FTRL(Reals(n + 1), eta=0.5 / np.array(PENALTIES), exact=True)
            learners["corrector"] = MLPoly(2 + has_ridge * len(PENALTIES))
        return cls(learners, np.zeros(2))

    def state(self) -> dict[str, Any]:
        learners = {role: learner.copy() for role, learner in self.learners.items()}
        return {"learners": learners, "errors": self.errors.copy(), "peak": self.peak}

    def load(self, state: dict[str, Any]) -> None:
        for role, fresh in self.learners.items():
            saved = state["learners"][role]
            if type(saved) is not type(fresh) or saved.weights.shape != fresh.weights.shape:
                raise ValueError(f"its learner {role!r} is {saved!r}")
            self.learners[role] = saved
        self.errors = saved_array(state["errors"], "errors", (2,))
        self.peak = _checks.number(state.get("peak", 0.0), "peak", zero=True)

    def issue(self, rounds: Rounds, terms: Terms) -> Forecasts:
        rounds = rounds._replace(importances=self._importances(rounds, terms.block))
        members = [
            issue(self.learners["polynomial"], rounds, terms),
            issue(self.learners["on_gradients"], rounds, terms),
            issue(self.learners["on_losses"], rounds, terms._replace(gradient=False)),
        ]
        convex = self._mix("master", members, rounds, terms)
        if "corrector" not in self.learners:
            return convex
        return self._mix(
            "corrector", [convex, *self._corrected(convex, rounds, terms)], rounds, terms
        )

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _importances(self, rounds: Rounds, block: int) -> Floats | None:
        """A wild round counts for little, or its squares would slow every rule for good.

        It still raises the peak, so an expert that is wild again is blamed in full.
        """
        whole = len(rounds.y) - len(rounds.y) % block
        errors = np.abs(rounds.x[:whole] - rounds.y[:whole, None])
        if rounds.awake is not None:
            errors *= rounds.awake[:whole]
        before = self.peak
        self.peak = min(float(np.fmax.reduce(errors, axis=None, initial=before)), 1e300)
        if self.peak <= WILD * before:
            return None
        own = np.fmax.reduce(errors, axis=1, initial=0.0)
        limits = WILD * np.maximum.accumulate(np.append(before, own[:-1]))
        importances = np.ones(len(rounds.y))
        importances[:whole] = np.where((own > limits) & (limits > 0), (limits / own) ** 4, 1)
        return importances

    def _mix(self, role: str, parts: list[Forecasts], rounds: Rounds, terms: Terms) -> Forecasts:
        members = Forecasts.of_all(parts)
        forecasts = rounds._replace(x=np.ascontiguousarray(members.predictions.T), awake=None)
        mixed = issue(self.learners[role], forecasts, terms)
        return Forecasts(mixed.predictions, members.mixed_weights(mixed.weights))

    def _corrected(self, convex: Forecasts, rounds: Rounds, terms: Terms) -> list[Forecasts]:
        """Regress the error of the convex forecast f on each a_k (x_k - f), and on f itself.

        A sleeper's feature is zero, and shrinking the fit leads back to f. Ridge regression learns
        a mean quickly, and betting learns the true loss, which may ask for a quantile.
        """
        f, degrees = convex.predictions[0], rounds.degrees()
        features = np.column_stack([degrees * _excess(rounds.x, f[:, None], degrees > 0), f])
        own, typical = self._errors(rounds, degrees, terms.block)
        errors, corrected = _excess(rounds.y, f, typical > 0), []
        # Dividing by the size of the errors removes the units. Ridge regression also discounts a
        # wild round, which would rule its fit; for a quantile, that would be a bias.
        for role, loss, scale in (
            ("bets", terms.loss, typical),
            ("ridge", Loss("squared", 0.0), np.maximum(own, typical)),
        ):
            if role not in self.learners:
                continue
            unit = np.where(scale > 0, scale, np.inf)
            x = np.where(scale[:, None] > 0, features / unit[:, None], 0)
            y = np.where(scale > 0, errors / unit, np.nan)
            its_terms = terms._replace(loss=loss, with_weights=True)
            fit = issue(self.learners[role], Rounds(x, y, None, rounds.numbers), its_terms)
            assert fit.weights is not None
            predictions, weights = f + np.einsum("mtk,tk->mt", fit.weights, features), None
            if convex.weights is not None:
                shifts, growth = degrees * fit.weights[..., :-1], fit.weights[..., -1:]
                weights = shifts + convex.weights * (1 + growth - shifts.sum(axis=2, keepdims=True))
            corrected.append(Forecasts(predictions, weights))
        return corrected

    def _errors(self, rounds: Rounds, degrees: Floats, block: int) -> Floats:
        """The experts' mean absolute error in each round, and the running mean of that.

        Both are 0 in a round that teaches nothing now, or is too wild to.
        """
        teaches = degrees.any(axis=1) & ~np.isnan(rounds.y)
        if rounds.importances is not None:
            teaches &= rounds.importances > 0.01
        teaches[len(teaches) - len(teaches) % block :] = False
        errors = np.where(degrees > 0, np.abs(rounds.x - rounds.y[:, None]), 0)[teaches]
        own = np.average(errors, axis=1, weights=degrees[teaches]) if len(errors) else np.empty(0)
        sums = np.vstack([self.errors, np.column_stack([own, np.ones_like(own)])]).cumsum(axis=0)
        self.errors, found = sums[-1].copy(), np.zeros((2, len(teaches)))
        found[:, teaches] = own, sums[1:, 0] / sums[1:, 1]
        return found


def _excess(values: Floats, f: Floats, counts: Any) -> Floats:
    """`values - f` where that counts. Betting has no scale, so it would take rounding seriously."""
    excess = values - f
    return np.where(counts & (np.abs(excess) > TIE * np.abs(f)), excess, 0)
