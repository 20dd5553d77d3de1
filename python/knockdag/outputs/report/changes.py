"""What did each perturbation change?"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from knockdag.effects import Effects
from knockdag.effects.table import LEVEL
from knockdag.outputs.report.parts import Column, Section, column, figure
from knockdag.results import Discovery
from knockdag.support.checks import InputError
from knockdag.support.wording import (
    counted,
    display_names,
    in_words,
    number,
    printable,
    pvalue_text,
)

if TYPE_CHECKING:
    import pandas as pd

_MOST_EFFECTS = 20_000
_MOST_NAMED = 6
_MOST_IN_PROGRAM = 12


def changes(found: Discovery) -> Section:
    from knockdag.outputs.pictures.changes import plot_changes
    from knockdag.outputs.pictures.effects import plot_effects

    effects = found.effects
    draw = partial(plot_changes, found, None) if effects is None else partial(plot_effects, effects)
    try:
        picture = figure(partial(draw, managed=False))
    except InputError:
        return Section("There are no perturbations with a control to compare them with.")
    data: dict[str, Any] = {"programs": _programs(found.programs)}
    if effects is None:
        return Section("The heat map compares each intervention with the control.", picture, data)
    source, variable = np.nonzero(effects.qvalue < LEVEL)
    data |= _effects(effects, source, variable)
    return Section(_answer(effects, source, variable), picture, data)


def _answer(effects: Effects, source: np.ndarray, variable: np.ndarray) -> str:
    place = {node: at for at, node in enumerate(effects.variables)}
    own = np.zeros(effects.effect.shape, dtype=bool)
    for row, regime in enumerate(effects.regimes):
        own[row, [place[node] for node in regime if node in place]] = True
    counts = np.bincount(source[~own[source, variable]], minlength=len(own))
    answer = (
        f"{np.count_nonzero(counts):,} of {counted(len(own), 'perturbation')} changed other "
        f"variables, at a false discovery rate of {LEVEL:.0%}."
    )
    labels, widest = effects.labels, np.argsort(-counts, kind="stable")[:_MOST_NAMED]
    named = in_words(f"{labels[row]} ({counts[row]:,})" for row in widest if counts[row])
    return f"{answer} The most were changed by {named}." if named else answer


def _effects(effects: Effects, source: np.ndarray, variable: np.ndarray) -> dict[str, Any]:
    """The table of changes, the clearest first. Of too many, each source keeps its best."""
    total, clearness = len(source), abs(effects.statistic[source, variable])
    by_source = np.lexsort((-clearness, source))
    rank = np.arange(total) - np.searchsorted(source, source)
    kept = by_source[np.lexsort((-clearness[by_source], rank))[:_MOST_EFFECTS]]
    kept = kept[np.argsort(-clearness[kept], kind="stable")]
    source, variable = source[kept], variable[kept]
    effect, qvalue = effects.effect[source, variable], effects.qvalue[source, variable]
    ends = np.column_stack(effects.interval(source, variable))
    labels, names = list(map(printable, effects.labels)), display_names(effects.variables)
    scale = "natural log fold changes" if effects.is_log.all() else "differences from the control"
    scale += ", or log fold changes for counts" * bool(0 < effects.is_log.mean() < 1)
    note = f"Effects are {scale}. Those with a q-value below {LEVEL} are listed"
    if len(kept) < total:
        note += f": {len(kept):,} of {total:,}, each perturbation's clearest. kd.effects has all"
    return {
        "effects": [
            column("perturbed", (labels[row] for row in source)),
            column("variable", (names[place] for place in variable)),
            column("effect", (number(value, signed=True) for value in effect), effect),
            column("95% interval", (f"{number(a)} to {number(b)}" for a, b in ends), ends[:, 0]),
            column("q-value", map(pvalue_text, qvalue), qvalue),
        ],
        "intervals": [[float(f"{end:.4g}") for end in pair] for pair in np.nan_to_num(ends)],
        "effectsNote": f"{note}.",
    }


def _programs(programs: pd.DataFrame | None) -> list[Column]:
    if programs is None or programs.empty:
        return []
    groups = list(programs.groupby("program", sort=False))
    groups = [
        (name, rows.sort_values("loading", key=abs, ascending=False)) for name, rows in groups
    ]
    ntargets = np.array([rows.ntargets.max() for _, rows in groups], float)
    return [
        column("program", (str(name) for name, _ in groups)),
        column("targets that set it off", (f"{count:,.0f}" for count in ntargets), ntargets),
        *(
            column(
                way, (in_words(r.node[sign * r.loading > 0], _MOST_IN_PROGRAM) for _, r in groups)
            )
            for way, sign in (("nodes that move together", 1), ("nodes that move against them", -1))
        ),
    ]
