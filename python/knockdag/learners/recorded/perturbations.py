"""What each guide or regime did to its target, and what the programs are made of, as tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from knockdag.contrasts import critical_z
from knockdag.learners.recorded.posterior import Posterior
from knockdag.learners.recorded.programs import LEAST_NODES


def perturbation_table(posterior: Posterior) -> pd.DataFrame:
    means, hits = posterior.means, posterior.off_targets
    node, unit, nodes = means.own_node, means.own_unit, tuple(means.index)
    shift, error = posterior.own_shift, np.sqrt(posterior.own_variance)
    strongest = np.zeros(len(nodes))
    np.maximum.at(strongest, node, np.abs(shift))
    hit: dict[int, list[str]] = {}
    for source, target in zip(
        *(ends[hits.log_odds > 0].tolist() for ends in hits[:2]), strict=True
    ):
        hit.setdefault(source, []).append(str(nodes[target]))
    off_targets = ["+".join(sorted(hit.get(number, ()))) for number in unit.tolist()]

    # A guide is seen to work by its target's own level, or else by what that target changes.
    has_children = np.isin(node, posterior.pairs.source[posterior.pairs.chosen])
    tracked = means.is_read & ~posterior.silent[node]
    dead = (posterior.dead > 0.5) & (tracked | has_children)
    works = (tracked | has_children) & (np.abs(shift) > 2 * error) & ~dead
    regimes = [means.shifts.units[number][0] for number in unit.tolist()]
    family = pd.factorize(pd.Series(list(zip(node.tolist(), regimes, strict=True)), dtype=object))[
        0
    ]
    siblings = np.bincount(family)[family] > 1
    opposed = works & (shift * np.bincount(family, shift)[family] < 0)
    strays = siblings & (opposed | _poorly_fitted(posterior)[unit])
    lags = dead & (np.bincount(family, works)[family] > 0)
    is_off = np.array(list(map(bool, off_targets)), dtype=bool)
    measured = node.clip(max=means.nmeasured - 1)
    knockdown = means.on_users_scale(measured, means.at_targets(means.shift))
    table = pd.DataFrame(
        {
            "target": pd.Series([nodes[number] for number in node.tolist()], dtype=object),
            "guide": [_name(*means.shifts.units[number]) for number in unit.tolist()],
            "nrows": means.shifts.nrows[unit].round().clip(0, 1e15).astype(int),
            "knockdown": np.where(means.is_read, knockdown, np.nan),
            "strength": np.where(
                works | dead, np.abs(shift) / strongest[node].clip(1e-100), np.nan
            ),
            "status": np.select(
                [is_off, strays, dead, works],
                ["off-target", "disagrees", "dead", "works"],
                "unseen",
            ),
            "agrees": ~(siblings & (is_off | strays | lags)),
            "off_targets": off_targets,
        }
    )
    return table.infer_objects()


def _name(regime: object, guide: object) -> str:
    return repr(regime) if guide is None else str(guide)


def _poorly_fitted(posterior: Posterior) -> np.ndarray:
    """The units whose residuals, over all the nodes, are larger than those of the others."""
    means = posterior.means
    total = np.zeros(means.nunits)
    for nodes, white in posterior.innovations():
        variance = np.add.outer(posterior.run_effect[nodes], means.sampling)
        total += (1 / posterior.skeleton.noise[nodes]) @ (white**2 / variance)
    size = np.cbrt(total / means.nmeasured)
    centre = np.median(size)
    spread = max(
        np.median(np.abs(size - centre)) / special.ndtri(0.75), (2 / 9 / means.nmeasured) ** 0.5
    )
    return size - centre > spread * critical_z(0.01, means.nunits)


def program_table(posterior: Posterior) -> pd.DataFrame:
    means, pairs, nodes = posterior.means, posterior.pairs, tuple(posterior.means.index)
    rows: list[Any] = []
    for program in range(len(nodes), posterior.nnodes):
        own = np.flatnonzero((pairs.source == program) & (pairs.log_odds > 0))
        if len(own) < LEAST_NODES - 1:
            continue
        level, name = posterior.levels[program - len(nodes)], len({row[0] for row in rows}) + 1
        ntargets = int(posterior.program_targets[program - len(nodes)])
        usual = level @ np.abs(level) / np.abs(level).sum().clip(1e-100)
        loadings = means.on_users_scale(pairs.target[own], pairs.effect[own] * usual)
        rows += [
            (name, nodes[pairs.target[own[place]]], loadings[place], ntargets)
            for place in np.argsort(-np.abs(loadings))
        ]
    return pd.DataFrame(rows, columns=["program", "node", "loading", "ntargets"])
