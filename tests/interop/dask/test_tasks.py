"""The tasks behind a Dask result: what they read, what they are named, and how they run."""

import collections
import os
import pickle
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from support.exact import assert_same, run_python, sample
from support.layouts import HASH
from support.libraries import need

import warpfold as wf
from warpfold.devices.sim import SimDevice
from warpfold.runtime import options
from warpfold.runtime.program import Program

dask, da = need("dask"), need("dask.array")

A = sample((40, 20))
X = da.from_array(A, chunks=(10, 20))


def counted(array, reads):
    def read(chunk, block_id=None):
        reads[block_id] += 1
        return chunk

    return array.map_blocks(read, meta=array._meta)


def test_nothing_is_read_until_compute_and_then_each_chunk_once():
    reads = collections.Counter()
    x = counted(X, reads)
    results = [
        *wf.reduce(x, ["mean", "std", "argmax"], axis=0),
        *wf.fuse(lambda x: (x.sum(1), x.cumsum(0), x[1:] - x[:-1]))(x),
        wf.nanargmax(x, axis=0),
    ]
    assert not reads
    dask.compute(*results)
    assert reads == {(at, 0): 1 for at in range(4)}


def test_a_result_reads_only_what_it_needs():
    reads = collections.Counter()
    own, _ = wf.fuse(lambda x, y: (x.sum(1), y.sum(1)))(counted(X, reads), counted(-X, reads))
    own[:10].compute()
    assert reads == {(0, 0): 1}


def test_statistics_share_one_task_for_each_chunk_and_merge_in_a_tree():
    x, y = da.ones((100, 4), chunks=(1, 4)), da.ones((100, 4), chunks=(3, 4))
    result = wf.fuse(lambda x, y: (x * y).sum() + x.max())(x, y)
    graph = dict(result.dask)
    names = collections.Counter(key[0].rpartition("-")[0] for key in graph)
    assert names["sum_max-fold"] == 100
    assert not any("rechunk" in name for name in names)
    assert max(len(task.dependencies) for task in graph.values()) == 8


def test_elementwise_steps_and_channels_need_no_temporary():
    x = da.from_array(np.ones((1 << 19, 2)), chunks=(1 << 18, 2))
    total = wf.fuse(lambda x: ((x[:, 0] - 2) * x[:, 1]).sum())(x)
    total.compute()
    tracemalloc.start()
    assert total.compute() == -(1 << 19)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20


def test_names_differ_for_different_work():
    scaled = wf.fuse(lambda x, k: (x * k).sum(0))
    with wf.options(device="sim"):
        elsewhere = scaled(X, 2.0)
    results = [
        *(scaled(X, k) for k in (2.0, 3.0, 0.0, -0.0, A[0], A[1], X)),
        *(wf.var(X, axis=0, ddof=ddof) for ddof in (0, 1)),
        *(wf.sum(x, axis, keepdims=k) for x in (X, -X) for axis in (0, 1) for k in (False, True)),
        elsewhere,
    ]
    assert len({result.name for result in results}) == len(results)


def test_names_are_the_same_in_another_process():
    code = "wf.nanargmax(wf.cumsum(da.arange(9.0, chunks=3)) * np.ones(9)).name"
    imports = "import dask.array as da, numpy as np, warpfold as wf"
    assert run_python(f"{imports}; print({code})", PYTHONHASHSEED="1") == eval(code)


def test_later_changes_to_numpy_arguments_do_not_reach_the_result():
    row, factor = np.ones(20), np.array(2.0)
    result = wf.fuse(lambda x, row, factor: (x * row * factor).sum(0))(X, row, factor)
    row[:], factor[...] = 0, 0
    assert_same(result.compute(), 2 * A.sum(0))


def test_a_deep_graph_pickles():
    def deep(x):
        for _ in range(1201):
            x = -x
        return x.sum(0)

    assert_same(pickle.loads(pickle.dumps(wf.fuse(deep)(X))).compute(), -A.sum(0))


@pytest.mark.parametrize(
    ("scheduler", "asked", "expected"),
    [("threads", None, 1), ("threads", 3, 3), ("sync", None, 5), ("sync", 3, 3)],
)
def test_threads_in_a_task(scheduler, asked, expected, monkeypatch):
    counts, run = set(), Program.__call__
    monkeypatch.setattr(options, "core_count", lambda: 5)
    monkeypatch.setattr(
        Program, "__call__", lambda *x: counts.add(options.thread_count()) or run(*x)
    )
    with wf.options(threads=asked):
        result = wf.sum(X, axis=0)
    result.compute(scheduler=scheduler)
    assert counts == {expected}


def test_tasks_use_the_device_of_the_call(monkeypatch):
    launches, launch = [], SimDevice.launch
    monkeypatch.setattr(SimDevice, "launch", lambda *x: launches.append(x) or launch(*x))
    on_cpu = wf.argmax(X, axis=0)
    with wf.options(device="sim"):
        on_sim = wf.argmax(X, axis=0)
        on_cpu.compute(scheduler="sync")
    assert not launches
    assert_same(on_sim.compute(), A.argmax(0))
    assert launches


def test_explain_tells_of_stages_and_chunks():
    text = wf.fuse(lambda x: (x - x.mean(0)).cumsum(0).max(1)).explain(X)
    assert text.splitlines() == [
        "2 stages of Dask tasks on the cpu",
        "stage 1: mean; 4 chunks, in a grid of (4, 1)",
        "  along axes (0,), the states of 4 chunks are merged in a tree",
        "stage 2: running sum, max; 4 chunks, in a grid of (4, 1)",
        "  chunks are folded first, to give each its scan's start along axis 0",
    ]


def test_a_cluster_that_loses_a_worker(tmp_path):
    distributed = need("distributed")
    data, go = sample((32, 20), "i4"), tmp_path / "go"

    def read(chunk, block_id=None):
        """The later half waits, so the worker dies with some states made and others to come."""
        while block_id[0] >= 8 and not go.exists():
            time.sleep(0.01)
        return chunk

    def both(x):
        return wf.reduce(x, HASH, axis=0), x.argmax()

    def holder_of_a_state():
        held = client.has_what().items()
        return next((at for at, keys in held if any("fold" in str(key) for key in keys)), None)

    x = da.from_array(data, chunks=(2, 20)).map_blocks(read, meta=data[:0, :0])
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=8,  # So that the reads that wait cannot take them all.
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        try:
            futures = client.compute(list(wf.fuse(both)(x)))
            deadline = time.monotonic() + 60
            while not (victim := holder_of_a_state()):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            (pid,) = (w.pid for w in cluster.workers.values() if w.worker_address == victim)
            assert not any(future.done() for future in futures)
            os.kill(pid, signal.SIGKILL)
        finally:
            go.touch()
        assert_same(tuple(future.result(120) for future in futures), both(data))

        # Chunks this large would be shared among threads anywhere else.
        assert wf.sum(da.ones(1 << 24, chunks=1 << 22)).compute() == 1 << 24
        threads = client.run(lambda: [thread.name for thread in threading.enumerate()])
        assert not any("warpfold" in names for names in threads.values())


def test_calls_on_groups_of_any_length_pack_their_work_once(monkeypatch):
    wf.nanmean(X[:2], axis=0)
    monkeypatch.delattr("warpfold.interop.dask.packing.flattened")
    for rows in slice(2, 5), slice(10, 17):
        assert_same(wf.nanmean(X[rows], axis=0).compute(), wf.nanmean(A[rows], axis=0))
