"""Find each row's targets, setting, batch, guide and covariates, however they were given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from knockdag.readers import masks
from knockdag.readers.coding import Coded, coded, combined, constant
from knockdag.readers.labels import members_of, text_of
from knockdag.readers.options import Reading, as_list, has_index
from knockdag.readers.samples import covariate_of, covariates_given, factor_of, guide_columns
from knockdag.readers.sources import Source
from knockdag.readers.tables import Contents, Table
from knockdag.readers.tables.cluster import is_dask
from knockdag.screen import Covariate, Factor
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed

ROW_OPTIONS = ("targets", "setting", "batch", "guide")  # Those with an entry for each row.


class Annotations:
    """Where one table's annotations come from; `columns` are those of the table itself.

    `wanted` is all that must be loaded with the values.
    """

    def __init__(self, source: Source, reading: Reading) -> None:
        self._source, self._reading, table = source, reading, source.table
        self._named: dict[str, list[Node]] = {}
        self._indicators: dict[Node, Node] = {}
        needs_targets = "targets" not in source.given and not reading.diagonal
        if needs_targets and reading.indicators is not None:
            self._indicators = masks.indicator_columns(table, reading.indicators)
        elif needs_targets:
            masks.refuse_repeated_indicators(table)
            if reading.targets is None and table.calls is None:
                known = f", such as {listed(table.others, 4)}" if table.others else ""
                raise InputError(
                    f"nothing says what was targeted in each row of {table.name}; give targets= "
                    f"the column of labels{known}, or use indicators=; if the labels are in a "
                    "sample sheet, as for a table with a row for each gene, give it as design="
                )
            self._named = {"targets": [table.calls]} if reading.targets is None else {}
        given = {
            option: getattr(reading, option) for option in ROW_OPTIONS if option not in source.given
        }
        if reading.diagonal and table.names.find(text_of(given.get("targets"))) is None:
            given.pop("targets", None)
        for option, value in given.items():
            if value is not False and _names_columns(value, table, option):
                self._named[option] = [
                    table.column(name, f"the {option}") for name in as_list(value)
                ]
        named = [name for names in self._named.values() for name in names]
        self._covariates, self._covariate_values = covariates_given(table, reading)
        self.columns = list(dict.fromkeys([*named, *self._indicators, *self._covariates]))
        # The tables of summaries are told apart by `columns`, in which a guess has no place.
        self.guessed = guide_columns(table, self.columns) if reading.guide is None else []
        self.library = table.library if self._named.get("targets") == [table.calls] else {}
        self._keys = _key_columns(table, [*given.values(), *self._covariate_values.values()])
        self.wanted = list(dict.fromkeys([*self.columns, *self.guessed, *self._keys]))

    def read(self, contents: Contents, nodes: Sequence[Node]) -> Coded:
        """A (targets, setting, batch) tuple for each row; the last two are tuples of cells."""
        extras = [self._cells(option, contents) for option in ("setting", "batch")]
        return combined([self._targets(contents, nodes), *extras])

    def guides(self, contents: Contents, labels: Coded) -> Factor:
        """Each row's guide: from their own column, or else the label in `read`'s result."""
        if self._reading.guide is False:
            return Factor.empty(contents.nrows)
        if self._reading.guide is not None:
            return factor_of(self._cells("guide", contents))
        if self.guessed:
            return factor_of(coded(contents.annotations[self.guessed[0]]))
        return factor_of(Coded(labels.codes, [_guide_in(row[0]) for row in labels.values]))

    def covariates(self, contents: Contents) -> dict[Node, Covariate]:
        columns = {name: contents.annotations[name] for name in self._covariates}
        for name, value in self._covariate_values.items():
            columns[name] = self._aligned(value := _computed(value), value, contents, "covariates")
        found = {name: covariate_of(cells, name, self._reading) for name, cells in columns.items()}
        for cells in found.values():
            codes = cells.codes if isinstance(cells, Factor) else cells
            self._per_row("covariates", Coded(codes, []), contents.nrows)
        return found

    def _cells(self, option: str, contents: Contents) -> Coded:
        if option in self._source.given:
            return constant(tuple(self._source.given[option]), contents.nrows)
        if option in self._named:
            return combined([coded(contents.annotations[name]) for name in self._named[option]])
        if (value := getattr(self._reading, option)) is None or value is False:
            return constant((), contents.nrows)
        cells = self._aligned(coded(value := _computed(value)), value, contents, option)
        return combined([self._per_row(option, cells, contents.nrows)])

    def _targets(self, contents: Contents, nodes: Sequence[Node]) -> Coded:
        table, targets = self._source.table, self._reading.targets
        if "targets" in self._source.given:
            return constant(self._source.given["targets"], contents.nrows)
        if "targets" in self._named:
            return coded(contents.annotations[self._named["targets"][0]])
        if self._indicators:
            return masks.read_indicators(contents.annotations, self._indicators, table)
        if self._reading.diagonal:
            variables = [column for column in table.numeric if column not in table.set_aside]
            variables = variables if len(variables) == contents.nrows else list(nodes)
            if len(variables) != contents.nrows:
                raise InputError(
                    f"{table.name} has {contents.nrows:,} rows for {len(nodes):,} variables; "
                    "diagonal= needs one row for each, unless control= names the file"
                )
            return Coded(np.arange(contents.nrows), [frozenset([node]) for node in variables])
        targets = _computed(targets)
        is_mask = masks.is_mask(targets, nodes)
        found = masks.read_mask(targets, table, nodes) if is_mask else coded(targets)
        found = self._aligned(found, targets, contents, "targets")
        return self._per_row("targets", found, contents.nrows)

    def _aligned(self, column: Any, given: Any, contents: Contents, option: str) -> Any:
        """A column in the order of the table's rows, if it was `given` with an index to them."""
        if not self._keys or not has_index(given):
            return column
        from knockdag.readers.keys import rows_by_index, taken

        rows = rows_by_index(given.index, f"{option}=", self._source.table, contents, self._keys)
        return column if rows is None else taken(column, rows)

    def _per_row(self, option: str, column: Coded, nrows: int) -> Coded:
        if len(column.codes) != nrows:
            raise InputError(
                f"{option}= has {len(column.codes):,} entries for the {nrows:,} rows of "
                f"{self._source.table.name}; give one for each row, or the name of a column"
            )
        return column


