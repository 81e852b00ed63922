"""Norms and inner products."""

from fractions import Fraction

import numpy as np
import pytest
from support.exact import assert_fuses, assert_same, sample, ulps
from support.tracing import fuse_strictly

import warpfold as wf

VECTOR_ORDERS = [None, 2, 1, 0, 3, 0.5, -1, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", 1, -1, np.inf, -np.inf]


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_vector_norms(dtype):
    def norms(x):
        return {order: np.linalg.norm(x, order, 1, keepdims=True) for order in VECTOR_ORDERS}

    assert_fuses(norms, sample((6, 9), dtype), within=8)


@pytest.mark.parametrize(("shape", "axis"), [((4, 5), None), ((3, 4, 5), (2, 0))], ids=str)
def test_matrix_norms(shape, axis):
    def norms(x):
        return {order: np.linalg.norm(x, order, axis) for order in MATRIX_ORDERS}

    assert_fuses(norms, sample(shape), within=2)


def test_vector_norm_over_several_axes():
    def norms(x):
        return [np.linalg.vector_norm(x, axis=(0, 2), ord=order) for order in (1, 2, np.inf)]

    assert_fuses(norms, sample((3, 4, 5)), within=2)


def test_norms_of_nothing():
    norms = fuse_strictly(lambda x: [np.linalg.norm(x, order) for order in (None, 1, np.inf)])
    assert norms(np.empty(0)) == norms(np.empty((0, 3))) == [0, 0, 0]


def test_norm_takes_a_mask_and_out():
    x, out = np.array([[3.0, 9, -4]]), np.zeros(1)
    assert wf.norm(x, axis=1, where=x < 9, out=out) is out
    assert out == 5
    assert wf.norm(x[0], 1, where=x[0] < 9) == 7


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "f8"])
def test_inner_products(dtype):
    def products(a, v):
        return {
            "vecdot": (np.vecdot(a, v), np.linalg.vecdot(a, a, axis=0)),
            "keepdims": np.vecdot(a, a, axis=0, keepdims=True),
            "dtype": np.vecdot(a, v, dtype="f8"),
            "matmul": (a @ v, v @ a.T, v @ v, [1] * 9 @ v),
            "dot": (a.dot(v), np.dot(v, np.stack([a.T, a.T])), np.dot(a, 2), np.dot(v[0], v)),
        }

    assert_fuses(products, sample((6, 9), dtype), sample(9, dtype, seed=1), signed_zeros=False)


def test_an_inner_product_into_out():
    def product(a):
        out = a[:, :1] * 0
        np.vecdot(a, a, keepdims=True, out=out)
        return out

    assert_fuses(product, sample((6, 9)))


def test_float32_products_are_not_rounded():
    a, b = np.random.default_rng(0).normal(size=(2, 5000)).astype("f4")
    expected = sum(map(Fraction, a.astype("f8") * b))
    assert ulps(fuse_strictly(np.vecdot)(a, b), expected) <= 1
    assert_same(
        fuse_strictly(np.vecdot)(*np.array([[3e30, -3e30], [3e30] * 2], "f4")), np.float32(0)
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.linalg.norm(x[0], "fro"),
        lambda x: np.linalg.norm(x, 3),
        lambda x: np.linalg.norm(x[None], 1),
        lambda x: np.linalg.norm(x, axis=(0, 0)),
        lambda x: np.linalg.norm(x, axis=2),
        lambda x: np.vecdot(x, x[:, :1]),
        lambda x: np.vecdot(x, 2),
        lambda x: x @ x[:, 0],
        lambda x: x[0] @ 2,
        lambda x: x @ 2,
    ],
)
def test_errors_are_numpy_s(function):
    for version in (function, fuse_strictly(function)):
        with pytest.raises(ValueError):
            version(np.ones((3, 4)))


@pytest.mark.parametrize("scale", [2.0**600, 2.0**-600])
def test_no_power_overflows_inside_a_norm(scale):
    assert ulps(wf.norm(np.array([3.0, 4, 5]) * scale, 3), Fraction(6 * scale)) <= 8
    assert ulps(wf.norm(np.array([3.0, 4]) * scale, -2), Fraction(scale) * 12 / 5) <= 8
    assert ulps(wf.std(np.array([-scale, scale]), mean=0.0), Fraction(scale)) <= 8


def test_inner_products_share_a_pass_with_other_reductions():
    def function(x, w):
        return np.vecdot(x, x, axis=0), w @ x, np.linalg.norm(x, axis=0)

    assert fuse_strictly(function).explain(np.ones((40, 50)), np.ones(40)).startswith("1 pass")
