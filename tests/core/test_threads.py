import gc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import knockdag as kd
from knockdag.systems import erdos_renyi
from tests.core.tasks import tasks


@pytest.mark.parametrize(("nnodes", "narcs"), [(1, 0), (2, 1), (7, 0), (8, 28), (130, 330)])
def test_neither_threads_nor_concurrent_callers_change_a_result(nnodes, narcs):
    expected = [task() for task in tasks(nnodes, narcs, 0, threads=1).values()]
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda task: task(), tasks(nnodes, narcs, 0, threads=3).values())
        assert list(found) == expected


def long_cuts():
    graph = erdos_renyi(3000, 300_000, seed=0).weights
    pairs = np.random.default_rng(0).choice(3000, 2, replace=False) + np.arange(200_000)[:, None]
    return lambda: kd.min_vertex_cuts(graph, (pairs % 3000).tolist())


def long_order_pc():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 1)) + rng.normal(size=(5000, 60))
    return lambda: kd.order_pc(rows, range(60), 0.5, progress=False)


def long_kric():
    model = erdos_renyi(400, 20_000, seed=0, weight_range=(0.01, 0.1))
    return lambda: kd.uic(model, 5000, progress=False)


@pytest.mark.parametrize("prepare", [long_cuts, long_order_pc, long_kric])
def test_ctrl_c_ends_a_call_that_would_take_minutes(prepare):
    call = prepare()
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    # A shell starts background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()  # Python drops an interrupt that lands in a callback of the collector.
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        gc.enable()
        signal.signal(signal.SIGINT, previous)
