import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

SAVERS = {".npy": np.save, ".npz": np.savez, ".safetensors": lambda p, x: save_file({"x": x}, p)}


@pytest.fixture
def complaint(run):
    """The one line about a bad file, which must not keep the next file from being reported."""

    def complaint(path):
        np.save("good.npy", [1.0, 3.0])
        result = run(path, "good.npy")
        assert result.exit_code == 1
        assert result.stdout.endswith("good  2      float64    1    3     2    1    0    0\n")
        (line,) = result.stderr.splitlines()
        assert line.startswith(f"warpfold: {path}: ")
        return line.removeprefix(f"warpfold: {path}: ")

    return complaint


def test_paths_that_hold_no_arrays(complaint):
    os.mkdir("folder")
    Path("x.csv").write_text("1,2")
    assert complaint("gone.npy") == "No such file or directory"
    assert complaint("folder") == "holds no file whose name ends in one of .npy, .npz, .safetensors"
    assert complaint("x.csv") == (
        "unknown file type: the name must end in one of .npy, .npz, .safetensors, "
        ".safetensors.index.json"
    )


@pytest.mark.parametrize("extension", SAVERS)
def test_empty_file(complaint, extension):
    Path(f"x{extension}").touch()
    assert complaint(f"x{extension}") == "the file is empty"


@pytest.mark.parametrize(
    ("extension", "length", "cause"),
    [
        (".npy", 20, "the .npy header is truncated or damaged"),
        (".npy", 500, "truncated: has 372 of 800 bytes of data"),
        (".npz", 500, "truncated, or not in .npz (zip) format"),
        (".safetensors", 20, "truncated, or not in .safetensors format"),
        (".safetensors", 500, "truncated, or not in .safetensors format"),
    ],
)
def test_truncated_file(complaint, extension, length, cause):
    SAVERS[extension](f"x{extension}", np.zeros(100))
    os.truncate(f"x{extension}", length)
    assert complaint(f"x{extension}").startswith(cause)


@pytest.mark.parametrize("extension", SAVERS)
def test_wrong_content(complaint, extension):
    Path(f"x{extension}").write_bytes(pickle.dumps(list(range(50))))
    assert f"not in {extension} " in complaint(f"x{extension}")


def test_negative_shape(complaint):
    np.save("x.npy", np.zeros(10))
    Path("x.npy").write_bytes(Path("x.npy").read_bytes().replace(b"(10,)", b"(-1,)"))
    assert complaint("x.npy") == "the .npy header has the impossible shape (-1,)"


class MakesFolderWhenUnpickled:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_pickles_are_never_loaded(complaint, run):
    objects = np.array([MakesFolderWhenUnpickled()])
    np.save("x.npy", objects)
    np.savez("x.npz", objects=objects, numbers=[1.0, 3.0])
    assert complaint("x.npy") == "holds pickled Python objects, which are never loaded"
    assert complaint("x.npz") == "objects: holds pickled Python objects, which are never loaded"
    assert "numbers" in run("x.npz").stdout
    assert not os.path.exists("unpickled")


def test_damaged_member(complaint, run):
    np.savez("x.npz", damaged=np.zeros(2000), intact=[1.0, 3.0])
    data = bytearray(Path("x.npz").read_bytes())
    data[9000] = 1
    Path("x.npz").write_bytes(data)
    assert complaint("x.npz") == "damaged: cannot be unpacked: Bad CRC-32 for file 'damaged.npy'"
    assert "intact" in run("x.npz").stdout


def test_member_that_is_no_array(complaint):
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.writestr("notes.txt", "some words")
    assert complaint("x.npz") == "notes.txt: not in .npy format"


def test_unsupported_dtypes_hide_nothing(arrays):
    np.savez("x.npz", text=["hello"], z=[1j], rows=np.zeros(2, "i4,f4"), numbers=[1.0, 3.0])
    assert {name: array["skipped"] for name, array in arrays("x.npz").items()} == {
        "text": "dtype U5 is not supported",
        "z": "dtype complex128 is not supported",
        "rows": "dtype structured is not supported",
        "numbers": None,
    }


def test_a_file_with_only_skipped_arrays_is_an_error(complaint):
    np.save("x.npy", [1j])
    assert complaint("x.npy") == "dtype complex128 is not supported"


@pytest.mark.parametrize(
    ("axis", "status", "message"),
    [
        ("2", 1, "x.npy: no axis 2 in a 2-d array"),
        ("-3", 1, "x.npy: no axis -3 in a 2-d array"),
        ("1,-1", 1, "x.npy: axis 1 of a 2-d array is given twice"),
        ("rows", 2, "--axis takes integers separated by commas, such as 0,-1, not 'rows'"),
    ],
)
def test_bad_axis(run, axis, status, message):
    np.save("x.npy", np.zeros((2, 2)))
    result = run("x.npy", "--axis", axis)
    assert (result.exit_code, result.stdout) == (status, "")
    assert result.stderr == f"warpfold: {message}\n"
