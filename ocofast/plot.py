"""Plots of results, with Matplotlib. Each draws on `ax`, or on new axes, and returns it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, dates, pyplot
from matplotlib.axes import Axes

from ocofast.portfolio import Backtest
from ocofast.result import Result
from ocofast.simulation import Simulation

__all__ = ["regret", "replicas", "wealth", "weights"]

MAX_POINTS = 300  # of weights along the time axis; more would blur into one another
MAX_NAMED = 10  # colours in Matplotlib's cycle

Entries = list[tuple[Any, str]]  # of a legend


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
    lines, entries = _members(ax, rounds, np.atleast_2d(curves), labels, result, "regret")
    if bound and result.bound is not None:
        bounds = np.atleast_1d(result.bound)
        in_view = bounds <= max(bounds.min(), 2 * curves.max())
        for line, level in zip(np.array(lines)[in_view], bounds[in_view], strict=True):
            dashed = ax.axhline(level, color=line.get_color(), linestyle="--", linewidth=1)
        entries.append((dashed, "bound"))
    return _finished(ax, "regret", entries)


def replicas(
    simulation: Simulation,
    ax: Axes | None = None,
    labels: Sequence[Any] | None = None,
    *,
    pseudo: bool = False,
    band: float = 0.8,
) -> Axes:
    """Mean regret at the checkpoints, in a band that holds the middle share `band` of replicas.

    `labels` names the members of a batch; by default their rates do. `pseudo` shows pseudo-regret.
    """
    _require(simulation, Simulation, "replicas", "simulate")
    if not 0 < band <= 1:
        raise ValueError(f"band must be a share of the replicas, above 0 and at most 1, not {band}")
    rounds, curves = _curves(simulation, "pseudo_regret_curve" if pseudo else "regret_curve")
    members = curves.reshape(-1, *curves.shape[-2:])
    ax = ax or _new_axes()
    lines, entries = _members(ax, rounds, members.mean(axis=1), labels, simulation, "mean")
    for member, line in zip(members, lines, strict=True):
        low, high = np.quantile(member, [(1 - band) / 2, (1 + band) / 2], axis=0)
        shade = ax.fill_between(rounds, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    entries.append((shade, f"{band:.0%} of replicas"))
    return _finished(ax, "pseudo-regret" if pseudo else "regret", entries)


def weights(result: Any, ax: Axes | None = None, names: Sequence[Any] | None = None) -> Axes:
    """The weights over time, of a run, a forecast combination or a backtest.

    Distributions are stacked, and other weights are lines. A long history is shown as 300 means
    over stretches of rounds. Beyond ten experts, the nine heaviest are named. `names` defaults to
    the data's own.
    """
    if not hasattr(result, "weights"):
        raise TypeError(f"a {type(result).__name__} has no weights to plot")
    table = result.weights
    if table is None or not len(table):
        raise ValueError('result holds no weights: play some rounds with record="weights"')
    if np.ndim(table) != 2:
        raise ValueError(
            f"result is of a batch of {len(table)}, but this plots one learner: run one rate"
        )
    values = np.nan_to_num(np.asarray(table, dtype=float))
    totals = values.sum(axis=1)
    stacked = values.min() >= 0 and np.allclose(totals[totals > 0], 1)
    if names is None:
        names = getattr(table, "columns", getattr(result, "names", None))
    names = _labels(names, values.shape[1], "expert" if stacked else "coordinate")
    starts = np.arange(0, len(values), -(-len(values) // MAX_POINTS))
    values = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))[:, None]

    heaviest = np.argsort(-np.abs(values).sum(axis=0), kind="stable")
    named = np.sort(heaviest if len(names) <= MAX_NAMED else heaviest[: MAX_NAMED - 1])
    rest, labels = np.delete(values, named, axis=1), [names[k] for k in named]
    labels += [f"{rest.shape[1]} others"] if rest.size else []
    ax, times = ax or _new_axes(), _times(table)[starts]
    artists: list[Any]
    if stacked:
        artists = ax.stackplot(times, values[:, named].T)
        ceiling = values.sum(axis=1)
        artists += [ax.fill_between(times, ceiling - rest.sum(axis=1), ceiling, color="0.8")]
        ax.margins(0)
    else:
        artists = ax.plot(times, values[:, named]) + ax.plot(times, rest, color="0.8", zorder=1)
    return _finished(ax, "weight", list(zip(artists, labels, strict=False)), times, crowded=True)


def wealth(backtest: Backtest, ax: Axes | None = None, label: Any = None) -> Axes:
    """Wealth after each round, on a logarithmic scale, beside the baselines."""
    _require(backtest, Backtest, "wealth", "backtest")
    if np.ndim(backtest.wealth) != 1:
        raise ValueError("backtest is of a batch, but this plots one learner: run one rate")
    ax, times = ax or _new_axes(), _times(backtest.wealth)
    first = not ax.lines
    (line,) = ax.semilogy(times, backtest.wealth, zorder=3)
    entries = [(line, str(label or backtest.learner._title))]
    for name, curve in backtest.baselines.items() if first else ():
        entries.append((ax.plot(times, curve, linewidth=0.8)[0], name.replace("_", " ")))
    return _finished(ax, "wealth", entries, times)


def _require(result: Any, kind: type, plot: str, source: str) -> None:
    if not isinstance(result, kind):
        raise TypeError(
            f"plot.{plot} draws what {source} returns, not a {type(result).__name__}: there is "
            "plot.regret for a run, plot.replicas for a simulation, plot.wealth for a backtest, "
            "and plot.weights"
        )


def _new_axes() -> Axes:
    return pyplot.subplots(layout="constrained")[1]


def _curves(result: Any, field: str) -> tuple[Any, Any]:
    if (curves := getattr(result, field)) is None:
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


def _members(
    ax: Axes, rounds: Any, curves: Any, labels: Any, result: Result | Simulation, quantity: str
) -> tuple[list[Any], Entries]:
    """A line for each member. Too many to tell apart get a ramp of colours, and some are named."""
    count = len(curves)
    if labels is None and result.rates:
        rates = [[f"{name}={rate:.3g}" for rate in each] for name, each in result.rates.items()]
        labels = [", ".join(parts) for parts in zip(*rates, strict=True)]
    if labels is None or isinstance(labels, str):
        labels = [labels or f"{result.learner_name} {quantity}"]
    short = [f"{label:.4g}" if isinstance(label, float) else label for label in labels]
    names = _labels(short, count, "member")
    lines = ax.plot(rounds, curves.T)
    if count > MAX_NAMED:
        for line, place in zip(lines, np.linspace(0, 0.9, count), strict=True):
            line.set_color(colormaps["viridis"](place))
    named = np.linspace(0, count - 1, min(count, MAX_NAMED)).round().astype(int)
    return lines, [(lines[k], names[k]) for k in named]


def _labels(given: Any, count: int, noun: str) -> list[str]:
    if given is None:
        return [f"{noun} {k}" for k in range(count)]
    if len(given) != count:
        raise ValueError(f"there are {len(given)} names for {count} {noun}s")
    return [str(label) for label in given]


def _finished(
    ax: Axes, quantity: str, entries: Entries, times: Any = None, crowded: bool = False
) -> Axes:
    """Label the axes, and add these entries to the legend of any earlier call on them."""
    ax.set(xlabel="round", ylabel=quantity)
    if times is not None and times.dtype.kind == "M":
        ax.set_xlabel("")
        concise: Any = dates.ConciseDateFormatter
        ax.xaxis.set_major_formatter(concise(ax.xaxis.get_major_locator()))
    if earlier := ax.get_legend():
        texts = [text.get_text() for text in earlier.get_texts()]
        kept = zip(earlier.legend_handles, texts, strict=True)
        repeats = {text for _, text in entries if text == "bound" or text.endswith("of replicas")}
        entries = [*(entry for entry in kept if entry[1] not in repeats), *entries]
    place: Any = {}
    figure: Any = ax.figure
    if (crowded or len(entries) > 6) and figure.get_layout_engine():  # which then makes room
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    legend = ax.legend(
        [artist for artist, _ in entries],
        ["label"] * len(entries),
        fontsize="small",
        **place,
    )
    # Set afterwards, and not as mathematics, so that a name with _ or $ stays as it was written.
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False, usetex=False)
    return ax
