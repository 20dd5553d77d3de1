"""CSV and TSV files, plain or compressed."""

from __future__ import annotations

import collections
import csv
import functools
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from knockdag.readers.labels import fold, text_of
from knockdag.readers.options import Reading
from knockdag.readers.tables.arrow import Batch, gather, matrix_of
from knockdag.readers.tables.layout import find_layout, is_comment
from knockdag.readers.tables.table import Contents, Table
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.support.numbers import MISSING, decimal_mark, holds_numbers, parse_numbers
from knockdag.support.resources import thread_count
from knockdag.support.text import Text

# Characters in a block: a wide table needs more, since each column of a block has a fixed cost.
_LEAST_BLOCK, _BLOCK_PER_COLUMN, _MOST_BLOCK = 1 << 21, 1 << 12, 1 << 25
_MOST_THREADS = 4
_MOST_LINES_IN_CELL = 1000


class DelimitedTable(Table):
    """A table in text, which `opener` gives as a stream of bytes each time that it is called."""

    def __init__(self, opener: Callable[[], Any], name: str, reading: Reading) -> None:
        self._text, self._reading = Text(opener, name, reading.encoding), reading
        with self._text.opened() as text:
            expected = fold(reading.targets) if isinstance(reading.targets, str) else None
            self._layout = layout = find_layout(text, name, expected)
        columns = zip(*layout.rows, strict=True) if layout.rows else [()] * len(layout.header)
        cells = dict(zip(layout.header, columns, strict=True))
        numeric = {name: column for name, column in cells.items() if holds_numbers(column)}
        self._decimal = reading.decimal or decimal_mark(
            itertools.chain.from_iterable(numeric.values()), layout.delimiter, name
        )
        head = np.array([parse_numbers(found, self._decimal) for found in numeric.values()], float)
        head = head.reshape(len(numeric), len(layout.rows)).T
        is_count = ((head >= 0) & (head < 1 << 16) & (head == np.floor(head))).all(axis=0)
        self._counts = {name for name, flag in zip(numeric, is_count, strict=True) if flag}
        super().__init__(name, cells, cells.keys() - numeric.keys(), head=head)
        self.repeated = layout.repeated

    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        batches = self._batches(variables, annotations)
        return gather(batches, annotations, self, self._reading.progress, self._decimal)

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Whole rows of text, with the number of their first line."""
        size = min(max(_BLOCK_PER_COLUMN * len(self._layout.header), _LEAST_BLOCK), _MOST_BLOCK)
        with self._text.opened() as text:
            line = 1 + len(list(itertools.islice(text, self._layout.header_line)))
            while block := text.read(size) + text.readline():
                if '"' in block and block.count('"') % 2:  # It may end inside a quoted cell.
                    for more in itertools.islice(text, _MOST_LINES_IN_CELL):
                        block += more
                        if more.count('"') % 2:
                            break
                yield line, block
                line += block.count("\n")

    def _batches(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Iterator[Batch]:
        parse = functools.partial(self._parse, variables, annotations)
        threads = min(thread_count(self._reading.threads), _MOST_THREADS)
        pending: collections.deque[Future[Batch]] = collections.deque()
        with ThreadPoolExecutor(threads) as pool:
            for line, block in self._blocks():
                pending.append(pool.submit(parse, line, block))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _parse(
        self, variables: Sequence[Node], annotations: Sequence[Node], line: int, block: str
    ) -> Batch:
        kinds = [pa.uint16()] * self._counts.issuperset(variables) + [pa.float64()]
        # Arrow takes a quote after a space for part of the cell.
        is_padded = '"' in block and f'{self._layout.delimiter} "' in block
        is_plain = variables and set(variables).isdisjoint(annotations) and not is_padded
        for kind in kinds if is_plain else ():
            try:
                values, columns = self._parse_clean(variables, kind, annotations, block)
            except pa.ArrowInvalid:
                continue
            # Fewer rows than lines may mean that a stray quote has swallowed some.
            if '"' not in block or len(values) > block.rstrip("\n").count("\n"):
                return _without_blanks(values, columns)
        return _without_blanks(*self._parse_untidy(variables, annotations, line, block))

    def _parse_clean(
        self, variables: Sequence[Node], kind: Any, annotations: Sequence[Node], block: str
    ) -> Batch:
        # Arrow's threads abort the process if they outlive Python and still hold an object of its.
        buffer = pa.allocate_buffer(len(content := block.encode()))
        pa.FixedSizeBufferWriter(buffer).write(content)
        types = dict.fromkeys(variables, kind) | dict.fromkeys(annotations, pa.string())
        table = pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(
                column_names=self._layout.header, block_size=buffer.size + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=self._layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=sorted(MISSING),
                decimal_point=self._decimal,
            ),
        )
        numbers = table.select(range(len(variables))).combine_chunks().to_batches()
        values = matrix_of(numbers[0]) if numbers else np.empty((0, len(variables)))
        return values, [table[name].combine_chunks() for name in annotations]

    def _parse_untidy(
        self, variables: Sequence[Node], annotations: Sequence[Node], line: int, block: str
    ) -> Batch:
        """The slow way, which reads numbers as people write them and says where one is wrong."""
        rows = dict(self._rows(line, block))
        header = self._layout.header
        columns = zip(*rows.values(), strict=True) if rows else [()] * len(header)
        cells: dict[Node, Sequence[str]] = dict(zip(header, columns, strict=True))
        values = np.empty((len(rows), len(variables)))
        for position, name in enumerate(variables):
            numbers = parse_numbers(cells[name], self._decimal)
            if None in numbers:
                cell = cells[name][wrong := numbers.index(None)]
                remedy = "correct it, empty the cell, or leave the column out with exclude="
                if parse_numbers([cell], "," if self._decimal == "." else ".") != [None]:
                    remedy = "use one decimal mark throughout, and give it with decimal="
                raise InputError(
                    f"{self.name}, line {list(rows)[wrong]}, column {name!r}: {cell[:40]!r} is "
                    f"not a number; {remedy}"
                )
            values[:, position] = numbers
        return values, [pa.array(cells[name], pa.string()) for name in annotations]

    def _rows(self, first_line: int, block: str) -> Iterator[tuple[int, list[str]]]:
        header = self._layout.header
        lines = io.StringIO(block).readlines()
        reader = csv.reader(lines, delimiter=self._layout.delimiter, skipinitialspace=True)
        line = first_line
        try:
            for row in reader:
                if len(spanned := lines[line - first_line : reader.line_num]) > 1:
                    next(csv.reader(spanned, reader.dialect, strict=True))
                if "".join(row).strip(" \t\x1a") and not is_comment(row):
                    if len(row) < len(header) or any(map(str.strip, row[len(header) :])):
                        raise InputError(
                            f"{self.name}, line {line}: the header has {len(header):,} cells, and "
                            f"this row {len(row):,}; correct or remove the row, or copy the file "
                            "again if it is truncated"
                        )
                    if not self._repeats_header(row):
                        yield line, row[: len(header)]
                line = first_line + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line}: {error}; close or remove its quote"
            ) from None

    def _repeats_header(self, row: list[str]) -> bool:
        """A header is left behind where two files were joined."""
        pairs = zip(row, self._layout.written, strict=False)
        return all(text_of(cell) == text_of(name) or not name for cell, name in pairs)


def _without_blanks(values: np.ndarray, annotations: list[Any]) -> Batch:
    possible = np.flatnonzero(np.isnan(values[:, :1]).all(axis=1))
    blank = possible[np.isnan(values[possible]).all(axis=1)]
    for column in annotations if blank.size else ():
        blank = blank[[not text_of(cell) for cell in column.take(blank).to_pylist()]]
    if not blank.size:
        return values, annotations
    kept = np.delete(np.arange(len(values)), blank)
    return values[kept], [column.take(kept) for column in annotations]
