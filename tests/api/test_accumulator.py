import concurrent.futures
import copy
import gc
import itertools
import math
import random
import weakref

import numpy as np
import pytest
from support import exact
from support.exact import assert_same, sample
from support.layouts import HASH, as_rows, hash_rows
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.api.statistics import evaluate
from warpfold.devices.base import View
from warpfold.devices.sim import SimDevice
from warpfold.staging import steps
from warpfold.streaming.recipe import Recipe
from warpfold.streaming.states import States

FEW = ["sum", "max", "argmax"]


def fed(statistics, pieces, *args, **options):
    accumulator = wf.Accumulator(statistics, *args, **options)
    for piece in pieces:
        accumulator.update(piece)
    return accumulator


@pytest.mark.parametrize("keepdims", [False, True])
def test_pieces_of_any_size_and_layout_count_as_joined(keepdims):
    x = sample((9, 3, 4), "f4")
    pieces = [x[:0], np.asfortranarray(x[:4]), x[4:4], x[4:5].astype(">f4"), x[:4:-1].copy()[::-1]]
    got = fed(FEW, pieces, (0, -1), keepdims=keepdims).result()
    assert_same(got, wf.reduce(x, FEW, (0, 2), keepdims=keepdims))


def test_indices_count_every_earlier_element_whatever_its_shape():
    pieces = [np.zeros((2, 3)), 1.0, [], np.array([[0.0, 7], [7, 0]]), [7.0]]
    assert fed(FEW, pieces).result() == (22, 7, 8)


def test_a_mask_may_come_and_go():
    names = ["min", "absmax", "argmin", "count", "var"]
    x = sample((12, 2), "i2")
    mask = np.ones(x.shape, bool)
    mask[:4, 0] = mask[8:10] = False
    accumulator = wf.Accumulator(names, 0, ddof=1)
    accumulator.update(x[:4], where=[False, True])
    with pytest.raises(ValueError, match="where selects nothing"):
        accumulator.result()
    accumulator.update(x[4:8])
    accumulator.update(x[8:], where=mask[8:])
    assert_same(accumulator.result(), wf.reduce(x, names, 0, where=mask, ddof=1), within=1)


def test_weights_of_any_form_count_as_joined():
    names = ["mean", "var", "count", "argmax"]
    x, w = sample((9, 2), "f4"), np.array([0.5, 0, 2, 3, 3, 3, 0.25, 0.25, 0.25], "f4")[:, None]
    accumulator = wf.Accumulator(names, 0, ddof=1)
    for piece, weights in zip(np.split(x, 3), (w[:3], 3, 0.25), strict=True):
        accumulator.update(piece, weights=weights)
    for weights, error, message in [
        (-w[:3], ValueError, "must not be negative"),
        (w[:2], ValueError, r"weights of shape \(2, 1\) do not broadcast"),
        (None, ValueError, "had weights, and this piece has none"),
        (2**24 + 1, TypeError, "float32 with float32 weights, .* with int64 weights"),
    ]:
        with pytest.raises(error, match=message):
            accumulator.update(x[:3], weights=weights)
    assert_same(accumulator.result(), wf.reduce(x, names, 0, weights=w, ddof=1), within=1)


def test_one_array_in_two_places_does_not_tie_later_pieces():
    x, y = sample(5, "f4"), sample(5, "f4", seed=1)
    expected = wf.reduce((np.r_[x, x], np.r_[x, y]), "cov")
    assert_same(fed("cov", [(x, x), (x, y)]).result(), expected, within=1)


def test_min_count_is_of_the_whole_stream():
    accumulator = fed(FEW, [np.ones(0, int)], min_count=2)
    for _ in range(2):
        assert_same(tuple(accumulator.result()), (*np.full(2, np.nan), np.intp(-1)))
        accumulator.update([3])
    assert accumulator.result() == (6, 3, 0)


def test_nan_spreads_or_is_skipped():
    pieces = [[1.0], [np.nan], [3.0], [np.nan]]
    assert_same(tuple(fed(FEW, pieces).result()), (*np.full(2, np.nan), np.intp(1)))
    assert fed(FEW, pieces, skipna=True).result() == (4, 3, 2)
    assert fed(FEW, [[np.nan], [np.nan]], skipna=True).result().argmax == -1


def test_an_empty_stream_fails_only_at_result_and_may_go_on():
    accumulator = wf.Accumulator(FEW)
    with pytest.raises(ValueError, match="has had no piece"):
        accumulator.result()
    accumulator.update([])
    with pytest.raises(ValueError, match="zero-size array"):
        accumulator.result()
    for piece in [4, 9], [], [2]:
        accumulator.update(piece)
    assert_same(tuple(accumulator.result()), tuple(np.array([15, 9, 1])))
    assert_same(fed("sum", [np.empty((0, 2), "f4")], 0).result(), np.zeros(2, "f4"))
    assert fed("max", [np.empty((3, 0))], 0).result().shape == (0,)


