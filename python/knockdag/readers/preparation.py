"""Bring the data to tables with a row for each sample, under the names that the user goes by."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

from knockdag.readers.annotations import ROW_OPTIONS, Annotations
from knockdag.readers.labels import fold, names_in
from knockdag.readers.lists import read_library, read_names
from knockdag.readers.options import Reading, as_list
from knockdag.readers.sources import Source, find_sources
from knockdag.readers.summaries import as_summaries
from knockdag.readers.tables import SUFFIXES, suffix_of
from knockdag.readers.tables.cluster import is_dask
from knockdag.readers.tables.opening import as_frame, is_scverse
from knockdag.support.checks import InputError


def prepared(data: Any, reading: Reading) -> tuple[list[Source], list[str], Reading]:
    """The tables, a line for each that is left out, and the options as they apply to those."""
    reading = _with_sheet(reading)
    data, reading = _with_lazy_columns(data, reading)
    sources, skipped = find_sources(data, reading)
    for source in sources:
        used = Annotations(source, reading).columns
        table = as_summaries(source.table, reading, used)
        if table is source.table and table.head is not None:
            from knockdag.readers.reshape import widened  # Arrays are read without pandas.

            table = widened(table, reading, used)
        source.table = table
    _use_symbols(sources, reading)
    return sources, skipped, reading


def _with_sheet(reading: Reading) -> Reading:
    """The same options, with a table of labels that came as `targets` for the design."""
    targets = reading.targets
    if is_scverse(targets):
        raise InputError("targets= is an AnnData; give its to_df(), or both modalities as a MuData")
    is_sheet = isinstance(targets, os.PathLike) or (
        isinstance(targets, str) and suffix_of(Path(targets)) in SUFFIXES
    )
    if (frame := as_frame(targets)) is not None and not is_dask(frame) and frame.size:
        is_text = [isinstance(cell, str) for cell in frame.iloc[0]]
        if is_text[0] and is_text[1:] and not any(is_text[1:]) and frame.iloc[:, 0].is_unique:
            frame, is_text = frame.set_index(frame.columns[0]), []  # A mask, after its rows' names.
        targets, is_sheet = frame, any(is_text)
    if is_sheet and reading.design is None:
        return dataclasses.replace(reading, targets=None, design=targets)
    return dataclasses.replace(reading, targets=targets)


def _with_lazy_columns(data: Any, reading: Reading) -> tuple[Any, Reading]:
    """As columns of a Dask frame, labels are computed with the values, and so in their order."""
    given = {option: getattr(reading, option) for option in ROW_OPTIONS}
    lazy = {
        option: cells
        for option, cells in given.items()
        if is_dask(cells) and hasattr(cells, "to_frame")
    }
    if not (lazy and is_dask(data) and hasattr(data, "assign")):
        return data, reading
    names: dict[str, Any] = {option: f"{option}=" for option in lazy}
    data = data.assign(**{names[option]: cells for option, cells in lazy.items()})
    return data, dataclasses.replace(reading, **names)


def _use_symbols(sources: list[Source], reading: Reading) -> None:
    """Give the variables those of their names, such as gene symbols, that the user goes by."""
    if not (renamable := [source for source in sources if source.table.renamed]):
        return
    given = reading.variables
    used: list[Any] = read_names(given) if isinstance(given, Path) else as_list(given)
    used += [name for names in (reading.aliases or {}).values() for name in as_list(names)]
    if reading.library is not None:
        used.extend(read_library(reading.library).values())
    for source in renamable:
        table, found = source.table, Annotations(source, reading)
        labels = found.read(table.load([], found.wanted), table.numeric)
        used += [*(row[0] for row in labels.values), *found.library.values()]
    wanted = names_in(used)
    for source in renamable:
        options = {None: source.table.numeric + list(source.table.repeated)} | source.table.renamed
        hits = {key: len(wanted.intersection(map(fold, names))) for key, names in options.items()}
        if (column := max(hits, key=hits.__getitem__)) is not None:
            source.table = source.table.named_by(column)
