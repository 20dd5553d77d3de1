"""Figures, and text that is never read as mathematics."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from knockdag.outputs.files import write_whole
from knockdag.support.wording import printable

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_PICTURE_DPI = 200
_MOST_PIXELS = 6000


def new_figure(width: float, height: float, *, managed: bool = True, **options: Any) -> Figure:
    """A figure of this many inches. Only a managed one is known to pyplot, which can show it."""
    if not managed:
        return Figure((width, height), facecolor="white", **options)
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), facecolor="white", **options)


def label(name: object, most: int = 32) -> str:
    """A name as printable text. A long one loses its middle, as names often differ at the ends."""
    text = printable(str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def picture_bytes(axes: Axes, kind: str) -> bytes:
    figure = axes.figure
    assert isinstance(figure, Figure)
    content = io.BytesIO()
    dpi = min(_PICTURE_DPI, _MOST_PIXELS / max(figure.get_size_inches()))
    # Text stays text, so that it can be searched and edited.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "pdf.fonttype": 42}):
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        figure.savefig(content, format=kind, dpi=dpi, metadata=undated)
    return content.getvalue()


def write_picture(axes: Axes, path: Path) -> None:
    """Write the whole figure to a checked path, in the format of its suffix."""
    write_whole(path, picture_bytes(axes, path.suffix[1:].lower() or "png"))