def test_a_result_is_repeatable_and_the_callers_own():
    accumulator = fed("max", [np.array([[1, 2]])], 0)
    accumulator.result()[:] = 99
    assert accumulator.result().tolist() == [1, 2]


def test_small_updates_keep_the_accuracy():
    # A peak that rises with each piece rounds logsumexp's sum at each merge.
    x = 1 + np.arange(6000) * 2.0**-30
    names = ["sum", "mean", "var", "logsumexp"]
    got = fed(names, x[:, None]).result()
    expected = exact.statistics(x)
    for name, bound in ("sum", 2), ("mean", 2), ("var", 8):
        assert exact.ulps(getattr(got, name), expected[name]) <= bound
    assert_same(got.logsumexp, np.log(math.fsum(np.exp(x))), within=2)


def test_a_repeated_update_is_not_traced_again(monkeypatch):
    x = np.arange(3.0)
    fed(FEW, [x, x]).result()
    monkeypatch.setattr(steps, "stage", None)
    assert fed(FEW, [x] * 40).result() == (120, 2, 2)


def test_an_ordered_reducer_stays_ordered():
    x = sample((40, 2), "i4")
    parts = [fed(HASH, np.split(part, 10), 0) for part in np.split(x, 2)]
    parts[0].update(x[:2], where=np.zeros(2, bool))
    parts[0].merge(parts[1])
    assert_same(parts[0].result(), hash_rows(as_rows(x, (0,))))


def affine(gain):
    return wf.Reducer(
        identity=(1.0, 0.0),
        combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
        finish=lambda state: (gain * state[1], 7),
    )


def test_reducers_merge_if_they_compute_the_same():
    a, b = np.array([2.0, 3]), np.array([1.0, 1])
    first = fed(affine(2), [(a, a), (a, b)])
    first.merge(fed(affine(2), [(b, a)]))
    assert_same(first.result(), wf.reduce((np.r_[a, a, b], np.r_[a, b, a]), affine(2)))
    for other in affine(3), HASH, "sum":
        with pytest.raises(ValueError, match="differ in statistics"):
            first.merge(wf.Accumulator(other))
    with pytest.raises(ValueError, match=r"had 2 array\(s\) each, and this piece has 1"):
        first.update(a)


def test_merging_counts_indices_on_and_leaves_the_other():
    first, second = fed(FEW, [[1.0, 2.0]]), fed(FEW, [[0.0], [5.0]])
    first.merge(second)
    first.merge(wf.Accumulator(FEW))
    first.merge(fed(FEW, [[]]))
    assert (first.result(), second.result()) == ((8, 5, 3), (5, 5, 1))
    first.merge(first)
    first.update([6.0])
    fresh = wf.Accumulator(FEW)
    fresh.merge(first)
    assert fresh.result() == (22, 6, 8)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_are_independent(duplicate):
    original = fed(FEW, [[1.0]])
    twin = duplicate(original)
    twin.update([2.0])
    original.update([3.0])
    assert (original.result(), twin.result()) == ((4, 3, 1), (3, 2, 1))


def test_a_narrower_dtype_is_widened_and_a_wider_one_refused():
    accumulator = fed("sum", [np.ones(1, "f4"), np.ones(1, "i2")])
    for dtype in "float64", "int32":
        with pytest.raises(TypeError, match=rf"were float32, which cannot hold .* {dtype}"):
            accumulator.update(np.ones(1, dtype))
    assert_same(accumulator.result(), np.float32(2))
    with pytest.raises(TypeError, match=r"were float64, which cannot hold .* int64"):
        fed(FEW, [[1.0], [2**53 + 1]])


ROW = np.ones((1, 2))


