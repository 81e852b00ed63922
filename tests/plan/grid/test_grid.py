"""GPU plans: what `Tuning` refuses, and what the planner chooses."""

import numpy as np
import pytest
from support.tracing import fuse_strictly

import warpfold as wf


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"block_size": 96}, "block_size must be a power of two"),
        ({"block_size": 2048}, "at most 1024"),
        (
            {"block_size": 256, "m_cluster": 4, "k_cluster": 32},
            "m_cluster \\* k_cluster, which is 128",
        ),
        ({"block_size": 8, "k_cluster": 16}, "k_cluster must divide block_size"),
        ({"k_slice": 0}, "k_slice must be positive"),
        ({"m_slice": 16, "k_slice": 16}, "at most 128"),
        ({"load_axis": "n"}, "load_axis must be 'm' or 'k'"),
        ({"load_axis": "k", "load_width": 4, "k_slice": 6}, "load_width must divide k_slice"),
        ({"m_slice": 2, "store_width": (1, 4)}, "store_width must divide m_slice"),
        ({"combine": "fast"}, "'ordered' or 'atomic'"),
    ],
)
def test_a_tuning_that_contradicts_itself(fields, message):
    with pytest.raises(ValueError, match=message):
        wf.Tuning(**fields)


@pytest.mark.parametrize(
    ("fields", "function", "message"),
    [
        ({"load_width": 8}, lambda x: x.sum(1), "along K this input allows 4"),
        ({"load_width": 2, "load_axis": "m"}, lambda x: x.sum(1), "along M this input allows 1"),
        ({"load_width": 4, "k_slice": 6}, lambda x: x.sum(1), "must divide k_slice"),
        ({"store_width": 4}, lambda x: x.sum(1), "a result of float32 allows 2"),
        ({"store_width": (1, 1)}, lambda x: x.sum(1), "2 widths for 1 results"),
        ({"k_groups": 2}, lambda x: x - x.mean(1, keepdims=True), "needs a whole row's result"),
        ({"combine": "atomic"}, lambda x: x.max(1), "wrong for this max of float32"),
        ({"combine": "atomic"}, lambda x: x.var(1), "wrong for this var"),
        ({"combine": "atomic"}, lambda x: x.astype("f2").sum(1), "wrong for this sum of float16"),
        ({"block_size": 1024}, lambda x: x.astype("f8").var(1), "hold the states of 512 threads"),
    ],
)
def test_a_tuning_that_does_not_suit_the_work(fields, function, message):
    with (
        wf.options(device="sim", tuning=wf.Tuning(**fields)),
        pytest.raises(ValueError, match=message),
    ):
        fuse_strictly(function)(np.ones((6, 64), np.float32))


def test_numpy_integers_are_taken_as_ints():
    tuning = wf.Tuning(k_cluster=np.int64(8), k_slice=np.int32(2), store_width=[np.int64(1)])
    with wf.options(device="sim", tuning=tuning):
        assert wf.sum(np.ones((2, 50), np.float32), 1).tolist() == [50, 50]


def test_every_field_reaches_the_kernel():
    tuning = wf.Tuning(
        block_size=32, m_cluster=4, k_cluster=8, m_slice=4, k_slice=3, load_axis="m",
        load_width=2, store_width=(4, 1), k_groups=2,
    )  # fmt: skip
    both, x = (
        fuse_strictly(lambda x: (x.max(0), x.min(0))),
        np.arange(1600, dtype="i4").reshape(100, 16),
    )
    with wf.options(device="sim", tuning=tuning):
        words, text = both.explain(x).details, both.source(x)
        np.testing.assert_array_equal(both(x), (x[-1], x[0]))
    assert "2 workgroups of 4 by 8 threads" in words and "4 by 3 elements" in words
    fold, merge = text.split("gpu.func")[1:]
    assert "memref<?xi32>, vector<2xi32>" in fold
    assert merge.count("vector.store") == 1


def test_an_empty_piece_of_a_join_writes_nothing():
    def joined(x):
        total = x.sum(0, keepdims=True)
        return np.concatenate([total, total[:0]]), total[:0].sum()

    x = np.ones((7, 13), np.int64)
    with wf.options(device="sim"):
        np.testing.assert_array_equal(fuse_strictly(joined)(x)[0], joined(x)[0])


@pytest.mark.parametrize("function", [np.sum, np.var])
def test_a_split_reduction_has_no_atomics_unless_they_are_asked_for(function):
    """Their order would change a result between runs on a GPU, though not on the simulator."""
    fused, x = fuse_strictly(function), np.ones(200_000, np.float32)
    with wf.options(device="sim"):
        assert "merged in order" in fused.explain(x).details
        assert "atomic" not in fused.source(x)


def test_atomic_combining_stores_a_full_size_result_plainly():
    x, both = np.ones((2, 100), np.float32), fuse_strictly(lambda x: (x * 2, x.sum(1)))
    with wf.options(device="sim", tuning=wf.Tuning(k_cluster=4, k_groups=2, combine="atomic")):
        assert "added atomically" in both.explain(x).details and "atomic" in both.source(x)
        doubled, total = both(x)
    np.testing.assert_array_equal(doubled, x * 2)
    assert total.tolist() == [100, 100]
