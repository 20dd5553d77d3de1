import numpy as np
import pytest


@pytest.fixture
def screen_of():
    """Rows and their targets: a control, then each regime, by default each node set to 0."""

    def draw(model, nsamples, regimes=None, seed=0):
        rng = np.random.default_rng(seed)
        regimes = [{}, *([{node: 0.0} for node in model.nodes] if regimes is None else regimes)]
        sizes = np.broadcast_to(nsamples, len(regimes)).tolist()
        rows = [model.sample(size, do, seed=rng) for size, do in zip(sizes, regimes, strict=True)]
        targets = [set(do) for size, do in zip(sizes, regimes, strict=True) for _ in range(size)]
        return np.vstack(rows), targets

    return draw
