"""Excel workbooks, read as the text that a sheet would be saved as."""

from __future__ import annotations

import csv
import dataclasses
import io
import warnings
import zipfile
from pathlib import Path

from knockdag.readers.labels import Names, text_of
from knockdag.readers.options import Reading
from knockdag.readers.tables.delimited import DelimitedTable
from knockdag.support.checks import InputError, import_extra
from knockdag.support.labels import listed
from knockdag.support.resources import require_memory

_BYTES_PER_BYTE = 200  # A cell takes few bytes in the file, and is an object in memory.


def open_workbook(path: Path, reading: Reading) -> DelimitedTable:
    name, rows = _sheet(path, reading.sheet)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(rows)
    content = text.getvalue().encode()
    reading = dataclasses.replace(reading, encoding="utf-8")
    return DelimitedTable(lambda: io.BytesIO(content), f"{path}, sheet {name!r}", reading)


def _sheet(path: Path, wanted: str | None) -> tuple[str, list[list[str]]]:
    """The name and the cells of the sheet asked for, or else of the only one with a table."""
    openpyxl = import_extra("openpyxl", "excel", "reading Excel files")
    require_memory(_BYTES_PER_BYTE * path.stat().st_size, f"loading {path}", "save it as CSV")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles, which are not read.
        try:
            workbook = openpyxl.load_workbook(file, data_only=True)
        except (zipfile.BadZipFile, KeyError, SyntaxError):
            raise InputError(
                f"{path} is empty, truncated or not an .xlsx workbook; save it again"
            ) from None
        sheets = {sheet.title: sheet for sheet in workbook.worksheets}
        if wanted is not None:
            names = Names(sheets)
            if (title := names.find(text_of(wanted))) is None:
                raise InputError(f"{path} has no sheet {wanted!r}; {names.hint(text_of(wanted))}")
            titles = [title]
        else:
            titles = [
                title
                for title, sheet in sheets.items()
                if sheet.sheet_state == "visible"
                and sum(
                    len(set(row) - {None}) > 1
                    for row in sheet.iter_rows(max_row=min(sheet.max_row, 100), values_only=True)
                )
                > 1
            ] or list(sheets)[:1]
        if len(titles) != 1:
            raise InputError(
                f"{path} has tables in the sheets {listed(titles)}; choose with sheet="
            )
    sheet = sheets[titles[0]]
    rows = [list(map(text_of, row)) for row in sheet.iter_rows(values_only=True)]
    for merged in sheet.merged_cells.ranges:  # Its value is in its first row, and holds for all.
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return str(titles[0]), rows
