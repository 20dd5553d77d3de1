"""Make a screen of the data, with a record of what was left out and why."""

from __future__ import annotations

import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from knockdag.readers.grouping import Grouping
from knockdag.readers.labels import text_of
from knockdag.readers.options import Reading, is_path
from knockdag.readers.preparation import prepared
from knockdag.readers.record import Record
from knockdag.readers.study import Study
from knockdag.readers.variables import design_columns, wants_targets
from knockdag.screen import Moments, Screen
from knockdag.screen.rows import dense_floats
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed
from knockdag.support.wording import counted

_FIRST_ROWS = 500
_NAMELESS = ("Unnamed: ", "__index_level_")  # What pandas calls the row numbers that it saved.


class MetadataWarning(UserWarning):
    """Numeric columns were taken for metadata, and are not nodes."""


def assemble(data: Any, reading: Reading) -> Screen:
    sources, skipped, reading = prepared(data, reading)
    study = Study(sources, reading)
    targeted, choice = study.grouping.targeted, study.choice
    if targeted & {*choice.guessed, *choice.text, *choice.optional, *sources[0].table.repeated}:
        study = Study(sources, reading, targeted)  # A target is a node, whatever it looks like.
    nodes, guessed = study.choice.nodes, study.choice.guessed
    if wants_targets(reading) and not (nodes := [node for node in nodes if node in targeted]):
        raise InputError("no target is among the variables; drop variables=, or use aliases=")
    guessing = reading.variables is None and sources[0].table.head is not None
    doubtful = _doubtful_columns(study.screen(nodes), guessing)
    empty = {}
    if doubtful:
        moments = study.screen(doubtful).moments()
        empty = {doubtful[k]: "no values" for k in np.flatnonzero(~moments.count.any(axis=0))}
        fixed = [doubtful[k] for k in np.flatnonzero(design_columns(moments, len(nodes)))]
        guessed = guessed | {
            node: "fixed by the regime" for node in fixed if guessing and node not in targeted
        }
    if len(empty) == len(nodes):
        raise InputError(f"{sources[0].table.name} has no values in its labelled rows; add them")
    text = [column for column in study.choice.text if column not in study.kept_columns]
    guessed = {column: why for column, why in guessed.items() if column not in study.kept_columns}
    reasons = dict.fromkeys(text, "text") | guessed | empty
    screen = study.screen([node for node in nodes if node not in reasons])

    listing = isinstance(reading.variables, Path) and reading.variables
    lists = [reading.design, reading.library, reading.sd, listing]
    named_controls = [text_of(label) for label in reading.control_labels if "*" not in str(label)]
    screen.record = Record(
        tuple(Path(path) for path in [*(s.path for s in sources), *lists] if is_path(path)),
        tuple(study.grouping.control_labels),
        next(filter(None, [*study.grouping.control_labels, *named_controls]), "control"),
        (*skipped, *_lines_on_rows(study.grouping), *_lines_on_columns(reasons)),
        (*study.grouping.notes, *study.notes),
    )
    if named := [column for column in guessed if not str(column).startswith(_NAMELESS)]:
        warnings.warn(
            f"the columns {listed(named)} look like metadata and are not nodes; list the nodes "
            "in variables= to keep them, or these in exclude= to confirm",
            MetadataWarning,
            stacklevel=3,
        )
    return screen


def _doubtful_columns(screen: Screen, constant_too: bool) -> list[Node]:
    """The nodes that may be empty, or fixed by the regime. The first rows clear most of them."""
    if not screen.has_rows:
        return list(screen.nodes)
    block, groups = screen.first_block(), screen.samples.groups
    rows = np.flatnonzero(groups[block.rows] >= 0)
    # Rows of one group come first, since only they can show that a column varies within groups.
    sizes = np.bincount(groups[rows])
    rows = np.sort(rows[np.lexsort((groups[rows], -sizes[groups[rows]]))[:_FIRST_ROWS]])
    present, places = np.unique(groups[rows], return_inverse=True)
    values = dense_floats(block._replace(values=block.values[rows]).nodes)
    moments = Moments.of_rows(values, places, len(present), nodes=screen.nodes)
    doubtful = ~moments.count.any(axis=0)
    if constant_too and screen.sizes().max() > 1:
        doubtful |= ~moments.variance.any(axis=0)
    return [screen.nodes[place] for place in np.flatnonzero(doubtful)]


def _lines_on_rows(grouping: Grouping) -> list[str]:
    counts = sorted(grouping.left_out.items())
    return [f"{counted(count, 'row')}: {reason}" for reason, count in counts if count]


def _lines_on_columns(reasons: dict[Node, str]) -> list[str]:
    columns = defaultdict(list)
    for column, reason in reasons.items():
        columns[reason].append(column)
    return [
        f"column{'s' * (len(found) > 1)} {listed(found, 20)}: {reason}"
        for reason, found in columns.items()
    ]
