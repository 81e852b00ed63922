import errno
import math
import tempfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

NAN, INF = math.nan, math.inf
SHARES = [0.01, 0.5, 1]
VALUES = np.random.default_rng(0).integers(0, 100, (5, 6, 4)).astype("f4")
VALUES[1, 2] = NAN
WRITERS = {
    "x.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "swapped.npy": lambda path, x: np.save(path, x.astype(">f4")),
    "x.npz": lambda path, x: np.savez_compressed(path, a=x[0], x=np.asfortranarray(x)),
    "x.safetensors": lambda path, x: save_file({"a": x[0], "x": x}, path, {"by": "me"}),
    "half.safetensors": lambda path, x: save_file({"x": x.astype(ml_dtypes.bfloat16)}, path),
}


def quantiles(found):
    return [x["value"] for x in [*found.values()][-1]["stats"]["quantiles"]]


@pytest.mark.parametrize(("piece", "axis"), [(1000, None), (60, None), (60, (0, 1))])
@pytest.mark.parametrize("path", WRITERS)
def test_every_format_is_exact(arrays, piece_size, monkeypatch, path, piece, axis):
    spools, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **x: spools.append(make(**x)) or spools[-1]
    )
    piece_size(piece)
    WRITERS[path](path, VALUES)
    found = arrays(path, "--quantiles", "0.01,0.5", "--quantiles=1", *["--axis=0,1"] * bool(axis))
    expected = np.nanquantile(VALUES.astype("f8"), SHARES, axis)
    np.testing.assert_allclose(quantiles(found), expected, rtol=1e-15, strict=True)
    is_spooled = piece < VALUES.size and path in ("swapped.npy", "x.npz")
    assert [x.closed for x in spools] == [True] * is_spooled


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], [None, None]),
        (2.5, [2.5, 2.5]),
        ([NAN, NAN], [None, None]),
        ([1, INF, NAN, 2], [1, 2]),
        ([-INF, 1], ["-Infinity", "-Infinity"]),
        ([True, False], [0, 0.5]),
        ([-(2**63), 2**63 - 1024], [-(2.0**63), -512]),
    ],
)
def test_special_values(arrays, values, expected):
    np.save("x.npy", values)
    assert quantiles(arrays("x.npy", "--quantiles", "0,0.5")) == expected


def test_the_table(run):
    np.savez("x.npz", x=[[1, 2, 5], [NAN] * 3])
    assert run("x.npz", "--axis", "1", "--quantiles", "0.07,0.999,0.07").stdout.splitlines() == [
        "x.npz",
        "name  shape  dtype    index  min  max     mean      std    7%  99.9%  NaN  inf",
        "x     2x3    float64  [0,:]    1    5  2.66667  1.69967  1.14  4.994    0    0",
        "x     2x3    float64  [1,:]    -    -        -        -     -      -    3    0",
    ]


@pytest.mark.parametrize("bad", ["50", "-0.1", "nan", "median", ""])
def test_bad_values_are_refused(run, bad):
    result = run("x.npy", f"--quantiles=0.5,{bad}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "numbers from 0 to 1" in result.stderr and f"not '{bad}'" in result.stderr


def test_a_full_disk_fails_one_member(run, piece_size, monkeypatch):
    def full(**options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    piece_size(60)
    np.savez("x.npz", large=VALUES, small=VALUES[0])
    result = run("x.npz", "--quantiles", "0.5")
    assert result.exit_code == 1 and "small" in result.stdout
    assert "large: cannot write a temporary copy for quantiles: No space left" in result.stderr
