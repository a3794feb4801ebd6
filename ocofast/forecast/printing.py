"""Tables of scores, in a terminal and in a notebook."""

import html
from collections.abc import Hashable


class Printed:
    title: str

    def _lines(self) -> tuple[list[tuple[str, ...]], int]:
        """The headings and then the cells, and how many of the first columns hold names."""
        raise NotImplementedError

    def __repr__(self) -> str:
        rows, named = self._lines()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "".join(f"  {cell:{'<>'[k >= named]}{widths[k]}}" for k, cell in enumerate(row))
            for row in rows
        )
        return "\n".join([self.title, *map(str.rstrip, lines)])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[str, ...]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        headings, *rows = self._lines()[0]
        body = "".join(row("td", cells) for cells in rows)
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{self.title}</caption>'
            f"<thead>{row('th', headings)}</thead><tbody>{body}</tbody></table>"
        )


def as_text(name: Hashable) -> str:
    """A name with control characters, which a terminal would obey, is shown escaped."""
    return str(name) if str(name).isprintable() else repr(str(name))
