"""What `Combiner` and `Panel` share: a learner for each series, and playing forecasts on them."""

import copy
import copyreg
import math
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data.labels import Names, as_names
from ocofast._data.tables import BLOCK_WORK
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast._util.saving import saved_array, sealed
from ocofast._util.summary import call_text
from ocofast.domains import Simplex
from ocofast.forecast.calibration import Calibration
from ocofast.forecast.default import Default, nodes_of, put_to_sleep
from ocofast.forecast.keys import Mask, opens_run
from ocofast.forecast.rounds import Loss
from ocofast.forecast.schedule import Forecasts, Schedule
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner

FORMAT_VERSION = 2
LARGEST_BATCH = 2048  # series


class Options(NamedTuple):
    loss: Loss
    gradient: bool
    convex: bool | None
    level: float | list[float] | None  # in percent, as given
    bounds: tuple[float, float] | None

    @property
    def levels(self) -> list[float]:
        return [] if self.level is None else np.atleast_1d(self.level).tolist()


class Combined(NamedTuple):
    """What is issued for some rows. The intervals have a column for each level."""

    predictions: Floats
    weights: Floats | None
    asleep: Mask | None  # the experts that the default put to sleep
    lower: Floats | None
    upper: Floats | None


class Aggregator(engine.Guard):
    """Series are numbered from 0, and played in batches. New ones get a new batch, so a learner
    need only know how to repeat itself."""

    def __init__(
        self,
        learner: AnyLearner | None,
        loss: Loss,
        gradient: bool,
        convex: bool | None,
        level: Any,
        bounds: Any,
    ) -> None:
        self._options = Options(
            loss, gradient, convex, _checked_level(level), _checked_bounds(bounds)
        )
        self._scoring = engine.Scoring(*loss, gradient)
        self._learner = None if learner is None else _own_copy(learner)
        self._count = None if self._learner is None else self._learner.domain.dim  # of the experts
        self._names = None if self._learner is None else self._learner._names
        self._batches: tuple[Learner | Default, ...] = ()
        # No mixture of point forecasts reaches a far quantile.
        corrects = learner is None and convex is None and loss.kind == "pinball"
        shares = tuple(sorted(each / 100 for each in self._options.levels))
        self._calibrations = (Calibration(()),) * corrects + (Calibration(shares),) * bool(shares)

    @property
    def names(self) -> Names | None:
        """The experts' names in the order of their weights, once labelled forecasts have come."""
        return self._names

    def copy(self) -> Self:
        """An independent one that continues as this one would."""
        return copy.copy(self)

    def _add_batch(self, batch: Learner | Default) -> None:
        for part in batch._with_parts():
            part._join(self)
        self._batches += (batch,)

    def _make_room(self, series: int) -> None:
        """Batches grow with the panel, so that series that come one by one do not make many."""
        while (room := sum(batch._tree.members for batch in self._batches)) < series:
            size = min(max(series - room, room // 8), LARGEST_BATCH)
            if self._learner is None:
                self._add_batch(Default(self._count or 0, self._options.convex is not False, size))
            else:
                self._add_batch(self._learner.repeat(size))

    def _issued_width(self) -> int:
        return self._batches[0].issued_width if isinstance(self._batches[0], Default) else 0

    # Playing

    def _play(
        self, old: list[Forecasts], new: Forecasts, with_weights: bool, now: int | None = None
    ) -> tuple[Combined, Forecasts, Schedule]:
        """Issue the new rows, and on the way learn from all rows whose outcomes become known.

        Returns what was issued, the old and the new rows together, and their schedule.
        """
        n, width = new.x.shape[1], sum(each.width for each in self._calibrations)
        entries = 16 + self._issued_width() + 4 * width + n * with_weights
        checks.fits_in_memory(new.size * entries, "combining so many forecasts")
        new = new._replace(
            issued=np.empty((new.size, self._issued_width())),
            calibrated=np.empty((new.size, width)),
        )
        rows = Forecasts.joined([*old, new])
        schedule = Schedule(rows, first := rows.size - new.size, now)
        predictions = np.empty(rows.size)
        weights = np.empty(rows.x.shape) if with_weights else None
        self._follow(schedule, rows, predictions, weights)
        predictions, lower, upper = self._calibrated(schedule, rows, predictions[first:])
        asleep = None
        if rows.issued is not None and self._issued_width():
            asleep = put_to_sleep(new.x, new.awake, rows.issued[first:])
        weights = None if weights is None else weights[first:]
        return Combined(predictions, weights, asleep, lower, upper), rows, schedule

    def _follow(
        self, schedule: Schedule, rows: Forecasts, predictions: Floats, weights: Floats | None
    ) -> None:
        """Each call of the engine is short enough that Ctrl-C is noticed."""
        visits, phases = schedule.visits()
        y = rows.y if len(schedule.learned) else None
        issued = rows.issued if self._issued_width() else None
        tables = (
            self._scoring,
            rows.x,
            y,
            rows.awake,
            predictions,
            weights,
            issued,
            0,
            rows.quantile,
        )
        first, threads = 0, thread_count() if len(visits) > 1000 else 1
        for batch in self._batches:
            size = batch._tree.members
            bounds = 2 * schedule.series.searchsorted(np.arange(first, first + size + 1))
            first += size
            if not (count := phases[bounds[-1]] - phases[bounds[0]]):
                continue
            if y is not None:
                batch._expect(self._options.loss.kind)
            longest, calls = (bounds[1:] - bounds[:-1]).max(), count * batch._work() // size
            step = 2 * max(1, longest // (2 + calls // BLOCK_WORK))
            for start in range(0, longest, step):
                begins = np.minimum(bounds[:-1] + start, bounds[1:])
                ends = np.minimum(begins + step, bounds[1:])
                count = (phases[ends] - phases[begins]).sum()
                failed = batch._forecast(*tables, (visits, phases, begins, ends), count, threads)
                if failed is not None:
                    self._refuse(rows, min(failed, rows.size - 1), schedule.first)

    def _calibrated(
        self, schedule: Schedule, rows: Forecasts, predictions: Floats
    ) -> tuple[Floats, Floats | None, Floats | None]:
        """The forecasts as they are issued, and their intervals."""
        loss, bounds = self._options.loss, self._options.bounds or (-math.inf, math.inf)
        lower = upper = None
        played, column, new = [], 0, rows.take(slice(schedule.first, None))
        for calibration in self._calibrations if len(schedule.series) else ():
            assert rows.calibrated is not None
            kept = rows.calibrated[:, column : (column := column + calibration.width)]
            kept[schedule.first :, 0] = predictions = predictions.clip(*bounds)
            calibration, margins = calibration.play(rows, kept, schedule, loss.quantile)
            played.append(calibration)
            if calibration.levels:
                margins = margins[:, np.argsort(np.argsort(self._options.levels))]
                lower, upper = ((predictions[:, None] + s * margins).clip(*bounds) for s in (-1, 1))
            else:
                predictions = predictions + np.nan_to_num(margins[:, 0]) * _of_points(new)
        if played:
            self._calibrations = tuple(played)
        elif self._options.levels:
            lower, upper = np.empty((2, 0, len(self._options.levels)))
        if rows.quantile is not None:
            predictions = _uncrossed(predictions, new)
        return predictions.clip(*bounds) if self._options.bounds else predictions, lower, upper

    def _refuse(self, rows: Forecasts, failed: int, first: int) -> NoReturn:
        """Raise the error for a row that the engine refused. The new rows start at `first`."""
        raise NotImplementedError

    def _require_points(self, t: int) -> None:
        for batch in self._batches:
            if isinstance(batch, Learner):
                batch._require_points(t)

    def _sleep_refusal(self, x: Floats, awake: Floats | None, where: str) -> str | None:
        """The message for one refused row, if the cause is a sleeper."""
        degrees = np.where(np.isnan(x), 0.0, 1.0 if awake is None else awake)
        domain = None if self._learner is None else self._learner.domain
        if domain and domain != Simplex(domain.dim) and degrees.any() and (degrees < 1).any():
            return (
                f"some experts sleep in {where}, but weights on {domain!r} cannot be shared "
                "among the others: fill the gaps, or use a learner on the unit simplex, or the "
                "default"
            )
        return None

    # Saving

    def _parameters(self) -> dict[str, Any]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return call_text(type(self).__name__, self._parameters())

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), sealed(self._read(self._state))  # type: ignore[attr-defined]

    def _state(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "parameters": {**self._parameters(), "learner": copy.copy(self._learner)},
            "count": self._count,
            "names": self._names,
            "batches": [_saved(batch) for batch in self._batches if batch is not self._learner],
            "calibrations": [each.saved() for each in self._calibrations],
        }

    def _load_experts(self, saved: dict[str, Any]) -> None:
        if self._learner is None and saved["count"] is not None:
            self._count = checks.count(saved["count"], "count")
        self._names = saved["names"] and as_names(saved["names"])
        if self._names is not None and len(self._names) != self._count:
            raise ValueError(f"{len(self._names)} names for {self._count} experts")

    def _load(self, saved: dict[str, Any]) -> None:
        self._load_experts(saved)
        for batch in saved["batches"]:
            if self._learner is None:
                convex = self._options.convex is not False
                self._add_batch(Default.loaded(self._count or 0, convex, batch))
                continue
            self._add_batch(batch["learner"])
            for node, ages in zip(nodes_of(batch["learner"]._tree), batch["ages"], strict=True):
                node["age"][...] = saved_array(ages, "ages", (node.members,))
        pairs = zip(self._calibrations, saved["calibrations"], strict=True)
        self._calibrations = tuple(fresh.loaded(state) for fresh, state in pairs)

    def _loaded_rows(self, saved: dict[str, Any]) -> Forecasts:
        """The engine trusts the shapes."""
        rows, count = Forecasts(**saved), len(saved["y"])
        shapes = {"x": self._count, "awake": self._count, "issued": self._issued_width()}
        for name, column in rows._asdict().items():
            if column is not None and (
                len(column) != count or (name in shapes and column.shape[1:] != (shapes[name],))
            ):
                raise ValueError(f"its waiting forecasts have {name} of shape {column.shape}")
        return rows.take(np.arange(count))


def _saved(batch: Learner | Default) -> dict[str, Any]:
    if isinstance(batch, Default):
        return batch.saved()
    return {"learner": batch.copy(), "ages": [node["age"].copy() for node in nodes_of(batch._tree)]}


def _of_points(rows: Forecasts) -> Mask | bool:
    """Experts whose forecasts differ by quantile aim at it themselves, and need no correction."""
    if rows.quantile is None:
        return True
    opens = opens_run(rows.series, rows.cutoff, rows.time)
    targets = opens.cumsum() - 1
    differs = (np.abs(rows.x - rows.x[opens][targets]) > 0).any(axis=1)
    return np.bincount(targets, differs)[targets] == 0


def _uncrossed(predictions: Floats, rows: Forecasts) -> Floats:
    """Sort the quantiles of each target, which never raises their summed pinball loss."""
    issued = np.flatnonzero(predictions == predictions)
    targets = opens_run(rows.series, rows.cutoff, rows.time).cumsum()[issued]
    predictions = predictions.copy()
    predictions[issued] = predictions[issued[np.lexsort((predictions[issued], targets))]]
    return predictions


def _own_copy(given: AnyLearner) -> Learner:
    learner = as_learner(given)
    if learner._feedback != "full":
        raise ValueError(f"learner must see every expert's loss, but {learner!r} is a bandit")
    if learner._batch:
        raise ValueError(
            f"learner must be one learner, not a batch of {learner._batch}: "
            "Ensemble(batch) learns which of them to follow"
        )
    return learner.copy()


def _checked_level(level: Any) -> float | list[float] | None:
    if level is None:
        return None
    values = checks.real_array(level, "level").astype(float)
    if values.ndim > 1 or not values.size or not ((values >= 1) & (values < 100)).all():
        raise ValueError(
            f"level must be a percentage from 1 to below 100, or a list of them, not {level!r}"
        )
    if len({f"{each:g}" for each in values.flat}) < values.size:
        raise ValueError(f"level holds one percentage twice: {level!r}")
    return values.tolist()


def _checked_bounds(bounds: Any) -> tuple[float, float] | None:
    if bounds is None:
        return None
    if np.shape(bounds) != (2,):
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}")
    ends = zip(bounds, (-math.inf, math.inf), strict=True)
    low, high = checks.floats([other if end is None else end for end, other in ends], "bounds")
    if not low < high:
        raise ValueError(f"bounds must have low < high, not {bounds!r}")
    return float(low), float(high)
