"""The stage of `learn` that takes over the nodes which the linear model does not fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from knockdag.effects.numbered import MOST_CATEGORIES, with_categories
from knockdag.learners.priors import Priors, among
from knockdag.learners.recorded.mechanisms.choice import (
    FEWEST_ROWS,
    fair_share,
    nonlinear_nodes,
    with_categorical_causes,
)
from knockdag.learners.recorded.mechanisms.graph import FAMILIES, MechanismGraph, fit_graph
from knockdag.learners.recorded.mechanisms.levels import Categories, recode
from knockdag.learners.recorded.mechanisms.mediation import chances_of_mediation
from knockdag.learners.recorded.mechanisms.predictions import FittedMechanisms
from knockdag.learners.recorded.mechanisms.rows import (
    adjusted,
    chosen_rows,
    has_siblings,
    with_equal_depth,
)
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.posterior import Posterior
from knockdag.screen import Screen
from knockdag.support.checks import InputError
from knockdag.support.labels import listed
from knockdag.support.resources import progress_bar, require_memory

Option = Literal["auto", "linear", "smooth", "categorical"]
OPTIONS = ("auto", "linear", "smooth", "categorical")
_MOST_ROWS, _MOST_VALUES, _BYTES_FOR_EACH = 200_000, 1 << 25, 56


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """The fit of the nodes that are `taken` out of the linear model."""

    taken: np.ndarray
    graph: MechanismGraph
    mechanisms: FittedMechanisms
    notes: tuple[str, ...]
    counts: np.ndarray
    mediated: np.ndarray  # The linear fit's arcs between counts that the categories account for.
    routed: np.ndarray  # The arcs of `graph` whose effect is likelier to pass through a count.

    def decides(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Whether `graph` judges each pair. The linear fit allows for the noise of counts."""
        linear = self.counts[source] & self.counts[target] & ~among(source, target, self.mediated)
        return self.taken[target] & ~linear


def prepared(screen: Screen, option: Option) -> Screen:
    """The screen with its categories marked, once it is known to suit the option."""
    if option in ("smooth", "categorical") and (not screen.has_rows or screen.exact):
        raise InputError(
            f'mechanisms is "{option}", which needs rows, and this screen holds only summaries; '
            'pass the rows, or use "auto"'
        )
    if option == "smooth" and (nrows := int(screen.sizes().sum())) < FEWEST_ROWS:
        raise InputError(
            f'mechanisms is "smooth", which needs {FEWEST_ROWS} rows, and there are {nrows}; '
            'use "auto"'
        )
    most = 2 if option == "linear" else MOST_CATEGORIES
    if wide := [node for node, levels in screen.categories.items() if len(levels) > most]:
        remedy = 'use "auto"' if option == "linear" else "merge some"
        raise InputError(
            f"there are more than {most} categories of {listed(wide)}, the limit for mechanisms="
            f'"{option}"; {remedy}, or leave such nodes out with variables='
        )
    if option in ("auto", "categorical"):
        return with_categories(screen, everything=option == "categorical")
    return screen


