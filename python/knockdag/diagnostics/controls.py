"""Control against control: whether p-values keep their level on the user's own data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from knockdag.changes import ChangeTest, check_test, compare_regimes
from knockdag.changes.pairing import places_of
from knockdag.changes.samples import rows_of
from knockdag.effects import observed
from knockdag.readers import read_screen
from knockdag.screen import CONTROL, ArrayRows, Group, Regime, Screen
from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Node, listed
from knockdag.support.resources import progress_bar, require_memory
from knockdag.systems.system import Seed, generator

if TYPE_CHECKING:
    import pandas as pd

_LEVELS = np.array([0.05, 0.005, 5e-4, 5e-5, 5e-6])
_FEWEST_CONTROLS = 8
_TOLERANCE = 1.25


@dataclass(frozen=True, eq=False, repr=False)
class ControlCheck:
    """How often a test found a change where there is none.

    `pvalues` is fake targets × `nodes`, with NaN where the test could not tell, and `sizes` holds
    the rows of each fake target. `batch_dependent` are the nodes whose controls differ between
    batches; comparing within batches allows for that.
    """

    nodes: tuple[Node, ...]
    pvalues: np.ndarray
    sizes: np.ndarray
    ncontrols: int
    batch_dependent: tuple[Node, ...]

    @property
    def ntests(self) -> int:
        return int(np.isfinite(self.pvalues).sum())

    @property
    def calibrated(self) -> bool:
        """Whether there were tests, and at no level clearly more false changes than it allows."""
        return self.ntests > 0 and not any(too_many for *_, too_many in self._levels())

    def _levels(self) -> Iterator[tuple[float, float, int, bool]]:
        for level in _LEVELS.tolist():
            counts = (self.pvalues < level).sum(axis=1)
            expected, found = level * self.ntests, int(counts.sum())
            # Correlated nodes fail together, so the count is taken as Poisson in clumps.
            clump = max(counts.var() / counts.mean(), 1) if found else 1
            chance = special.gammainc(found / clump, _TOLERANCE * expected / clump) if found else 1
            yield level, expected, found, bool(chance < 0.002)

    def to_frame(self) -> pd.DataFrame:
        """For each level: the false changes that it allows, and those found."""
        import pandas as pd

        return pd.DataFrame(self._levels(), columns=["level", "allowed", "found", "too_many"])

    def __repr__(self) -> str:
        sizes = " to ".join(f"{size:,}" for size in sorted({self.sizes.min(), self.sizes.max()}))
        lines = [
            f"{len(self.sizes):,} fake targets of {sizes} rows, "
            f"drawn from {self.ncontrols:,} controls: {self.ntests:,} tests",
            f"{'level':>10}{'allowed':>12}{'found':>10}",
        ]
        for level, expected, found, too_many in self._levels():
            lines.append(f"{level:>10g}{expected:>12,.1f}{found:>10,}" + "  too many" * too_many)
        if untold := self.pvalues.size - self.ntests:
            lines.append(f"In {untold:,} more, the rows were too few to tell.")
        if self.calibrated:
            lines.append("Calibrated: no level has clearly more false changes than it allows.")
        elif self.ntests:
            counts = (self.pvalues < _LEVELS[1]).sum(axis=0)
            worst = (self.nodes[j] for j in np.argsort(-counts, kind="stable")[:5] if counts[j])
            lines.append(
                f"NOT calibrated: p-values are too small, most often for {listed(worst)}. "
                "If you chose the test or the transform, try the defaults; otherwise exclude these."
            )
        if self.batch_dependent:
            lines.append(
                f"Controls differ between batches in {len(self.batch_dependent):,} of "
                f"{len(self.nodes):,} variables, so keep the batch column."
            )
        return "\n".join(lines)


def check_controls(
    data: Any,
    targets: Any = None,
    *,
    test: ChangeTest = "means",
    nfakes: int = 200,
    seed: Seed = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **reading: Any,
) -> ControlCheck:
    """Test fake targets, drawn from the control rows, against the other controls.

    Every change found is false. Each fake target has as many rows in each batch as a real regime,
    but at most half of that batch's controls.

    Parameters
    ----------
    data, targets, **reading
        Recorded rows, as for `learn`.
    test : {"means", "student", "distribution"} or callable
        The change test to check.
    nfakes : int
        The number of fake targets.

    Returns
    -------
    ControlCheck

    Raises
    ------
    InputError
        If there are too few control rows, or summaries only.

    Examples
    --------
    >>> import numpy as np, knockdag as kd
    >>> counts = np.random.default_rng(0).poisson(0.1, size=(1050, 40))
    >>> kd.check_controls(counts, [set()] * 1000 + [{0}] * 50).calibrated
    True
    """
    check_test(test)
    nfakes, rng = whole_number("nfakes", nfakes, 1), generator(seed)
    screen = observed(read_screen(data, targets, threads=threads, **reading))
    if not screen.has_rows:
        raise InputError("the check splits the control rows, and these are summaries; give rows")
    places = np.array(list(places_of(screen).get(CONTROL, {}).values()), dtype=np.int64)
    if (ncontrols := int(screen.sizes()[places].sum())) < _FEWEST_CONTROLS:
        raise InputError(
            f"the check needs at least {_FEWEST_CONTROLS} control rows to split, and there "
            f"are {ncontrols}; check the control's label, or add controls"
        )
    require_memory(
        8 * (3 * ncontrols + nfakes) * len(screen.nodes),
        f"checking {ncontrols:,} control rows",
        "choose fewer variables",
    )
    values, of_row = rows_of(screen, places)
    members = [np.flatnonzero(of_row == place) for place in places]
    room = np.array([len(rows) // 2 for rows in members])
    if not room.any():
        raise InputError("no batch has two control rows to split; check without the batch column")
    profiles = _profiles(screen, room)
    profiles = profiles[rng.integers(len(profiles), size=nfakes)]

    pvalues = []
    with progress_bar("Checking", "targets", nfakes, progress) as bar:
        for together in _splits(profiles, room):
            fakes = [Regime({"fake": float(number)}) for number in range(len(together))]
            groups, codes = _deal(members, fakes, together, rng)
            fake = Screen.from_rows(screen.index, groups, ArrayRows(values, codes), threads=threads)
            changes = compare_regimes(fake, [CONTROL] * len(fakes), fakes, test, threads=threads)
            pvalues.append(changes.pvalue)
            bar.update(len(fakes))
    dependent = _batch_dependent(screen, places, threads)
    return ControlCheck(
        screen.nodes, np.concatenate(pvalues), profiles.sum(axis=1), len(values), dependent
    )


def _profiles(screen: Screen, room: np.ndarray) -> np.ndarray:
    """Each real regime's rows in each batch that has controls, as far as there is room."""
    regimes, sizes = places_of(screen), screen.sizes()
    profiles = [
        [sizes[places[batch]] if batch in places else 0 for batch in regimes[CONTROL]]
        for regime, places in regimes.items()
        if regime
    ]
    table = np.minimum(np.array(profiles, dtype=np.int64).reshape(-1, len(room)), room)
    return table[table.any(axis=1)] if table.any() else room[None]


