"""Which nodes a line does not fit: a cheap look at some rows, before any network is trained."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from knockdag.effects import Shifts
from knockdag.learners.recorded.mechanisms.family import PENALTY, chance_gain
from knockdag.learners.recorded.mechanisms.lack_of_fit import Lines
from knockdag.learners.recorded.mechanisms.rows import adjusted, chosen_rows
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.perturbations import program_table
from knockdag.learners.recorded.posterior import Posterior
from knockdag.learners.recorded.skeleton import Skeleton
from knockdag.screen import CONTROL

FEWEST_ROWS = 500  # With fewer, a network cannot tell a curve from noise.
_ROWS, _FEWEST_GROUPS, _SMALLEST_GROUP = 2000, 8, 10
_LEAST_GAIN = 0.02  # For each row. A line with a smaller lack of fit finds the same parents.
_PLAIN_GAIN = 0.1  # More than a hidden cause with skewed or uniform noise makes of a line.
_FEW_CURVED = 0.125  # A share of the nodes.
_BORNE_OUT = 0.65  # The share of correlations that are arcs, below which much is hidden.
_ALL_BORNE_OUT = 0.97
_UNEVEN, _BENT_MEANS = 1.2, 0.002
_ROWS_FOR_A_CHECK = 50
_FEWEST_TO_SHARE = 8  # Among fewer nodes, what most of them do may be the work of one.
_WILD = 3.0  # How many times the usual size most values of a spoilt sample have.


def nonlinear_nodes(posterior: Posterior) -> np.ndarray:
    """A mask of the nodes that need the search of mechanisms.

    They are the categories and whatever goes with one, and the curved nodes and their neighbours,
    whose linear fits they spoil. Counts stay linear: their noise is bent by nature.
    """
    shifts, skeleton = posterior.means.shifts, posterior.skeleton
    source, target = skeleton.source, skeleton.target
    screen = shifts.fit.screen
    categorical = np.array([node in screen.categories for node in screen.nodes])
    quantities = np.flatnonzero(~categorical & ~shifts.is_count)
    rows = chosen_rows(screen, _quotas(shifts)) if len(quantities) else np.empty(0, np.intp)
    if len(rows) < (_SMALLEST_GROUP if categorical.any() else FEWEST_ROWS):
        return categorical | (categorical.any() & ~shifts.is_count)
    values = adjusted(shifts, rows)
    usual = ~(np.isnan(values) | shifts.fit.layout.own_in(rows))
    # Guides differ in strength and in their off-targets, which pooled would look like a curve.
    units = shifts.fit.layout.stratum_of_row[rows].astype(np.int64)
    group = np.unique(units * len(screen) + screen.samples.groups[rows], return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(rows)), (group, np.arange(len(rows)))))
    codes, values = values[:, categorical], np.where(usual, values, 0)
    values -= (members @ values / (members @ usual).clip(1))[group]
    values /= posterior.means.scale  # Single precision cannot hold every unit.
    values = _without_states(values, skeleton) * usual
    lines, usual = (np.ascontiguousarray(x.T[quantities]) for x in (values.astype("f"), usual))
    if len(lines) >= _FEWEST_TO_SHARE:
        lines, usual = _without_shared_spread(lines, usual, members, group)
    place = np.cumsum(~categorical & ~shifts.is_count) - 1
    inside = np.isin(source, quantities) & np.isin(target, quantities)
    standard = Lines.of(lines, usual, place[source[inside]], place[target[inside]])
    gain, uneven = standard.lack_of_fit(), np.zeros(len(lines))
    # A parent that only sets a node's spread leaves it without linear parents.
    alone = ~np.isin(quantities, target)
    # An off-target hit changes the spread as well, and the linear model has a term for that.
    hits, spared = posterior.off_targets, usual[alone]
    for unit, node in np.column_stack([hits.source, hits.target])[hits.log_odds > 0]:
        spared[np.ix_(quantities[alone] == node, units == unit)] = False
    uneven[alone] = _unequal_spread(lines[alone], spared, members)
    curved = np.zeros(len(categorical), bool)
    curved[quantities] = (gain + uneven > _LEAST_GAIN) & (usual.sum(axis=1) >= FEWEST_ROWS)
    # Skewed or uniform noise bends a line that is read backwards. That is worth the search only
    # if it can turn an arc, and the screen needs none of the linear model's terms.
    to_turn = ~np.isin(quantities, posterior.means.own_node) & (
        curved.any() and _is_plain(posterior)
    )
    most = bend = 0.0  # The second leaves out unequal spread, and lines that point the wrong way.
    for node in np.flatnonzero(curved[quantities]).tolist():
        if bend < _PLAIN_GAIN:
            left = min(gain[node], standard.lack_as_a_cause(node, keep_parents=to_turn[node]))
            most = max(most, left + uneven[node])
            bend = bend if to_turn[node] else max(bend, left)
    curved &= most > _LEAST_GAIN
    # Cell types bend the rows too. Where the experiments have refuted most correlations, curves are
    # worth fitting only if each regime has the rows to check its own arcs.
    curved &= posterior.edges.arc_share > 0.5 or np.median(shifts.nrows) >= _ROWS_FOR_A_CHECK
    # Hidden causes and programs bend a few nodes a little, and only the linear model has terms for
    # them.
    if 0 < curved.mean() < _FEW_CURVED and most < _PLAIN_GAIN:
        curved &= posterior.edges.arc_share > _BORNE_OUT and program_table(posterior).empty
    # Hidden states and noisy wells bend the rows of a linear system too, unless its noise is
    # normal. Then only the means can vouch for a curve; but wells make no plain one.
    if len(skeleton.states) or (posterior.means.unevenness > _UNEVEN and bend < _PLAIN_GAIN):
        curved &= posterior.lack_of_fit > _BENT_MEANS
    found = curved.copy()
    found[source[curved[target]]] = found[target[curved[source]]] = True
    for column in codes.T:
        found[quantities] |= _goes_with(column, lines)
    # An arc that no experiment has directed can be turned only if both its ends are fitted anew.
    unset = ~np.isin(source, posterior.means.own_node) & ~shifts.is_count[source]
    while (more := unset & found[target] & ~found[source]).any():
        found[source[more]] = True
    return categorical | (found & ~shifts.is_count)


def _is_plain(posterior: Posterior) -> bool:
    """Whether the linear fit has found neither loops nor correlations without an arc."""
    arcs, nnodes = posterior.pairs.take(posterior.pairs.log_odds > 0), posterior.nnodes
    graph = sparse.csr_array((arcs.probability, (arcs.source, arcs.target)), (nnodes, nnodes))
    nparts = csgraph.connected_components(graph, connection="strong")[0]
    return bool(nparts == nnodes and posterior.edges.arc_share > _ALL_BORNE_OUT)


def _quotas(shifts: Shifts) -> np.ndarray:
    """Rows from the controls and the largest other groups, where a curve shows within a group."""
    screen = shifts.fit.screen
    groups = screen.samples.groups
    sizes = np.bincount(groups[groups >= 0], minlength=len(screen))
    if shifts.additive:
        return np.zeros_like(sizes)  # The rows of one group are too few to show a curve.
    sizes[sizes < _SMALLEST_GROUP] = 0
    keys = [
        (g.regime != CONTROL, -size, repr(g)) for g, size in zip(screen.groups, sizes, strict=True)
    ]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    shares = sizes[order].clip(max=_ROWS // _FEWEST_GROUPS)
    if shares.sum() < _ROWS:
        shares = sizes[order].clip(max=fair_share(sizes, _ROWS))
    quotas = np.zeros_like(sizes)
    quotas[order] = shares * (shares.cumsum() - shares < _ROWS)
    return quotas


def fair_share(sizes: np.ndarray, total: int) -> int:
    """The greatest limit on each size under which they add up to no more than this, or else 1."""
    ranked = np.sort(sizes)
    limits = (total - (ranked.cumsum() - ranked)) // np.arange(len(ranked), 0, -1)
    return max(int(limits.max()), 1)


def _without_states(values: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """A hidden state that is far from normal, such as a cell type, bends a linear system's rows."""
    if not len(skeleton.states):
        return values
    weighted = skeleton.states @ skeleton.precision().local
    levels = np.linalg.lstsq(weighted @ skeleton.states.T, weighted @ values.T)[0]
    return values - levels.T @ skeleton.states


