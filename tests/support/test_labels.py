import numpy as np
import pytest

import knockdag as kd

CHAIN = np.eye(3, k=1)
MODEL = kd.LinearModel(CHAIN)
ROWS = MODEL.sample(50, seed=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda nodes: kd.LinearModel(CHAIN, nodes=nodes),
        lambda nodes: kd.kric(lambda do, n: MODEL.sample(n, do, seed=0), k=2, nodes=nodes),
        lambda nodes: kd.order_pc(ROWS, [0, 1, 2], nodes=nodes),
        lambda nodes: kd.augmented(ROWS, ROWS > 2, nodes=nodes),
    ],
)
def test_columns_are_never_labelled_in_the_order_of_a_set(call):
    assert call({2, 1, 0}).nodes == (0, 1, 2)
    with pytest.raises(kd.InputError, match="a set, which has no order"):
        call({"a", "b", "c"})
    with pytest.raises(kd.InputError, match="nodes is 3"):
        call(3)


def test_arcs_that_are_not_pairs_of_labels_are_named():
    assert kd.kric(MODEL, k=2, known=None, forbidden=None).arcs == MODEL.arcs
    with pytest.raises(kd.InputError, match="known is <LinearModel"):
        kd.kric(MODEL, k=2, known=MODEL)
    with pytest.raises(kd.InputError, match="one label for each end"):
        kd.min_vertex_cut(CHAIN, [0], 2)
