"""Tables with a row for each gene or for each value, as tables with a row for each sample."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from knockdag.readers.coding import Coded, coded, combined
from knockdag.readers.keys import Key, best_fit
from knockdag.readers.labels import fold, names_in, text_of
from knockdag.readers.options import Reading, as_list
from knockdag.readers.tables import Table
from knockdag.readers.tables.annotated import AnnotatedTable, Assay
from knockdag.readers.tables.table import INDEX, SAVED_INDEX
from knockdag.readers.variables import metadata
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed
from knockdag.support.resources import require_memory

_VARIABLE = re.compile(
    r"(variable|node|gene|feature|protein|marker|analyte)([_. ]?(name|symbol|id))?"
)
_VALUE = re.compile(r"(.*[_. ])?(values?|expr(ession)?|counts?|intensity|abundance|level|[ct]pm)")
_COUNTS = re.compile(r"(.*[_. ])?(counts?|umis?|reads)")
# The totals of a spreadsheet, and the reads that HTSeq and STAR could not assign.
_NO_GENE = r"(?i:total|sum)|__\w+|N_(unmapped|multimapping|noFeature|ambiguous)"
_MOST_NUMBERS_IN_LONG = 4


def by_samples(table: Table, keys: Sequence[Key], reading: Reading) -> Table:
    """The table turned over, if the samples that these keys name are its columns."""
    if table.head is None or not table.numeric:
        return table
    header = Key.of(None, table.numeric, False)
    count, key, places = best_fit([header._replace(name=k.name) for k in keys], keys)
    if key is None or places is None or count < 2:
        return table
    samples = [name for name, place in zip(table.numeric, places, strict=True) if place >= 0]
    rest = [name for name, place in zip(table.numeric, places, strict=True) if place < 0]
    names = table.key_columns()
    values, cells = table.whole(samples, list(dict.fromkeys([*names, *rest[:1]])))
    own = {name: Key.of(name, cells[name], name == table.index) for name in cells}
    # Columns may match by chance, if they are numbered or if samples are named after their targets.
    signs = [key.is_text, count == len(key.codes), len(values) != len(key.codes)]
    if sum(signs) < 2 or best_fit([own[name] for name in names], keys).npairs >= count:
        return table
    # Genes may be known by numbers, such as Entrez's, in the first column.
    usable = [name for name, key in own.items() if name in names or name == table.columns[0]]
    usable.sort(key=lambda name: (own[name].counts_rows, not own[name].is_text))
    var = pd.DataFrame({name: coded(cells[name]).entries() for name in usable}, range(len(values)))
    genes = map(text_of, var.pop(usable[0]) if usable else var.index)
    var.index = pd.Index([gene or f"row {number}" for number, gene in enumerate(genes, 1)])
    is_gene = ~var.index.str.fullmatch(_NO_GENE)
    labelled = key.values[places[places >= 0]]
    obs = pd.DataFrame({} if key.is_index else {key.name: labelled}, labelled)
    assay = Assay(values.T, obs, var, ~is_gene)
    turned = AnnotatedTable(assay, table.name, reading.nodes)
    if left := [name for name in rest if name not in usable]:
        turned.notes.append(f"The columns {listed(left)} have no labels, and are left out.")
    if not is_gene.all():
        turned.notes.append(
            f"The rows {listed(var.index[~is_gene])} are no genes, and are left out."
        )
    if absent := len(key.codes) - count:
        turned.notes.append(f"{table.name} has no column for {absent:,} of the labelled samples.")
    for name in samples:
        table.refuse_repeated(name)
    return turned


def widened(table: Table, reading: Reading, used: Sequence[Node]) -> Table:
    """The table with a column for each variable, if it has a row for each value."""
    excluded = [table.names.find(text_of(name)) for name in as_list(reading.exclude)]
    free = [name for name in table.others if name not in used and name not in excluded]
    if not free or len(table.numeric) > 4 * _MOST_NUMBERS_IN_LONG:
        return table
    if any(name in table.numeric for name in as_list(reading.variables) if isinstance(name, str)):
        return table
    skipped = {*used, *excluded, *metadata(table)}
    measured = [name for name in table.numeric if name not in skipped]
    if not 0 < len(measured) <= _MOST_NUMBERS_IN_LONG:
        return table
    value, *rivals = [name for name in measured if _VALUE.fullmatch(fold(name))] or measured
    described = [name for name in table.key_columns(table.numeric) if name not in [value, *rivals]]
    values, cells = table.whole([value], described)
    columns = {name: _tidy(cells[name], fold if name in used else text_of) for name in described}
    if (by := _variable_column(table, columns, free, used, len(measured) == 1)) is None:
        return table
    if rivals:
        raise InputError(
            f"{table.name} has a row for each {by!r}, and numbers in {listed([value, *rivals])}; "
            "name all but the column of values in exclude="
        )
    if not used and reading.targets is not None and not isinstance(reading.targets, str):
        raise InputError(f"{table.name} has a row for each {by!r}; give its labels as a column")
    variable = columns.pop(by)
    keys = [column for name, column in columns.items() if name in used]
    spare = [column for name, column in columns.items() if name not in [*used, *excluded]]
    rows, is_by_order = _samples(variable, keys, spare, f"{table.name}, column {by!r}")
    names = np.array(variable.values, dtype=object)[variable.codes]
    if (names == "").any():
        raise InputError(f"{table.name} has rows without a {by!r}; fill it in, or remove them")
    places, nodes = pd.factorize(names)
    first = np.unique(rows, return_index=True)[1]
    require_memory(8 * len(first) * len(nodes), f"reshaping {table.name}", "give it as .h5ad")
    gaps = len(first) * len(nodes) - len(rows)
    are_zeros = _omits_zeros(values[:, 0], value, gaps)
    matrix = np.full((len(first), len(nodes)), 0.0 if are_zeros else np.nan)
    matrix[rows, places] = values[:, 0]
    obs = {
        name: pd.Series(cells[name]).array[first]
        for name, column in columns.items()
        if name not in (INDEX, *SAVED_INDEX)
        and (name in excluded or (column.codes == column.codes[first][rows]).all())
    }
    var = pd.DataFrame(index=nodes)
    is_total = var.index.astype(str).str.fullmatch(_NO_GENE)
    assay = Assay(matrix, pd.DataFrame(obs, range(len(first))), var, is_total)
    wide = AnnotatedTable(assay, table.name, None)
    wide.calls, wide.notes = table.calls, [*table.notes, f"Each {by!r} is a variable."]
    if is_by_order:
        wide.notes.append("No column names the samples, so values are paired in their order.")
    if gaps:
        taken = "0, since no count is listed as 0" if are_zeros else "missing, not as 0"
        wide.notes.append(f"The {gaps:,} values that have no row are taken as {taken}.")
    return wide


def _omits_zeros(values: np.ndarray, name: Node, gaps: int) -> bool:
    """Whether these are counts in sparse form: whole numbers that reach down to 1, but not to 0.

    Scores from 1 to 5 with a few gaps look alike, so the name or the many gaps must bear it out.
    """
    values = values[~np.isnan(values)]
    if values.min(initial=np.inf) != 1 or (values != np.floor(values)).any():
        return False
    return bool(_COUNTS.fullmatch(fold(name)) or gaps >= np.count_nonzero(values == 1))


def _tidy(column: Any, spelling: Callable[[Any], str]) -> Coded:
    """A column in which texts with one spelling are one value."""
    codes, values = coded(column)
    texts = (spelling(cell) if isinstance(cell, str | None) else cell for cell in values)
    places, distinct = pd.factorize(pd.Series(texts, dtype=object))
    return Coded(places[codes], list(distinct))


def _variable_column(
    table: Table, columns: dict[Node, Coded], free: list[Node], used: Sequence[Node], is_alone: bool
) -> Node | None:
    """The column whose cells the labels name, or else the one that is called `gene` or the like."""
    labels = [columns[name] for name in used if name in columns]
    named = names_in(value for column in labels for value in column.values)
    if not named.isdisjoint(map(fold, table.columns)):
        return None

    def rank(name: Node) -> tuple[bool, int]:
        hits = len(named.intersection(map(fold, columns[name].values)))
        return is_alone and bool(_VARIABLE.fullmatch(fold(name))), hits

    # A column that the labels decide, such as the gene of each guide, is no list of variables.
    groups = _count(labels) if labels else 1
    varied = [
        name for name in free if name in columns and _count([*labels, columns[name]]) > groups
    ]
    if labels:  # Without them, the table may be a single sample's.
        varied = [name for name in varied if _count([columns[name]]) < len(labels[0].codes)]
    return max(varied, key=rank) if any(any(rank(name)) for name in varied) else None


def _samples(
    variable: Coded, keys: list[Coded], spare: list[Coded], place: str
) -> tuple[np.ndarray, bool]:
    """Each row's sample, and whether it could be told only from the order of the rows."""
    nrows = len(variable.codes)
    keys = [*keys, Coded(np.zeros(nrows, np.intp), [None])]
    for column in sorted(spare, key=lambda column: -_count([column])):
        is_fraction = any(isinstance(cell, float) and cell % 1 > 0 for cell in column.values)
        # Row numbers and the variables' other names would split every sample.
        is_own = _count([variable, column]) in (_count([variable]), _count([column]))
        if not is_fraction and not is_own and _count([variable, *keys]) < nrows:
            keys.append(column)
    groups, pairs = combined(keys).codes, combined([variable, *keys]).codes
    if pairs.max() + 1 == nrows:
        return groups, False
    sizes = pd.Series(np.bincount(pairs)[pairs]).groupby(groups)
    if (sizes.min() != sizes.max()).any():
        raise InputError(
            f"{place}: its variables have different numbers of rows, and no column says which "
            "values are of one sample; add a column that names the samples"
        )
    turns: Any = pd.Series(pairs).groupby(pairs).cumcount().to_numpy()
    return np.unique(groups * nrows + turns, return_inverse=True)[1], True


def _count(columns: Sequence[Coded]) -> int:
    """The number of distinct rows."""
    codes = np.zeros(len(columns[0].codes), dtype=np.intp)
    for column in columns:
        codes = pd.factorize(codes * len(column.values) + column.codes)[0]
    return int(codes.max()) + 1