def fit_nonlinear(
    posterior: Posterior,
    categories: Categories,
    priors: Priors,
    option: Option,
    threads: int,
    progress: bool | None,
) -> Nonlinear | None:
    """None if every node stays linear. `categories` are in the order that results give them."""
    means, shifts = posterior.means, posterior.means.shifts
    if option == "linear" or shifts.fit.model is None:
        return None
    screen, nnodes, skeleton = shifts.fit.screen, len(means.index), posterior.skeleton
    arcs = posterior.pairs.take(posterior.pairs.chosen & (posterior.pairs.source < nnodes))
    taken = np.zeros(nnodes, bool)
    taken[: means.nmeasured] = option != "auto" or nonlinear_nodes(posterior)
    if not taken.any():
        return None

    categorical = np.ones(nnodes, bool)  # A target that was not measured is on or off.
    categorical[: means.nmeasured] = [node in screen.categories for node in screen.nodes]
    sample, nrows = _sample(posterior, categories, categorical)
    optional = option == "auto" and not screen.categories
    if optional and (sample.nrows < FEWEST_ROWS or sample.patched):
        return None
    taken[: means.nmeasured] |= with_categorical_causes(sample, shifts.is_count)
    counts = np.pad(shifts.is_count, (0, nnodes - means.nmeasured)) & (option == "auto")
    families = np.select(
        [categorical, taken & counts, taken & (sample.nrows >= FEWEST_ROWS)],
        ["categorical", "count", "smooth"],
        "linear",
    )
    # The other nodes keep their linear parents, so that the whole system can be sampled.
    known, forbidden = np.zeros((2, nnodes, nnodes), bool)
    kept = ~taken[arcs.target] & _without_loops(arcs.source, arcs.target, skeleton.rank, nnodes)
    known[arcs.source, arcs.target] = kept
    known[*priors.known.T] |= taken[priors.known[:, 1]]
    forbidden[np.ix_(counts, counts)] = True
    forbidden[arcs.source, arcs.target] = False
    forbidden &= ~known
    forbidden[*priors.forbidden.T] = True
    forbidden[:, ~taken] = ~known[:, ~taken]

    with progress_bar("Fitting mechanisms", "nodes", None, progress) as bar:
        graph = fit_graph(
            sample,
            families,
            counts,
            known,
            forbidden,
            simplify=option == "auto",
            optional=optional,
            threads=threads,
            advance=bar.update,
        )
    if graph is None:
        return None
    ends = np.column_stack([arcs.source, arcs.target])
    # A count's child is no route into it.
    closed = np.vstack(
        [priors.forbidden, ends[counts[ends].all(axis=1) & (arcs.log_odds > 0), ::-1]]
    )
    graph, routed = _without_routes(graph, sample, counts, priors.known, closed)
    if len(sample.control) < sample.nrows:  # Controls alone get their equivalence class.
        graph = _with_hubs_directed(graph, categorical, counts)
    mechanisms = FittedMechanisms.of(graph, sample, means.index, categories, shifts.is_logged)
    kept = among(
        arcs.source, arcs.target, np.column_stack([graph.source, graph.target])[graph.chosen]
    )
    notes = _notes(graph, taken, sample, nrows)
    return Nonlinear(taken, graph, mechanisms, notes, counts, ends[~kept], routed)


def _without_loops(
    source: np.ndarray, target: np.ndarray, rank: np.ndarray, nnodes: int
) -> np.ndarray:
    """A mask of the arcs that lie on no loop, or else follow the ranks of the measured nodes."""
    matrix = sparse.csr_array((np.ones(len(source)), (source, target)), (nnodes, nnodes))
    part = csgraph.connected_components(matrix, connection="strong")[1]
    rank = np.pad(rank, (0, nnodes - len(rank)), constant_values=-1)
    return (part[source] != part[target]) | (rank[source] < rank[target])


def _without_routes(
    graph: MechanismGraph, sample: Sample, counts: np.ndarray, known: np.ndarray, closed: np.ndarray
) -> tuple[MechanismGraph, np.ndarray]:
    """Arcs that stand in for a route through counts lose their probability.

    They stay in the model, whose predictions would otherwise lack that route.
    """
    ends, node_of = np.column_stack([graph.source, graph.target]), np.argsort(sample.columns)
    asked = graph.chosen & ~among(graph.source, graph.target, known)
    barred, chances = np.zeros((sample.nnodes,) * 2, bool), np.zeros(len(ends))
    barred[*node_of[closed].T] = True
    chances[asked] = chances_of_mediation(
        sample, node_of[ends[asked]], counts[sample.columns], barred
    )
    return replace(graph, probability=graph.probability * (1 - chances)), ends[chances > 0.5]


