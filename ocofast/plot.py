"""Plots of results, with Matplotlib. Each draws on `ax`, or on new axes, and returns it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from ocofast.result import Result
from ocofast.simulation import Simulation

__all__ = ["regret", "replicas", "weights"]

MAX_POINTS = 1000  # along the time axis
MAX_NAMED = 10  # colours in Matplotlib's cycle


def regret(result: Result, ax: Axes | None = None, labels: Sequence[Any] | None = None) -> Axes:
    """Regret at the run's checkpoints, and as a dashed line its bound for the whole run.

    `labels` names the members of a batch.
    """
    rounds, curves = _curves(result, "regret_curve")
    bounds = np.broadcast_to(np.nan if result.bound is None else result.bound, curves.shape[:-1])
    ax = ax or pyplot.subplots()[1]
    lines = ax.plot(rounds, curves.T)
    entries = list(zip(lines, _labels(labels, len(lines), "regret"), strict=True))[:MAX_NAMED]
    dashed = [
        ax.axhline(bound, color=line.get_color(), linestyle="--", linewidth=1)
        for line, bound in zip(lines, bounds.ravel(), strict=True)
        if np.isfinite(bound)
    ]
    return _finished(ax, "regret", entries + [(line, "bound") for line in dashed[:1]])


def replicas(
    simulation: Simulation,
    ax: Axes | None = None,
    labels: Sequence[Any] | None = None,
    *,
    pseudo: bool = False,
    band: float = 0.8,
) -> Axes:
    """Mean regret at the checkpoints, in a band that holds the middle share `band` of replicas.

    `labels` names the members of a batch, and `pseudo` shows pseudo-regret.
    """
    if not 0 < band <= 1:
        raise ValueError(f"band must be a share of the replicas, above 0 and at most 1, not {band}")
    rounds, curves = _curves(simulation, "pseudo_regret_curve" if pseudo else "regret_curve")
    members = curves.reshape(-1, *curves.shape[-2:])
    names, entries = _labels(labels, len(members), "mean"), []
    ax = ax or pyplot.subplots()[1]
    for member, name in zip(members, names, strict=True):
        (line,) = ax.plot(rounds, member.mean(axis=0))
        low, high = np.quantile(member, [(1 - band) / 2, (1 + band) / 2], axis=0)
        shade = ax.fill_between(rounds, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        entries.append((line, name))
    legend = [*entries[:MAX_NAMED], (shade, f"{band:.0%} of replicas")]
    return _finished(ax, "pseudo-regret" if pseudo else "regret", legend)


def weights(result: Any, ax: Axes | None = None, names: Sequence[Any] | None = None) -> Axes:
    """The weights over time, of a run, a forecast combination or a backtest.

    Distributions are stacked, and other weights are lines. Beyond ten experts, the nine heaviest
    are named. `names` defaults to the data's own.
    """
    table = result.weights
    if table is None or not len(table):
        raise ValueError('result holds no weights: play some rounds with record="weights"')
    if np.ndim(table) != 2:
        raise ValueError(f"result is of a batch of {len(table)}, but this plots one learner")
    if names is None:
        names = getattr(table, "columns", getattr(result, "names", None))
    names = _labels(names, table.shape[1], "expert 0", "expert")
    shown = slice(None, None, -(-len(table) // MAX_POINTS))
    times = np.asarray(getattr(table, "index", range(len(table))))[shown]
    if times.dtype.kind not in "iufM":
        times = np.arange(len(table))[shown]
    values = np.nan_to_num(np.asarray(table, dtype=float)[shown])

    heaviest = np.argsort(-np.abs(values).sum(axis=0), kind="stable")
    named = np.sort(heaviest if len(names) <= MAX_NAMED else heaviest[: MAX_NAMED - 1])
    rest, labels = np.delete(values, named, axis=1), [names[k] for k in named]
    labels += [f"{rest.shape[1]} others"] if rest.size else []
    ax = ax or pyplot.subplots()[1]
    totals = values.sum(axis=1)
    artists: list[Any]
    if values.min() >= 0 and np.allclose(totals[totals > 0], 1):
        artists = ax.stackplot(times, values[:, named].T)
        artists += [ax.fill_between(times, totals - rest.sum(axis=1), totals, color="0.8")]
        ax.margins(0)
    else:
        artists = ax.plot(times, values[:, named]) + ax.plot(times, rest, color="0.8", zorder=1)
    _finished(ax, "weight", list(zip(artists, labels, strict=False)))
    if times.dtype.kind == "M":
        ax.set_xlabel("")
        ax.tick_params(axis="x", labelrotation=30)
    return ax


def _curves(result: Any, field: str) -> tuple[Any, Any]:
    if (curves := getattr(result, field)) is None:
        raise ValueError(f"the result has no {field}: pass checkpoints when you make it")
    order = np.argsort(result.checkpoints)
    return result.checkpoints[order], curves[..., order]


def _labels(given: Any, count: int, alone: str, noun: str = "member") -> list[str]:
    if given is None:
        return [f"{noun} {k}" for k in range(count)] if count > 1 else [alone]
    if len(given) != count:
        raise ValueError(f"there are {len(given)} names for {count} {noun}s")
    return [str(label) for label in given]


def _finished(ax: Axes, quantity: str, entries: list[tuple[Any, str]]) -> Axes:
    """Label the axes, and add these entries to the legend of any earlier call on them."""
    ax.set(xlabel="round", ylabel=quantity)
    if earlier := ax.get_legend():
        texts = [text.get_text() for text in earlier.get_texts()]
        entries = [*zip(earlier.legend_handles, texts, strict=True), *entries]
    legend = ax.legend(
        [artist for artist, _ in entries], ["label"] * len(entries), fontsize="small"
    )
    # Set afterwards, and not as mathematics, so that a name with _ or $ stays as it was written.
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False, usetex=False)
    return ax
