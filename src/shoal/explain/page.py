"""Turning a template and figures into one HTML file that needs nothing else."""

import io
import os
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import matplotlib.style
from markupsafe import Markup, escape
from matplotlib.figure import Figure

import shoal
from shoal.explain import figures, wording
from shoal.io.atomic import replacing

_STYLE = {
    # Text stays text, so the reader's browser finds a font for it, whatever fonts this machine has.
    "svg.fonttype": "none",
    "font.size": 10.5,
    "text.color": figures.INK,
    **dict.fromkeys(["axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], figures.MUTED),
}
_MOST_NOTES = 100
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def drawn(name: str, draw: Callable[..., Any], *contents: Any, height: float = 3.3) -> Markup:
    """The SVG element of `draw(ax, *contents)`. Matplotlib escapes the text in it."""
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": name}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure, text = Figure((8.6, height), layout="constrained"), io.StringIO()
        draw(figure.add_subplot(), *contents)
        figure.savefig(text, format="svg", dpi=170, metadata=_NO_METADATA)
    body = text.getvalue().partition("<svg")[2]
    # Group ids would repeat from one figure of a page to the next.
    return Markup('<svg role="img" aria-label="{}"').format(name) + Markup(
        re.sub(r'<g id="[^"]*"', "<g", body)
    )


def column_name(name: object, most: int = 60) -> Markup:
    """A name that may wrap at its underscores."""
    return Markup("_<wbr>").join(map(escape, wording.shortened(name, most).split("_")))


def write_page(path: str | os.PathLike[str], template: str, notes: Sequence[str], **contents: Any) -> None:
    notes = [notes] if isinstance(notes, str) else list(notes)
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"And {len(notes) - _MOST_NOTES:,} more."]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shoal.explain"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words: list[Any] = [wording.amount, wording.counted, wording.percent, wording.shortened, wording.tally]
    templates.filters |= {
        each.__name__: each for each in [*words, column_name, figures.color, figures.ink_on, figures.shade]
    }
    page = templates.get_template(template).render(version=shoal.__version__, notes=notes, **contents)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
