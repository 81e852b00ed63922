"""What goes into a fused function and what comes out."""

import collections
import dataclasses
import inspect
import pickle
import types

import numpy as np
import pytest
from support.exact import assert_fuses, assert_same, sample

import warpfold as wf

Pair = collections.namedtuple("Pair", "low high")
X = sample((20, 30))
SCALE = 1


@wf.fuse
def score(a, b, w, axis=1):
    """Weighted squared distances."""
    d = (a - b) ** 2 * w
    return d.sum(axis), np.max(d, axis), d.argmax(axis)


def test_broadcast_inputs_and_keywords():
    b, w = sample(30, "f4"), abs(sample((20, 1), "i1"))
    assert_same(score(X, b, w), score.__wrapped__(X, b, w))
    assert_same(score(X, w=2, b=b, axis=0), score.__wrapped__(X, b, 2, 0))


def test_structures_of_arguments_and_results():
    def function(named, pair):
        x = named["x"][0]
        nested = {"range": Pair(x.min(), x.max()), "list": [pair.low.sum(0), (x[0],)]}
        return nested, None, "text", pair.high, x.shape, np.arange(3)

    assert_fuses(function, {"x": [X]}, Pair(X, 3))


def test_a_function_with_no_arrays():
    assert wf.fuse(lambda a, b: a + b)(1, 2) == 3
    assert wf.fuse(lambda x: None)(X) is None


def test_globals_and_closures_are_never_stale(monkeypatch):
    small, large, shift = np.ones(30), np.ones((1000, 30)), 0
    total = wf.fuse(lambda x: (x * small * large * SCALE + shift).sum())
    x = np.ones(30)
    assert total(x) == 30_000
    small *= 2
    large *= 3
    shift = 1
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert total(x) == 930_000


def test_an_array_built_inside_is_read_as_it_was_when_used():
    def function(x):
        ramp = np.arange(30.0)
        before = x * ramp
        ramp += 1
        return before, x * ramp

    assert_fuses(function, X)


def test_a_view_of_an_array_built_inside_is_read_as_it_was_when_used():
    def function(x):
        weights, totals = np.zeros(x.shape[1]), []
        for value in (1, 2):
            weights[:] = value
            totals.append((x * weights[None, :]).sum())
        return totals

    assert wf.fuse(function)(np.ones((2, 10_000))) == [20_000, 40_000]


def test_a_large_array_may_change_after_its_use():
    large = np.ones(1_000_000)

    def function(x):
        product = x * large[None]
        large[:] = 2
        return product

    assert (wf.fuse(function)(np.ones(1)) == 1).all()


def test_arrays_that_were_closed_over_stay_writeable():
    owner = np.ones(100_000)
    arrays = [owner[:], owner, np.lib.stride_tricks.as_strided(owner), np.from_dlpack(owner)]
    before = [array.flags.writeable for array in arrays]
    assert wf.fuse(lambda x: sum(x * array for array in arrays).sum())(np.ones(1)) == 400_000
    assert [array.flags.writeable for array in arrays] == before


def test_python_control_flow_follows_shapes_and_scalars():
    function = wf.fuse(lambda x, flip: -x.sum() if flip and x.ndim == 2 else x.sum())
    assert [function(X, True), function(X, False)] == [-X.sum(), X.sum()]


def test_scalars_that_compare_equal_stay_distinct():
    times = wf.fuse(lambda x, scalar: x * scalar)
    x = np.ones(3, bool)
    for scalar in (0.0, -0.0, 0, False):
        assert_same(times(x, scalar), x * scalar)


def test_nested_fused_functions_share_one_pass():
    inner = wf.fuse(lambda x, *, power: x**power)
    outer = wf.fuse(lambda x: wf.sum(inner(x, power=2)) + inner(x=x, power=1).max())
    assert outer(X) == (X**2).sum() + X.max()
    assert outer.explain(X).startswith("1 pass ")


def test_a_nested_function_may_close_over_traced_values():
    def outer(x):
        peak = x.max()
        return wf.fuse(lambda y: (y - peak).sum())(x)

    assert wf.fuse(outer)(X) == (X - X.max()).sum()


def test_a_direct_call_on_ordinary_arrays_inside_fuse():
    assert wf.fuse(lambda x: x.sum() - wf.sum(X))(X) == 0


def test_a_method():
    class Model:
        gain = 3

        @wf.fuse
        def total(self, x):
            return (x * self.gain).sum()

    assert Model().total(X) == Model.total(Model(), X) == 3 * X.sum()


