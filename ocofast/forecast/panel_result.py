"""What `Panel.run` returns."""

import reprlib
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._data.labels import Names
from ocofast._util import checks
from ocofast._util.summary import summary
from ocofast.forecast.aggregator import Combined, Options
from ocofast.forecast.comparison import Comparison, compare
from ocofast.forecast.frames import Frame
from ocofast.forecast.keys import NO_INTS, Ints, opens_run
from ocofast.forecast.schedule import Forecasts

COMBINED = "combined"


class PanelResult:
    """The combined forecasts of one run. Its frames have the type of the one that was given.

    Attributes:
        frame: that frame in its order, with the columns `combined`, and for each level such as 80,
            `combined-lo-80` and `combined-hi-80`.
        names: the experts' names.
    """

    def __init__(
        self,
        frame: Frame,
        keys: list[Hashable],
        labels: list[Hashable],
        names: Names,
        rows: Forecasts,
        order: Ints,
        combined: Combined,
        options: Options,
    ) -> None:
        """The rows are sorted, and `order` has the place of each in the frame."""
        self._keys, self._key_names, self._labels = frame.select(keys), keys, labels
        self._rows, self._order, self._combined = rows, order, combined
        self._options, self.names = options, names
        columns = {COMBINED: combined.predictions}
        for k, level in enumerate(options.levels):
            for end, values in (("lo", combined.lower), ("hi", combined.upper)):
                assert values is not None
                columns[f"{COMBINED}-{end}-{level:g}"] = values[:, k]
        self.frame = frame.with_columns({k: self._unsorted(v) for k, v in columns.items()})

    @cached_property
    def weights(self) -> Any:
        """Each row's series and times, and each expert's weight, which is 0 if it slept."""
        weights = self._unsorted(self._combined.weights)
        return self._keys.with_columns(dict(zip(self.names, weights.T, strict=True)))

    @cached_property
    def asleep(self) -> Any:
        """The forecasts that were excluded as outliers: series, times, `expert` and `forecast`."""
        asleep = self._combined.asleep
        rows, experts = (NO_INTS, NO_INTS) if asleep is None else np.nonzero(asleep)
        by_row = self._order[rows].argsort(kind="stable")
        rows, experts = rows[by_row], experts[by_row]
        names = np.fromiter(self.names, object)[experts]
        keys = self._keys.select(self._key_names, self._order[rows])
        return keys.with_columns({"expert": names, "forecast": self._rows.x[rows, experts]})

    def summary(self, by: str | None = None) -> Comparison:
        """Compare the combination with each expert, their mean and their median, free of units.

        Args:
            by: `"horizon"`, `"series"` or `"quantile"`, to score each such group separately.
        """
        rows, groups = self._rows, {}
        if by is not None:
            checks.choice(by, "by", ("horizon", "series", "quantile"))
            if (column := getattr(rows, by)) is None:
                raise ValueError("by='quantile' needs a panel with a column of quantiles")
            values, codes = np.unique(column, return_inverse=True)
            labels = [self._labels[k] for k in values] if by == "series" else values.tolist()
            groups = {by: (codes, labels)}
        loss, levels = self._options.loss, self._options.levels
        return compare(self._title(), rows, self._combined, self.names, loss, levels, groups)

    def _one_series(self, series: Hashable | None, horizon: int | None) -> tuple[Any, Ints]:
        """For a plot: the target times and the rows, of one horizon or else the latest cutoff."""
        rows, present = self._rows, [self._labels[k] for k in np.unique(self._rows.series)]
        if series is None and len(present) == 1:
            series = present[0]
        if series not in present:
            raise ValueError(f"series must be one of {reprlib.repr(present)}, not {series!r}")
        chosen = np.flatnonzero(rows.series == self._labels.index(series))
        if horizon is not None:
            chosen = chosen[rows.horizon[chosen] == checks.count(horizon, "horizon")]
        if not len(chosen):
            raise ValueError(f"series {series!r} has no forecast of horizon {horizon}")
        chosen = chosen[np.lexsort((-rows.cutoff[chosen], rows.time[chosen]))]
        opens = opens_run(rows.time[chosen])
        chosen = chosen[rows.cutoff[chosen] == rows.cutoff[chosen[opens]][opens.cumsum() - 1]]
        is_dated = self._keys.times(self._key_names[1])[1] != "integers"
        return rows.time[chosen].view("M8[us]" if is_dated else np.intp), chosen

    def _time_zone(self) -> Any:
        return self._keys.time_zone(self._key_names[1])

    def _unsorted(self, values: Any) -> NDArray[Any]:
        found = np.empty(values.shape)
        found[self._order] = values
        return found

    def _title(self) -> str:
        series = np.count_nonzero(opens_run(self._rows.series))
        return (
            f"Combination of {len(self.names):,} experts for {series:,} series, "
            f"by {self._options.loss}"
        )

    def __repr__(self) -> str:
        asleep = self._combined.asleep
        count = 0 if asleep is None else np.count_nonzero(asleep)
        return summary(self._title(), {"rows": f"{self._rows.size:,}", "asleep": f"{count:,}"})
