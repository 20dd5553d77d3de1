"""From rows to a graph of mechanisms, with a probability for each pair that was tried."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from knockdag.learners.priors import among
from knockdag.learners.recorded.mechanisms import categorical, count, linear, smooth
from knockdag.learners.recorded.mechanisms.family import PENALTY, Family, Fit
from knockdag.learners.recorded.mechanisms.graded import with_grades
from knockdag.learners.recorded.mechanisms.model import Model
from knockdag.learners.recorded.mechanisms.moves import climb
from knockdag.learners.recorded.mechanisms.order import changes, starting_order
from knockdag.learners.recorded.mechanisms.pairs import (
    confounded_pairs,
    pair_probabilities,
    weighed_pairs,
)
from knockdag.learners.recorded.mechanisms.parents import Choice
from knockdag.learners.recorded.mechanisms.runs import (
    are_curved_within_regimes,
    chances_of_run_effects,
    gain_from_offsets,
    run_offsets,
)
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.search import SETTLED, Search

FAMILIES: dict[str, Family] = {
    "linear": linear,
    "smooth": smooth,
    "categorical": categorical,
    "count": count,
}
_REFERENCE_ROWS = 2000
_AMPLE = 17.0  # Three times the gain at which a pair is as likely an arc as not.
_STAND_IN = 0.3  # The chance from which a parent is left out, to find the run effects.


@dataclass(frozen=True, eq=False)
class MechanismGraph:
    """The arrays up to `stderr` have an entry for each pair; nodes are the data's columns."""

    source: np.ndarray
    target: np.ndarray
    chosen: np.ndarray  # The arcs of `model`, which form a DAG.
    probability: np.ndarray  # Of an arc one way or the other, if the pair is chosen.
    direction: np.ndarray  # The log odds that a chosen arc points this way, from its own fits.
    margin: np.ndarray  # The same, against the best graph that was tried with the arc turned.
    pvalue: np.ndarray  # Of the gain in fit.
    statistic: np.ndarray  # The gain in the rows that set the source, in standard errors.
    effect: np.ndarray  # The average slope.
    stderr: np.ndarray
    families: tuple[str, ...]
    powered: np.ndarray  # For each node: whether a parent of the usual strength would have shown.
    # The pairs whose target is upstream of the source, and yet changed when the source was set.
    backward: np.ndarray
    confounded: np.ndarray  # The pairs that share a hidden cause.
    model: Model
    converged: bool


def fit_graph(
    sample: Sample,
    families: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    forbidden: np.ndarray,
    *,
    simplify: bool = True,
    optional: bool = False,
    threads: int = 1,
    advance: Callable[[], object] = lambda: None,
) -> MechanismGraph | None:
    """`families` names each column's. `counts` is a mask, `known` and `forbidden` are matrices.

    With `simplify`, a smooth node that a line fits as well becomes linear. If the fit is
    `optional`, there is no graph where the curves only fit differences between regimes.
    """
    inside = np.ix_(sample.columns, sample.columns)
    known, forbidden = known[inside], forbidden[inside]
    # A setting, which varies only where it is targeted, has no mechanism to fit.
    idle = np.array(
        [len(np.unique(sample.codes[n, sample.usual(n)])) < 2 for n in range(len(known))]
    )
    forbidden[:, idle] = ~known[:, idle]
    names = families[sample.columns]
    chosen = [FAMILIES[name] for name in np.where(idle & (names == "smooth"), "linear", names)]
    moved = changes(sample)
    causes = np.zeros_like(known)
    if count in chosen:
        counts = counts[sample.columns]
        causes = count.caused_by_categories(sample, counts, moved) & ~known
        forbidden |= causes
        sample = count.with_log_rates(sample, counts & ~forbidden.all(axis=1), causes)
    start = starting_order(
        sample, [own is smooth for own in chosen], moved, known, forbidden, threads
    )
    sample = with_grades(sample, start.likely)
    pool = ThreadPoolExecutor(threads)
    try:
        search = Search(sample, chosen, start, known, pool, advance)
        # An experiment on the count has left the category as it was.
        tested = (pair for pair in np.argwhere(causes).tolist() if len(sample.targeted[pair[0]]))
        search.directions |= {(category, node): SETTLED for node, category in tested}
        search.begin()
        curves = {n: search.choices[n].fit for n, own in enumerate(chosen) if own is smooth}
        usual_gain = gain_from_offsets(sample, curves)
        if optional and usual_gain and not are_curved_within_regimes(sample, curves):
            return None
        # Run effects go first, or they would pass for hidden causes and turn arcs.
        if offsets := _run_offsets(search, usual_gain):
            steadied = sample.without(offsets)
            changed = {node for node, own in enumerate(offsets) if own.any()}
            search.move_to(steadied, replace(start, moved=changes(steadied)), changed)
        converged = climb(search)
        if simplify:
            _simplify(search)
        return _summarised(search, converged)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for the queue.


