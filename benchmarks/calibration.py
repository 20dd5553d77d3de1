"""False changes, power and speed of the change tests, beside scipy's Welch and Student tests."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from benchmarks.harness import duration, option_parser, print_table, timed
from knockdag.changes import compare_regimes
from knockdag.screen import CONTROL, ArrayRows, Group, Moments, Regime, Screen

Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def normal(mean: float = 0, sd: float = 1) -> Draw:
    return lambda rng, shape: mean + sd * rng.standard_normal(shape)


def poisson(rate: float) -> Draw:
    return lambda rng, shape: rng.poisson(rate, shape)


def gamma(order: float, sd: float = 1) -> Draw:
    return lambda rng, shape: sd * (rng.standard_gamma(order, shape) - order) / np.sqrt(order)


def lognormal(rng, shape):
    return np.exp(rng.standard_normal(shape))


def coin(rng, shape):
    return 2.0 * rng.integers(2, size=shape) - 1


def uniform(rng, shape):
    return np.sqrt(3) * rng.uniform(-1, 1, shape)


def log_counts(rng, shape):
    depth = np.exp(0.3 * rng.standard_normal(shape))
    return np.log1p(rng.poisson(0.2 * depth) / depth)


class Case(NamedTuple):
    """A control and `regimes` others, whose rows are dealt evenly to `batches`."""

    name: str
    control: Draw
    other: Draw
    rows: tuple[int, int]
    regimes: int = 1
    batches: int = 1

    def screen(self, rng: np.random.Generator, nodes: int) -> Screen:
        regimes = [CONTROL, *(Regime([f"t{number}"]) for number in range(self.regimes))]
        sizes = [self.rows[0]] + [self.rows[1]] * self.regimes
        values = np.concatenate(
            [self.control(rng, (sizes[0], nodes)), self.other(rng, (sum(sizes[1:]), nodes))]
        )
        codes = np.repeat(np.arange(len(sizes)), sizes) * self.batches
        codes += np.arange(len(codes)) % self.batches
        groups = [Group(regime, batch) for regime in regimes for batch in range(self.batches)]
        return Screen.from_rows(range(nodes), groups, ArrayRows(values, codes), threads=1)

    @property
    def cells(self) -> list[object]:
        return [self.name, "{:,} and {:,}".format(*self.rows), self.regimes]


NULLS = [
    Case("normal", normal(), normal(), (2, 2)),
    Case("normal", normal(), normal(), (5, 5)),
    Case("normal", normal(), normal(), (5, 5), 100),
    Case("normal", normal(), normal(), (1, 1), 100),
    Case("normal", normal(), normal(), (100, 3), 4),
    Case("normal", normal(), normal(), (200, 200), 20),
    Case("normal, sd 1 and 3", normal(), normal(sd=3), (5, 5)),
    Case("normal, sd 1 and 3", normal(), normal(sd=3), (200, 5), 100),
    Case("normal, sd 1 and 3", normal(), normal(sd=3), (300, 30), 20),
    Case("normal, sd 3 and 1", normal(sd=3), normal(), (5, 5), 100),
    Case("Poisson(0.05)", poisson(0.05), poisson(0.05), (1000, 50), 50),
    Case("Poisson(0.05), 25 batches", poisson(0.05), poisson(0.05), (1000, 25), 50, 25),
    Case("Poisson(0.5)", poisson(0.5), poisson(0.5), (3, 3), 100),
    Case("log counts", log_counts, log_counts, (1000, 10), 100),
    Case("coin", coin, coin, (10, 10)),
    Case("exponential", gamma(1), gamma(1), (1000, 25), 50),
    Case("exponential, sd 1 and 3", gamma(1), gamma(1, sd=3), (600, 40), 30),
    Case("exponential, sd 1 and 3", gamma(1), gamma(1, sd=3), (20, 20)),
    Case("lognormal", lognormal, lognormal, (500, 5), 100),
]
SHIFTS = [
    Case("0.5 sd", normal(), normal(0.5), (200, 200)),
    Case("0.4 sd, sd 1 and 0.5", normal(), normal(0.4, 0.5), (200, 200)),
    Case("0.25 sd, sd 1 and 0.7", normal(), normal(0.25, 0.7), (2000, 200), 5),
    Case("0.5 sd, 10 batches", normal(), normal(0.5), (200, 200), 1, 10),
    Case("2 sd", normal(), normal(2), (20, 20)),
    Case("6 sd", normal(), normal(6), (5, 5)),
    Case("6 sd", normal(), normal(6), (5, 5), 100),
    Case("0.5 sd, exponential", gamma(1), lambda *how: gamma(1)(*how) + 0.5, (200, 200)),
    Case("Poisson 1 to 0.3", poisson(1), poisson(0.3), (1000, 50), 10),
    Case("Poisson 0.1 to 0.5", poisson(0.1), poisson(0.5), (1000, 50), 10),
]
SHAPES = [
    Case("none: normal", normal(), normal(), (200, 200)),
    Case("shift of 0.5 sd", normal(), normal(0.5), (200, 200)),
    Case("sd 1 to 1.6", normal(), normal(sd=1.6), (200, 200)),
    Case("normal to coin", normal(), coin, (200, 200)),
    Case("normal to exponential", normal(), gamma(1), (200, 200)),
    Case("normal to uniform", normal(), uniform, (1000, 1000)),
]


def against_control(screen: Screen, test: object = "means"):
    moved = screen.regimes[1:]
    return compare_regimes(screen, [CONTROL] * len(moved), moved, test, threads=1)


def scipy_pvalues(screen: Screen, batches: int, equal_var: bool) -> np.ndarray:
    """The batches are alike here, so scipy gets each regime's rows as one sample."""
    moments = screen.moments()
    merged = moments[::batches]
    for batch in range(1, batches):
        merged = merged.merged(moments[batch::batches])
    sides = (merged[:1], merged[1:])
    summaries = [x for s in sides for x in (s.mean, np.sqrt(s.sample_variance), s.count)]
    with np.errstate(all="ignore"):
        pvalue = stats.ttest_ind_from_stats(*summaries, equal_var=equal_var).pvalue
    return np.where(equal_var | (sides[1].count > 1), pvalue, np.nan)


