"""Load the tables of a screen and group their rows."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from knockdag.readers.annotations import Annotations
from knockdag.readers.categories import (
    MOST_LEVELS,
    WithCodes,
    declared_order,
    is_plausible,
    levels_and_codes,
)
from knockdag.readers.coding import Coded, coded
from knockdag.readers.grouping import Grouping
from knockdag.readers.labels import fold, names_in, text_of, words
from knockdag.readers.lists import read_library
from knockdag.readers.options import Reading
from knockdag.readers.record import RecordedScreen
from knockdag.readers.samples import factor_of, possible_batches
from knockdag.readers.sources import Source
from knockdag.readers.streams import Stream, StreamedRows, kept
from knockdag.readers.summaries import SummaryTable, pooled
from knockdag.readers.tables import Contents, Table
from knockdag.readers.tables.table import positions_of
from knockdag.readers.variables import Choice, choose_variables
from knockdag.screen import Samples
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed


class Study:
    """The tables of a screen, loaded and with their rows grouped."""

    def __init__(
        self, sources: Sequence[Source], reading: Reading, targeted: Collection[Node] = ()
    ) -> None:
        self._reading, tables = reading, [source.table for source in sources]
        annotations = [Annotations(source, reading) for source in sources]
        choices = [
            choose_variables(table, reading, found.columns, targeted)
            for table, found in zip(tables, annotations, strict=True)
        ]
        self.choice = choice = _common_choice(sources, choices)
        self.has_rows = _have_rows(tables, reading)
        apart, text = set(annotations[0].columns), set(tables[0].text)
        self._batches = []
        if self.has_rows and reading.batch is None:
            self._batches = possible_batches(tables, {*apart, *choice.measured, *choice.nodes})
        self.kept_columns = [*self._batches, *annotations[0].guessed]  # No nodes, yet not left out.
        self._cells: dict[Node, list[Coded]] = {node: [] for node in choice.nodes if node in text}
        self._orders: dict[Node, list[str]] = {node: [] for node in self._cells}
        # A row's depth shows in all that was measured, not only in the nodes.
        whole = self.has_rows and _may_need_depth(tables, reading)
        self._loaded = choice.measured if whole else [n for n in choice.nodes if n not in text]
        loaded = [self._load(*pair) for pair in zip(sources, annotations, strict=True)]
        self._contents, labels, described = map(list, zip(*loaded, strict=True))
        self._categories = self._code(self._cells)

        library = {guide: to for found in annotations for guide, to in found.library.items()}
        library = library if reading.library is None else read_library(reading.library)
        variables = _nameable(tables[0], labels, reading, {*self._cells, *targeted}, apart)
        self.grouping = Grouping(sources, labels, variables, reading, library)
        self.notes = list(dict.fromkeys(note for table in tables for note in table.notes))
        if self.has_rows:
            pairs = zip(self.grouping.codes, described, strict=True)
            self._samples = Samples.joined([Samples(codes, *rest) for codes, rest in pairs])

    def _load(self, source: Source, found: Annotations) -> tuple[Contents, Coded, tuple[Any, ...]]:
        """In one pass, a table's values, its labels, and the rest of its `Samples`."""
        own = _own_names(source, list(self._cells))
        columns = list(dict.fromkeys([*found.wanted, *self._batches, *own]))
        contents = source.table.load(_own_names(source, self._loaded), columns)
        blocks, nrows, cells = contents
        if not nrows:
            raise InputError(f"{source.table.name} has no rows; give a row for each sample")
        labels = found.read(contents, self.choice.nodes if own else self.choice.measured)
        if not self.has_rows:
            return Contents(blocks, nrows, {}), labels, ()
        for node, name in zip(self._cells, own, strict=True):
            self._cells[node].append(coded(cells[name]))
            self._orders[node] += declared_order(cells[name])
        batches = {name: factor_of(coded(cells[name])) for name in self._batches}
        described = found.guides(contents, labels), found.covariates(contents), batches
        return Contents(kept(blocks, nrows * len(self._loaded)), nrows, {}), labels, described

    def _code(self, cells: dict[Node, list[Coded]]) -> dict[Node, tuple[Hashable, ...]]:
        """Put the categorical nodes beside the numbers, and return their levels."""
        choice, levels, codes = self.choice, {}, {}
        nrows = sum(contents.nrows for contents in self._contents)
        for node, parts in cells.items():
            found, places = levels_and_codes(parts, self._orders[node])
            if node in choice.optional and not is_plausible(found, nrows):
                choice.nodes.remove(node)
                choice.text.append(node)
            elif len(found) > MOST_LEVELS:
                raise InputError(
                    f"the column {node!r} has {len(found):,} different texts, and a categorical "
                    f"variable at most {MOST_LEVELS}; merge its levels, or name it in exclude="
                )
            else:
                levels[node], codes[node] = found, places
        if not choice.nodes:
            raise InputError(f"the columns {listed(cells)} hold no measurements; check the data")
        for place, contents in enumerate(self._contents if codes else ()):
            matrix = np.column_stack([parts[place] for parts in codes.values()])
            blocks = kept(WithCodes(contents.blocks, matrix), contents.nrows * len(choice.nodes))
            self._contents[place] = contents._replace(blocks=blocks)
        self._loaded = [*self._loaded, *codes]
        return levels

    def screen(self, nodes: list[Node]) -> RecordedScreen:
        groups, places, reading = self.grouping.groups, self.grouping.codes, self._reading
        columns = positions_of(nodes, self._loaded)
        if not self.has_rows:
            tables = np.concatenate([np.asarray(found.blocks) for found in self._contents], axis=1)
            moments = pooled(tables[:, :, columns], np.concatenate(places), len(groups))
            return RecordedScreen(nodes, groups, moments)
        streams = [
            Stream(found.blocks, codes, columns)
            for found, codes in zip(self._contents, places, strict=True)
        ]
        return RecordedScreen(
            nodes,
            groups,
            rows=StreamedRows(streams, len(self._loaded), reading.progress),
            samples=self._samples,
            transform=reading.transform,
            categories={node: self._categories[node] for node in nodes if node in self._categories},
            threads=reading.threads,
        )


