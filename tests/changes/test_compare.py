import numpy as np
import pytest

from knockdag import _core
from knockdag.changes import CERTAIN, compare_regimes
from knockdag.screen import CONTROL, Group, Moments, Regime, Screen
from knockdag.support.checks import InputError

MOVED = Regime({0: 5.0})


def exact(before, after, test="means"):
    moments = Moments.of_population(np.array([before, after], dtype=float))
    screen = Screen(range(len(before)), [Group(CONTROL), Group(MOVED)], moments)
    return compare_regimes(screen, [CONTROL], [MOVED], test)


@pytest.mark.parametrize("scale", [1, 1e150, 1e-150])
def test_exact_means_tell_rounding_from_small_effects(scale):
    before, after = np.array([[0.3, 1, 1], [0.1 + 0.2, 1 + 1e-9, 1 - 1e-9]]) * scale
    changes = exact([1, *before], [5, *after])
    assert changes.z[0].tolist() == [CERTAIN, 0, CERTAIN, -CERTAIN]
    assert changes.difference[0, 1] == 0


def test_exact_cancellation_at_a_mean_of_zero():
    assert exact([0, 0, 0], [5, 0.1 + 0.2 - 0.3, 5e-9]).z[0].tolist() == [CERTAIN, 0, CERTAIN]


def test_a_comparison_does_not_depend_on_the_others_in_the_call(screen_of, rng):
    samples = [rng.normal(0, 1 + (size == 6), (size, 300)) for size in (50, 6, *range(1, 30))]
    screen = screen_of(*samples)
    moved = screen.regimes[1:]
    together = compare_regimes(screen, [CONTROL] * len(moved), moved).z
    alone = [compare_regimes(screen, [CONTROL], [regime]).z[0] for regime in moved]
    assert (together == alone).all()


def test_a_joined_screen_is_the_same_as_a_whole_one(screen_of, rng):
    a, b = rng.normal(size=(2, 40, 5))
    joined, whole = screen_of(a[:10], b[:25]) + screen_of(a[10:], b[25:]), screen_of(a, b)
    for test in ("means", "student", "distribution"):
        found = (compare_regimes(s, [CONTROL], s.regimes[1:], test).z for s in (joined, whole))
        np.testing.assert_allclose(*found)


@pytest.mark.parametrize("test", ["means", "student", "distribution", min])
def test_no_comparisons(screen_of, test):
    assert compare_regimes(screen_of([1, 2], [3, 4]), [], [], test).z.shape == (0, 1)


def test_bad_input(screen_of):
    screen = screen_of([1, 2], [3, 4])
    with pytest.raises(InputError, match="'welch'; give one of"):
        compare_regimes(screen, [CONTROL], [CONTROL], "welch")
    with pytest.raises(InputError, match=r"no rows for do\(0=5\)"):
        compare_regimes(screen, [CONTROL], [MOVED])
    with pytest.raises(InputError, match="needs rows"):
        exact([0], [1], "distribution")
    summaries = Screen(screen.nodes, screen.groups, screen.moments())
    with pytest.raises(InputError, match="summaries only"):
        compare_regimes(summaries, [CONTROL], screen.regimes[1:], "distribution")


@pytest.mark.parametrize(
    "pairs", [([0, 1], [0], [2]), ([0, 2], [0], [1]), ([], [], []), ([0, 1], [0], [])]
)
def test_the_core_checks_its_indices(pairs):
    table = np.ones((2, 3))
    with pytest.raises(ValueError, match=r"range|bounds|two groups"):
        _core.compare_summaries([table] * 5, pairs, False, None, 1)
    with pytest.raises(ValueError, match=r"range|bounds|two groups"):
        _core.compare_exact(table, np.ones(3), pairs, 1)
    with pytest.raises(ValueError, match=r"range|bounds|two groups"):
        _core.compare_ranks(table, [0, 1, 3], pairs, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_ragged_screens_give_numbers_or_say_that_they_cannot_tell(compared, seed):
    rng = np.random.default_rng(seed)
    nbatches, largest, missing = rng.choice([1, 1, 4]), rng.choice([1, 3, 40]), rng.choice([0, 0.4])

    def rows():
        size = rng.integers(1, largest + 1)
        values = np.column_stack(
            [
                rng.poisson([0, 0.02, 0.5, 5], (size, 4)),
                rng.standard_cauchy((size, 3)) * [1e-140, 1, 1e140],
                np.full(size, rng.integers(2)),
                np.full(size, np.nan),
            ]
        )
        return np.where(rng.random(values.shape) < missing, np.nan, values)

    samples = [
        {batch: rows() for batch in rng.choice(nbatches, nbatches)}
        for _ in range(rng.choice([2, 6, 15]))
    ]
    for test in ("means", "student", "distribution"):
        changes = compared(*samples, test=test)
        assert (np.isnan(changes.z) == np.isnan(changes.stderr)).all()
        assert np.isnan(changes.z[:, -1]).all()
        assert not (abs(changes.z) > CERTAIN).any()
        assert not (changes.z * changes.difference < 0).any()
        assert (changes.shape_z >= 0).all()
