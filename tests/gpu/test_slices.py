"""Slices of a kernel's arrays: what they pick, and what the simulator reports."""

import itertools

import numpy as np
import pytest
from support.gpus import open_for_test
from support.kernels import run_both_ways
from support.mlir_tools import mlir_opt, needs_mlir

import warpfold as wf
from warpfold import gpu

BOUNDS = (-9, -7, -2, 0, 1, 5, 7, 9)


def copy(view, out):
    out[0] = len(view)
    for at in range(len(view)):
        out[1 + at] = view[at]


def copied(views):
    return [[len(view), *view, *[0] * (7 - len(view))] for view in views]


@pytest.mark.parametrize("step", [1, 3, -1, -2, None])
def test_run_time_bounds_mean_what_they_do_in_python(step):
    @gpu.kernel
    def kernel(x, bounds, out):
        i = gpu.thread_id()
        copy(x[bounds[i, 0] : bounds[i, 1] : step or bounds[i, 2]], out[i])

    x, out = np.arange(10, 17), np.zeros((64, 8), int)
    bounds = [(a, b, step or 1 + (a + b) % 3) for a, b in itertools.product(BOUNDS, repeat=2)]
    run_both_ways(kernel, x, np.array(bounds, np.int8), out, block=64)
    assert out.tolist() == copied(x[slice(*each)] for each in bounds)


@pytest.mark.parametrize("is_shared", [False, True])
def test_constant_slices_and_slices_of_them(is_shared):
    keys = [slice(*x) for x in itertools.product((None, -9, 2, 7), (None, -2, 9), (None, -2))]

    @gpu.kernel
    def kernel(x, out):
        if is_shared:
            given, x = x, gpu.shared(7, x.dtype)
            for at in range(7):
                x[at] = given[at]
        for at, key in enumerate(keys):
            copy(x[key][::-1][1:], out[at])

    x, out = np.arange(10, 17), np.zeros((len(keys), 8), int)
    kernel(x, out, block=1)
    assert out.tolist() == copied(x[key][::-1][1:] for key in keys)


@gpu.kernel
def views(x, out):
    i = gpu.thread_id()
    copy(x[i, 1, 2:], out[i, 0])
    copy(x[1:, :, ::2][..., 1][i % 2], out[i, 1])
    copy(x[:, i, -1] if i else x[::-2, 0, 0], out[i, 2])
    rest, total = x[i, 0], 0
    while len(rest):
        total += rest[0] * rest[-1]
        rest = rest[i + 1 :]
    out[i, 3, ::-3][1] += total


def test_views_of_several_axes_through_branches_and_loops():
    x, out = np.arange(60).reshape(5, 4, 3).T, np.zeros((3, 4, 8), int)
    run_both_ways(views, x, out, block=3)
    for i in range(3):
        picked = x[i, 1, 2:], x[1 + i % 2, :, 2], x[:, i, -1] if i else x[::-2, 0, 0]
        assert out[i, :3].tolist() == copied(picked)
        assert out[i, 3, 4] == x[i, 0, :: i + 1].sum() * x[i, 0, -1]


@pytest.mark.parametrize("name", ["fiber-cuda", "wgpu32bit"])
def test_devices_pick_what_the_simulator_does(name):
    x, (expected, out) = np.arange(60).reshape(5, 4, 3).T, np.zeros((2, 3, 4, 8), int)
    views(x, expected, block=3)
    with wf.options(device=open_for_test(name)):
        views(x, out, block=3)
    assert (out == expected).all()


@needs_mlir
def test_mlir_reads_the_views():
    text = views.source(np.zeros((3, 4, 5), int), np.zeros((3, 4, 8), int), block=3)
    assert "memref.subview" in mlir_opt(text)


def test_a_slice_of_a_shared_array_can_size_another():
    @gpu.kernel
    def kernel(out):
        out[0] = gpu.private(gpu.shared((4, 9), int)[1:, ::2].shape, int).size

    kernel(out := np.zeros(1, int), block=1)
    assert out[0] == 15


def test_atomics_and_matrices_take_slices():
    @gpu.kernel
    def kernel(x, counts):
        gpu.atomic(counts[1::2], gpu.thread_id() % 2, "add", 1)
        gpu.mma_store(gpu.mma_load(x[1:, 16:], (0, 0), (16, 16), "C"), x[:, :16], (1, 0))

    x, counts = np.arange(17 * 32, dtype="f4").reshape(17, 32), np.zeros(4, int)
    run_both_ways(kernel, x, counts, block=32)
    assert (x[1:, :16] == x[1:, 16:]).all() and counts.tolist() == [0, 16, 0, 16]


@gpu.kernel
def writes(x, *, pick):
    i = gpu.thread_id()
    view, at = pick(x, i)
    view[at] = i


@pytest.mark.parametrize(
    ("pick", "message"),
    [
        (lambda x, i: (x[i, 2:5], 3), r"x_slice\[3\], which reaches outside its shape \(3,\)"),
        (lambda x, i: (x[i, 2:], i - 1), r"x_slice\[-1\], which reaches outside"),
        (lambda x, i: (x[i, 5:2], 0), r"outside its shape \(0,\)"),
        (lambda x, i: (x[:2][2], i), "out of bounds"),
        (lambda x, i: (x[4, 1:], i), "out of bounds"),
        (lambda x, i: (x[0, i:], 1 - i), "data race"),
        (lambda x, i: (x[0, ::i], 0), "step of a slice must be positive"),
    ],
)
def test_fault(pick, message):
    with pytest.raises(gpu.SimulationError, match=message):
        writes(np.zeros((4, 8), int), pick=pick, block=2)
