"""Tables as Parquet, and as CSV or TSV in which a spreadsheet finds no formula."""

from __future__ import annotations

import csv
import functools
import io
import re
import sys
from collections.abc import Iterable, Set
from numbers import Real
from typing import TYPE_CHECKING, Any

from knockdag.outputs.files import PathLike, check_destination, write_whole
from knockdag.support.wording import joined

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def write_table(
    frame: pd.DataFrame, path: PathLike | None = None, *, inputs: Iterable[PathLike] = ()
) -> None:
    """Write a table to `path`, or without one to standard output.

    The file is UTF-8 CSV, or tab-separated if its name ends in `.tsv`. A set of nodes becomes
    `A+B`, and an unknown number an empty cell. Text that a spreadsheet would run as a formula gets
    a leading apostrophe. A name that ends in `.parquet` gives Parquet, where text stays as it is.
    `inputs` are files that must not be overwritten.
    """
    if path is None:
        sys.stdout.write(_delimited(frame, ","))
        return
    path = check_destination(path, inputs=inputs, suffixes=TABLE_SUFFIXES)
    if (suffix := path.suffix.lower()) == ".parquet":
        write_whole(path, plain(frame).to_parquet(index=False))
    else:
        write_whole(path, _delimited(frame, "\t" if suffix == ".tsv" else ",").encode())


def plain(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with only numbers and text in its columns, as typed formats need."""
    text = functools.lru_cache(maxsize=None, typed=True)(cell_text)
    frame = frame.infer_objects()
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = column.astype(object).map(text).astype(object)
    return frame


def cell_text(value: Any) -> str:
    """A label or a set of labels, as a person would write it."""
    if isinstance(value, Set):
        return joined(value)
    return "" if value is None or value != value else str(value)


def _delimited(frame: pd.DataFrame, delimiter: str) -> str:
    inert = functools.lru_cache(maxsize=None, typed=True)(_inert)  # Labels repeat many times.
    columns = [
        map(inert, column)
        if column.dtype.kind == "O"
        else column.astype(object).where(column.notna(), "")
        for _, column in frame.items()
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(inert, frame.columns))
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue()


def _inert(value: object) -> str:
    text = cell_text(value)
    if _FORMULA.match(text) and not isinstance(value, Real) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return text.replace("\r\n", "\n").replace("\r", "\n")  # csv does not quote a bare return.