def _without_shared_spread(
    lines: np.ndarray, usual: np.ndarray, members: sparse.csr_array, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A run or a sample that is noisier in most nodes would make each spread depend on the rest."""
    sizes = np.abs(lines)
    sizes /= (sizes.sum(axis=1) / usual.sum(axis=1).clip(1)).clip(1e-30)[:, None]
    sizes[~usual | ~sizes.any(axis=1, keepdims=True)] = 1
    shared = np.median(members @ sizes.T, axis=1) / members.sum(axis=1)
    shared = shared.clip(1e-6).astype(np.float32)[group]
    usual = usual & (2 * np.count_nonzero(sizes < _WILD * shared, axis=0) > len(sizes))
    return lines * usual / shared, usual


def _unequal_spread(lines: np.ndarray, usual: np.ndarray, members: sparse.csr_array) -> np.ndarray:
    """The gain for each row, beyond chance, if each group has its own scale of Laplace noise."""
    counts, totals = members @ usual.T, members @ (np.abs(lines) * usual).T
    counts = counts * (totals > 0)  # A setting that is constant in some groups has no noise.
    scales, nrows = totals / counts.clip(1), counts.sum(axis=0).clip(1)
    ratios = scales / (totals.sum(axis=0) / nrows).clip(1e-30)
    gain = -(counts * np.log(np.where(counts > 0, ratios, 1))).sum(axis=0)
    return (gain - chance_gain(len(counts), 2 * PENALTY)).clip(0) / nrows


def with_categorical_causes(sample: Sample, counts: np.ndarray) -> np.ndarray:
    """A mask of the measured columns that differ between the levels of a category.

    `counts` masks these columns. A line through three levels' codes leaves out part of their
    effect, and any node that goes with them then looks like a parent. Two levels suit a line,
    unless it is a count's, which the linear model may turn into their cause.
    """
    found = np.zeros(sample.nnodes, bool)
    suited = np.pad(counts, (0, sample.nnodes - len(counts)))[sample.columns]
    lines = sample.codes - sample.codes.mean(axis=1, keepdims=True)
    for node, variable in enumerate(sample.variables):
        if len(variable.levels) > 1 and sample.columns[node] < len(counts):
            found |= _goes_with(sample.codes[node], lines) & (suited | (len(variable.levels) > 2))
    return found[np.argsort(sample.columns)][: len(counts)]


def _goes_with(codes: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Which lines differ in their mean from one category to another."""
    members = (codes == np.unique(codes[~np.isnan(codes)])[:, None]).astype(np.float32)
    between = ((lines @ members.T) ** 2 / members.sum(axis=1)).sum(axis=1)
    gain = between / np.square(lines).mean(axis=1).clip(1e-30) / 2
    return gain > chance_gain(max(len(members) - 1, 1), PENALTY + np.log(len(lines)))
