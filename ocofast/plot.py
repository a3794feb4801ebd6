"""Plots of results, with Matplotlib. Each draws on `ax`, or on new axes, and returns it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps, dates, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from ocofast._util import legends
from ocofast._util.legends import Curve
from ocofast._util.summary import settings
from ocofast.forecast import Combination, PanelResult
from ocofast.games import SelfPlay
from ocofast.portfolio import Backtest
from ocofast.result import Result
from ocofast.simulation import Simulation, Study

__all__ = ["forecast", "gap", "regret", "replicas", "wealth", "weights"]

BINS = 1000  # of a long history of weights: about one for each pixel
MAX_NAMED = 10  # colours in Matplotlib's cycle
RAMPS = ("viridis", "autumn", "cool", "copper")  # one for each large batch on the axes
DASHES = ("-", "--", ":", "-.")  # for the curves of a study, each time the colours run out
GREY = "0.8"


def regret(
    result: Result,
    ax: Axes | None = None,
    labels: Sequence[Any] | None = None,
    *,
    bound: bool = True,
) -> Axes:
    """Regret at the run's checkpoints, and as a dashed line its `bound` for the whole run.

    `labels` names the members of a batch; by default their rates do. Of a batch's bounds, those
    far above every curve are out of view.
    """
    _require(result, Result, "regret", "run")
    rounds, curves = _curves(result, "regret_curve")
    ax = ax or _new_axes()
    lines = _members(ax, rounds, np.atleast_2d(curves), labels, result, "regret")
    if bound and result.bound is not None:
        bounds = np.atleast_1d(result.bound)
        in_view = bounds <= max(bounds.min(), 2 * curves.max())
        for line, level in zip(np.array(lines)[in_view], bounds[in_view], strict=True):
            dashed = ax.axhline(level, color=line.get_color(), linestyle="--", linewidth=1)
        legends.name_once(ax, dashed, "bound")
    return _finished(ax, "regret")


def replicas(
    simulation: Simulation | Study,
    ax: Axes | None = None,
    labels: Sequence[Any] | None = None,
    *,
    pseudo: bool = False,
    band: float | Literal["se"] = 0.8,
) -> Axes:
    """Mean regret at the checkpoints, of a simulation or of all the learners of a study.

    The band holds the middle share `band` of the replicas, or with `"se"` one standard error on
    each side of the mean. `labels` names the curves; by default a study's names and a batch's rates
    do. `pseudo` shows pseudo-regret.
    """
    _require(simulation, Simulation | Study, "replicas", "simulate")
    if not (band == "se" if isinstance(band, str) else 0 < band <= 1):
        raise ValueError(
            f'band must be "se", or a share of the replicas above 0 and at most 1, not {band!r}'
        )
    is_study = isinstance(simulation, Study)
    study = simulation if isinstance(simulation, Study) else {None: simulation}
    if pseudo and any(each.pseudo_regret is None for each in study.values()):
        raise ValueError(
            "there is no pseudo-regret to plot: it needs a linear stream's expectation"
        )
    field = "pseudo_regret_curve" if pseudo else "regret_curve"
    tables = [_curves(each, field) for each in study.values()]
    counts = [each.total_loss.size // each.replicas for each in study.values()]
    texts = None if labels is None else iter(_given_labels(labels, sum(counts)))
    ax = ax or _new_axes()
    for k, ((name, each), (rounds, curves)) in enumerate(zip(study.items(), tables, strict=True)):
        members = curves.reshape(-1, *curves.shape[-2:])
        own = None if texts is None else [next(texts) for _ in members]
        title = str(name) if is_study else None
        lines = _members(ax, rounds, members.mean(axis=1), own, each, "mean", title)
        for member, line in zip(members, lines, strict=True):
            if cycles := sum(counts[:k]) // MAX_NAMED:
                line.set_linestyle(DASHES[cycles % len(DASHES)])
            low, high = _band(member, band)
            shade = ax.fill_between(rounds, low, high, color=line.get_color(), alpha=0.2, lw=0)
    text = "standard error" if isinstance(band, str) else f"{100 * band:.4g}% of replicas"
    legends.name_once(ax, shade, text)
    return _finished(ax, "pseudo-regret" if pseudo else "regret")


def _band(samples: Any, band: float | str) -> Any:
    if not isinstance(band, str):
        return np.quantile(samples, [(1 - band) / 2, (1 + band) / 2], axis=0)
    mean, error = samples.mean(axis=0), samples.std(axis=0) / max(len(samples) - 1, 1) ** 0.5
    return mean - error, mean + error


def gap(
    result: SelfPlay,
    ax: Axes | None = None,
    labels: Sequence[Any] | None = None,
    *,
    last: bool = True,
) -> Axes:
    """The gap of the average strategies at the checkpoints, on logarithmic scales.

    With `last`, that of the last strategies is dashed. A stack of games gives the mean over them.
    `labels` names the members of a batch; by default their rates do.
    """
    _require(result, SelfPlay, "gap", "self_play")
    rounds, averages = _curves(result, "gap_curve")
    ax = ax or _new_axes()

    def by_member(curves: Any) -> Any:
        return curves.reshape(-1, result._members, len(rounds)).mean(axis=0)

    lines = _members(ax, rounds, by_member(averages), labels, result, "average")
    if last:
        for line, curve in zip(lines, by_member(_curves(result, "last_gap_curve")[1]), strict=True):
            style: Any = {"linestyle": "--", "linewidth": 1, "marker": _marker(rounds)}
            (dashed,) = ax.plot(rounds, curve, color=line.get_color(), **style)
        legends.name_once(ax, dashed, "last strategies")
    ax.set_xscale("log")
    if any(np.greater(line.get_ydata(), 0).any() for line in ax.lines):
        ax.set_yscale("log")
    return _finished(ax, "gap")


def weights(
    result: Any, ax: Axes | None = None, names: Sequence[Any] | None = None, *, master: bool = False
) -> Axes:
    """The weights over time, of a run, a forecast combination or a backtest.

    Distributions are stacked, and other weights are lines. Of a long history, the rounds that hold
    each weight's highs and lows are drawn. Beyond ten experts, the nine heaviest are named and the
    others make one band. `names` defaults to the data's own. With `master`, it draws the weights
    that a master such as `Ader`'s gave its members.
    """
    if not hasattr(result, "weights"):
        raise TypeError(f"a {type(result).__name__} has no weights to plot")
    table = result.weights
    if master and table is not None:
        table = getattr(result, "master_weights", None)
        if table is None:
            raise ValueError("master=True needs the result of a learner that has a master")
    if table is None or not len(table):
        raise ValueError('result holds no weights: play some rounds with record="weights"')
    if np.ndim(table) != 2:
        raise ValueError(
            f"result is of a batch of {len(table)}, but this plots one learner: run one rate"
        )
    values = np.nan_to_num(np.asarray(table, dtype=float))
    totals = values.sum(axis=1)
    stacked = values.min() >= 0 and np.allclose(totals[totals > 0], 1)
    if names is None and not master:
        names = getattr(table, "columns", getattr(result, "names", None))
    noun = "member" if master else "expert" if stacked else "coordinate"
    names = _labels(names, values.shape[1], noun)
    stacked &= len(values) > 1

    heaviest = np.argsort(-np.abs(values).sum(axis=0), kind="stable")
    named = np.sort(heaviest if len(names) <= MAX_NAMED else heaviest[: MAX_NAMED - 1])
    curves, rest = values[:, named], np.delete(values, named, axis=1)
    labels = [names[k] for k in named] + ([f"{rest.shape[1]} others"] if rest.size else [])
    if rest.size and stacked:
        curves = np.c_[curves, rest.sum(axis=1)]
    elif rest.size:
        curves = np.c_[curves, rest.min(axis=1), rest.max(axis=1)]
    rounds = _telling_rounds(np.c_[curves, curves.cumsum(axis=1)] if stacked else curves)
    ax, times, curves = ax or _new_axes(), _times(table)[rounds], curves[rounds]
    artists: list[Any]
    if stacked:
        artists = ax.stackplot(times, curves.T, linewidth=0)
        if rest.size:
            artists[-1].set_facecolor(GREY)
        ax.margins(0)
    else:
        artists = [*ax.plot(times, curves[:, : len(named)], marker=_marker(times))]
        if rest.size:
            artists.append(ax.fill_between(times, *curves[:, -2:].T, color=GREY, zorder=1))
    for artist, label in zip(artists, labels, strict=True):
        legends.name(artist, label)
    return _finished(ax, "weight", times, crowded=True)


def wealth(backtest: Backtest, ax: Axes | None = None, label: Any = None) -> Axes:
    """Wealth after each round, on a logarithmic scale, beside the baselines."""
    _require(backtest, Backtest, "wealth", "backtest")
    if np.ndim(backtest.wealth) != 1:
        raise ValueError("backtest is of a batch, but this plots one learner: run one rate")
    ax, times = ax or _new_axes(), _times(backtest.wealth)
    (line,) = ax.semilogy(times, backtest.wealth, zorder=3)
    default = Curve(backtest.learner._title, settings(backtest.learner), {}, "", object())
    legends.name(line, default if label is None else str(label))
    for name, curve in backtest.baselines.items():
        if not legends.named(ax, text := name.replace("_", " ")):
            legends.name(ax.plot(times, curve, linewidth=0.8)[0], text)
    return _finished(ax, "wealth", times)


def forecast(
    result: Combination | PanelResult,
    series: Any = None,
    ax: Axes | None = None,
    *,
    horizon: int | None = None,
) -> Axes:
    """The outcomes and the combined forecast of one series, in the bands of its intervals.

    Of a panel, `series` chooses one by its label. Each time shows its latest forecast, or that of
    one `horizon`. Quantiles make bands in pairs, from the outermost in.
    """
    _require(result, Combination | PanelResult, "forecast", "Combiner.run or Panel.run")
    if isinstance(series, Axes):  # where the other plots take it
        series, ax = None, series
    if isinstance(result, PanelResult):
        times, y, middle, bands = _panel_series(result, series, horizon)
    elif series is not None or horizon is not None:
        raise ValueError("series and horizon choose from a panel, but result is of a Combiner")
    else:
        times, y, middle = _times(result.predictions), result._source.table.y, result._predictions
        bands = _bands(result._levels, *result._ends)
    ax = ax or _new_axes()
    if isinstance(result, PanelResult) and (zone := result._time_zone()):
        ax.xaxis_date(zone)
    legends.name(ax.plot(times, y, color="black", linewidth=0.8, marker=_marker(y))[0], "outcome")
    (line,) = ax.plot(times, middle, marker=_marker(y))
    legends.name(line, "combined")
    for k, (label, lower, upper) in enumerate(bands):
        alpha = 0.15 + 0.15 * k / len(bands)
        shade = ax.fill_between(times, lower, upper, color=line.get_color(), alpha=alpha, lw=0)
        legends.name(shade, label)
    _finished(ax, "value", times)
    if isinstance(result, PanelResult) and times.dtype.kind != "M":
        ax.set_xlabel("time")
    return ax


def _bands(levels: Sequence[float], lower: Any, upper: Any) -> list[tuple[str, Any, Any]]:
    return [(f"{levels[k]:g}%", lower[:, k], upper[:, k]) for k in np.argsort(levels)[::-1]]


def _panel_series(result: PanelResult, series: Any, horizon: int | None) -> tuple[Any, ...]:
    times, rows = result._one_series(series, horizon)
    y, (forecasts, _, _, *ends) = result._rows.y[rows], result._combined
    if (quantiles := result._rows.quantile) is None:
        lower, upper = (None if end is None else end[rows] for end in ends)
        return times, y, forecasts[rows], _bands(result._options.levels, lower, upper)
    times, firsts, places = np.unique(times, return_index=True, return_inverse=True)
    levels, columns = np.unique(quantiles[rows], return_inverse=True)
    table = np.full((len(times), len(levels)), np.nan)
    table[places, columns] = forecasts[rows]
    bands = [
        (f"{levels[k]:g} to {levels[~k]:g}", table[:, k], table[:, ~k])
        for k in range(len(levels) // 2)
    ]
    return times, y[firsts], table[:, np.abs(levels - 0.5).argmin()], bands


def _require(result: Any, kind: Any, plot: str, source: str) -> None:
    if not isinstance(result, kind):
        raise TypeError(
            f"plot.{plot} draws what {source} returns, not a {type(result).__name__}: there is "
            "plot.regret for a run, plot.replicas for a simulation, plot.wealth for a backtest, "
            "plot.gap for self-play, plot.forecast for a combination, and plot.weights"
        )


def _new_axes() -> Axes:
    return pyplot.subplots(layout="constrained")[1]


def _curves(result: Any, field: str) -> tuple[Any, Any]:
    if (curves := getattr(result, field)) is None or not curves.size:
        raise ValueError(f"the result has no {field}: pass checkpoints when you make it")
    order = np.argsort(result.checkpoints)
    return result.checkpoints[order], curves[..., order]


def _times(table: Any) -> Any:
    """Its dates or numbers, or else the rounds."""
    index: Any = getattr(table, "index", np.arange(len(table)))
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    if getattr(index, "tz", None):
        index = index.tz_localize(None)
    times = np.asarray(index)
    return times if times.dtype.kind in "iufM" else np.arange(len(table))


def _telling_rounds(curves: Any) -> Any:
    """In each bin of rounds: the first, the last, and each curve's lowest and highest.

    A line through those covers the pixels that one through all rounds would.
    """
    rounds = len(curves)
    step = -(-rounds // BINS)
    starts = np.arange(0, rounds, step)
    padded = np.pad(curves, ((0, -rounds % step), (0, 0)), "edge").reshape(len(starts), step, -1)
    chosen = np.c_[padded.argmin(axis=1), padded.argmax(axis=1), [[0, step - 1]] * len(starts)]
    return np.unique(np.minimum(starts[:, None] + chosen, rounds - 1))


def _members(
    ax: Axes,
    rounds: Any,
    curves: Any,
    labels: Any,
    result: Result | Simulation | SelfPlay,
    quantity: str,
    title: str | None = None,
) -> list[Any]:
    """A line for each member. Too many to tell apart get a ramp of colours, and some are named.

    A `title` is the user's name for the learner, which is always shown.
    """
    count, call = len(curves), object()
    names: Sequence[str | Curve]
    if labels is None:
        rates = {name: _distinct(each, 3) for name, each in (result.rates or {}).items()}
        members = [{name: each[k] for name, each in rates.items()} for k in range(count)]
        shared = result._settings or {}
        names = [Curve(result.learner_name, shared, own, quantity, call) for own in members]
        if title is not None:
            names = [Curve(title, {}, own, "", object()) for own in members]
    else:
        names = _given_labels(labels, count)
    taken = {to_rgba(line.get_color()) for line in ax.lines}
    lines = ax.plot(rounds, curves.T, marker=_marker(rounds))
    if count > MAX_NAMED:
        ramp = next((name for name in RAMPS if colormaps[name](0.0) not in taken), RAMPS[0])
        for line, place in zip(lines, np.linspace(0, 0.9, count), strict=True):
            line.set_color(colormaps[ramp](place))
    for k in np.linspace(0, count - 1, min(count, MAX_NAMED)).round().astype(int):
        legends.name(lines[k], names[k])
    return lines


def _given_labels(labels: Any, count: int) -> list[str]:
    if not isinstance(labels, str) and all(isinstance(label, float) for label in labels):
        labels = _distinct(labels, 4)
    return _labels(labels, count, "member")


def _marker(times: Any) -> str | None:
    return "o" if len(times) == 1 else None  # a line through one point does not show


def _distinct(numbers: Any, digits: int) -> list[str]:
    """With more digits than these, if different numbers would look alike."""
    texts = [f"{number:.{digits}g}" for number in numbers]
    alike = len(set(texts)) < len(np.unique(numbers))
    return _distinct(numbers, digits + 1) if alike else texts


def _labels(given: Any, count: int, noun: str) -> list[str]:
    if given is None:
        return [f"{noun} {k}" for k in range(count)]
    labels = [given] if isinstance(given, str) else [str(label) for label in given]
    if len(labels) != count:
        raise ValueError(f"there are {len(labels)} names for {count} {noun}s")
    return labels


def _finished(ax: Axes, quantity: str, times: Any = None, crowded: bool = False) -> Axes:
    ax.set(xlabel="round", ylabel=quantity)
    if times is not None and times.dtype.kind == "M":
        ax.set_xlabel("")
        concise: Any = dates.ConciseDateFormatter
        ax.xaxis.set_major_formatter(concise(ax.xaxis.get_major_locator(), ax.xaxis.units))
    legends.show(ax, crowded)
    return ax
