import numpy as np
import pytest
from support.lanewise import compile_lanewise

from warpfold.ir import build
from warpfold.ir.types import i32, shaped
from warpfold.lower.lanes import reduce_rows

UFUNCS = {"add": np.add, "mul": np.multiply, "xor": np.bitwise_xor, "minsi": np.minimum}


def along_rows(result, shape):
    return build.stack([build.broadcast(x, shape[1:]) for x in build.unstack(result)])


@pytest.mark.parametrize("kind", UFUNCS)
@pytest.mark.parametrize("shape", [(4, 8), (3, 16), (2, 5), (1, 1)])
@pytest.mark.parametrize("dims", [(0,), (1,), (0, 1)])
def test_multi_reduction_combines_the_accumulator_once(kind, shape, dims):
    def body(tile):
        kept = tuple(extent for dim, extent in enumerate(shape) if dim not in dims)
        result = build.multi_reduction(kind, tile, build.constant(-3, shaped(kept, i32)), dims)
        return along_rows(result, shape) if dims == (1,) else build.broadcast(result, shape)

    x = np.random.default_rng(0).integers(-9, 9, shape, np.int32) | 1
    expected = UFUNCS[kind].reduce(x, dims, np.int32, keepdims=True, initial=-3)
    actual = compile_lanewise(body, ["i4", "i4"], shape)(x.ravel()).reshape(shape)
    np.testing.assert_array_equal(actual, np.broadcast_to(expected, shape))


def test_ordered_reduction_keeps_lane_order():
    def append_digits(p, q):
        return [p[0] * q[1] + q[0], p[1] * q[1]]

    def body(digits):
        number, _ = reduce_rows([digits, build.like(digits, 10)], append_digits, ordered=True)
        return along_rows(number, (2, 8))

    digits = [1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 2, 1, 0, 4, 4, 7]
    assert compile_lanewise(body, ["i4", "i4"], (2, 8))(digits)[::8].tolist() == [
        12345678,
        90210447,
    ]
