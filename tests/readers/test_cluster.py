import os

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import knockdag as kd
from benchmarks.effects_data import single_cells
from knockdag.learners.recorded import coverage


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address=None) as local, Client(local) as client:
        yield client


def test_summaries_merged_on_a_cluster_are_those_in_memory(cluster, table, assert_same):
    import dask.array
    import dask.dataframe

    table.loc[:11, "target"] = ""  # The first partition has no row to use.
    table["lacA"] = table.lacA.abs()
    options = {"batch": "plate", "transform": "log-normalize", "variables": ["lacZ", "lacA"]}
    frame = dask.dataframe.from_pandas(table, npartitions=5)
    assert_same(
        kd.read_screen(frame, "target", **options), kd.read_screen(table, "target", **options)
    )

    values, nodes = table.iloc[:, 2:].to_numpy(), list(table)[2:]
    expected = kd.read_screen(values, table.target, nodes=nodes)
    array = dask.array.from_array(values, chunks=(10, 2))
    sparse = array.rechunk((10, 3)).map_blocks(scipy.sparse.csr_matrix)
    for data in (array, sparse, frame[nodes].to_dask_array()):
        screen = kd.read_screen(data, frame.target, nodes=nodes)
        assert_same(screen, expected)
    visitors = screen.reduce_rows(lambda chunk: {os.getpid()}, set.union)
    assert visitors <= set(cluster.run(os.getpid).values())
    total = screen.reduce_rows(lambda chunk: chunk.values.sum(axis=0), np.add)
    np.testing.assert_allclose(total, values[12:].sum(axis=0))


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
def test_labels_stay_with_rows_that_come_in_another_order_each_time(
    scheduler, cluster, table, assert_same
):
    import dask.dataframe

    frame = dask.dataframe.from_pandas(table, npartitions=3)
    mixed = frame.map_partitions(lambda part: part.sample(frac=1)).repartition(npartitions=5)
    expected = kd.read_screen(table, "target", batch="plate")
    with dask.config.set(scheduler=cluster if scheduler == "cluster" else scheduler):
        assert_same(kd.read_screen(mixed, "target", batch="plate"), expected)
        values = mixed[["lacA", "NA", "lacZ"]]
        assert_same(kd.read_screen(values, mixed.target, batch=mixed.plate), expected)
    with dask.config.set(scheduler="threads"), pytest.raises(kd.InputError, match="another order"):
        kd.read_screen(values.to_dask_array(), mixed.target)


@pytest.mark.parametrize("kind", [scipy.sparse.csc_matrix, scipy.sparse.coo_matrix, "masked"])
def test_chunks_of_any_kind(kind, counts, assert_same):
    import dask.array

    values, labels = counts.iloc[:, :3].to_numpy(), list(counts.call)
    if kind == "masked":
        array = dask.array.from_array(np.ma.masked_equal(values, 9), (25, 3))
        values = np.where(values == 9, np.nan, values)
    else:
        array = dask.array.from_array(values, (25, 3)).map_blocks(kind)
    with dask.config.set(scheduler="threads"):
        found, expected = (
            kd.read_screen(v, labels, nodes=list(counts)[:3]) for v in (array, values)
        )
        assert_same(found, expected)


@pytest.mark.usefixtures("cluster")
def test_the_graph_is_the_one_learned_in_memory():
    import dask.array

    values, targets = kd.systems.workload("paper", 0).screen_rows()
    expected = kd.learn(values, targets).to_frame()
    found = kd.learn(dask.array.from_array(values, chunks=(3000, -1)), targets).to_frame()
    assert len(expected) > 15
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


@pytest.mark.usefixtures("cluster")
def test_sparse_counts_in_lanes_give_the_same_tables_as_in_memory(monkeypatch):
    import dask.array

    # So that the workers are also asked for only some of the columns.
    monkeypatch.setattr(coverage, "affordable_nodes", lambda means: 30)
    data = single_cells(4000, 40, 8, seed=0, level=0.5, messy=True)
    options = {"nodes": data.genes, "guide": data.labels.guide, "batch": data.labels.lane}
    spread = dask.array.from_array(data.counts, (900, -1), asarray=False)
    found, expected = (kd.learn(x, data.labels.gene, **options) for x in (spread, data.counts))
    assert len(expected.arcs) > 10
    assert found.notes == expected.notes
    for table in (
        lambda x: x.to_frame(),
        lambda x: x.effects.to_frame(),
        lambda x: x.perturbations,
    ):
        pd.testing.assert_frame_equal(table(found), table(expected), rtol=1e-6)