def _with_hubs_directed(
    graph: MechanismGraph, categorical: np.ndarray, counts: np.ndarray
) -> MechanismGraph:
    """Of k counts that follow a category and nothing else, at most one can be its cause.

    Two would make a collider. So each arc has odds of k to 1, where nothing else directs it.
    """
    arcs = graph.chosen & (graph.probability > 0.5)
    alone = np.bincount(graph.target[arcs], minlength=len(counts))[graph.target] == 1
    spokes = (
        arcs & alone & categorical[graph.source] & counts[graph.target] & (graph.direction == 0)
    )
    direction = graph.direction.copy()
    direction[spokes] = np.log(np.bincount(graph.source[spokes])[graph.source[spokes]])
    return replace(graph, direction=direction)


def _sample(
    posterior: Posterior, categories: Categories, categorical: np.ndarray
) -> tuple[Sample, int]:
    """The rows to fit, and how many there are in all."""
    shifts, place = posterior.means.shifts, posterior.means.index
    screen, nnodes = shifts.fit.screen, len(place)
    groups = screen.samples.groups
    sizes = np.bincount(groups[groups >= 0], minlength=len(screen))
    limit = fair_share(sizes, min(_MOST_ROWS, _MOST_VALUES // nnodes))
    rows = chosen_rows(screen, sizes.clip(max=limit))
    require_memory(
        _BYTES_FOR_EACH * len(rows) * nnodes + 56 * nnodes**2,
        f"fitting the mechanisms of {nnodes:,} nodes",
        'choose fewer with variables=, or pass mechanisms="linear"',
    )
    values = recode(with_equal_depth(shifts, adjusted(shifts, rows)), screen, categories)
    # A gap in a parent would look like noise in its children; such rows are best left out.
    gaps = np.isnan(values)
    whole = ~gaps[:, gaps.mean(axis=0) < 0.5].any(axis=1)
    if whole.sum() >= min(FEWEST_ROWS, len(rows) / 2):
        values, rows = values[whole], rows[whole]
    targets = [[place[node] for node in group.regime] for group in screen.groups]
    unmeasured = range(len(screen.nodes), nnodes)
    switches = np.array([[node in own for node in unmeasured] for own in targets])[groups[rows]]
    values = np.hstack([values, switches]) if len(unmeasured) else values
    regime = groups[rows]
    for unit, hit in _off_targets(posterior).items():
        regime[shifts.fit.layout.stratum_of_row[rows] == unit] = len(targets)
        targets.append([place[node] for node in shifts.units[unit].regime] + hit)
    return Sample.of(values, regime, targets, categorical), int(sizes.sum())


def _off_targets(posterior: Posterior) -> dict[int, list[int]]:
    """The nodes that a guide hit and its siblings did not. A lone guide's may be a missed curve."""
    hits = posterior.off_targets
    hits = hits.take((hits.log_odds > 0) & has_siblings(posterior.means.shifts)[hits.source])
    return {unit: hits.target[hits.source == unit].tolist() for unit in np.unique(hits.source)}


def _notes(graph: MechanismGraph, taken: np.ndarray, sample: Sample, nrows: int) -> tuple[str, ...]:
    families = np.array(graph.families)[taken].tolist()
    kinds = [f"{families.count(k):,} {k}" for k in FAMILIES if k != "linear" and k in families]
    notes = [
        f"Mechanisms: {', '.join(kinds) or 'all linear'}; see `families`. Arcs into these nodes "
        "and their neighbours rest on the rows, are checked where an experiment set the source, "
        "and are taken to close no loop."
    ]
    if "smooth" in families:
        notes.append(
            "The effect on a smooth node is an average slope; plot_evidence draws the curve."
        )
    if nback := np.count_nonzero(taken[graph.backward[:, 1]]):
        notes.append(
            f"{nback:,} of the changes run against the arcs, as in a loop, and those pairs are "
            'unresolved; mechanisms="linear" can fit loops.'
        )
    if sample.patched:
        notes.append(
            "Too few rows are complete, so a missing parent was given its usual value. That can "
            "make a node that stands in for it look like a parent."
        )
    if sample.nrows < 0.95 * nrows:
        notes.append(f"The mechanisms were fitted to {sample.nrows:,} of the {nrows:,} rows.")
    if not graph.converged:
        notes.append(
            "The search of mechanisms stopped at its limit, so some directions may be wrong."
        )
    return tuple(notes)