def _have_rows(tables: Sequence[Table], reading: Reading) -> bool:
    summaries = [isinstance(table, SummaryTable) for table in tables]
    is_mixed = reading.transform or reading.covariates is not None or not all(summaries)
    if any(summaries) and is_mixed:
        raise InputError(
            "summaries cannot be transformed, adjusted or joined with rows; give the rows of "
            "every table or of none, and for summaries drop transform= and covariates="
        )
    return not any(summaries)


def _nameable(
    table: Table, labels: list[Coded], reading: Reading, nodes: set[Node], apart: set[Node]
) -> list[Node]:
    """The columns that a label may mean. One of text must be named outright, and be no control."""
    text = [name for name in table.text if name not in apart]
    if text:
        named = names_in((row[0] for found in labels for row in found.values), whole=True)
        named -= {*words.CONTROLS, *map(fold, reading.control_labels)}
        text = [name for name in text if fold(name) in named or name in nodes]
    return [name for name in [*table.numeric, *text, *table.repeated] if name not in apart]


def _may_need_depth(tables: Sequence[Table], reading: Reading) -> bool:
    """Whether the rows might be counts, as far as can be told before they are loaded."""
    if reading.transform is not None:
        return reading.transform in ("library-size", "log-normalize", "counts")
    heads = [table.head for table in tables if table.head is not None]
    return all(2 * (head < 0).any(axis=0).sum() < head.shape[1] for head in heads)


def _own_names(source: Source, nodes: list[Node]) -> list[Node]:
    own = set(source.table.columns)
    return [node if node in own else source.table.names.find(text_of(node)) for node in nodes]


def _common_choice(sources: Sequence[Source], choices: list[Choice]) -> Choice:
    """The first table's choice, less what another shows to be metadata. All must agree."""
    first = choices[0]
    if len(choices) == 1:
        return first
    guessed = functools.reduce(dict.__or__, (choice.guessed for choice in choices))
    nodes = [node for node in first.nodes if node not in guessed]
    measured = [node for node in first.measured if node not in guessed]
    texts = set(sources[0].table.text)
    for source, choice in zip(sources, choices, strict=True):
        theirs, own = (
            [node for node in choice.nodes if node not in guessed],
            _own_names(source, nodes),
        )
        numeric, text, kept = set(source.table.numeric), set(source.table.text), set(own)
        pairs = zip(nodes, own, strict=True)
        odd = [node for node, name in pairs if name not in (text if node in texts else numeric)]
        if odd := odd + [node for node in theirs if node not in kept]:
            raise InputError(
                f"only one of {sources[0].table.name} and {source.table.name} has numbers for "
                f"{listed(odd)}; give every table the same columns, or choose with variables="
            )
        names = _own_names(source, measured)
        measured = [node for node, name in zip(measured, names, strict=True) if name in numeric]
    return Choice(nodes, measured, guessed, first.text, first.optional)
