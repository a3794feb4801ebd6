"""The names of plotted curves. They are the artists' labels, so `ax.legend()` finds them too."""

from collections import Counter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from matplotlib.artist import Artist
from matplotlib.axes import Axes


class Curve(NamedTuple):
    """What a learner's curve is of. Its name says as much of that as sets it apart."""

    learner: str
    settings: dict[str, str]
    rates: dict[str, str]  # of a member of a batch
    quantity: str
    call: object  # which the curves of one batch share


_TEXTS: WeakKeyDictionary[Artist, str] = WeakKeyDictionary()
_CURVES: WeakKeyDictionary[Artist, Curve] = WeakKeyDictionary()


def name(artist: Artist, what: str | Curve) -> None:
    if isinstance(what, Curve):
        _CURVES[artist], what = what, what.learner
    _TEXTS[artist] = what
    artist.set_label(_literal(what))


def name_once(ax: Axes, artist: Artist, text: str) -> None:
    """For an entry that explains all artists of a kind. It moves to the latest."""
    for earlier in named(ax, text):
        earlier.set_label(None)
    name(artist, text)


def named(ax: Axes, text: str) -> list[Artist]:
    return [artist for artist in ax.get_children() if _text_of(artist) == text]


def _literal(text: str) -> str:
    """Matplotlib hides a label that starts with _, and reads one with $ as mathematics."""
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + text.replace("$", r"\$")


def _text_of(artist: Artist) -> str | None:
    """Its name, unless the label is the user's own."""
    text = _TEXTS.get(artist)
    return text if text is not None and artist.get_label() == _literal(text) else None


def _tell_apart(curves: list[Curve]) -> list[str]:
    def listed(settings: dict[str, str]) -> str:
        return ", ".join(f"{key}={value}" for key, value in settings.items())

    def text(curve: Curve) -> str:
        if curve.rates and all(other.call is curve.call for other in curves):
            return listed(curve.rates)
        kin = [other.settings for other in curves if other.learner == curve.learner]
        shown = curve.rates | {
            key: value
            for key, value in curve.settings.items()
            if any(other.get(key) != value for other in kin)
        }
        return f"{curve.learner}{f'({listed(shown)})' if shown else ''} {curve.quantity}".strip()

    texts, seen = [text(curve) for curve in curves], Counter[str]()
    for k, each in enumerate(texts):
        seen[each] += 1
        texts[k] += f" ({seen[each]})" if seen[each] > 1 else ""
    return texts


def show(ax: Axes, crowded: bool) -> None:
    """A legend of all that is labelled on the axes, whoever drew it."""
    lines = [line for line in ax.lines if line in _CURVES and _text_of(line) is not None]
    for line, text in zip(lines, _tell_apart([_CURVES[line] for line in lines]), strict=True):
        name(line, text)
    artists, labels = ax.get_legend_handles_labels()
    place: Any = {}
    figure: Any = ax.figure
    if (crowded or len(labels) > 6) and figure.get_layout_engine():  # which then makes room
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    elif crowded:
        place = {"loc": "upper left"}  # no place is free, and the search for one is slow
    legend = ax.legend(artists, labels, fontsize="small", **place)
    for shown, artist in zip(legend.get_texts(), artists, strict=False):
        if artist in _TEXTS and (own := _text_of(artist)) is not None:
            shown.set(text=own, parse_math=False, usetex=False)