@pytest.mark.parametrize(
    ("piece", "options", "error", "message"),
    [
        (np.ones((1, 3)), {}, ValueError, r"to shape \(2,\), and this piece to shape \(3,\)"),
        (np.ones((0, 1)), {}, ValueError, r"to shape \(2,\), and this piece to shape \(1,\)"),
        (ROW, {"where": np.ones(3, bool)}, ValueError, "broadcast"),
        (ROW, {"where": np.ones(2)}, TypeError, "where must be an array of bool"),
        (ROW, {"where": None}, TypeError, "where must be an array of bool"),
        (ROW, {"weights": ROW}, ValueError, "had no weights, and this piece has them"),
        (ROW.astype(complex), {}, TypeError, "cannot hold every value of this one's complex128"),
    ],
)
def test_a_refused_piece_changes_nothing(piece, options, error, message):
    accumulator = fed("sum", [ROW], 0)
    with pytest.raises(error, match=message):
        accumulator.update(piece, **options)
    assert accumulator.result().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("changes", "piece", "error", "message"),
    [
        ({"statistics": ["sum"]}, None, ValueError, r"statistics: .*'sum'.* \('sum',\)"),
        ({"axis": 1}, None, ValueError, "axis: this one has 0, and the other 1"),
        ({"axis": None}, None, ValueError, "differ in axis"),
        ({"keepdims": True}, None, ValueError, "differ in keepdims"),
        ({"skipna": True}, None, ValueError, "differ in skipna"),
        ({"ddof": 1}, None, ValueError, "differ in ddof"),
        ({"min_count": 1}, None, ValueError, "differ in min_count"),
        ({}, np.ones((1, 3)), ValueError, r"\(2,\), and the other accumulator to shape \(3,\)"),
        ({}, ROW.astype("f4"), TypeError, "were float64, and the other accumulator has float32"),
    ],
)
def test_a_refused_merge_names_the_mismatch(changes, piece, error, message):
    accumulator = fed("sum", [ROW], 0)
    other = fed(
        **{"statistics": "sum", "axis": 0} | changes, pieces=[] if piece is None else [piece]
    )
    with pytest.raises(error, match=message):
        accumulator.merge(other)
    accumulator.merge(fed("sum", [ROW], (-2,)))
    assert accumulator.result().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wf.Accumulator("median"), ValueError, "cannot take a median"),
        (lambda: wf.Accumulator("mode"), ValueError, "unknown statistic 'mode'"),
        (lambda: wf.Accumulator(["cov", "mean"]), ValueError, "mean takes one array"),
        (lambda: wf.Accumulator([]), ValueError, "one or more different names"),
        (lambda: wf.Accumulator(np.sum), TypeError, "a name, a list of names or a Reducer"),
        (lambda: wf.Accumulator("sum", 0.5), TypeError, "an axis must be an integer"),
        (lambda: wf.Accumulator("var", ddof="1"), TypeError, "ddof must be a number"),
        (lambda: wf.Accumulator("sum", min_count=-1), ValueError, "min_count"),
        (lambda: wf.Accumulator("sum").merge(ROW), TypeError, "not ndarray"),
        (
            lambda: fuse_strictly(wf.Accumulator("sum").update)(ROW),
            wf.TraceError,
            "Accumulator.update",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_interrupt_at_any_step_changes_nothing(monkeypatch):
    accumulator, run = fed(FEW, [[1.0]] * 9), steps.Steps.run
    for allowed in itertools.count():
        calls = itertools.count()

        def interrupted(*args, allowed=allowed, calls=calls):
            if next(calls) == allowed:
                raise KeyboardInterrupt
            return run(*args)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(steps.Steps, "run", interrupted)
                accumulator.update([2.0])
            break
        except KeyboardInterrupt:
            assert accumulator.result() == (9, 1, 0)
    assert allowed > 2
    assert accumulator.result() == (11, 2, 9)


@pytest.mark.parametrize("statistics", [FEW, HASH])
def test_no_piece_is_kept(statistics):
    accumulator, piece = wf.Accumulator(statistics), np.ones(77)
    mask = piece > 0
    accumulator.update(piece, where=mask)
    references = weakref.ref(piece), weakref.ref(mask)
    del piece, mask
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_threads_lose_no_update():
    accumulator = wf.Accumulator("sum", 0)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(accumulator.update, [np.ones((1, 5000))] * 400))
    assert set(accumulator.result().tolist()) == {400}


def test_states_from_different_devices_merge():
    x = sample((8, 2), "f4")
    with wf.options(device="sim"):
        on_device = fed(FEW, np.split(x[:4], 2), 0)
    on_device.merge(fed(FEW, [x[4:]], 0))
    with wf.options(device="sim"):
        assert_same(on_device.result(), wf.reduce(x, FEW, 0))


def test_a_state_may_have_more_fields_than_the_device_binds_buffers():
    counts, x = [], sample((4, 2), "f4")

    class FewBuffers(SimDevice):
        def launch(self, kernel, grid, arguments):
            counts.append(sum(isinstance(argument, View) for argument in arguments))
            super().launch(kernel, grid, arguments)

    device = FewBuffers()
    device.traits = device.traits._replace(max_buffers=9)
    with wf.options(device=device):
        got = fed(FEW, np.split(x, 2), 0).result()
    assert_same(got, wf.reduce(x, FEW, 0))
    assert max(counts) == 9


def test_boxes_of_a_grid_merge_in_any_order():
    x = np.random.default_rng(0).integers(0, 20, (4, 30, 6, 4)).astype("f8")
    x[:2, 0] = np.nan
    own = States(Recipe(lambda selection: evaluate(selection, FEW), (0, 2, 3), skipna=True))
    boxes = [
        own.placed(
            own.fold([x[i : i + 2, :, j : j + 3, k : k + 2]]), (2, 3, 2), (i, j, k), (4, 6, 4)
        )
        for i, j, k in itertools.product((0, 2, 4), (0, 3), (0, 2))
    ]
    random.Random(0).shuffle(boxes)
    while len(boxes) > 1:
        boxes = [*boxes[2:], own.merge(*boxes[:2])]
    assert_same(own.finish(boxes[0]), wf.reduce(x, FEW, (0, 2, 3), skipna=True))
