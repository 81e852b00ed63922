"""Inputs that break other reduction libraries, with their right values."""

import itertools
import math

import numpy as np
import pytest
from numpy import array, inf, nan
from numpy.testing import assert_equal
from support.exact import assert_same
from support.tracing import fuse_strictly

import warpfold as wf

ALSO_ON_CPU = True


def test_no_drift_on_a_strided_axis():
    x = np.full((400_000, 2), 287.25, "f4")
    assert wf.mean(x, 0).tolist() == [287.25, 287.25]
    assert wf.std(x, 0).tolist() == [0, 0]


def test_the_accumulator_does_not_stall():
    x = np.ones((1001, 2), "f4")
    x[0] = 2**24
    assert wf.sum(x, 0).tolist() == [16778216, 16778216]


def test_constant_data(real):
    assert wf.reduce(np.full(3, 0.1, real), ["mean", "var"]) == (real(0.1), 0)


def test_cancellation():
    assert wf.var(array([9000, 9001, 9002, 9003, 9004], "f4")) == 2


def test_nothing_overflows_inside(real):
    assert wf.var(np.tile(array([-40, 40], "f2"), 50)) == 1600
    assert wf.reduce(np.full(4, 2.0**127, "f4"), ["mean", "var"]) == (2.0**127, 0)
    far = 2.0**600 if real is np.float64 else 2.0**100
    assert wf.norm(array([3, 4], real) * far) == 5 * far
    assert wf.norm(array([3, 4], real) / far) == 5 / far


def test_narrow_integers():
    assert_same(wf.sum(np.full(5, 30000, "i2")), np.int64(150000))
    assert_same(wf.mean(np.full(5, 30000, "i2")), np.float64(30000))
    assert_same(wf.sum(array([200, 100], "u1")), np.uint64(300))
    assert wf.mean(array([True, False, False, False])) == 0.25


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u4"])
def test_one_divisor_of_many_integers(dtype):
    limits, divide = np.iinfo(dtype), fuse_strictly(lambda x, divisor: divmod(x, divisor))
    near = np.array([[0], [49], [limits.min], [limits.max]]) + np.arange(-4, 4)
    for divisor in array([0, 1, -1, 7, -7, 49, limits.min, limits.max]).astype(dtype):
        x = np.append(near, near // 49 * 49).astype(dtype)
        with np.errstate(all="ignore"):
            assert_equal(divide(x, np.asarray(divisor)), divmod(x, divisor))


def test_fusion_changes_no_answer(real):
    assert_equal(tuple(wf.reduce(array([2, inf, 5], real), ["mean", "var"])), (inf, nan))
    assert_equal(tuple(wf.reduce(np.empty(0, "f4"), ["mean", "var"])), (nan, nan))


def test_no_lane_loses_a_nan(real):
    x = np.ones((67, 67), real)
    np.fill_diagonal(x, nan)
    assert np.isnan(wf.max(x, 1)).all()
    assert wf.argmax(x, 1).tolist() == list(range(67))


def test_identities(real):
    assert wf.reduce(np.full(5, inf, "f4"), ["min", "argmin"]) == (inf, 0)
    assert_equal(wf.nanmax(array([[nan, nan], [nan, -inf]], real), 1), [nan, -inf])
    assert wf.nanargmax(array([nan, -inf], real)) == 1


def test_limits_of_logsumexp(real):
    x = array([[-inf, -inf], [inf, inf], [800, 800]], real)
    assert wf.logsumexp(x, 1).tolist() == [-inf, inf, real(800 + math.log(2))]


@pytest.mark.parametrize("zeros", [[0.0, -0.0], [-0.0, 0.0]])
def test_signed_zero(zeros, real):
    assert_same(wf.max(array(zeros, real)), real(0.0))


def test_an_empty_kept_axis():
    assert wf.max(np.empty((0, 4), "f4"), 1).shape == (0,)


def test_an_index_is_not_a_memory_offset():
    assert fuse_strictly(lambda x: np.argmax(x + 1))(array([[1, 9, 2], [3, 4, 5]]).T) == 2


def test_axes_of_length_one(real):
    assert wf.nanmax(np.arange(12, dtype=real).reshape(1, 4, 3).transpose(1, 2, 0)) == 11
    assert wf.sum(array([[4, 8, 1]]), 0).tolist() == [4, 8, 1]


def test_a_negative_stride(real):
    assert wf.reduce(array([7, 1, 7, 2], real)[::-1], ["argmax", "sum"]) == (1, 17)


def test_a_packed_record(real):
    records = np.zeros(20, [("f0", "u1"), ("f1", real)])
    records["f1"] = range(1, 21)
    assert wf.sum(records["f1"]) == 210


def test_byte_order():
    x = array([1.5, 2.5, -1], ">f4")
    assert_same(wf.sum(x, keepdims=True), array([3], "=f4"))
    assert wf.argmax(x) == 1


def test_a_mask_is_never_dropped():
    x = np.ma.array([[1, 3], [9, 9]], "f4", mask=[[0, 0], [1, 1]])
    assert wf.mean(x, 1).tolist() == [2, None]


def test_a_count_beyond_32_bits(name):
    if name not in ("cpu", "opencl32", "cuda"):
        pytest.skip("two billion elements take minutes here; test_wide_indices covers the kernel")
    assert wf.sum(np.broadcast_to(np.int64(1), (2**16 + 1, 2**15))) == 2147516416


def test_ragged_vectors():
    sums = [wf.sum(np.arange(1, n + 1, dtype="f4")) for n in (1, 7, 31, 33, 45, 63, 65)]
    assert sums == [1, 28, 496, 561, 1035, 2016, 2145]


def test_padding_does_not_meet_the_step_before(real):
    assert fuse_strictly(lambda x: np.exp(x).sum())(np.zeros(37, real)) == 37


@pytest.mark.parametrize(("count", "root"), [(10_000, 100), (1_000_000, 1000)])
def test_the_step_after_is_not_applied_to_partial_results(count, root, real):
    assert fuse_strictly(lambda x: np.sqrt(x.sum()))(np.ones(count, real)) == root


def test_operands_are_not_swapped():
    affine = wf.Reducer(
        identity=(np.int32(1), np.int32(0)),
        combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
        finish=lambda s: s[1],
    )
    a, b = array([2, 3, 1, 2]), array([1, 1, 5, 0])
    assert [wf.reduce((a[:n], b[:n]), affine) for n in (1, 2, 3, 4)] == [1, 4, 9, 18]
    assert [wf.reduce((a[n:][::-1], b[n:][::-1]), affine) for n in range(4)] == [33, 16, 5, 0]


def test_a_false_monoid():
    with pytest.raises(ValueError, match="Counterexample"):
        wf.Reducer(identity=0.0, combine=lambda p, q: p / 4 + q).check()


def test_a_scan_does_not_stall():
    x = np.ones(9, "f4")
    x[0] = 2**24
    assert wf.cumsum(x)[-1] == 16777224


def test_a_scan_keeps_its_order_across_workgroups():
    affine = wf.Reducer(
        identity=(np.int32(1), np.int32(0)),
        combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
        finish=lambda s: s[1],
    )
    a, b = np.random.default_rng(0).integers(0, 99, (2, 20_011), "i4") | 1
    expected = itertools.accumulate(
        zip(a.tolist(), b.tolist(), strict=True), lambda h, x: (x[0] * h + x[1]) % 2**32, initial=0
    )
    assert wf.scan((a, b), affine).view("u4").tolist() == list(expected)[1:]
