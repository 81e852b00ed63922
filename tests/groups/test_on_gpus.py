"""Tables and indexed loads on a GPU: their plans, and on the simulator, their bounds and races."""

import math
import re

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.gpu_compilers import clang_hip, clang_metal, nvrtc
from support.layouts import HASH, hash_rows
from support.ranges import in_ranges
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.devices.sim import SimDevice

RNG = np.random.default_rng(2)


def on_simulator(tuning=None, **traits):
    device = SimDevice()
    device.traits = device.traits._replace(**traits)
    return wf.options(device=device, tuning=tuning)


@fuse_strictly
def by_label(x, by, groups, names="sum"):
    return wf.reduce(x, names, 0, by=by, groups=groups)


@fuse_strictly
def running(x, by, groups, name="sum"):
    return wf.scan(x, name, 0, by=by, groups=groups, initial=None if name is HASH else 5)


@pytest.mark.parametrize("bad", [3, 16, 2**31, 2**32, 2**63 - 1])
def test_a_bad_label_or_index_raises_and_touches_nothing(bad):
    x, by = np.ones(200, "f4"), np.where(np.arange(200) == 199, bad, 2)
    looked_up = fuse_strictly(lambda t, i: (t[i].sum(), t[-i - 1]))
    for call in (
        lambda: by_label(x, by, 3),
        lambda: running(x, by, 3),
        lambda: looked_up(x[:3], by),
    ):
        with on_simulator(), pytest.raises(IndexError, match="out of bounds"):
            call()


def test_empty_inputs_and_tables():
    none, take = np.zeros(0, "i4"), fuse_strictly(lambda t, i: (t[i], t[i].sum(0)))
    with on_simulator():
        assert by_label(none, none, 2).tolist() == [0, 0]
        assert by_label(np.ones((0, 3)), none, 2).shape == (2, 3)
        assert by_label(np.ones((3, 0)), np.zeros(3, int), 2).shape == (2, 0)
        assert by_label(np.ones(3), np.full(3, -1), 0).shape == running(none, none, 2).shape == (0,)
        assert running(np.ones(3), np.full(3, -1), 0).tolist() == [5] * 3
        assert in_ranges(np.ones(3), "sum", *[none.astype(int)] * 2, 0).shape == (0,)
        assert take(none, none)[1] == 0 and take(np.ones((4, 2)), none)[1].tolist() == [0, 0]
        with pytest.raises(IndexError):
            take(none, np.zeros(5, int))


@pytest.mark.parametrize("shape", [(5, 3), (3, 700), (70, 33)])
def test_threads_that_hold_no_result_load_nothing_by_it(shape):
    def picks(x, names):
        first = x.argmax(1)
        return names[first], x - names[first][:, None], names[x.argmin(0) % 3]

    x, names = sample(shape, "i4"), np.arange(shape[1], dtype="i4") * 3
    with on_simulator():
        assert_same(fuse_strictly(picks)(x, names), picks(x, names))


@pytest.mark.parametrize("shape", [(200,), (70, 5)])
def test_host_data_larger_than_a_buffer_goes_in_pieces(shape):
    x, by = sample(shape, "i4"), RNG.integers(-1, 3, shape[0], "i1")
    starts, ends = np.array([0, 3, 8]), np.array([len(x), 7, len(x) - 1])
    with on_simulator(max_buffer_bytes=512, max_groups=2):
        assert "pieces that fit" in by_label.explain(x, by, 3, HASH)
        hashes, peaks = by_label(x, by, 3, HASH), by_label(x, by, 3, "argmax")
        totals, ranged = running(x, by, 3), in_ranges(x, "argmin", starts, ends, 0)
    for k in range(3):
        assert_same(hashes[k], hash_rows(x[by == k].T))
        assert_same(peaks[k], np.flatnonzero(by == k)[x[by == k].argmax(0)])
        assert_same(totals[by == k], x[by == k].cumsum(0) + 5)
        assert_same(ranged[k], x[starts[k] : ends[k]].argmin(0) + starts[k])


def test_a_table_larger_than_a_buffer_is_refused():
    with on_simulator(max_buffer_bytes=4096):
        with pytest.raises(ValueError, match="the states of the groups are larger"):
            by_label(np.ones(5), np.arange(5), 1000)
        with pytest.raises(ValueError, match="an array read by index or in windows is larger"):
            fuse_strictly(lambda t, i: t[i])(np.ones(1000), np.array([5, 1, 7]))


def test_a_scan_in_chunks_keeps_its_order():
    x, by = sample((3001,), "i2"), RNG.integers(0, 20, 3001)
    with on_simulator():
        assert "the chunks are folded first" in running.explain(x, by, 20, HASH)
        found = running(x, by, 20, HASH)
    assert_same(found, running(x, by, 20, HASH))