def _splits(profiles: np.ndarray, room: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of fake targets that fit into the controls side by side."""
    while len(profiles):
        count = (profiles.cumsum(axis=0) <= room).all(axis=1).sum()
        yield profiles[:count]
        profiles = profiles[count:]


def _deal(
    members: list[np.ndarray], fakes: list[Regime], profiles: np.ndarray, rng: np.random.Generator
) -> tuple[list[Group], np.ndarray]:
    """Deal each batch's rows at random to the fake targets; the rest stay controls."""
    regimes = [CONTROL, *fakes]
    groups: list[Group] = []
    codes = np.empty(sum(map(len, members)), dtype=np.intp)
    for batch, rows in enumerate(members):
        sizes = np.append(len(rows) - profiles[:, batch].sum(), profiles[:, batch])
        present = np.flatnonzero(sizes)
        codes[rng.permutation(rows)] = len(groups) + np.arange(len(present)).repeat(sizes[present])
        groups += [Group(regimes[place], batch) for place in present]
    return groups, codes


def _batch_dependent(screen: Screen, places: np.ndarray, threads: int | None) -> tuple[Node, ...]:
    if len(places) < 2:
        return ()
    largest, *others = regimes = [Regime({"batch": float(place)}) for place in range(len(places))]
    moments = screen.moments(places[np.argsort(-screen.sizes()[places], kind="stable")])
    batches = Screen(screen.index, [Group(regime) for regime in regimes], moments)
    pvalue = compare_regimes(batches, [largest] * len(others), others, threads=threads).pvalue
    return tuple(screen.nodes[j] for j in np.flatnonzero((pvalue < 0.05 / pvalue.size).any(axis=0)))
