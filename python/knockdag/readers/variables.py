"""Choose the columns that become nodes, and say why the others do not."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from knockdag.readers.labels import matches, text_of
from knockdag.readers.lists import read_names
from knockdag.readers.options import Reading, as_list
from knockdag.readers.tables import Table
from knockdag.screen import Moments
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed

_BOOKKEEPING = re.compile(
    r"""
    unnamed:.* | (.*_)?(timestamp|umis?) | (.*_)?(guides?|sgrnas?|grnas?)(_.*)?
    | n(um)?_?(counts?|genes?|umis?|features?|reads|perts)(_.*)? | (log1p_)?total_counts(_.*)?
    | (pct|percent)_(counts|mt|mito|ribo|hb).* | size_factors? | library_size | doublet_score
    | (s|g2m)_score | (x_)?(umap|tsne)_?[12] | (mito|mt)_(frac|fraction|pct|percent)
    """,
    re.VERBOSE,
)
# These are metadata only as whole numbers: a body_mass_index is a measurement.
_NUMBERING = re.compile(
    r"""
    __index_level_\d+ | level_0 | \# | (.*_)?(id|idx|index|barcode|batch|rep|replicate|lane)
    | (cell|sample|row|well|plate|run|batch|subject|patient|donor|rep|replicate|experiment|obs)
      (_?(id|no|nr|num|number))?
    | no | nr | seed | round | counter | flag | date | cluster | leiden | louvain | n_?cells
    | regime | condition | intervention | intervened | perturbation | perturbed | is_control
    | day | trial | event | mouse | animal | gem_?group | (.*_)?clusters?
    | (well|plate)_(row|col(umn)?)
    """,
    re.VERBOSE,
)
_REMARKS = re.compile(r"(.*_)?(notes?|comments?|names?|file|filename|path|operator|labels?)")
_CLOCK = re.compile(r"(elapsed|acquisition)?_?time(_(s|sec|ms|min|h))?|elapsed")
_INDICATOR = re.compile(
    r"(?:do|ko|i|is|int|target|targeted)[_:. (](.+?)\)?|(.+)[_. ](?:do|ko)", re.I
)
_LEAST_NUMBERED, _LEAST_REPEATS = 12, 20


class Choice(NamedTuple):
    """`nodes` were asked for, of `measured`, which are all the measurements, or of the text."""

    nodes: list[Node]
    measured: list[Node]
    guessed: dict[Node, str]  # Numeric columns that were taken for metadata, and why.
    text: list[Node]  # The columns of text that are no nodes.
    optional: list[Node]  # The nodes that stay only if they have few levels.


def choose_variables(
    table: Table, reading: Reading, used: Collection[Node], targeted: Collection[Node] = ()
) -> Choice:
    """`used` are the columns that describe the design; one that is `targeted` is no metadata."""
    excluded = {*used, *select(table, as_list(reading.exclude), "exclude=", others=True)}
    asked = None if wants_targets(reading) else _asked_for(table, reading)
    vouched = {*targeted, *(asked or ())}
    guessed = {
        column: reason
        for column, reason in metadata(table).items()
        if column not in excluded and column not in vouched
    }
    measured = [name for name in table.numeric if name not in excluded and name not in guessed]
    text = [name for name in table.text if name not in excluded]
    optional = []
    if not wants_targets(reading) and (not measured or vouched.intersection(text)):
        optional = [name for name in text if name not in vouched and not _is_remark(name)]
    chosen = {*measured, *optional, *vouched.intersection(text)}
    if wants_targets(reading) and not chosen:
        chosen = set(optional := text)  # Until the labels have been read.
    nodes = [name for name in table.columns if name in chosen] if asked is None else asked
    if not (nodes := [name for name in nodes if name not in excluded]):
        raise InputError(
            f"{table.name} has no columns of measurements left, among "
            f"{listed([*table.others, *table.numeric])}; check variables= and exclude="
        )
    for name, copies in table.repeated.items():
        is_used = name in vouched or name in used or name in as_list(reading.variables)
        is_doubled = table.head is not None and len(set(copies).intersection(nodes)) > 1
        if is_used or (is_doubled and not wants_targets(reading)):
            table.refuse_repeated(name, excluded - {name} if name in copies else ())
    if asked is not None:
        return Choice(nodes, measured, {}, [], [])
    return Choice(nodes, measured, guessed, [name for name in text if name not in chosen], optional)


def design_columns(moments: Moments, nnodes: int) -> np.ndarray:
    """Which columns differ between groups but never within one, as a dose or a date does."""
    repeated = moments.count >= 2
    constant = moments.variance.max(axis=0) == 0
    if 2 * constant.sum() > nnodes or not constant.any():
        return np.zeros_like(constant)
    highest = np.max(moments.mean, axis=0, where=repeated, initial=-np.inf)
    lowest = np.min(moments.mean, axis=0, where=repeated, initial=np.inf)
    repeats = np.sum(moments.count - 1, axis=0, where=repeated)
    return constant & (highest > lowest) & (repeats >= _LEAST_REPEATS)


def wants_targets(reading: Reading) -> bool:
    return isinstance(reading.variables, str) and reading.variables == "targets"


def select(table: Table, names: Iterable[Any], option: str, others: bool = False) -> list[Node]:
    """The columns with these names, in which `*` stands for any text."""
    kinds = [[*table.numeric, *table.others]] if others else [table.numeric, table.text]
    known = {column for kind in kinds for column in kind}
    chosen: list[Node] = []
    for name in names:
        fitting = ([c for c in kind if matches(text_of(c), str(name))] for kind in kinds)
        if name in known:
            chosen.append(name)
        elif "*" in str(name) and (fits := next(filter(None, fitting), None)):
            chosen += fits
        elif (column := table.column(name, option)) in known:
            chosen.append(column)
        else:
            raise InputError(
                f"{table.name}: the column {column!r} holds no measurements; drop it from {option}"
            )
    return list(dict.fromkeys(chosen))


def _asked_for(table: Table, reading: Reading) -> list[Node] | None:
    variables = reading.variables
    if variables is None:
        return None
    if isinstance(variables, Path):
        return select(table, read_names(variables), f"the list in {variables}")
    names = as_list(variables)
    if names and all(isinstance(name, bool | np.bool_) for name in names):
        if len(names) != len(table.numeric):
            raise InputError(
                f"variables= has {len(names):,} flags for {len(table.numeric):,} numeric columns; "
                "give one for each, or give names"
            )
        return [column for column, flag in zip(table.numeric, names, strict=True) if flag]
    if isinstance(variables, set | frozenset):
        names = sorted(names, key=str)
    return select(table, names, "variables=")


def metadata(table: Table) -> dict[Node, str]:
    """The numeric columns that describe the rows rather than measure them."""
    reasons = dict(table.set_aside)
    head = table.head
    if head is None:
        return reasons
    whole = ~(np.floor(head) < head).any(axis=0)
    for position, column in enumerate(table.numeric):
        if not isinstance(column, str) or column == "NO":  # In capitals it is nitric oxide.
            continue
        words = _words(column)
        if _BOOKKEEPING.fullmatch(words) or (whole[position] and _NUMBERING.fullmatch(words)):
            reasons[column] = "named like metadata"
        elif whole[position] and _is_indicator(column, head[:, position], table):
            reasons[column] = "named like an indicator"
        elif _CLOCK.fullmatch(words) and (np.diff(head[:, position]) >= 0).all():
            reasons[column] = "the time of each row"
    if len(head) >= _LEAST_NUMBERED:
        for position in np.flatnonzero(
            whole & (head[0] != head[1]) & np.isfinite(head).all(axis=0)
        ).tolist():
            if _numbers_rows(head[:, position]):
                reasons[table.numeric[position]] = "row numbers"
    return reasons


def _words(column: Node) -> str:
    return re.sub(r"[ .\-]+", "_", str(column).strip().lower()).rstrip("_")


def _is_remark(column: Node) -> bool:
    return any(form.fullmatch(_words(column)) for form in (_BOOKKEEPING, _NUMBERING, _REMARKS))


def _numbers_rows(values: np.ndarray) -> bool:
    """Whether whole numbers only rise, are a shuffled range, or count each condition's rows."""
    steps = np.diff(values)
    restarts = (steps < -1) & (values[1:] == values.min())
    counts = (restarts | (steps == 1)).all()
    return bool(counts or (steps > 0).all() or (np.diff(np.sort(values)) == 1).all())


def _is_indicator(column: str, values: np.ndarray, table: Table) -> bool:
    found = _INDICATOR.fullmatch(column)
    if found is None or (found[1] or found[2]) not in table.names.exact:
        return False
    return bool(np.isin(values, (0, 1)).all())