LABELS = {
    "one label": lambda shape, groups: np.full(shape, groups - 1),
    "all different": lambda shape, groups: np.arange(math.prod(shape)).reshape(shape) % groups,
    "skewed": lambda shape, groups: (RNG.random(shape) ** 6 * groups).astype(int) - 1,
}


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("shared_bytes", [2 << 10, 48 << 10], ids=["global table", "shared table"])
@pytest.mark.parametrize("shape", [(257,), (2003,), (301, 3)])
def test_lanes_that_have_the_same_label_keep_their_order(shape, shared_bytes, labels):
    x, by = sample(shape, "i2"), LABELS[labels](shape, 300)

    def calls():
        before = wf.scan(x, "sum", 0, by=by, groups=300, exclusive=True)
        statistics = by_label(x, by, 300, ["sum", "argmax"])
        return by_label(x, by, 300, HASH), *statistics, running(x, by, 300, HASH), before

    with on_simulator(shared_bytes=shared_bytes):
        assert "the same label" in by_label.explain(x, by, 300)
        found = calls()
    assert_same(found, calls())


@pytest.mark.parametrize("groups", [5, 300], ids=["shared table", "global table"])
@pytest.mark.parametrize("shape", [(3, 9), (301, 37), (2, 140, 33)])
def test_columns_that_share_their_labels_keep_their_order(shape, groups):
    x, by = sample(shape, "i2"), LABELS["skewed"](shape[-2:-1], groups)

    def calls():
        grouping = {"axis": -2, "by": by, "groups": groups}
        statistics = wf.reduce(x, ["sum", "argmax"], **grouping)
        return wf.reduce(x, HASH, **grouping), *statistics, wf.scan(x, HASH, **grouping)

    with on_simulator():
        found = calls()
    assert_same(found, calls())


def test_a_tuning_changes_no_group():
    x, by = sample((900, 2), "i4"), RNG.integers(0, 5, 900)
    with on_simulator(wf.Tuning(m_cluster=2, k_cluster=8, k_groups=3, store_width=1)):
        found = by_label(x, by, 5, ["sum", "max"])
    assert_same(tuple(found), tuple(by_label(x, by, 5, ["sum", "max"])))


@pytest.mark.parametrize(
    ("call", "shape", "groups", "words"),
    [
        (by_label, (1 << 24,), 100, "the lanes that have the same label"),
        (by_label, (1 << 24,), 10**6, "subgroups, which share out the groups"),
        (by_label, (1024, 180, 360), 12, "neighbouring columns"),
        (by_label, (1 << 20, 64), 10_000, "neighbouring columns"),
        (running, (1 << 24,), 100, "the chunks are folded first"),
    ],
)
def test_large_work_has_many_threads(call, shape, groups, words):
    with on_simulator(processors=128):
        text = call.explain(np.empty(shape, "f4"), np.empty(shape[0], "i4"), groups)
    count, who = re.search(r"([\d,]+) (threads|subgroups), each", text).groups()
    assert (
        words in text and int(count.replace(",", "")) * (1 if who == "threads" else 32) >= 1 << 14
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("call", [by_label, running])
def test_either_layout_has_subgroups_for_every_processor(call, order):
    with on_simulator(processors=128):
        text = call.explain(np.empty((1 << 22, 64), "f4", order), np.empty(1 << 22, "i4"), 12)
    assert int(re.search(r"([\d,]+) subgroups, each", text)[1].replace(",", "")) >= 4096


@pytest.mark.parametrize(
    ("shape", "has_subgroups"), [((24, 2), True), ((32,), True), ((999,), False), ((99, 40), False)]
)
def test_work_that_suits_no_team_goes_to_threads(shape, has_subgroups):
    with on_simulator(has_subgroups=has_subgroups):
        assert "threads, each" in by_label.explain(np.ones(shape), np.zeros(shape[0], int), 3)


@pytest.mark.parametrize("target", ["cuda", "hip", "metal"])
def test_the_makers_compilers_take_the_source(target):
    @fuse_strictly
    def everything(x, by, bounds):
        anomaly = x - wf.reduce(x, "mean", by=by, groups=9)[by]
        return running(anomaly, by, 9), in_ranges(x, "max", bounds[:-1], bounds[1:], 0)

    arrays = np.empty(1 << 20, "f4"), np.empty(1 << 20, "u1"), np.empty(50, "i8")
    text = everything.source(*arrays, target=target)
    if target == "cuda":
        ptx, log = nvrtc(text, "sm_90")
        assert "warning" not in log and ".local" not in ptx
    elif target == "hip":
        assert "global_store" in clang_hip(text, "gfx1100")
    else:
        clang_metal(text)
