"""Split the data into tables: one in all, or one for each condition."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from knockdag.readers.coding import coded
from knockdag.readers.folders import available_files, condition_names, files_in, locate, stem_of
from knockdag.readers.labels import fold, matches, text_of
from knockdag.readers.options import Reading, as_list, has_index, is_path
from knockdag.readers.tables import Table, is_folder, open_table
from knockdag.screen import CONTROL
from knockdag.support.checks import InputError
from knockdag.support.labels import listed

if TYPE_CHECKING:
    from knockdag.readers.sheets import Sheet

_FILE_COLUMNS = ("file", "filename", "file_name", "path")


@dataclass(eq=False)
class Source:
    """A table, with the targets, setting or batch of all its rows if they are not in it."""

    table: Table
    condition: str = ""  # A short name among several tables.
    given: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None


def find_sources(data: Any, reading: Reading) -> tuple[list[Source], list[str]]:
    """The tables, and a line for each that is left out."""
    if reading.design is None:
        sheet, (sources, left_out) = None, _from_data(data, reading)
    else:
        from knockdag.readers.sheets import Sheet

        sheet = Sheet(reading.design, reading)
        is_list = _lists_files(sheet, data)
        sources, left_out = (
            _from_design(data, sheet, reading) if is_list else _from_data(data, reading)
        )
    for source in sources:
        if "targets" not in source.given and (sheet or source.path or has_index(reading.targets)):
            from knockdag.readers.sheets import with_labels  # Arrays are read without pandas.

            source.table = with_labels(source.table, source.path, sheet, reading)
    if reading.control_samples is not None:
        sources.append(_source(reading.control_samples, reading, "control", targets=CONTROL))
    for table in (source.table for source in sources if reading.nodes is not None):
        if table.head is not None and list(reading.nodes) != table.numeric:
            raise InputError(
                f"{table.name} names its own columns, so nodes= is of no use; "
                "choose among them with variables="
            )
    return sources, left_out


def _lists_files(sheet: Sheet, data: Any) -> bool:
    """Whether a design names the tables. A sample sheet may name each sample's raw file."""
    columns = [column for name, column in sheet.cells.items() if fold(name) in _FILE_COLUMNS]
    if is_path(data) and not is_folder(path := Path(data)):
        names = (text_of(cell) for column in columns for cell in coded(column).values)
        return any(Path(name).name in (path.name, stem_of(path)) for name in names)
    return data is None or (bool(columns) and (is_path(data) or isinstance(data, list | tuple)))


def _from_data(data: Any, reading: Reading) -> tuple[list[Source], list[str]]:
    if is_listed := is_path(data) and is_folder(Path(data)):
        data = files_in(Path(data), reading)
    is_mapping = isinstance(data, Mapping) and not _is_table(data) and bool(data)
    if is_mapping and isinstance(reading.targets, str) and all(map(_is_table, data.values())):
        data, is_mapping = list(data.values()), False  # Its keys are not the labels.
    if is_mapping and all(map(_is_table, data.values())):
        return [
            _source(table, reading, str(label), targets=label) for label, table in data.items()
        ], []
    if is_mapping:
        import pandas as pd

        try:
            data = pd.DataFrame(data)
        except ValueError as error:
            raise InputError(
                f"cannot read the mapping as columns ({error}); give a DataFrame"
            ) from None
    if not (isinstance(data, list | tuple) and data and all(map(_is_table, data))):
        return [_source(data, reading, "")], []
    if reading.targets is not None and not isinstance(reading.targets, str):
        return _from_settings(list(data), reading), []
    names = condition_names(data)
    sources = [_source(table, reading, name) for table, name in zip(data, names, strict=True)]
    graphs = [source for source in sources if is_listed and _is_graph(source.table)]
    graphs = graphs if len(graphs) < len(sources) else []
    sources = [source for source in sources if source not in graphs]
    by_name = reading.diagonal or (reading.targets is None and reading.indicators is None)
    is_labelled = reading.design is not None or all(source.table.calls for source in sources)
    if by_name and not is_labelled and all(map(is_path, data)):
        _label_by_file_name(sources, reading)
    return sources, [f"{source.table.name}: an adjacency matrix" for source in graphs]


def _is_graph(table: Table) -> bool:
    """A known graph is often kept in the folder of the data."""
    head = table.head
    is_square = head is not None and len(head) == len(table.numeric) and len(table.others) == 1
    return is_square and bool(np.isin(np.asarray(head), (0, 1)).all())


def _is_table(value: object) -> bool:
    return is_path(value) or len(getattr(value, "shape", ())) == 2


