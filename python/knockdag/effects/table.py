"""The table of what each perturbation did."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import special

from knockdag.changes.categories import categorical
from knockdag.effects.categories import clearest_categories, notes_on_categories
from knockdag.effects.inference import compared
from knockdag.effects.layout import Unit
from knockdag.effects.numbered import with_categories
from knockdag.effects.shifts import Shifts, estimate_shifts
from knockdag.effects.siblings import of_siblings
from knockdag.readers import read_screen
from knockdag.readers.labels import label_of
from knockdag.readers.record import record_of
from knockdag.screen import Regime
from knockdag.support.checks import InputError, one_of
from knockdag.support.labels import Node, listed
from knockdag.support.wording import counted, printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LEVEL = 0.05
_NEAR_NORMAL = 1000
_SHOWN, _STRONGEST = 20, 4
_STRIKING = 5.0  # The t statistic of a change that a user would miss.


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """What each perturbation did to each variable. `print` it, or see `to_frame()` and `plot()`.

    The matrices are `sources` × `variables`, with NaN where the data cannot tell. An `effect` is a
    difference from the controls, or a natural log fold change where `is_log` marks the variable.
    `regimes`, `guides` and `nrows` describe the sources. `statistic` has a t distribution on each
    variable's `df`. `notes` say what was decided about the values and the design, and `left_out`
    which rows and columns were not used. For a categorical variable, `categories` has for each
    source the category whose share the effect is a change in.
    """

    sources: tuple[Node, ...]
    variables: tuple[Node, ...]
    regimes: tuple[Regime, ...]
    guides: tuple[Any, ...] | None
    nrows: np.ndarray
    effect: np.ndarray
    stderr: np.ndarray
    statistic: np.ndarray
    df: np.ndarray
    baseline: np.ndarray
    variance: np.ndarray
    run_variance: np.ndarray
    is_count: np.ndarray
    is_log: np.ndarray
    notes: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    categories: dict[Node, np.ndarray] = field(default_factory=dict)

    @cached_property
    def pvalue(self) -> np.ndarray:
        size = abs(self.statistic)
        if (self.df > _NEAR_NORMAL).all():  # Far quicker, and right to about five digits.
            df = np.minimum(self.df, 1e12)
            return special.erfc(np.sqrt((df - 0.5) / 2 * np.log1p(size * size / df)))
        return 2 * special.stdtr(self.df, -size)

    @cached_property
    def qvalue(self) -> np.ndarray:
        """Benjamini and Hochberg's, over the whole table."""
        order = np.argsort(self.pvalue, axis=None)[: np.isfinite(self.pvalue).sum()]
        adjusted = self.pvalue.ravel()[order]
        adjusted *= len(order)
        adjusted /= np.arange(1, len(order) + 1)
        qvalue = np.full(self.pvalue.size, np.nan)
        qvalue[order] = np.minimum.accumulate(adjusted[::-1])[::-1]
        return qvalue.reshape(self.pvalue.shape)

    def interval(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the 95% intervals of the effects at these places."""
        effect = self.effect[rows, columns]
        margin = self.stderr[rows, columns] * special.stdtrit(self.df, 1 - LEVEL / 2)[columns]
        return effect - margin, effect + margin

    def to_frame(self, qvalue: float | None = None) -> pd.DataFrame:
        """A row for each source and variable, or only for those up to this q-value.

        The columns are source, target, effect, low, high (a 95% interval), pvalue and qvalue. A
        table by guide has the guide after its source, and one with categorical variables has the
        category after its target.
        """
        import pandas as pd

        if qvalue is not None and not (isinstance(qvalue, Real) and 0 <= float(qvalue) <= 1):
            raise InputError(f"qvalue is {qvalue!r}; give a number from 0 to 1, such as 0.05")
        wanted = np.ones(self.effect.shape, bool) if qvalue is None else self.qvalue <= qvalue
        rows, columns = wanted.nonzero()
        low, high = self.interval(rows, columns)

        def labels(values: tuple[Any, ...], places: np.ndarray) -> np.ndarray:
            return pd.Index(values, tupleize_cols=False).to_numpy()[places]

        guides = {} if self.guides is None else {"guide": labels(self.guides, rows)}
        category = np.full(len(rows) if self.categories else 0, None)
        for place, node in enumerate(self.variables):
            if node in self.categories:
                category[columns == place] = self.categories[node][rows[columns == place]]
        return pd.DataFrame(
            {
                "source": labels(self.sources, rows),
                **guides,
                "target": labels(self.variables, columns),
                **({"category": category} if self.categories else {}),
                "effect": self.effect[wanted],
                "low": low,
                "high": high,
                "pvalue": self.pvalue[wanted],
                "qvalue": self.qvalue[wanted],
            },
            copy=False,
        )

    @property
    def labels(self) -> list[str]:
        """A name for each source that tells it from the others."""
        guides = self.guides or [None] * len(self.sources)
        return [
            str(source)
            if guide is None
            else str(guide)
            if str(source) in str(guide)
            else f"{source} {guide}"
            for source, guide in zip(self.sources, guides, strict=True)
        ]

    def summary(self, most: int | None = _SHOWN) -> str:
        """The sources that changed most, with a line for at most this many."""
        changed = self.qvalue < LEVEL
        counts = changed.sum(axis=1)
        kind = "perturbation" if self.guides is None else "guide"
        scale = "differences from the controls"
        if self.is_log.any():
            scale = "natural log fold changes" + ("" if self.is_log.all() else f" or {scale}")
        lines = [
            f"{counted(len(counts), kind)} on {counted(len(self.variables), 'variable')}: "
            f"{counted(counts.sum(), 'change')} at a false discovery rate of {LEVEL:.0%}",
            f"Effects are {scale}.",
        ]
        table = [(kind, "rows", "on itself", "changed", "clearest")]
        labels, place_of = self.labels, {node: place for place, node in enumerate(self.variables)}
        for row in np.argsort(-counts, kind="stable")[:most]:
            own = [place_of[node] for node in self.regimes[row] if node in place_of]
            others = np.setdiff1d(np.flatnonzero(changed[row]), own)
            others = others[np.argsort(-abs(self.statistic[row, others]), kind="stable")]
            moves = (self._change(row, j, 3, named=False) for j in own)
            itself = ", ".join(moves) or "not measured"
            clearest = ", ".join(self._change(row, j, 2, named=True) for j in others[:_STRONGEST])
            table.append(
                (labels[row], f"{self.nrows[row]:,.0f}", itself, f"{counts[row]:,}", clearest)
            )
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for name, *numbers, clearest in table if len(counts) else ():
            cells = [f"{cell:>{width}}" for cell, width in zip(numbers, widths[1:], strict=False)]
            lines.append("  ".join(["", f"{name:<{widths[0]}}", *cells, clearest]).rstrip())
        if hidden := len(counts) - len(table) + 1:
            lines.append(f"  and {hidden:,} more")
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Left out: {line}" for line in self.left_out]
        return "\n".join(map(printable, lines))

    def _change(self, row: int, place: int, digits: int, *, named: bool) -> str:
        node, effect = self.variables[place], self.effect[row, place]
        if np.isnan(effect):
            return "unknown"
        name = f"{node}={self.categories[node][row]} " if node in self.categories else ""
        return f"{name or f'{node} ' * named}{effect:+.{digits}g}"

    def plot(
        self,
        sources: Iterable[Node] | None = None,
        variables: Iterable[Node] | None = None,
        *,
        ax: Axes | None = None,
    ) -> Axes:
        """A heat map of these sources and variables; by default of those with most changes."""
        from knockdag.outputs.pictures.effects import plot_effects

        return plot_effects(self, sources, variables, ax=ax)

    def __repr__(self) -> str:
        return self.summary()


def effects_of(shifts: Shifts, by: str, threads: int) -> Effects:
    layout = shifts.fit.layout
    if by == "guide":
        of_unit = np.where(layout.is_control, 0, (~layout.is_control).cumsum())
        units = [unit for unit in layout.units if unit.regime]
    else:
        of_unit, units = layout.regime_of_unit, [Unit(regime) for regime in layout.regimes[1:]]
    regimes = tuple(unit.regime for unit in units)
    # A source is named by its node alone, unless that was perturbed in several ways.
    nodes = [next(iter(regime)) for regime in dict.fromkeys(regimes) if len(regime) == 1]
    _, places, counts = np.unique(list(map(repr, nodes)), return_index=True, return_counts=True)
    plain = {nodes[place] for place in places[counts == 1]}
    sources = [
        next(iter(regime)) if len(regime) == 1 and regime.targets <= plain else label_of(regime)
        for regime in regimes
    ]
    effect, stderr, statistic, df = compared(shifts, of_unit, LEVEL, threads)
    notes = list(dict.fromkeys([*record_of(shifts.fit.screen).notes, *shifts.notes]))
    levels, categories = shifts.fit.screen.categories, {}
    places = np.flatnonzero(categorical(shifts.fit.screen))
    statistic[:, places] = np.nan  # That of the codes means nothing.
    if by == "target":
        rows, columns, support = of_siblings(shifts, statistic)
        lost = np.argsort(-abs(statistic[rows, columns]), kind="stable")
        lost = lost[abs(statistic[rows, columns][lost]) > _STRIKING]
        statistic[rows, columns] = support.clip(0) * np.sign(statistic[rows, columns])
        stderr[rows, columns] = abs(effect[rows, columns]) / support.clip(1)
        if pairs := [f"{sources[rows[k]]} on {shifts.nodes[columns[k]]}" for k in lost]:
            notes.append(
                "Some changes are shown by one guide and denied by its siblings, which alone then "
                f"decide their test: {listed(pairs)}. The table by guide has them."
            )
    if len(places):
        clearest = clearest_categories(shifts, places, of_unit, df[places], by, LEVEL, threads)
        effect[:, places], stderr[:, places], statistic[:, places] = clearest[1:]
        for place, chosen in zip(places, clearest.category.T, strict=True):
            node = shifts.nodes[place]
            categories[node] = np.fromiter((*levels[node], None), object)[chosen]
    return Effects(
        tuple(sources),
        shifts.nodes,
        regimes,
        tuple(unit.guide for unit in units) if by == "guide" else None,
        np.bincount(of_unit, shifts.nrows)[1:],
        effect,
        stderr,
        statistic,
        df,
        shifts.baseline,
        shifts.variance,
        shifts.run_variance,
        shifts.is_count,
        shifts.is_count | shifts.is_logged,
        (*notes, *notes_on_categories(shifts, places)),
        record_of(shifts.fit.screen).left_out,
        categories,
    )


def effects(
    data: Any,
    targets: Any = None,
    *,
    by: Literal["target", "guide"] = "target",
    threads: int | None = None,
    **reading: Any,
) -> Effects:
    """What each perturbation did to each variable, with intervals, p-values and q-values.

    Counts get size factors, skewed positive values their logarithm, a few whole numbers may be
    found to name categories, and gross outliers are left out; `transform=False` forbids all four.
    Errors allow for few replicates, and for guides and wells that differ more than their rows.
    With many targets in each row, the effects are those of a regression on all of them.

    Parameters
    ----------
    data, targets, **reading
        As for `read_screen`, such as `control`, `batch` and `covariates`.
    by : {"target", "guide"}
        Whether the guides of a target are pooled.
    threads : int
        By default every processor is used.

    Returns
    -------
    Effects

    Raises
    ------
    InputError
        If the data cannot be read, or nothing in it stands for a control.

    Examples
    --------
    >>> import numpy as np, knockdag as kd
    >>> model = kd.LinearModel.from_arcs({("a", "b"): 0.8, ("c", "b"): -0.5})
    >>> rows = np.vstack([model.sample(200, seed=1), model.sample(200, {"a": 0}, seed=2)])
    >>> found = kd.effects(rows, ["control"] * 200 + ["a"] * 200, nodes=model.nodes)
    >>> found.to_frame(qvalue=0.01).target.tolist()
    ['a', 'b']
    """
    one_of("by", by, ("target", "guide"))
    screen = read_screen(data, targets, threads=threads, **reading)
    if screen.transform is not False:
        screen = with_categories(screen)
    shifts = estimate_shifts(screen, threads, by)
    if by == "guide" and shifts.additive:
        raise InputError(
            "by='guide' cannot tell which guide of a row is whose, where rows have many targets; "
            "pass guides='separate' instead"
        )
    return shifts.effects(by, threads)