def _run_effects(search: Search) -> dict[tuple[int, int], float]:
    """For each arc, the chance that it stands in for a run effect."""
    graph = search.graph
    signs = search.each(search.run_effect_signs, range(len(graph)))
    arcs = [(source, node) for node, parents in enumerate(graph) for source in parents]
    chances = zip(arcs, chances_of_run_effects(np.vstack(signs)), strict=True)
    return {arc: chance for arc, chance in chances if not search.known[arc]}


def _run_offsets(search: Search, usual_gain: float) -> list[np.ndarray]:
    """Each node's in each regime; none unless most nodes have them, or they have made an arc.

    A parent may stand in for them if it gains no more than a usual node's offsets would.
    """
    chances = _run_effects(search)
    if max(chances.values(), default=0) < 0.5 and not usual_gain:
        return []

    def without_stand_ins(node: int) -> Fit:
        choice, selector = search.choices[node], search.selector(node)
        stand_ins = {
            n
            for n in set(search.graph[node]) - selector.required
            if chances[n, node] > _STAND_IN or choice.evidence[n].gain < usual_gain
        }
        rest = set(choice.fit.parents) - stand_ins
        return selector.refit(choice.fit, rest, thorough=True) if stand_ins else choice.fit

    fits = search.each(without_stand_ins, range(search.sample.nnodes))
    return run_offsets(search.sample, fits, widespread=usual_gain > 0)


def _simplify(search: Search) -> None:
    """This comes last, since a pair that is linear one way is curved the other way."""
    allowed = search.allowed()

    def as_line(node: int) -> Choice | None:
        sample, fit = search.seen_by(node), search.choices[node].fit
        line = linear.refit(sample, node, fit.parents)
        margin = (PENALTY + fit.slack) * (len(fit.parents) + 1)
        margin += (
            linear.noise_gain(sample, node, line) - smooth.noise_gain(sample, node, fit)
        ).sum()
        if fit.parents and line.score + margin < fit.score:
            return None
        selector = search.selector(node, linear)
        return selector.improve(Choice(line, {}), allowed[node] if fit.parents else ())

    nodes = [node for node, family in enumerate(search.families) if family is smooth]
    for node, choice in zip(nodes, search.each(as_line, nodes), strict=True):
        if choice is not None:
            tried = search.choices[node].evidence | choice.evidence
            if search.apply({node: Choice(choice.fit, tried)}):
                search.families[node] = linear


