"""Load the tables of a screen, group their rows and summarise them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Sequence

import numpy as np

from knockdag.readers.annotations import Annotations
from knockdag.readers.design import RecordedScreen
from knockdag.readers.grouping import Grouping
from knockdag.readers.labels import text_of
from knockdag.readers.options import Reading
from knockdag.readers.sources import Source
from knockdag.readers.streams import Stream, StreamedRows, map_blocks
from knockdag.readers.summaries import SummaryTable, pooled
from knockdag.readers.tables import Contents
from knockdag.readers.tables.table import positions_of
from knockdag.readers.transforms import SCALED, Preparation, library_sizes
from knockdag.readers.variables import Choice, choose_variables
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed
from knockdag.support.resources import require_memory


class Study:
    """The tables of a screen, loaded and with their rows grouped."""

    def __init__(
        self, sources: Sequence[Source], reading: Reading, targeted: Collection[Node] = ()
    ) -> None:
        self._sources, self._reading = sources, reading
        self.notes: list[str] = []
        annotations = [Annotations(source, reading) for source in sources]
        choices = [
            choose_variables(source.table, reading, found.columns, targeted)
            for source, found in zip(sources, annotations, strict=True)
        ]
        self.choice = _common_choice(sources, choices)
        scaled = reading.transform in SCALED
        # A library's size is the total over all that was measured, not only over the nodes.
        self._loaded = self.choice.measured if scaled else self.choice.nodes
        self._contents: list[Contents] = []
        labels = []
        for source, found in zip(sources, annotations, strict=True):
            contents = source.table.load(_own_names(source, self._loaded), found.columns)
            if not contents.nrows:
                raise InputError(f"{source.table.name} has no rows; give a row for each sample")
            labels.append(found.read(contents, self.choice.measured))
            self._contents.append(contents._replace(annotations={}))
        apart = set(annotations[0].columns)
        variables = [column for column in sources[0].table.numeric if column not in apart]
        self.grouping = Grouping(sources, labels, variables, reading)
        self._summaries = [isinstance(source.table, SummaryTable) for source in sources]
        if any(self._summaries):
            if reading.transform or not all(self._summaries):
                raise InputError(
                    "summaries cannot be transformed or joined with rows; summarise the "
                    "transformed rows of every table, and drop transform="
                )
            self.notes.append("The table holds means, standard deviations and counts.")
        self._library_size = self._scale() if scaled else 1.0
        if reading.transform in ("log", "log1p"):
            self.notes.append(f"Every value is replaced by its {reading.transform}.")

    def _scale(self) -> float:
        """The median size of a library; rows with an empty one are left out."""
        sizes = [
            np.concatenate(map_blocks(library_sizes, found.blocks)) for found in self._contents
        ]
        for source, found, codes in zip(self._sources, sizes, self.grouping.codes, strict=True):
            if (wrong := np.flatnonzero(((found < 0) | np.isinf(found)) & (codes >= 0))).size:
                raise InputError(
                    f"{source.table.name}, data row {wrong[0] + 1}: a value is negative or "
                    "infinite, so these are not counts; drop transform=, or give the raw counts"
                )
        self.grouping.leave_out([found == 0 for found in sizes], "no counts")
        median = float(np.median(np.concatenate(sizes)[np.concatenate(self.grouping.codes) >= 0]))
        then = ", then replaced by log(1 + x)" * (self._reading.transform == "log-normalize")
        self.notes.append(f"Each row is scaled to the median total, {median:,.6g}{then}.")
        return median

    def screen(self, nodes: list[Node]) -> RecordedScreen:
        groups, columns = self.grouping.groups, positions_of(nodes, self._loaded)
        require_memory(
            3 * 5 * 8 * len(groups) * len(nodes),
            f"summarising {len(groups):,} groups of rows on {len(nodes):,} variables",
            "choose fewer with variables=, and check that targets= and batch= are no identifiers",
        )
        if any(self._summaries):
            tables = np.concatenate([np.asarray(found.blocks) for found in self._contents], axis=1)
            codes = np.concatenate(self.grouping.codes)
            return RecordedScreen(nodes, groups, pooled(tables[:, :, columns], codes, len(groups)))
        prepare = Preparation("", nodes, columns, self._reading.transform, self._library_size)
        streams = [
            Stream(found.blocks, codes, dataclasses.replace(prepare, source=source.table.name))
            for source, found, codes in zip(
                self._sources, self._contents, self.grouping.codes, strict=True
            )
            if (codes >= 0).any()
        ]
        rows = StreamedRows([stream.kept() for stream in streams], self._reading.progress)
        try:
            screen = RecordedScreen.from_rows(nodes, groups, rows, threads=self._reading.threads)
        except InputError as error:
            if "too large to summarise" in str(error):
                _refuse_largest(streams)
            raise
        assert isinstance(screen, RecordedScreen)
        return screen


def _own_names(source: Source, nodes: list[Node]) -> list[Node]:
    own = set(source.table.numeric)
    return [node if node in own else source.table.names.find(text_of(node)) for node in nodes]


def _common_choice(sources: Sequence[Source], choices: list[Choice]) -> Choice:
    """The first table's choice, less what another shows to be metadata. All must agree."""
    first = choices[0]
    if len(choices) == 1:
        return first
    guessed = functools.reduce(dict.__or__, (choice.guessed for choice in choices))
    nodes = [node for node in first.nodes if node not in guessed]
    measured = [node for node in first.measured if node not in guessed]
    for source, choice in zip(sources, choices, strict=True):
        theirs, own = (
            [node for node in choice.nodes if node not in guessed],
            _own_names(source, nodes),
        )
        numeric, kept = set(source.table.numeric), set(own)
        odd = [node for node, name in zip(nodes, own, strict=True) if name not in numeric]
        if odd := odd + [node for node in theirs if node not in kept]:
            raise InputError(
                f"only one of {sources[0].table.name} and {source.table.name} has numbers for "
                f"{listed(odd)}; give every table the same columns, or choose with variables="
            )
        names = _own_names(source, measured)
        measured = [node for node, name in zip(measured, names, strict=True) if name in numeric]
    return Choice(nodes, measured, guessed, first.text)


def _refuse_largest(streams: list[Stream]) -> None:
    largest, place = 0.0, ""
    for stream in streams:
        for chunk in stream.chunks():
            sizes = np.nan_to_num(np.abs(chunk.values), posinf=np.inf)
            row, column = np.unravel_index(sizes.argmax(), sizes.shape)
            if sizes[row, column] > largest:
                largest = sizes[row, column]
                node, value = stream.prepare.nodes[column], chunk.values[row, column]
                place = f"{stream.prepare.source}, column {node!r}: {value:g}"
    raise InputError(
        f"{place} is too large to summarise; rescale the column, or mark the value as missing"
    ) from None
