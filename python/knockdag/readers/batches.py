"""Whether a column that nobody named as the batch is one."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np

from knockdag.readers.labels import fold
from knockdag.readers.tables import Table
from knockdag.screen import Group, Moments
from knockdag.support.labels import Node

_NAME = re.compile(
    r"(?:(.*[_. ])?batch|(bio(logical)?[_. ]?)?rep(licate)?|plate|lane|gem[_. ]?group|donor)"
    r"([_. ]?(id|no|nr|num|number))?"
)
_LEAST_CONTROLS, _LEAST_MEAN_ROWS = 10, 5
_MOST_SUMMARIES = 20_000_000
_LEVEL = 0.001


def named_like_one(tables: Sequence[Table], used: Collection[Node]) -> list[Node]:
    """The unused columns of all the tables that could be batches, those that say so first."""
    shared = set.intersection(*({*table.others, *table.numeric} for table in tables))
    if any(table.head is None for table in tables):  # Its metadata stands apart from its numbers.
        shared.intersection_update(tables[0].others)
    names = [name for name in shared if name not in used and _NAME.fullmatch(fold(name))]
    return sorted(names, key=lambda name: ("batch" not in fold(name), str(name)))


def obstacle(groups: Sequence[Group], codes: np.ndarray, nnodes: int) -> str | None:
    """Why comparing within these batches would lose rows or power, if it would."""
    sizes = np.bincount(codes[codes >= 0], minlength=len(groups))
    controls = {group.batch: n for group, n in zip(groups, sizes, strict=True) if not group.regime}
    if any(group.batch is None for group in groups):
        return "some of its cells are empty"
    if any(controls.get(group.batch, 0) < _LEAST_CONTROLS for group in groups):
        return f"some of its values have fewer than {_LEAST_CONTROLS} control rows"
    if sizes.mean() < _LEAST_MEAN_ROWS or len(groups) * nnodes > _MOST_SUMMARIES:
        return f"it would split the rows into {len(groups):,} groups"
    return None


def differ(controls: Moments) -> bool:
    """An analysis of variance of each variable over the batches, with Bonferroni's correction."""
    from scipy.special import fdtrc

    count = controls.count
    nrows, nbatches = count.sum(axis=0), np.count_nonzero(count, axis=0)
    with np.errstate(all="ignore"):
        centre = (count * controls.mean).sum(axis=0) / nrows
        between = (count * (controls.mean - centre) ** 2).sum(axis=0) / (nbatches - 1)
        within = (count * controls.variance).sum(axis=0) / (nrows - nbatches)
        pvalues = fdtrc(nbatches - 1, nrows - nbatches, between / within)
    return bool(((pvalues < _LEVEL / len(pvalues)) & (within > 0)).any())
