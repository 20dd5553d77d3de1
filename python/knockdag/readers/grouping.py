"""Put each row in the group of its regime and batch, or leave it out for a stated reason."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from knockdag.readers.coding import Coded
from knockdag.readers.labels import LabelParser, fold, members_of, setting_name, text_of
from knockdag.readers.options import Reading
from knockdag.readers.sources import Source
from knockdag.screen import CONTROL, Group, Regime
from knockdag.screen.incidence import implies_control, incidence
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed

_GENES = "; if the table has a row for each gene, give a sample sheet for its columns as design="


class Grouping:
    """`groups`, and in `codes` the place there of each row of each table, or -1."""

    def __init__(
        self,
        sources: Sequence[Source],
        annotations: Sequence[Coded],
        variables: Sequence[Node],
        reading: Reading,
        library: Mapping[str, str],
    ) -> None:
        self._reading, self._parser = reading, LabelParser(variables, reading, library)
        self._name = sources[0].table.name if len(sources) == 1 else "the data"
        self.left_out: Counter[str] = Counter()  # The number of rows, for each reason.
        self.notes: list[str] = []
        self.control_labels: list[str] = []
        entries = dict.fromkeys(row[0] for table in annotations for row in table.values)
        # A column of genes, taken for the labels, has a different one in nearly every row.
        self._may_be_genes = len(entries) > max(0.9 * sum(len(t.codes) for t in annotations), 4)
        regimes = self._regimes(list(entries))
        batches = _batch_names(
            dict.fromkeys(row[2] for table in annotations for row in table.values)
        )
        found = [self._groups(table, regimes, batches) for table in annotations]
        by_table = reading.diagonal or all("targets" in source.given for source in sources)
        # Tables that hold one sample each are replicates.
        are_samples = all(source.table.head is None for source in sources) and all(
            len(table.codes) == 1 for table in annotations
        )
        if by_table and reading.setting is None and not are_samples:
            self._tell_conditions_apart(sources, found)
        self.groups, self.codes = _numbered(found, annotations)
        self._require_control(list(entries))
        if reading.unassigned is None and None in (regimes.get(e, CONTROL) for e in (None, "")):
            self._refuse_headings(annotations[0])

    @property
    def targeted(self) -> set[Node]:
        return set().union(*(group.regime for group in self.groups))

    def _regimes(self, entries: list[Any]) -> dict[Any, Regime | None]:
        is_lost = None in entries and "NA" not in entries and self._reading.unassigned is None
        if is_lost and "NA" in self._parser.terms.measured.exact:
            raise InputError(
                "some labels are missing, and pandas reads the label of the variable 'NA' as "
                "missing; read the table with keep_default_na=False, or pass unassigned=''"
            )
        try:
            regimes = dict(zip(entries, self._parser.parse(entries), strict=True))
        except InputError as error:
            raise InputError(f"{self._name}: {error}{_GENES * self._may_be_genes}") from None
        controls = (entry for entry, found in regimes.items() if found is not None and not found)
        self.control_labels = sorted({text for text in map(_label, controls) if text is not None})
        if self._parser.terms.pooled_guides:
            self.notes.append("The guides of each target are pooled.")
        return regimes

    def _refuse_headings(self, table: Coded) -> None:
        """A label may be written once for a block of rows, as merged cells are saved."""
        filled = np.array([_label(row[0]) != "" for row in table.values])[table.codes]
        if (
            filled[0]
            and 1 < filled.sum() <= len(filled) / 2
            and not (filled[1:] & filled[:-1]).any()
        ):
            raise InputError(
                f"{self._name}: each label is followed by rows that have none, and may be meant "
                "for them too; fill the labels down, or give unassigned='' to leave those rows out"
            )

    def _groups(
        self, table: Coded, regimes: dict[Any, Regime | None], batches: dict[Any, Hashable]
    ) -> list[Group | None]:
        groups: list[Group | None] = []
        sizes = np.bincount(table.codes, minlength=len(table.values)).tolist()
        for (entry, cells, batch), size in zip(table.values, sizes, strict=True):
            regime = regimes[entry]
            if regime is None:
                text = _label(entry)
                self.left_out[f"the label {text!r} is unassigned" if text else "no label"] += size
            elif batch and batches[batch] is None:
                self.left_out["no batch"] += size
                regime = None
            elif cells and (name := setting_name(*cells)):
                regime = _named(regime, name)
            groups.append(None if regime is None else Group(regime, batches[batch]))
        return groups

    def _tell_conditions_apart(
        self, sources: Sequence[Source], found: list[list[Group | None]]
    ) -> None:
        """Two conditions with one target may be opposite interventions, so they are not pooled."""
        tables = Counter(
            group for groups in found for group in set(groups) if group and group.regime
        )
        shared = {group.regime for group, count in tables.items() if count > 1}
        for source, groups in zip(sources, found, strict=True):
            name = setting_name(source.condition)
            groups[:] = [
                Group(_named(group.regime, name), group.batch)
                if group and group.regime in shared
                else group
                for group in groups
            ]
        if shared:
            self.notes.append("Tables with the same targets are kept as different interventions.")

    def _require_control(self, entries: list[Any]) -> None:
        if any(not group.regime for group in self.groups):
            return
        reading = self._reading
        lost = self.control_labels or reading.control is not None
        if not lost and implies_control([group.regime for group in self.groups]):
            self.notes.append("No row is a control, so effects are taken to add up.")
            return
        labels = sorted(set(filter(None, map(_label, entries))))
        if self.control_labels:
            cause = "every control row is left out for lack of a batch; fill in the batch"
        elif labels and self._may_be_genes:
            cause = f"nearly every row has its own label; name any controls with control={_GENES}"
        elif labels and reading.control is not None:
            cause = (
                f"no label is {listed(reading.control_labels)}; give control= one of "
                f"{listed(labels)}"
            )
        elif labels:
            cause = f"give control= the label of the rows without intervention, of {listed(labels)}"
        elif reading.diagonal:
            cause = "add a file of rows without intervention, and name it with control="
        elif reading.indicators is not None:
            cause = "add rows in which every indicator is 0"
        elif not self.groups:
            cause = "no row has a label; check targets="
        else:
            return
        if labels and self.left_out["no label"]:
            cause += ", or '' if the rows without a label are the controls"
        raise InputError(f"{self._name} has no control: {cause}")


def _numbered(
    found: list[list[Group | None]], tables: Sequence[Coded]
) -> tuple[list[Group], list[np.ndarray]]:
    """The groups in order, and each row's place among them, from the group of each coded value."""
    numbers: dict[Group | None, int] = {None: 0}
    codes = [[numbers.setdefault(group, len(numbers)) for group in groups] for groups in found]
    distinct = [group for group in numbers if group is not None]
    order = _order_of(distinct)
    place = np.append(-1, np.argsort(order))
    return [distinct[number] for number in order.tolist()], [
        place[np.array(own, np.intp)][table.codes] for own, table in zip(codes, tables, strict=True)
    ]


