"""How much an apparatus varies between runs, from its repeated controls."""

from __future__ import annotations

import numpy as np
from scipy import special

from knockdag.changes.histograms import deviance
from knockdag.changes.runs import RunLog, RunScreen, RunVariation, Trend
from knockdag.effects import run_variance
from knockdag.screen import Moments, Screen

# The controls that it takes to notice variation, to check a doubt about it, and to estimate it.
NOTICE_RUNS, CHECK_RUNS, ESTIMATE_RUNS = 4, 10, 20

_LEVEL = 0.01
_NODES_PER_WITNESS = 3  # Nodes are correlated, so each counts for less than one.
_UNCORRELATED, _MOST_WITNESSES = 0.3, 100
_FEWEST_FOR_TREND = 6
_RATES = np.logspace(-3, 2, 11)  # A random walk's variance for each run, over that of a run's mean.


def variation_of(log: RunLog) -> RunVariation | None:
    """A one-way analysis of variance of the runs, with any trend taken out; None if they agree."""
    times = log.times.get(log.reference, ())
    if len(times) < 2 or log.cells is None:
        return None
    runs = Moments.stacked([log.runs[time].moments for time in times])  # type: ignore[misc]
    rows = np.array([log.runs[at].nrows for at in times], dtype=float)
    total, df = rows.sum(), len(rows) - 1
    typical = (total - rows @ rows / total) / df
    # In each node's own units, where nothing overflows and rounding is seen to be small.
    unit = np.sqrt(runs.variance.max(axis=0)) + np.ptp(runs.mean, axis=0)
    unit = np.where(unit > 1e-12 * abs(runs.mean[0]), unit, np.inf)
    within = rows @ (runs.variance / unit / unit) / max(total - len(rows), 1)
    offsets = (runs.mean - rows @ runs.mean / total) / unit

    counts = log.counts([[at] for at in times])
    between, measured = rows @ offsets**2 / df, np.isfinite(unit)
    some = _uncorrelated(log.runs[times[0]].scores)
    shared = run_variance(offsets[:, some], within[some] / rows[:, None], np.zeros(len(rows)))
    varying = measured & shared.any()
    varying |= _alone(_f_tail(between, within, df, total - len(rows)), measured)
    of_cells = _chi_square_tail(counts)
    varying |= _alone(of_cells, measured) | _together(of_cells, measured)
    if not varying.any():
        return None

    # Each node keeps its own estimate: an offset need not grow with a node's spread.
    unit, between = np.where(varying, unit, 0), np.maximum(between, within)
    trend = _trend(np.array(times), offsets, within / typical, varying)
    if trend is not None:
        between = np.where(trend.scale > 0, typical * trend.scale, between)
        trend = trend._replace(scores=trend.scores * unit, scale=trend.scale * unit**2)
    return RunVariation(
        variance=np.maximum(between - within, 0) / typical * unit**2,
        mean_square=between / typical * unit**2,
        dispersion=varying * _excess_chi_square(counts) / (df * typical),
        trend=trend,
        df=df,
    )


def _trend(
    times: np.ndarray, means: np.ndarray, least: np.ndarray, among: np.ndarray
) -> Trend | None:
    """A local level model by restricted likelihood, with one rate for all trends."""
    if len(times) < _FEWEST_FOR_TREND:
        return None
    df, fits, likelihoods = len(times) - 1, [], []
    for rate in (0.0, *_RATES):
        covariance = np.eye(len(times)) + rate * np.minimum.outer(times, times)
        inverse = np.linalg.inv(covariance)
        precision = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
        scores = precision @ means
        squares = (scores * means).sum(axis=0)
        scale = np.maximum(squares / df, np.maximum(least, 1e-30))
        volume = np.linalg.slogdet(covariance)[1] + np.log(inverse.sum())
        likelihoods.append(-(df * np.log(scale) + squares / scale + volume) / 2)
        fits.append(Trend(rate, times, precision, scores, scale))
    gains = np.array(likelihoods) - likelihoods[0]
    pvalues = special.ndtr(-np.sqrt(2 * gains.max(axis=0)))
    # Where all nodes share one rate, their likelihoods add up.
    together = (
        2 * gains[:, among].sum(axis=1).max() / _NODES_PER_WITNESS > special.ndtri(_LEVEL) ** 2
    )
    trending = among if together else _alone(pvalues, among)
    if not trending.any():
        return None
    fit = fits[gains[:, trending].sum(axis=1).argmax()]
    return fit._replace(scores=fit.scores * trending, scale=fit.scale * trending)


