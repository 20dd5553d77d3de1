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


def open_workbook(path: Path, reading: Reading) -> DelimitedTable:
    name, rows = _sheet(path, reading.sheet)
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(row + [""] * (width - len(row)) for row in rows)
    content = text.getvalue().encode()
    reading = dataclasses.replace(reading, encoding="utf-8")
    return DelimitedTable(lambda: io.BytesIO(content), f"{path}, sheet {name!r}", reading)


def _sheet(path: Path, wanted: str | None) -> tuple[str, list[list[str]]]:
    """The name and the cells of the sheet asked for, or else of the only one with a table."""
    openpyxl = import_extra("openpyxl", "excel", "reading Excel files")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles, which are not read.
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError, SyntaxError):
            raise InputError(
                f"{path} is empty, truncated or not an .xlsx workbook; save it again"
            ) from None
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # Some programs record a size that cuts the table short.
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
                    for row in sheet.iter_rows(max_row=100, values_only=True)
                )
                > 1
            ] or list(sheets)[:1]
        if len(titles) != 1:
            raise InputError(
                f"{path} has tables in the sheets {listed(titles)}; choose with sheet="
            )
        rows = sheets[titles[0]].iter_rows(values_only=True)
        return str(titles[0]), [[text_of(cell) for cell in row] for row in rows]