def test_a_fused_function_looks_and_pickles_like_the_plain_one():
    assert (score.__name__, score.__doc__) == ("score", "Weighted squared distances.")
    assert list(inspect.signature(score).parameters) == ["a", "b", "w", "axis"]
    assert pickle.loads(pickle.dumps(score)) is score
    assert pickle.loads(pickle.dumps(wf.fuse(np.sum)))(X) == X.sum()
    assert pickle.loads(pickle.dumps(wf.nanstd)) is wf.nanstd


def test_only_functions_can_be_fused():
    with pytest.raises(TypeError, match="takes a function"):
        wf.fuse(3)


def test_a_graph_deeper_than_the_recursion_limit():
    def function(x):
        for _ in range(700):
            x = x * x + x
        return x.sum()

    assert_fuses(function, np.arange(3, dtype="u8"))


def test_many_inputs():
    assert_fuses(lambda arrays: sum(arrays).max(), [sample(50, seed=n) for n in range(70)])


def test_lengths_and_scalars_do_not_change_the_kernel():
    mean = wf.fuse(lambda x, gain: (x * gain).sum(0) / len(x))
    assert mean.source(np.ones((100, 300)), 2.0) == mean.source(np.ones((117, 333)), 0.3)


def test_explain_counts_passes_and_bytes():
    x = np.empty((1024, 1024), "f4")
    shared = score.explain(x, x[0], 2.0)
    assert shared.startswith("1 pass on the cpu, reading 4.0 MiB")
    assert "sum, max, argmax" in shared
    assert "M = 1,024 kept by K = 1,024 reduced" in shared.details
    chained = wf.fuse(lambda a: np.exp(a - a.max(1, keepdims=True)).sum(1)).explain(x)
    assert chained.startswith("1 pass on the cpu, reading 4.0 MiB")
    assert "max, then sum" in chained
    assert wf.fuse(lambda a: (a - a.max(0)).sum(1)).explain(x).startswith("2 passes")


def test_explain_with_nothing_to_compute():
    assert wf.fuse(lambda x: x.shape).explain(X).startswith("0 passes")


def test_source():
    total = wf.fuse(np.sum)
    x = np.ones(1000, "f4")
    assert "vector.multi_reduction" in total.source(x)
    assert "fadd" in total.source(x, target="llvm")
    with pytest.raises(ValueError, match=r"cuda, .* mlir, .* llvm"):
        total.source(x, target="cobol")


@dataclasses.dataclass
class Readings:
    kelvin: np.ndarray

    @wf.fuse
    def mean(self):
        return self.kelvin.mean(0)


def test_a_method_traces_the_arrays_of_its_dataclass():
    readings = Readings(np.full((400_000, 2), 287.25, "f4"))
    assert readings.mean().tolist() == [287.25, 287.25]
    assert readings.mean.explain().startswith("1 pass")
    assert pickle.loads(pickle.dumps(readings.mean))().tolist() == [287.25, 287.25]


def test_results_in_a_namespace():
    assert_same(wf.fuse(lambda x: types.SimpleNamespace(peak=x.max()))(X).peak, X.max())


def test_an_empty_reduction_reads_initial_from_the_right_element():
    assert_fuses(lambda x, y: x.sum(1, initial=y[2]), np.empty((2, 0)), np.array([1.0, 2, 3]))


def test_duck_typing_may_ask_for_methods_that_cannot_be_compiled():
    assert_fuses(lambda x: x.sum() * hasattr(x, "tolist"), X)


def test_long_chains_of_views():
    def function(x, square):
        for _ in range(600):
            x = x[1:]
        for _ in range(16):
            square = (square[1:] + square[:-1]).T
        return x.sum(), square.max()

    assert_fuses(function, np.arange(700), np.arange(400).reshape(20, 20) % 7)


def test_comparing_and_choosing_functions():
    def function(x, y):
        chosen = np.select([x > 3, x > 1], [x, 2.5], -1)
        same = np.array_equal(x, y), np.array_equal(x, x + 0), np.allclose(x, y, atol=9)
        return chosen, np.outer(x, y), np.vdot(x, y), same

    x = np.arange(6.0)
    chosen, outer, dot, same = wf.fuse(function)(x, x[::-1])
    assert_same(chosen, np.array([-1, -1, 2.5, 2.5, 4, 5]))
    assert_same(outer, np.outer(x, x[::-1]))
    assert (dot, *same) == (20, False, True, True)
