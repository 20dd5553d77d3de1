"""Arrays that start at an odd byte, as those do that Dask passes between processes."""

import numpy as np
import pytest

import knockdag as kd


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_misaligned_array_gives_the_same_effects(dtype):
    values = np.random.default_rng(0).normal(size=(60, 20)).astype(dtype)
    shifted = np.frombuffer(b"\0" + values.tobytes(), dtype, offset=1).reshape(values.shape)
    assert not shifted.flags.aligned
    targets = [set(), {0}, {1}] * 20
    found, wanted = (kd.effects(rows, targets).statistic for rows in (shifted, values))
    np.testing.assert_array_equal(found, wanted)
