"""Load the tables of a screen, group their rows and summarise them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Sequence

import numpy as np

from knockdag.readers import batches, depth
from knockdag.readers.annotations import Annotations
from knockdag.readers.coding import Coded, coded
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
from knockdag.screen import Group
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
        self._transform = reading.transform or None
        self._summaries = [isinstance(source.table, SummaryTable) for source in sources]
        has_rows = not any(self._summaries)
        may_be_counts = (
            has_rows
            and reading.transform is None
            and all(depth.may_matter(source.table, self.choice.measured) for source in sources)
        )
        scaled = may_be_counts or self._transform in SCALED
        apart = set(annotations[0].columns)
        candidates = []
        if has_rows and reading.batch is None:
            tables = [source.table for source in sources]
            candidates = batches.named_like_one(tables, {*apart, *self.choice.measured})
        # A library's size is the total over all that was measured, not only over the nodes.
        self._loaded = self.choice.measured if scaled else self.choice.nodes
        self._contents: list[Contents] = []
        labels = []
        cells: dict[Node, list[Coded]] = {name: [] for name in candidates}
        for source, found in zip(sources, annotations, strict=True):
            columns = [*found.columns, *candidates]
            contents = source.table.load(_own_names(source, self._loaded), columns)
            if not contents.nrows:
                raise InputError(f"{source.table.name} has no rows; give a row for each sample")
            labels.append(found.read(contents, self.choice.measured))
            for name in candidates:
                cells[name].append(coded(contents.annotations[name]))
            self._contents.append(contents._replace(annotations={}))
        variables = [column for column in sources[0].table.numeric if column not in apart]
        self.grouping = Grouping(sources, labels, variables, reading)
        if not has_rows:
            if reading.transform or not all(self._summaries):
                raise InputError(
                    "summaries cannot be transformed or joined with rows; summarise the "
                    "transformed rows of every table, and drop transform="
                )
            self.notes.append("The table holds means, standard deviations and counts.")
        self._library_size = 1.0
        self._weights: np.ndarray | None = None
        self._settle_transform(may_be_counts)
        self.found_batch = next((name for name in cells if self._split(name, cells[name])), None)

    def _settle_transform(self, may_be_counts: bool) -> None:
        controls = _of_controls(self.grouping.groups, self.grouping.codes)
        if may_be_counts:
            self._weights = depth.weights_if_uneven(self._streams(self._loaded, controls))
        if self._weights is not None:
            self._transform = "log-normalize"
            self.notes.append(
                "The values are counts whose rows differ in depth, which would link every variable "
                "to every other. They are normalised, by totals in which abundant ones weigh less."
            )
        if self._transform in SCALED:
            self._library_size = self._scale()
        elif self._transform:
            self.notes.append(f"Every value is replaced by its {self._transform}.")

    def _split(self, name: Node, columns: list[Coded]) -> bool:
        """Take a column for the batch, if the controls differ by it and the design allows it."""
        groups, codes = self.grouping.in_batches(columns)
        if len({group.batch for group in groups}) < 2:
            return False
        if obstacle := batches.obstacle(groups, np.concatenate(codes), len(self.choice.nodes)):
            self.notes.append(f"The column {name!r} is not taken for the batch: {obstacle}.")
            return False
        plain = [group for group in groups if not group.regime]
        controls = self._summarised(self.choice.nodes, plain, _of_controls(groups, codes))
        if differ := batches.differ(controls.moments()):
            self.grouping.groups, self.grouping.codes = groups, codes
            self.notes.append(f"The controls differ by {name!r}, so that column is the batch.")
        return differ

    def _scale(self) -> float:
        """The median size of a library; rows with an empty one are left out."""
        sizes_of = functools.partial(library_sizes, weights=self._weights)
        sizes = [
            np.concatenate(list(map_blocks(sizes_of, found.blocks))) for found in self._contents
        ]
        for source, found, codes in zip(self._sources, sizes, self.grouping.codes, strict=True):
            if (wrong := np.flatnonzero(((found < 0) | np.isinf(found)) & (codes >= 0))).size:
                raise InputError(
                    f"{source.table.name}, data row {wrong[0] + 1}: a value is negative or "
                    "infinite, so these are not counts; correct it, or choose another transform="
                )
        self.grouping.leave_out([found == 0 for found in sizes], "no counts")
        median = float(np.median(np.concatenate(sizes)[np.concatenate(self.grouping.codes) >= 0]))
        then = ", then replaced by log(1 + x)" * (self._transform == "log-normalize")
        self.notes.append(f"Each row is scaled to the median total, {median:,.6g}{then}.")
        return median

    def screen(self, nodes: list[Node]) -> RecordedScreen:
        return self._summarised(nodes, self.grouping.groups, self.grouping.codes)

    def _summarised(
        self, nodes: list[Node], groups: list[Group], places: list[np.ndarray]
    ) -> RecordedScreen:
        require_memory(
            3 * 5 * 8 * len(groups) * len(nodes),
            f"summarising {len(groups):,} groups of rows on {len(nodes):,} variables",
            "choose fewer with variables=, and check that targets= and batch= are no identifiers",
        )
        if any(self._summaries):
            tables = np.concatenate([np.asarray(found.blocks) for found in self._contents], axis=1)
            codes, columns = np.concatenate(places), positions_of(nodes, self._loaded)
            return RecordedScreen(nodes, groups, pooled(tables[:, :, columns], codes, len(groups)))
        streams = self._streams(nodes, places)
        rows = StreamedRows([stream.kept() for stream in streams], self._reading.progress)
        try:
            screen = RecordedScreen.from_rows(nodes, groups, rows, threads=self._reading.threads)
        except InputError as error:
            if "too large to summarise" in str(error):
                _refuse_largest(streams)
            raise
        assert isinstance(screen, RecordedScreen)
        return screen

    def _streams(self, nodes: list[Node], places: list[np.ndarray]) -> list[Stream]:
        columns = positions_of(nodes, self._loaded)
        prepare = Preparation(
            "", nodes, columns, self._transform, self._library_size, self._weights
        )
        return [
            Stream(found.blocks, codes, dataclasses.replace(prepare, source=source.table.name))
            for source, found, codes in zip(self._sources, self._contents, places, strict=True)
            if (codes >= 0).any()
        ]


def _of_controls(groups: list[Group], places: list[np.ndarray]) -> list[np.ndarray]:
    """Each row's group, with all but the controls left out. Theirs are the first groups."""
    ncontrols = sum(not group.regime for group in groups)
    return [np.where(codes < ncontrols, codes, -1) for codes in places]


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
