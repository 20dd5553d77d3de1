"""CSV and TSV files, plain or compressed."""

from __future__ import annotations

import codecs
import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from knockdag.readers.labels import text_of
from knockdag.readers.options import Reading
from knockdag.readers.tables.arrow import Batch, gather, matrix_of
from knockdag.readers.tables.layout import find_layout, holds_numbers, is_comment
from knockdag.readers.tables.numbers import MISSING, decimal_mark, parse_number
from knockdag.readers.tables.table import Contents, Table
from knockdag.support.checks import InputError
from knockdag.support.labels import Node

_LEAST_BLOCK, _BLOCK_PER_COLUMN, _MOST_BLOCK = 1 << 20, 1 << 12, 1 << 24


class DelimitedTable(Table):
    """A table in text, which `opener` gives as a stream of bytes each time that it is called."""

    def __init__(self, opener: Callable[[], Any], name: str, reading: Reading) -> None:
        self._opener, self.name, self._progress = opener, name, reading.progress
        try:
            self._encoding = codecs.lookup(reading.encoding).name
        except LookupError:
            raise InputError(f"unknown encoding {reading.encoding!r}; try cp1252") from None
        with self._stream() as stream:
            encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
            self._layout = layout = find_layout(
                io.TextIOWrapper(stream, encoding, newline=""), name
            )
        cells = dict.fromkeys(layout.header, ()) | dict(zip(layout.header, zip(*layout.rows)))  # noqa: B905
        numeric = {name: column for name, column in cells.items() if holds_numbers(column)}
        self._decimal = reading.decimal or decimal_mark(
            (cell for column in numeric.values() for cell in column), layout.delimiter, name
        )
        head = np.array([self._leniently(column) for column in numeric.values()], dtype=float)
        head = head.reshape(len(numeric), len(layout.rows)).T
        super().__init__(name, numeric, [name for name in cells if name not in numeric], head)

    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        try:
            return gather(
                self._batches(variables, annotations, True), annotations, self.name, self._progress
            )
        except pa.ArrowInvalid:
            pass  # Some cell is not a plain number: read the cells as text, and look closer.
        try:
            return gather(
                self._batches(variables, annotations, False), annotations, self.name, self._progress
            )
        except pa.ArrowInvalid as error:
            remedy = "give its encoding=" if "UTF8" in str(error) else "check its quotation marks"
            raise InputError(f"cannot read {self.name}: {str(error)[:200]}; {remedy}") from None

    @contextlib.contextmanager
    def _stream(self) -> Iterator[Any]:
        with self._opener() as stream:
            try:
                yield stream
            except UnicodeError:
                raise InputError(
                    f"{self.name} is not {self._encoding} text; save it as CSV UTF-8, or give "
                    "its encoding=, such as cp1252 or utf-16"
                ) from None
            except OSError as error:
                if error.errno is not None:
                    raise
                raise InputError(
                    f"{self.name} is truncated or damaged ({error}); copy it again"
                ) from None

    def _batches(
        self, variables: Sequence[Node], annotations: Sequence[Node], plain: bool
    ) -> Iterator[Batch]:
        layout = self._layout
        skipped: list[int] = []
        ragged: list[Any] = []

        def on_ragged(row: Any) -> str:
            if row.text.strip(f" \t\x1a{layout.delimiter}") and not row.text.startswith("#"):
                ragged.append(row)
                return "error"
            skipped.append(row.number)
            return "skip"

        types = dict.fromkeys(variables, pa.float64() if plain else pa.string())
        types |= dict.fromkeys(annotations, pa.string())
        block = min(max(_BLOCK_PER_COLUMN * len(layout.header), _LEAST_BLOCK), _MOST_BLOCK)
        reading = pyarrow.csv.ReadOptions(
            column_names=layout.header,
            skip_rows=layout.header_line,
            encoding=self._encoding,
            block_size=block,
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=on_ragged,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=sorted(MISSING),
            decimal_point=self._decimal,
        )
        done = 0

        def line_of(row: int) -> int:
            line = layout.header_line + done + row + 1
            for number in skipped:
                line += number <= line
            return line

        with self._stream() as stream:
            try:
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                    numbers = batch.select(variables)
                    if plain and set(variables).isdisjoint(annotations):
                        values = matrix_of(numbers)
                    else:
                        batch = self._without_repeats(batch)
                        values = self._parsed(batch.select(variables), line_of)
                    yield _without_blanks(values, [batch[name] for name in annotations])
                    done += batch.num_rows
            except pa.ArrowInvalid:
                if not ragged:
                    raise
                row = ragged[0]
                raise InputError(
                    f"{self.name}, line {row.number}: the row has {row.actual_columns:,} cells, "
                    f"and the header has {row.expected_columns:,}; correct or remove the row, or "
                    "copy the file again if it is truncated"
                ) from None

    def _without_repeats(self, batch: Any) -> Any:
        """Blank the comments, and the headers that are left where two files were joined."""
        import pyarrow.compute as pc

        first = batch.column(0).cast(pa.string())
        name = batch.schema.names[0]
        suspects = pc.or_(pc.match_substring(first, name), pc.starts_with(first, "#"))
        blank = np.zeros(batch.num_rows, dtype=bool)
        for position in np.flatnonzero(suspects.fill_null(False)):
            row = [text_of(cell) for cell in batch.slice(position, 1).to_pylist()[0].values()]
            blank[position] = row == batch.schema.names or is_comment(row)
        if not blank.any():
            return batch
        columns = [pc.if_else(blank, None, column) for column in batch.columns]
        return pa.record_batch(columns, schema=batch.schema)

    def _parsed(self, batch: Any, line_of: Callable[[int], int]) -> np.ndarray:
        values = np.empty(batch.shape, order="F")
        for position, name in enumerate(batch.schema.names):
            column = batch.column(position).cast(pa.string()).fill_null("").dictionary_encode()
            cells, codes = column.dictionary.to_pylist(), column.indices.to_numpy()
            numbers = self._leniently(cells)
            if None in numbers:
                wrong = numbers.index(None)
                other = parse_number(cells[wrong], "," if self._decimal == "." else ".")
                remedy = (
                    "correct it, empty the cell, or leave the column out with exclude="
                    if other is None
                    else "use one decimal mark throughout, and give it with decimal="
                )
                raise InputError(
                    f"{self.name}, line {line_of(int(np.argmax(codes == wrong)))}, column "
                    f"{name!r}: {cells[wrong][:40]!r} is not a number; {remedy}"
                )
            values[:, position] = np.array(numbers, dtype=float)[codes]
        return values

    def _leniently(self, cells: Sequence[str]) -> list[float | None]:
        if self._decimal == "." and "_" not in "".join(cells):
            with contextlib.suppress(ValueError):
                return list(map(float, cells))
        return [parse_number(cell, self._decimal) for cell in cells]


def _without_blanks(values: np.ndarray, annotations: list[Any]) -> Batch:
    suspects = np.flatnonzero(np.isnan(values[:, :1]).all(axis=1))
    blank = suspects[np.isnan(values[suspects]).all(axis=1)]
    for column in annotations:
        blank = blank[[not text_of(cell) for cell in column.take(blank).to_pylist()]]
    if not blank.size:
        return values, annotations
    kept = np.delete(np.arange(len(values)), blank)
    return values[kept], [column.take(kept) for column in annotations]
