"""Refuse a file that could not be written, before any work is spent on it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import click

_DRAWN = ("plot", "report")


def check_outputs(
    outputs: Iterable[Path | None],
    suffixes: Collection[str],
    inputs: Iterable[Path],
    options: dict[str, Any],
) -> None:
    """Check `outputs`, --plot and --report. The files of all other `options` are inputs too."""
    from knockdag.outputs import check_destination
    from knockdag.outputs.formats import PICTURE_SUFFIXES
    from knockdag.outputs.report import REPORT_SUFFIXES

    given = (value for name, value in options.items() if name not in _DRAWN)
    inputs = [*inputs, *(value for value in given if isinstance(value, Path))]
    wanted = [(path, suffixes) for path in outputs]
    wanted += zip(map(options.get, _DRAWN), (PICTURE_SUFFIXES, REPORT_SUFFIXES), strict=True)
    paths = [check_destination(path, inputs=inputs, suffixes=ends) for path, ends in wanted if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError("two outputs have the same name; give each its own")
