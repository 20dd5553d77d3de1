"""What the report's sections are made of. Users' text leaves here escaped, or as JSON data."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from knockdag.outputs.tables import cell_text
from knockdag.support.wording import number, printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Column: TypeAlias = dict[str, Any]


class Section(NamedTuple):
    """The answer to a question as plain text, the markup under it, and data for the script."""

    answer: str
    markup: str = ""
    data: Mapping[str, Any] = {}


def figure(draw: Callable[[], Axes]) -> str:
    from knockdag.outputs.pictures.canvas import picture_bytes

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts are used.
        axes = draw()
        for part in axes.figure.findobj(lambda artist: artist.get_rasterized()):
            part.set_rasterized(False)  # The page's policy lets it load no image.
        svg = picture_bytes(axes, "svg").decode()
    return f"<figure>{svg[svg.index('<svg') :]}</figure>"


def bullets(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"


def column(name: str, cells: Iterable[str], values: np.ndarray | None = None) -> Column:
    """A column of a table. One of numbers is sorted by its ranks, with the unknown ones last."""
    if values is None:
        return {"name": name, "cells": list(cells)}
    ranks = np.unique(values, return_inverse=True)[1].astype(object)
    ranks[np.isnan(values)] = None
    return {"name": name, "cells": list(cells), "ranks": ranks.tolist()}


def shares(name: str, values: np.ndarray) -> Column:
    """Chances as percentages, of which none is rounded to a certainty."""
    texts = ("" if np.isnan(v) else ">99%" if 0.995 <= v < 1 else f"{v:.0%}" for v in values)
    return column(name, texts, values)


def columns(frame: pd.DataFrame, headings: Mapping[str, str] | None = None) -> list[Column]:
    made = []
    for label, cells in frame.items():
        name = (headings or {}).get(str(label), str(label).replace("_", " "))
        if cells.dtype.kind in "iuf":
            values = cells.to_numpy(float, na_value=np.nan)
            made.append(column(name, map(number, values), values))
        else:
            made.append(column(name, (printable(cell_text(cell)) for cell in cells)))
    return made
