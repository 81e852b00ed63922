"""The layouts that only large or particular arrays get, held against exact answers."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support.tracing import fuse_strictly, stage_call

import warpfold as wf
from warpfold.plan.cpu.target import Cpu
from warpfold.plan.planner import make_plan
from warpfold.plan.schedule import Schedule
from warpfold.runtime.program import Program


def planned(function, *args, vector_bytes=32):
    """The first kernel, and the results."""
    staged = stage_call(function, args)
    plan = make_plan(staged.outputs, Cpu(Schedule(vector_bytes, 2)))
    return plan.launches[0].kernel, Program(plan)(staged.arrays)


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(0, 200, shape).astype(dtype)


@pytest.mark.parametrize("rows", [17, 18, 23, 24, 25, 63, 64, 65, 2100])
def test_cyclic_columns_take_each_row_once_and_keep_the_first_index(rows):
    x = integers(rows, 601)
    kernel, (total, index) = planned(lambda x: (x.sum(0), x.argmax(0)), x)
    assert kernel.streams.is_cyclic
    np.testing.assert_array_equal(total, x.sum(0))
    np.testing.assert_array_equal(index, x.argmax(0))


@pytest.mark.parametrize("shape", [(3, 70, 9), (18, 30, 41), (5, 3, 5001)], ids=str)
def test_cyclic_rows_of_a_span(shape):
    x = integers(*shape)
    kernel, (total, doubled) = planned(lambda x: (x.sum((0, 2)), x * 2), x)
    assert kernel.streams.is_cyclic
    np.testing.assert_array_equal(total, x.sum((0, 2)))
    np.testing.assert_array_equal(doubled, x * 2)


@pytest.mark.parametrize("rows", [3, 4, 41])
def test_a_scan_of_wide_columns_takes_rows_in_pairs_and_the_last_alone(rows):
    x = integers(rows, 2051)
    kernel, (totals,) = planned(lambda x: (x.cumsum(0),), x)
    assert not kernel.streams.is_cyclic
    np.testing.assert_array_equal(totals, x.cumsum(0))


@pytest.mark.parametrize("vector_bytes", [16, 64])
@pytest.mark.parametrize("channels", [2, 3, 7])
def test_interleaved_channels_stay_apart(channels, vector_bytes):
    def function(x, gain, weight):
        scaled = x * gain * weight[:, None]
        return scaled.sum(0), scaled.argmax(0), scaled

    arguments = integers(1001, channels), integers(channels), integers(1001) % 2
    kernel, results = planned(function, *arguments, vector_bytes=vector_bytes)
    assert kernel.is_interleaved
    for actual, expected in zip(results, function(*map(np.float64, arguments)), strict=True):
        np.testing.assert_array_equal(actual, expected.astype(actual.dtype))


@pytest.mark.parametrize("rows", [3, 7, 15, 16, 41])
@pytest.mark.parametrize("base", [2.0**24 - 8, 1.39 * 2**24, 3e38, 2e-38])
def test_short_blocks_need_no_centre_when_neighbouring_floats_cancel(rows, base):
    random = np.random.default_rng(0)
    steps = random.integers(0, 2 + np.arange(600) % 20, (rows, 600), np.int32)
    x = (np.float32(base).view(np.int32) + steps).view(np.float32)
    x[0, ::3] = np.nan
    for column, actual in zip(x.T[:60], wf.nanstd(x, 0), strict=False):
        values = [Fraction(float(value)) for value in column[~np.isnan(column)]]
        mean = sum(values) / len(values)
        exact = math.sqrt(sum((value - mean) ** 2 for value in values) / len(values))
        assert abs(float(actual) - exact) <= np.spacing(np.float32(exact))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_pieces_give_the_answers_of_one_pass(axis):
    def function(x):
        return x.cumsum(axis), x.cumsum(axis).argmax(axis), x.sum(axis)

    x = integers(50, 1001, dtype=np.int64) - 100
    staged = stage_call(function, (x,))
    plan = make_plan(staged.outputs, Cpu(Schedule(32, 2, longest_item=1 << 11)))
    assert len(plan.pieces) > 4
    for actual, expected in zip(Program(plan)(staged.arrays), function(x), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        # Without pieces along K, each of these has an item over the bound.
        (lambda x: x.cumsum(0).max(0), (1 << 28, 1024)),
        (lambda x: x.cumsum(1).max(1), (1 << 10, 1 << 30)),
        (lambda x: np.exp(x[0, :, None] - x[0]).sum(), (1, 10**6)),
        (lambda x: np.exp(x - x.max(1, keepdims=True)).sum(1), (1 << 10, 1 << 30)),
        # This needs no pieces, so long as an item has few rows.
        (lambda x: np.exp(x - x.max(1, keepdims=True)).sum(1), (1 << 20, 1 << 20)),
    ],
)
def test_no_item_keeps_ctrl_c_waiting(function, shape):
    # Only planned, so the memory need not exist.
    x = np.lib.stride_tricks.as_strided(integers(1), shape, (4 * shape[1], 4))
    plan = make_plan(stage_call(function, (x,)).outputs, Cpu(Schedule(32, 1)))
    assert max(launch.effort // launch.item_count for launch in plan.launches) < 1 << 33


def test_a_row_that_is_broadcast_twice_over_can_be_planned():
    x = np.broadcast_to(np.ones(1 << 20, np.float32), (1 << 26, 1 << 20))
    assert "2 passes" in fuse_strictly(lambda x: np.exp(x - x.max(1)[:, None]).sum(1)).explain(x)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(20, 1001), (1003, 67), (5003, 300)], ids=str)
def test_rows_that_are_taken_by_index_are_read_along_their_length(shape, axis):
    table, rows = integers(200, shape[1]), integers(shape[0], dtype=np.int64) - 100
    staged = stage_call(lambda a, i: (a[i].sum(axis),), (table, rows))
    plan = make_plan(staged.outputs, Cpu(Schedule(32, 2)))
    kernel = next(x.kernel for x in plan.launches if x.nest.tables)
    assert (kernel.span_lanes > 1) == (axis == 1)
    np.testing.assert_array_equal(Program(plan)(staged.arrays)[0], table[rows].sum(axis))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, i: a[i[:, 0]].sum(0) + a[i[:, 1], ::-1].sum(0),
        lambda a, i: a[i[:, 0]].sum(0) + np.take_along_axis(a, i, 0).sum(0),
        lambda a, i: a[i[:, 0], :3].sum(0),
        lambda a, i: a[a.argmax(0), np.arange(70)] - a[i[:, 0]],
        lambda a, i: a[i[:, 0], ::2].cumsum(1),
    ],
)
def test_only_offsets_that_count_by_one_are_loaded_at_once(function):
    table, rows = integers(200, 70), integers(90, 70, dtype=np.int64)
    np.testing.assert_array_equal(fuse_strictly(function)(table, rows), function(table, rows))