def variation_notes(screen: Screen) -> list[str]:
    """Sentences on what repeated controls showed, if they differed."""
    if not isinstance(screen, RunScreen) or screen.variation is None:
        return []
    log, varied = screen.log, screen.variation
    runs = [log.runs[time] for time in log.times[log.reference]]
    spread = np.sqrt(np.median([run.moments.variance[0] for run in runs], axis=0))  # type: ignore[union-attr]
    spread[spread == 0] = np.inf
    nodes, size = screen.nodes, np.sqrt(varied.variance) / spread
    notes = [
        f"{len(runs)} runs of the control differ by more than their rows explain, in "
        f"{np.count_nonzero(varied.mean_square):,} of {len(nodes):,} nodes; most in "
        f"{nodes[size.argmax()]!r}, by {size.max():.0%} of its standard deviation. Every test "
        "allows for this variation between runs."
    ]
    if (trend := varied.trend) is not None:
        path = trend.rate * np.minimum.outer(trend.times, trend.times) @ trend.scores
        size = np.ptp(path, axis=0) / spread
        notes.append(
            f"The apparatus has a trend over time: most in {nodes[size.argmax()]!r}, by "
            f"{size.max():.0%} of its standard deviation over all runs. It was subtracted."
        )
    return notes


def _uncorrelated(scores: np.ndarray) -> list[int]:
    """Nodes that hardly vary together, and so are separate witnesses of variation between runs."""
    columns = scores / np.linalg.norm(scores, axis=0).clip(1)
    limit, chosen = max(_UNCORRELATED, 3 / np.sqrt(max(len(scores), 1))), list[int]()
    for node in range(scores.shape[1]):
        if (
            len(chosen) < _MOST_WITNESSES
            and (abs(columns[:, node] @ columns[:, chosen]) < limit).all()
        ):
            chosen.append(node)
    return chosen


def _together(pvalues: np.ndarray, among: np.ndarray) -> np.ndarray:
    """All of these nodes, if their tests show something between them (Stouffer)."""
    z = special.ndtri(pvalues[among].clip(1e-4, 0.99)).sum()
    return among & (special.ndtr(z / np.sqrt(max(among.sum(), 1) * _NODES_PER_WITNESS)) < _LEVEL)


def _alone(pvalues: np.ndarray, among: np.ndarray) -> np.ndarray:
    """If one node shows something by itself, all those that hint at it."""
    return among & (pvalues < 0.1) & (pvalues[among].min(initial=1) * max(among.sum(), 1) < _LEVEL)


def _f_tail(mean_square: np.ndarray, error: np.ndarray, df: float, error_df: float) -> np.ndarray:
    return special.fdtrc(df, max(error_df, 1), mean_square / np.maximum(error, 1e-30))


def _chi_square_tail(counts: np.ndarray) -> np.ndarray:
    statistic, df = deviance(counts)
    return special.chdtrc(np.maximum(df, 1), statistic)


def _excess_chi_square(counts: np.ndarray) -> np.ndarray:
    """How far Pearson's statistic for runs × cells lies above its mean without variation."""
    of_cell, of_run = counts.sum(axis=0), counts.sum(axis=-1, keepdims=True)
    expected = of_cell * of_run / np.maximum(of_run.sum(axis=0), 1)
    pearson = ((counts - expected) ** 2 / np.maximum(expected, 1e-30)).sum(axis=(0, -1))
    return np.maximum(pearson - (len(counts) - 1) * ((of_cell > 0).sum(axis=-1) - 1), 0)