def _summarised(search: Search, converged: bool) -> MechanismGraph:
    sample, choices = search.sample, search.choices
    columns, node_of = sample.columns, np.argsort(sample.columns)
    numbers = np.append(columns, columns + sample.nnodes)
    reference = np.zeros((2 * sample.nnodes, min(sample.nrows, _REFERENCE_ROWS)), np.float32)
    reference[columns] = sample.codes[:, :_REFERENCE_ROWS]
    for node, (_, codes) in sample.noises.items():
        reference[numbers[sample.noise_of(node)]] = codes[:_REFERENCE_ROWS]
    model = Model(
        tuple(sample.variables[node] for node in node_of),
        tuple(tuple(numbers[list(choices[node].fit.parents)].tolist()) for node in node_of),
        tuple(choices[node].fit.mechanism for node in node_of),
        reference,
        node_of,
    )
    weighed = weighed_pairs(search)
    pairs, evidence = list(weighed), list(weighed.values())
    source, target = np.array(pairs, np.intp).reshape(-1, 2).T
    _, association, statistic, _ = np.array(evidence).reshape(-1, 4).T
    chosen = np.array([i in search.graph[j] for i, j in pairs], bool)
    probability, hidden = pair_probabilities(search, weighed)
    run_effects = _run_effects(search)
    probability *= [1 - run_effects.get(pair, 0) for pair in pairs]
    # A pair that was left out is no likelier an arc than not, with both directions together.
    twice = among(target, source, np.column_stack([source, target]))
    probability = np.where(chosen, probability, probability.clip(max=np.where(twice, 0.25, 0.5)))
    probability[search.known[source, target]] = 1
    direction, margin = np.array([search.direction(*pair) for pair in pairs]).reshape(-1, 2).T
    effect, stderr = np.full((2, len(pairs)), np.nan)
    quantity = np.array([not variable.categorical for variable in sample.variables])
    sloped = chosen & quantity[source] & quantity[target]
    for node in np.unique(target[sloped]):
        stderr[chosen & (target == node)] = _slope_errors(search, node)[: len(search.graph[node])]
    for place in np.flatnonzero(sloped):
        slopes = model.slopes(columns[source[place]], columns[target[place]])
        effect[place] = slopes.mean()
        stderr[place] = np.sqrt(stderr[place] ** 2 + slopes.var() / len(slopes))
    name_of = {family: name for name, family in FAMILIES.items()}
    return MechanismGraph(
        columns[source],
        columns[target],
        chosen,
        probability,
        direction,
        margin,
        np.exp(-(association + PENALTY).clip(0, 700)),
        statistic,
        effect,
        np.where(np.isnan(effect), np.nan, stderr),
        tuple(name_of[search.families[node]] for node in node_of),
        _powered(search, [each.gain for each in evidence], target, chosen)[node_of],
        columns[search.backward()],
        columns[np.array(confounded_pairs(search, hidden), np.intp).reshape(-1, 2)],
        model,
        converged,
    )


def _slope_errors(search: Search, node: int) -> np.ndarray:
    """Sandwich errors, from the part of each parent that the others do not explain."""
    sample, fit = search.seen_by(node), search.choices[node].fit
    rows = np.flatnonzero(sample.usual(node))
    part, parents = rows[: 2 * _REFERENCE_ROWS], list(fit.parents)
    errors = sample.codes[node, part] - fit.mechanism.mean(sample.values(parents)[:, part])
    width = slice(1) if search.families[node] is linear else slice(None)
    blocks = [sample.block(parent)[width, part].astype(float) for parent in parents]
    found = []
    for place, parent in enumerate(parents):
        others = np.vstack([np.ones(len(part)), *blocks[:place], *blocks[place + 1 :]])
        scatter = others @ others.T + 1e-6 * np.eye(len(others))
        own = blocks[place][0] - np.linalg.solve(scatter, others @ blocks[place][0]) @ others
        variance = np.square(own * errors).mean() / (np.square(own).mean() ** 2 + 1e-20) / len(rows)
        found.append(
            np.sqrt(variance) * sample.variables[node].scale / sample.variable(parent).scale
        )
    return np.array(found)


def _powered(
    search: Search, gains: list[float], target: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Whether nine in ten of the arcs that were found would show in each node's fit, with room.

    They are the stronger ones: if many of them only just show, about as many more did not.
    """
    sample = search.sample
    nrows = np.array([sample.nrows - len(rows) for rows in sample.excluded])
    for_each_row = (np.array(gains) / nrows[target].clip(1))[chosen]
    usual = np.quantile(for_each_row, 0.1) if len(for_each_row) >= 5 else 0.05
    slack = np.array([choice.fit.slack for choice in search.choices])
    return usual * nrows > _AMPLE * (1 + slack)