def _source(data: Any, reading: Reading, condition: str, **given: Any) -> Source:
    table = open_table(data, reading, f"the data of {condition!r}" if condition else "the data")
    if len(table.numeric) < 2 and any(fold(name) in _FILE_COLUMNS for name in table.others):
        raise InputError(
            f"{table.name} lists files, and holds no screen itself; give it as design=, with the "
            "folder of those files as the data"
        )
    return Source(table, condition, given, Path(data) if is_path(data) else None)


def _names_control(reading: Reading, *names: object) -> bool:
    return any(
        matches(text_of(name), text_of(control))
        for control in reading.control_labels
        for name in names
    )


def _label_by_file_name(sources: list[Source], reading: Reading) -> None:
    """A file's name is its label, less any first words that all the names share."""
    stems = [stem_of(source.path) for source in sources if source.path]
    beginnings = [stems[0][: found.end()] for found in re.finditer("[_ -]", stems[0])]
    common = [start for start in beginnings if all(stem.startswith(start) for stem in stems)]
    shared = common[-1] if common and not reading.pattern else ""
    if sources[0].table.names.find(shared[:-1]) is not None:
        shared = ""
    for source, stem in zip(sources, stems, strict=True):
        label = stem.removeprefix(shared)
        if _names_control(reading, source.path, source.path and source.path.name, stem):
            source.given["targets"] = CONTROL
        elif not reading.diagonal and len(sources) > 1:
            source.given["targets"] = label


def _from_settings(tables: list[Any], reading: Reading) -> list[Source]:
    """A list of samples with a list of their targets, as causaldag's `igsp` takes them."""
    settings = list(reading.targets)
    if len(tables) == len(settings) + 1 and reading.control_samples is None:
        settings.insert(0, CONTROL)
    if len(tables) != len(settings):
        raise InputError(
            f"there are {len(tables)} tables and {len(settings)} targets; give the targets of each "
            "table, and the control's samples first or as control="
        )
    sources = []
    for name, table, entry in zip(condition_names(tables), tables, settings, strict=True):
        if isinstance(entry, Mapping) and "known_interventions" in entry:
            raise InputError(
                "a setting has 'known_interventions', which admits other, unknown targets; "
                "list all of its targets under 'interventions'"
            )
        if isinstance(entry, Mapping) and "interventions" in entry:
            entry = entry["interventions"]
        sources.append(_source(table, reading, name, targets=entry))
    return sources


def _from_design(data: Any, sheet: Sheet, reading: Reading) -> tuple[list[Source], list[str]]:
    """One file for each row of a design table."""
    design, columns = sheet.table, list(sheet.cells)
    cells = {name: coded(column).entries() for name, column in sheet.cells.items()}
    files = [name for name in columns if fold(name) in _FILE_COLUMNS]
    labels = [name for name in columns if fold(name) in ("target", "targets")]
    if reading.targets is not None:
        labels = [design.column(reading.targets, "the targets")]
    if len(files) != 1 or len(labels) != 1:
        raise InputError(
            f"{design.name} has the columns {listed(columns)}; a design table needs one called "
            "'file', and one called 'target' or named by targets="
        )
    options = {"targets": labels}
    for option in ("setting", "batch"):
        found = [design.names.find(text_of(name)) for name in as_list(getattr(reading, option))]
        if found and None not in found:
            options[option] = found
    available = available_files(data, reading)
    paths = [locate(text_of(name), available, design.name) for name in cells[files[0]]]
    sources, left_out = [], []
    for row, (path, name) in enumerate(zip(paths, condition_names(paths), strict=True)):
        given = {option: [cells[name][row] for name in names] for option, names in options.items()}
        label = given["targets"][0]
        unlabelled = label is None or label == ""
        others = [cells[name][row] for name in columns if unlabelled and name in design.others]
        if _names_control(reading, path.name, name, cells[files[0]][row], *others):
            label = CONTROL
        elif unlabelled:
            left_out.append(f"{path.name}: it has no target, and control= does not name it")
            continue
        sources.append(_source(path, reading, name, **given | {"targets": label}))
    if not any(source.given["targets"] is CONTROL for source in sources) and left_out:
        unlabelled_files = [line.rpartition(": it has")[0] for line in left_out]
        if reading.control is None or not any(
            _names_control(reading, source.given["targets"]) for source in sources
        ):
            raise InputError(
                f"{design.name} names no control, and an empty target is never taken for one; "
                f"give control= one or more of {listed(unlabelled_files)}"
            )
    return sources, left_out
