"""Rows that are held in registers, peeled to an aligned address, or spread over threads."""

import numpy as np
import pytest
from fuzz.settings import setting
from support.exact import assert_same, sample
from support.tracing import fuse_strictly

import warpfold as wf


def summary(x):
    return x.sum(-1), x.argmax(-1), x.min(-1)


@fuse_strictly
def below_peak(x):
    return x.max(-1, keepdims=True) - x


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8"])
@pytest.mark.parametrize(("rows", "length"), [(17, 1031), (3, 4099), (1, 40_001), (1, 32_769)])
def test_every_element_of_a_peeled_row_is_taken_once(dtype, rows, length):
    memory = sample((rows * length + 3,), dtype)
    with setting("sim", in_place=True):
        for start in (1, 3):
            x = memory[start:][: rows * length].reshape(rows, length)
            assert "aligned part" in fuse_strictly(summary).explain(x).details
            assert_same(fuse_strictly(summary)(x), summary(x))


def test_a_chunk_with_only_the_edge_has_a_true_state():
    x = np.full(2 * 32_768 + 2, -np.inf, "f4")[1:]
    with setting("sim", in_place=True):
        assert "merged in order" in fuse_strictly(summary).explain(x).details
        assert fuse_strictly(summary)(x)[1] == 0
        x[-1] = 1
        assert fuse_strictly(summary)(x)[1] == len(x) - 1


@pytest.mark.parametrize("length", [17, 100, 128, 1001, 4096, 4191])
def test_a_row_is_read_once_for_all_its_stages(length):
    x = sample((5, length), "i4")
    with wf.options(device="sim"):
        assert "stays in registers" in below_peak.explain(x).details
        assert "scf.for" not in below_peak.source(x)
        assert_same(below_peak(x), below_peak.__wrapped__(x))


def test_operands_that_are_aligned_differently_are_not_peeled():
    x, product = sample((4, 2001), "i4"), fuse_strictly(lambda x: (x[:, 1:] * x[:, :-1]).sum(1))
    with setting("sim", in_place=True):
        assert "aligned part" not in product.explain(x).details
        assert_same(product(x), product.__wrapped__(x))


def test_an_operand_that_is_never_read_is_not_peeled():
    with wf.options(device="sim"):
        assert wf.reduce(np.ones((2, 523), "f2"), "count", 1).tolist() == [523, 523]


@pytest.mark.parametrize("shape", [(70_001,), (70_004,), (131, 601), (23_335, 3)])
def test_elementwise_threads_take_several_positions(shape):
    x, shifted = sample(shape, "i4"), fuse_strictly(lambda x, row: x + row)
    with wf.options(device="sim"):
        assert "takes 8 by 1" in shifted.explain(x, x[0]).details
        assert_same(shifted(x, x[0]), x + x[0])
        assert_same(shifted(x, x[..., :1]), x + x[..., :1])


def test_a_few_long_rows_are_split_over_workgroups():
    x = np.empty((8, 1 << 17), "f4")
    assert below_peak.source(x, target="cuda").count("__global__") == 3
