"""Change sets and conditional change sets (Mazaheri, Zhang and Uhler, Definitions 4.3 and 4.4)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from knockdag.changes import Changes, ChangeTest, check_test, compare_regimes
from knockdag.changes.compare import two_sided
from knockdag.changes.pairing import places_of
from knockdag.changes.runs import RunLog, RunScreen
from knockdag.contrasts import critical_z
from knockdag.diagnostics.run_variation import ESTIMATE_RUNS, NOTICE_RUNS, variation_of
from knockdag.effects import observed
from knockdag.readers import read_screen
from knockdag.screen import ArrayRows, Group, Moments, Regime, Screen, Setting
from knockdag.support import causaldag
from knockdag.support.checks import InputError, probability, whole_number
from knockdag.support.labels import Node, listed
from knockdag.systems import System, as_system
from knockdag.systems.bif import is_bif
from knockdag.systems.system import Seed, generator

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class ChangeSet(Set[Node]):
    """The nodes that differ between the regimes `base` and `moved`. It acts as a frozen set.

    Each node is in exactly one of five sets: `changed`; `reshaped`, whose spread or shape changed
    though no change of mean was found; `unchanged`; `undetermined`, where the data cannot tell;
    and `held`.
    """

    base: Regime
    moved: Regime
    changed: frozenset[Node]
    reshaped: frozenset[Node]
    unchanged: frozenset[Node]
    undetermined: frozenset[Node]
    held: frozenset[Node]
    _nodes: tuple[Node, ...]
    _changes: Changes

    def __contains__(self, node: object) -> bool:
        return node in self.changed

    def __iter__(self) -> Iterator[Node]:
        return self._in_order(self.changed)

    def __len__(self) -> int:
        return len(self.changed)

    def __hash__(self) -> int:
        return hash(self.changed)

    @classmethod
    def _from_iterable(cls, nodes: Iterable[Any]) -> frozenset[Any]:
        return frozenset(nodes)

    def _in_order(self, nodes: Set[Node]) -> Iterator[Node]:
        return (node for node in self._nodes if node in nodes)

    def to_frame(self) -> pd.DataFrame:
        """A row for each node. The p-values are not corrected for the number of nodes."""
        import pandas as pd

        names = ("changed", "reshaped", "unchanged", "undetermined", "held")
        status = {node: name for name in names for node in getattr(self, name)}
        return pd.DataFrame(
            {
                "node": list(self._nodes),
                "status": [status[node] for node in self._nodes],
                "difference": self._changes.difference[0],
                "stderr": self._changes.stderr[0],
                "pvalue": self._changes.pvalue[0],
                "shape_pvalue": two_sided(self._changes.shape_z[0]),
            }
        )

    def __repr__(self) -> str:
        parts = {
            "changed": self.changed,
            "changed in spread or shape only": self.reshaped,
            "could not tell": self.undetermined,
            "targeted, but not seen to move": self.unchanged & self.moved.targets,
        }
        lines = [
            f"  {name}: {listed(self._in_order(nodes))}" for name, nodes in parts.items() if nodes
        ]
        title = f"{len(self):,} of {len(self._nodes) - len(self.held):,} nodes changed"
        return "\n".join([f"{self.moved} against {self.base}: {title}", *lines])


def change_set(
    data: Any,
    do: Any,
    *,
    given: Any = (),
    beta: float | None = None,
    alpha: float = 0.05,
    test: ChangeTest = "means",
    nsamples: int = 1000,
    exact: bool = False,
    seed: Seed = None,
    threads: int | None = None,
    **reading: Any,
) -> ChangeSet:
    """The nodes that an intervention changes, optionally while other nodes are held.

    This is CHG(a), or with `given` CHG(a | do(c)), which compares do(a, c) with do(c).

    Parameters
    ----------
    data : Screen, table or system
        Recorded rows, as for `learn`, with `targets=` and the other options of `read_screen`; or
        a system, as for `kric`, on which the two experiments are run. Unless it is a model, the
        first is repeated, to allow for variation between runs.
    do, given : node, collection of nodes, or dict from node to value
        The nodes that are moved, and those that are held. A system needs their values. Recorded
        rows need them only where several regimes have the same targets.
    beta : float, optional
        Count a node as changed if its mean moves by more than this, as the paper defines it.
        By default a test decides.
    alpha : float
        The chance of any false change, over all nodes.
    test : {"means", "student", "distribution"} or callable
        A callable takes two samples and returns a p-value or a scipy result.
    nsamples, exact, seed
        For a system: the rows for each experiment, or population means, and the seed.

    Returns
    -------
    ChangeSet

    Raises
    ------
    InputError
        If `do` and `given` overlap, or the data lack one of the two regimes.

    Examples
    --------
    Two paths from a to c cancel, until b is held:

    >>> import knockdag as kd
    >>> model = kd.LinearModel([[0, 1, -1], [0, 0, 1], [0, 0, 0]], nodes=["a", "b", "c"])
    >>> sorted(kd.change_set(model, {"a": 0}, exact=True))
    ['a', 'b']
    >>> kd.change_set(model, {"a": 0}, given={"b": 0}, exact=True)
    do(a=0, b=0) against do(b=0): 2 of 2 nodes changed
      changed: 'a', 'c'
    """
    alpha = probability("alpha", alpha)
    check_test(test, exact=exact)
    if beta is not None and not (isinstance(beta, Real) and float(beta) >= 0):
        raise InputError(f"beta is {beta!r}; give a number, at least 0, or leave it out")
    if beta is not None and test != "means":
        raise InputError(f"beta is a threshold on means, so test={test!r} has no say; give one")

    if _is_system(data):
        system = as_system(data, reading.pop("nodes", None))
        if reading:
            raise InputError(f"{listed(reading)} is for recorded rows; leave it out for a system")
        moving, held = _settings(do, given, system.index)
        screen = _experiments(system, held, {**held, **moving}, nsamples, exact, seed)
        base, moved = screen.regimes
    else:
        screen = observed(read_screen(data, threads=threads, **reading))
        if exact and not screen.exact:
            raise InputError("exact=True needs a linear model, and these are recorded rows")
        base, moved = _recorded(screen, *_settings(do, given, screen.index))
    changes = compare_regimes(screen, [base], [moved], test, threads=threads)

    free = np.array([node not in base for node in screen.nodes], dtype=bool)
    level = critical_z(alpha, free.sum())
    unknown = np.isnan(changes.z if beta is None else changes.difference)[0]
    changed = (abs(changes.z) > level if beta is None else abs(changes.difference) > beta)[0]
    reshaped = ~changed & (changes.shape_z[0] > level)

    def among(mask: np.ndarray) -> frozenset[Node]:
        return frozenset(screen.nodes[place] for place in np.flatnonzero(mask))

    return ChangeSet(
        base,
        moved,
        changed=among(free & changed),
        reshaped=among(free & reshaped),
        unchanged=among(free & ~(changed | reshaped | unknown)),
        undetermined=among(free & unknown & ~reshaped),
        held=among(~free),
        _nodes=screen.nodes,
        _changes=changes,
    )


def _is_system(data: Any) -> bool:
    kinds = causaldag.is_gauss_dag, causaldag.is_sample_dag, causaldag.is_discrete_dag, is_bif
    return isinstance(data, System) or callable(data) or any(kind(data) for kind in kinds)


def _settings(do: Any, given: Any, known: Mapping[Node, int]) -> tuple[dict, dict]:
    def as_dict(nodes: Any) -> dict[Node, Any]:
        if isinstance(nodes, Mapping):
            return dict(nodes)
        single = isinstance(nodes, str) or not isinstance(nodes, Iterable)
        label = isinstance(nodes, Hashable) and nodes in known  # A label may be a tuple.
        return dict.fromkeys([nodes] if single or label else nodes)

    moving, held = as_dict(do), as_dict(() if given is None else given)
    if not moving:
        raise InputError("do is empty; give at least one node to move")
    if both := moving.keys() & held.keys():
        raise InputError(f"{listed(both)} is in both do and given; a node is moved or held")
    return moving, held


def _experiments(
    system: System, base: dict, moved: dict, nsamples: int, exact: bool, seed: Seed
) -> Screen:
    for node, value in moved.items():
        system.index[node]  # Names an unknown node.
        if value is None:
            raise InputError(
                f"a system needs a value for {node!r}; give a dict, as {{{node!r}: 0}}"
            )
    # A regime holds numbers or names, so one of causaldag's interventions goes by its class.
    groups = [Group(Regime({n: _setting(to) for n, to in do.items()})) for do in (base, moved)]
    if exact:
        if not system.is_linear:
            raise InputError("exact=True needs a linear model; leave it out to sample the system")
        means = system.means_of([base, moved])  # type: ignore[attr-defined]
        return Screen(system.index, groups, Moments.of_population(means))
    nsamples, rng, log = whole_number("nsamples", nsamples, 2), generator(seed), RunLog(groups[0])
    samples: list[tuple[int, np.ndarray]] = []

    def run(*places: int) -> None:
        for place in places:
            samples.append((place, system.sample(nsamples, (base, moved)[place], seed=rng)))
            log.add(groups[place], samples[-1][1], system.level_values)

    run(0, 1)
    variation = None
    if not system.repeats_exactly:
        run(*[0] * (NOTICE_RUNS - 1))
        if variation_of(log) is not None:
            run(*[1, 0, 0, 0] * ((ESTIMATE_RUNS - NOTICE_RUNS) // 3))
            variation = variation_of(log)
    places, parts = zip(*samples, strict=True)
    rows = ArrayRows(np.concatenate(parts), np.repeat(places, nsamples))
    screen = Screen(system.index, groups, rows=rows, categories=system.categories)
    return screen if system.is_linear else RunScreen(screen, log, variation)


def _setting(to: Any) -> Setting:
    return to if isinstance(to, str) else float(to) if isinstance(to, Real) else type(to).__name__


def _recorded(screen: Screen, moving: dict, held: dict) -> tuple[Regime, Regime]:
    """The one recorded regime that fits, and the same regime without the moved nodes."""
    regimes, wanted = places_of(screen), {**held, **moving}
    targeted = [regime for regime in regimes if regime.keys() == wanted.keys()]
    fitting = [
        regime
        for regime in targeted
        if all(to is None or regime[node] in (to, None) for node, to in wanted.items())
    ]
    if not fitting:
        for node in wanted.keys() - set(screen.unmeasured):
            screen.index[node]  # Names an unknown node.
        near = targeted or [r for r in regimes if r.keys() & wanted.keys()] or regimes
        raise InputError(f"the data have no rows for {Regime(wanted)}; they have {listed(near)}")
    pairs = [(Regime({node: regime[node] for node in held}), regime) for regime in fitting]
    usable = [(base, regime) for base, regime in pairs if base in regimes]
    if not usable:
        raise InputError(
            f"the data have {pairs[0][1]}, but no rows for {pairs[0][0]} to compare it with; "
            "add that experiment"
        )
    if len(usable) > 1:
        raise InputError(
            f"{listed(regime for _, regime in usable)} have the same targets; choose one with a "
            f"dict, as {usable[0][1].to_dict()!r}"
        )
    return usable[0]