def share_below(pvalues: np.ndarray, levels: Sequence[float], weight=1) -> np.ndarray:
    shares = np.array([np.mean(weight * (pvalues < level)) for level in levels])
    return shares * np.nan if np.isnan(pvalues).all() else shares


def ratios_text(ratios: np.ndarray) -> str:
    if np.isnan(ratios).all():
        return "no test"
    return " / ".join(f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}" for ratio in ratios)


def rejections(case: Case, levels: list[float], tests: int, rng: np.random.Generator) -> np.ndarray:
    """The share of p-values below each level, for ours, Welch's and Student's."""
    nodes = min(
        -(-tests // case.regimes), 2_000_000 // (case.rows[0] + case.rows[1] * case.regimes)
    )
    shares = []
    for _ in range(-(-tests // (nodes * case.regimes))):
        screen = case.screen(rng, nodes)
        peers = (scipy_pvalues(screen, case.batches, equal) for equal in (False, True))
        pvalues = [against_control(screen).pvalue, *peers]
        shares.append([share_below(p, levels) for p in pvalues])
    return np.mean(shares, axis=0)


def null_rows(tests: int, rng: np.random.Generator) -> Iterator[list[object]]:
    levels = [0.05, 1e-3, 1e-5]
    for case in NULLS:
        ratios = rejections(case, levels, tests, rng) / levels
        yield [*case.cells, *map(ratios_text, ratios)]


def far_tail_rows(tests: int, rng: np.random.Generator) -> Iterator[list[object]]:
    """Normal summaries drawn without rows, and from a widened distribution, then reweighted."""
    for rows, sd in [
        ((2, 2), 1),
        ((5, 5), 1),
        ((5, 5), 3),
        ((200, 3), 1),
        ((200, 10), 0.5),
        ((20, 20), 3),
        ((200, 200), 1),
    ]:
        count, scale = np.array(rows, dtype=float)[:, None], np.array([[1.0], [sd**2]])
        # Half of the variances are drawn far too small, by a factor that is uniform in its log.
        chi, shrink = stats.chi2(count - 1), np.exp(-rng.uniform(0, 1, (2, tests)) * 60 / count)
        squares = chi.rvs((2, tests), rng) * np.where(rng.random((2, tests)) < 0.5, shrink, 1)
        widened = (chi.cdf(squares * np.exp(60 / count)) - chi.cdf(squares)) * count / 60 / squares
        gap = 3 * rng.standard_normal(tests)
        weight = (
            np.prod(2 / (1 + widened / chi.pdf(squares)), axis=0) * 3 * np.exp(-(gap**2) * 4 / 9)
        )
        mean = np.stack([0 * gap, gap * np.sqrt((scale / count).sum())])
        moments = Moments(count + 0 * mean, mean, scale * squares / count, 0 * mean, 3 + 0 * mean)
        screen = Screen(range(tests), [Group(CONTROL), Group(Regime(["t"]))], moments)
        peers = (scipy_pvalues(screen, 1, equal) for equal in (False, True))
        levels = np.array([1e-6, 1e-9])
        pvalues = (against_control(screen).pvalue, *peers)
        ratios = (share_below(p, levels, weight) / levels for p in pvalues)
        yield [f"1 and {sd}", "{} and {}".format(*rows), *map(ratios_text, ratios)]


def shape_rows(tests: int, rng: np.random.Generator) -> Iterator[list[object]]:
    for case in SHAPES:
        screen = case.screen(rng, tests)
        means = against_control(screen)
        pvalues = (
            means.pvalue,
            2 * special.ndtr(-means.shape_z),
            against_control(screen, "distribution").pvalue,
            against_control(screen, lambda a, b: stats.ks_2samp(a, b, method="asymp")).pvalue,
        )
        yield [*case.cells[:2], *(f"{np.mean(p < 1e-6):.2f}" for p in pvalues)]


def speed_rows(size: int, rng: np.random.Generator) -> Iterator[list[object]]:
    for rows, regimes, test in [
        (100, 10, "means"),
        (100, size, "means"),
        (5, size, "means"),
        (100, size // 5, "distribution"),
    ]:
        screen = Case("", normal(), normal(), (rows, rows), regimes).screen(rng, regimes)
        # A copy of the screen, so that nothing is remembered from the call before.
        ours, _ = timed(
            lambda s=screen, t=test: against_control(copy.copy(s), t), clock=time.process_time
        )
        welch, _ = timed(lambda s=screen: scipy_pvalues(s, 1, False), clock=time.process_time)
        yield [
            test,
            f"{regimes} × {regimes}",
            rows,
            *map(duration, (ours, ours / regimes**2, welch)),
        ]


def main() -> None:
    options = option_parser(__doc__).parse_args()
    rng, scale = np.random.default_rng(options.seed), 1 if options.quick else 200
    names = ["ours", "Welch", "Student"]
    print_table(
        f"False changes over those allowed, at 0.05 / 1e-3 / 1e-5 ({10_000 * scale:,} tests)",
        ["data", "rows", "regimes", *names],
        null_rows(10_000 * scale, rng),
    )
    print_table(
        "False changes over those allowed on normal data, at 1e-6 / 1e-9",
        ["sd", "rows", *names],
        far_tail_rows(2000 * scale, rng),
    )
    print_table(
        "Power at 1e-6",
        ["change", "rows", "regimes", *names],
        (
            [*case.cells, *(f"{x:.2f}" for x in rejections(case, [1e-6], 100 * scale, rng).flat)]
            for case in SHIFTS
        ),
    )
    print_table(
        "Power at 1e-6 beyond means",
        ["change", "rows", "means", "shape warning", "distribution", "Kolmogorov–Smirnov"],
        shape_rows(10 * scale, rng),
    )
    print_table(
        "Time on one thread",
        ["test", "comparisons × nodes", "rows", "ours", "for each test", "scipy's Welch"],
        speed_rows(100 if options.quick else 500, rng),
    )


if __name__ == "__main__":
    main()