def _key_columns(table: Table, options: list[Any]) -> list[Node]:
    """The columns by which the table's rows may be found in the index of any of the options."""
    if not (indexed := list(filter(has_index, options))):
        return []
    names = table.key_columns([value.index.name for value in indexed])
    if all(value.index.dtype.kind in "iu" and value.index.name is None for value in indexed):
        return [name for name in names if name == table.index]
    return [name for name in names if name != table.calls]


def _computed(value: Any) -> Any:
    if not is_dask(value):
        return value
    first, second = value.compute(), value.compute()
    if has_index(first) and not first.equals(second):
        raise InputError(
            "a Dask column has its rows in another order each time, as after a merge; give the "
            "data frame that holds both it and the values, and the column's name"
        )
    return first


def _guide_in(entry: Any) -> str | None:
    if isinstance(entry, frozenset) and len(entry) != 1:
        return None
    names = [entry] if isinstance(members := members_of(entry, ()), str) else list(members)
    return names[0] if len(names) == 1 and isinstance(names[0], str) else None


def _names_columns(value: Any, table: Table, option: str) -> bool:
    if value is None:
        return False
    if isinstance(value, Mapping | set | frozenset):
        raise InputError(
            f"{option}= is a {type(value).__name__}; give a list with each row's {option}"
        )
    if isinstance(value, str) or not (isinstance(value, Iterable) or hasattr(value, "shape")):
        return True
    several = option != "targets" and isinstance(value, list | tuple) and len(value) <= 8
    if not several or not all(isinstance(name, str) for name in value):
        return False
    return len(value) == 1 or any(table.names.find(name) is not None for name in value)
