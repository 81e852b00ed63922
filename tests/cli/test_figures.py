import json
import math

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from warpfold.runtime import program

NAN, INF = math.nan, math.inf
MAX = float(np.finfo(np.float64).max)
KEYS = ("min", "max", "mean", "std", "nan_count", "inf_count")


def stats(*figures):
    return dict(zip(KEYS, figures, strict=True))


def test_json_shape(run):
    np.save("x.npy", np.array([1, NAN, 3], np.float32))
    array = {
        "name": "x",
        "shape": [3],
        "dtype": "float32",
        "stats": {"min": 1, "max": 3, "mean": 2, "std": 1, "nan_count": 1, "inf_count": 0},
        "skipped": None,
    }
    assert json.loads(run("x.npy", "gone.npy", "--json").stdout) == {
        "files": [
            {"path": "x.npy", "errors": [], "arrays": [array]},
            {"path": "gone.npy", "errors": ["No such file or directory"], "arrays": []},
        ]
    }


def test_the_data_is_read_once(arrays, monkeypatch):
    plans, plan_for = [], program.plan_for
    monkeypatch.setattr(program, "plan_for", lambda x: plans.append(plan_for(x)) or plans[-1])
    np.save("x.npy", np.zeros((301, 403), np.float32))
    arrays("x.npy")
    assert [x.nest.k for plan in plans for x in plan.passes if x.nest.k > 1] == [301 * 403]


@pytest.mark.parametrize("elements", [1, 100])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], stats(None, None, None, None, 0, 0)),
        (2.5, stats(2.5, 2.5, 2.5, 0, 0, 0)),
        ([NAN, NAN], stats(None, None, None, None, 2, 0)),
        ([NAN, 1, 3, NAN], stats(1, 3, 2, pytest.approx(1, rel=1e-15), 2, 0)),
        ([1, INF, NAN, 2], stats(1, "Infinity", "Infinity", "NaN", 1, 1)),
        ([-INF, 1, 2, INF], stats("-Infinity", "Infinity", "NaN", "NaN", 0, 2)),
        ([0.1] * 4, stats(0.1, 0.1, 0.1, 0, 0, 0)),
        ([-1e308, 1e308], stats(-1e308, 1e308, 0, pytest.approx(1e308, rel=1e-15), 0, 0)),
        ([MAX, MAX], stats(MAX, MAX, MAX, 0, 0, 0)),
        ([True, False], stats(0, 1, 0.5, 0.5, 0, 0)),
    ],
)
def test_special_values_whole_and_in_pieces(arrays, piece_size, elements, values, expected):
    piece_size(elements)
    np.save("x.npy", values)
    assert arrays("x.npy")["x"]["stats"] == expected


def test_integer_extremes_are_exact(arrays, run, piece_size):
    piece_size(2)
    np.save("x.npy", np.array([2**64 - 1, 2**53 + 1, 2**60, 2**61], np.uint64))
    figures = arrays("x.npy")["x"]["stats"]
    assert (figures["min"], figures["max"]) == (9007199254740993, 18446744073709551615)
    assert "9007199254740993  18446744073709551615" in run("x.npy").stdout


def test_merging_keeps_std_under_a_large_offset(arrays, piece_size):
    piece_size(100)
    noise = np.random.default_rng(0).integers(-1000, 1000, 1600) / 1024
    np.save("x.npy", 2.0**40 + noise)
    figures = arrays("x.npy")["x"]["stats"]
    assert figures["mean"] == 2.0**40 + noise.mean()
    assert figures["std"] == pytest.approx(noise.std(), rel=2e-15, abs=0)


SAVERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian.npy": lambda path, x: np.save(path, x.astype(">f4")),
    "stored.npz": np.savez,
    "compressed.npz": lambda path, x: np.savez_compressed(path, np.asfortranarray(x)),
    "x.safetensors": lambda path, x: save_file({"x": x}, path),
}


@pytest.mark.parametrize("path", SAVERS)
@pytest.mark.parametrize("axes", [(0, 1, 2), (1,), (0, -1)])
def test_every_format_in_pieces_agrees_with_numpy(arrays, piece_size, path, axes):
    piece_size(16)
    x = np.random.default_rng(1).normal(3, 1, (4, 8, 4)).astype(np.float32)
    x[1, 2, 3] = x[0, 0, 1] = NAN
    SAVERS[path](path, x)
    (array,) = arrays(path, "--axis", ",".join(map(str, axes))).values()
    assert (array["shape"], array["dtype"]) == ([4, 8, 4], "float32")
    for name in ("min", "max", "mean", "std"):
        expected = getattr(np, f"nan{name}")(x.astype(np.float64), axes)
        np.testing.assert_allclose(array["stats"][name], expected, rtol=2e-15, strict=True)
    assert array["stats"]["nan_count"] == np.isnan(x).sum(axes).tolist()


def test_safetensors_dtypes(arrays):
    x = np.array([1, 256, NAN, 1, 256])
    tensors = {
        "bf16": x.astype(ml_dtypes.bfloat16),
        "f16": x.astype(np.float16),
        "f8": x.astype(ml_dtypes.float8_e4m3fn),
        "complex": x.astype(np.complex64),
        "scalar": np.array(7.0),
        "empty": np.zeros((0, 3), np.int32),
    }
    save_file(tensors, "x.safetensors")
    found = arrays("x.safetensors")
    assert {name: (x["dtype"], x["stats"], x["skipped"]) for name, x in found.items()} == {
        "bf16": ("bfloat16", stats(1, 256, 128.5, 127.5, 1, 0), None),
        "f16": ("float16", stats(1, 256, 128.5, 127.5, 1, 0), None),
        "f8": ("float8_e4m3fn", stats(1, 256, 128.5, 127.5, 1, 0), None),
        "complex": ("C64", None, "dtype C64 is not supported"),
        "scalar": ("float64", stats(7, 7, 7, 0, 0, 0), None),
        "empty": ("int32", stats(None, None, None, None, 0, 0), None),
    }


def test_empty_slices(arrays):
    np.savez("x.npz", wide=np.zeros((0, 2)), tall=np.zeros((2, 0)))
    found = arrays("x.npz", "--axis", "0")
    assert found["wide"]["stats"] == stats(*[[None, None]] * 4, [0, 0], [0, 0])
    assert found["tall"]["stats"] == stats(*[[]] * 6)


def test_repeated_axis_options_add_up(arrays):
    np.save("x.npy", np.array([[1.0, 3], [1, 3]]))
    assert arrays("x.npy", "--axis", "0", "--axis", "-1")["x"]["stats"] == stats(1, 3, 2, 1, 0, 0)
