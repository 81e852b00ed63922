import numpy as np
import pytest
from support.exact import assert_same, sample
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold import Output


@pytest.fixture(params=["cpu", "sim"], autouse=True)
def device(request):
    with wf.options(device=request.param):
        yield


def test_mean_and_mean_of_squares_of_half_floats():
    x = (sample((6, 7, 7, 16)) * 8).astype(np.float16)
    outputs = [Output("mean", dtype="f4"), Output("mean", pre=np.square, dtype="f4"), Output("max")]
    wide, axes = x.astype(np.float64), (1, 2, 3)
    expected = wide.mean(axes).astype("f4"), (wide**2).mean(axes).astype("f4"), x.max(axes)
    assert_same(wf.multi_reduce(x, outputs, axes), expected)


def test_x_is_read_once():
    def both(x):
        return wf.multi_reduce(x, [Output("sum", pre=np.square, post=np.sqrt), Output("argmin")], 1)

    x = sample((8, 128), "f4")
    assert fuse_strictly(both).explain(x).startswith("1 pass")
    assert "reading 4.0 KiB" in fuse_strictly(both).explain(x)
    assert_same(fuse_strictly(both)(x), (np.sqrt((x * x).sum(1)), x.argmin(1)))


def test_alpha_and_beta():
    x, running = np.arange(6.0).reshape(2, 3), np.array([10.0, 20.0])
    (result,) = wf.multi_reduce(x, [Output("sum", alpha=0.5, beta=0.25, out=running)], 1)
    assert result is running and running.tolist() == [4, 11]


def test_out_is_not_read_when_beta_is_zero():
    out = np.full((2, 1), np.nan, ">f4")
    wf.multi_reduce(np.ones((2, 3), np.int8), [Output("sum", out=out)], 1, keepdims=True)
    assert out.tolist() == [[3], [3]]


def test_out_may_overlap_the_input():
    x = np.arange(9.0).reshape(3, 3)
    wf.multi_reduce(x, [Output("sum", out=x[0], beta=1), Output("max", out=x[2])], 0)
    assert x[[0, 2]].tolist() == [[9, 13, 17], [6, 7, 8]]


def test_propagate_nan():
    x, outputs = np.array([1, np.nan, -3]), [Output(x) for x in ("min", "absmax", "argmax", "sum")]
    np.testing.assert_equal(wf.multi_reduce(x, outputs), (np.nan, np.nan, 1, np.nan))
    np.testing.assert_equal(wf.multi_reduce(x, outputs, propagate_nan=False), (-3, 3, 0, np.nan))


def test_acc_dtype_is_what_pre_sees():
    x, squares = np.int8([100, 100]), [Output("sum", pre=np.square)]
    assert_same(wf.multi_reduce(x, squares), (np.int64(20000),))
    assert_same(wf.multi_reduce(x, squares, acc_dtype=x.dtype), (np.square(x).sum(),))
    assert_same(wf.multi_reduce(x, squares, acc_dtype=np.float32), (np.float32(20000),))
    (widened,) = wf.multi_reduce(x, [Output("sum", pre=np.square, dtype=np.int32)])
    assert_same(widened, np.int32(20000))


def test_a_position_does_not_depend_on_the_dtype_that_holds_it():
    assert wf.multi_reduce(np.array([2**60, 2**60 + 1]), [Output("argmax", dtype="f4")]) == (1,)


def test_a_reducer_and_padding_that_pre_would_move():
    last = wf.Reducer(identity=0.0, combine=lambda p, q: np.where(q == 0, p, q))
    x = np.zeros(37)
    x[[3, 20]] = 5, 7
    assert wf.multi_reduce(x, [Output(last), Output("sum", pre=lambda x: x + 1)]) == (7, 49)


@pytest.mark.parametrize(
    ("outputs", "error", "message"),
    [
        (lambda out: [], ValueError, "must not be empty"),
        (lambda out: Output("sum"), TypeError, "a list of wf.Output"),
        (lambda out: [Output("mode")], ValueError, "unknown statistic"),
        (lambda out: [Output("sum", beta=1)], ValueError, "needs an out"),
        (lambda out: [Output("sum", pre=3)], TypeError, "pre must be a function"),
        (lambda out: [Output("sum", alpha="1")], TypeError, "alpha must be a number"),
        (lambda out: [Output("sum", out=[0, 0])], TypeError, "out must be an array"),
        (lambda out: [Output("sum", out=out, dtype="i4")], TypeError, "but out holds float64"),
        (lambda out: [Output("sum", post=np.modf)], TypeError, "an Output is one array"),
        (lambda out: [Output("sum", out=out), Output("max", out=out[:1])], ValueError, "has shape"),
        (
            lambda out: [Output("sum", out=out), Output("max", out=np.broadcast_to(0.0, 2))],
            ValueError,
            "read-only",
        ),
    ],
)
def test_bad_input_writes_nothing(outputs, error, message):
    out = np.zeros(2)
    with pytest.raises(error, match=message):
        wf.multi_reduce(np.ones((2, 3)), outputs(out), 1)
    assert not out.any()


def test_no_step_wraps_narrow_integers():
    x, old = np.full(300, 200, np.uint8), np.array(200, np.int16)
    outputs = [Output("sum", pre=np.square), Output("min", pre=lambda x: x - 255)]
    outputs += [Output("max", post=np.square), Output("max", alpha=2)]
    outputs += [Output("mean", pre=np.square, dtype="f4"), Output("max", alpha=3, beta=1, out=old)]
    assert wf.multi_reduce(x, outputs) == (12_000_000, -55, 40_000, 400, 40_000, 800)
