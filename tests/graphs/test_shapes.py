import numpy as np
import pytest
from scipy import sparse

import knockdag as kd
from knockdag.support import resources

LONG = 100_000


def band(nnodes, width):
    return sparse.diags_array(
        [1.0] * width, offsets=range(1, width + 1), shape=(nnodes,) * 2
    ).tocsr()


def from_arcs(source, target):
    nnodes = max(source.max(), target.max()) + 1
    return sparse.csr_array((np.ones(len(source)), (source, target)), shape=(nnodes, nnodes))


def test_a_long_chain():
    chain = band(LONG, 1)
    assert (kd.transitive_reduction(band(LONG, 3)) != chain).nnz == 0
    assert (kd.robust_closure(chain, 2) != chain).nnz == 0
    assert kd.required_cardinality(chain) == 2
    assert kd.required_cardinality(band(LONG, 3)) == 4
    assert kd.min_vertex_cut(band(LONG, 2), 0, LONG - 1) == {1, 2}


def test_a_long_chain_of_diamonds():
    top = np.arange(0, LONG, 3)
    source = np.concatenate([top, top, top + 1, top + 2])
    graph = from_arcs(source, np.concatenate([top + 1, top + 2, top + 3, top + 3]))
    added = (kd.robust_closure(graph, 2) != graph).tocoo()
    assert np.array_equal(added.coords, (top, top + 3))


def test_many_parallel_paths():
    width = 30_000
    first = np.arange(2, width + 2)
    source = np.concatenate([np.zeros(width, int), first, first + width])
    graph = from_arcs(source, np.concatenate([first, first + width, np.ones(width, int)]))
    assert kd.min_vertex_cut(graph, 0, 1) == set(first.tolist())
    assert kd.required_cardinality(graph) == width + 1
    assert kd.robust_closure(graph, width)[0, 1]
    assert not kd.robust_closure(graph, width + 1)[0, 1]


@pytest.mark.parametrize(("width", "k"), [(1, 1), (2, 2)])
def test_a_result_beyond_memory_is_refused_with_its_size(monkeypatch, width, k):
    monkeypatch.setattr(resources, "available_memory", lambda: 1e9)
    with pytest.raises(MemoryError, match=r"about [45],\d{3},\d{3},\d{3} arcs.*GB"):
        kd.robust_closure(band(LONG, width), k)


def test_a_small_result_with_a_large_bound_is_not_refused(monkeypatch):
    monkeypatch.setattr(resources, "available_memory", lambda: 1e8)
    graph = sparse.block_diag([band(40, 2)] * 2500, format="csr")
    assert kd.transitive_closure(graph).nnz == 2500 * 40 * 39 // 2