def _label(entry: Any) -> str | None:
    """An entry's text; None if it is a set or a mapping, even one that was saved as text."""
    return text if isinstance(text := members_of(entry, ()), str) else None


def _named(regime: Regime, name: str | None) -> Regime:
    return Regime({node: name if setting is None else setting for node, setting in regime.items()})


def _batch_names(batches: Collection[tuple[Any, ...]]) -> dict[Any, Hashable]:
    """One spelling for each batch, and None for one with an empty cell."""
    spellings = defaultdict(set)
    for cells in batches:
        tidy = tuple(text_of(cell) if isinstance(cell, str) else cell for cell in cells)
        spellings[tuple(map(fold, cells))].add(tidy[0] if len(tidy) == 1 else tidy)
    names = {
        key: min(found, key=str) if key and all(key) else None for key, found in spellings.items()
    }
    return {cells: names[tuple(map(fold, cells))] for cells in batches}


def _order_of(groups: list[Group]) -> np.ndarray:
    """The control first, and then an order that depends on neither rows nor columns."""
    design = incidence([group.regime for group in groups], _term_key)[1]
    sizes, batches = np.diff(design.indptr), np.array([str(group.batch) for group in groups])
    order = [np.zeros(0, np.intp)]
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        ranks = design[alike].indices.reshape(len(alike), size)
        order.append(alike[np.lexsort((batches[alike], *ranks.T[::-1]))])
    return np.concatenate(order)


def _term_key(term: tuple[Node, Any]) -> tuple[str, ...]:
    return _padded(term[0]), *map(str, term)


def _padded(node: Node) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), str(node))
