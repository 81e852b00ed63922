import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

INDEX = "model/model.safetensors.index.json"
SHARDS = {"a": "one.safetensors", "b": "two.safetensors"}


def write_index(**changes):
    Path(INDEX).write_text(json.dumps({"metadata": {}, "weight_map": SHARDS | changes}, indent=2))


@pytest.fixture(autouse=True)
def model(in_empty_folder):
    os.mkdir("model")
    Path("model/config.json").write_text("{}")
    for value, (name, shard) in enumerate(SHARDS.items(), 1):
        save_file({name: np.full(2, value, np.float32)}, f"model/{shard}")
    write_index()


@pytest.fixture
def found(run):
    """The mean of each array, and the errors, by file."""

    def found(path):
        result = run("--json", path)
        files = json.loads(result.stdout)["files"]
        assert result.exit_code == any(x["errors"] for x in files)
        return {
            x["path"]: ({y["name"]: y["stats"]["mean"] for y in x["arrays"]}, x["errors"])
            for x in files
        }

    return found


@pytest.mark.parametrize("path", ["model", "model/", INDEX])
def test_shards_are_one_checkpoint(found, path):
    assert found(path) == {INDEX: ({"a": 1, "b": 2}, [])}


def test_index_saved_on_windows(found):
    Path(INDEX).write_text(Path(INDEX).read_text(), "utf-8-sig", newline="\r\n")
    assert found("model") == {INDEX: ({"a": 1, "b": 2}, [])}


def test_folder_has_files_beside_the_shards_and_below(found):
    os.mkdir("model/vae")
    save_file({"c": np.ones(2, np.float32)}, "model/vae/model.safetensors")
    np.save("model/d.npy", np.ones(2, np.float32))
    os.symlink("..", "model/vae/up")
    assert list(found("model")) == ["model/d.npy", INDEX, "model/vae/model.safetensors"]


def test_hugging_face_cache(found):
    for folder in ("blobs", "snapshots/main", ".no_exist/main"):
        os.makedirs(f"cache/{folder}")
    Path("cache/.no_exist/main/model.safetensors").touch()
    for at, name in enumerate(sorted(os.listdir("model"))):
        os.rename(f"model/{name}", f"cache/blobs/{at}")
        os.symlink(f"../../blobs/{at}", f"cache/snapshots/main/{name}")
    expected = {"cache/snapshots/main/model.safetensors.index.json": ({"a": 1, "b": 2}, [])}
    assert found("cache") == found("cache/snapshots/main") == expected
    os.remove("cache/blobs/3")
    error = "shard two.safetensors: is a link to ../../blobs/3, which is missing"
    assert list(found("cache").values()) == [({"a": 1}, [error])]


@pytest.mark.parametrize(
    ("shard", "error"),
    [
        ("gone.safetensors", "shard gone.safetensors: No such file or directory"),
        ("one.safetensors", "c: the index lists it in one.safetensors, which lacks it"),
        ("c.bin", "shard c.bin: only .safetensors shards are read"),
        ("../c.safetensors", "leaves the index's folder"),
        ("..\\c.safetensors", "leaves the index's folder"),
        ("{here}/c.safetensors", "leaves the index's folder"),
    ],
)
def test_bad_shard_hides_no_other(found, shard, error):
    save_file({"c": np.ones(2, np.float32)}, "c.safetensors")
    write_index(c=shard.format(here=os.getcwd()))
    ((means, (cause,)),) = found("model").values()
    assert means == {"a": 1, "b": 2} and error in cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"weight_map": {', "truncated, or not in JSON format"),
        ("[]", "not an index of shards"),
        ('{"weight_map": {"a": 1}}', "not an index of shards"),
        ('{"weight_map": {"a": "\\u0000.safetensors"}}', "not an index of shards"),
    ],
)
def test_shards_of_a_bad_index_are_reported_alone(found, text, cause):
    Path(INDEX).write_text(text)
    files = found("model")
    assert files.pop(INDEX)[1][0].startswith(cause)
    assert list(files.values()) == [({"a": 1}, []), ({"b": 2}, [])]


def test_git_lfs_pointer(found):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 99\n"
    for path in ("model/two.safetensors", "x.npz"):
        Path(path).write_text(pointer)
    cause = "is a Git LFS pointer, not the data: fetch that with `git lfs pull`"
    assert found("x.npz") == {"x.npz": ({}, [cause])}
    assert found("model") == {INDEX: ({"a": 1}, [f"shard two.safetensors: {cause}"])}


def test_folder_of_pickles(run):
    os.mkdir("old")
    Path("old/pytorch_model.bin").touch()
    assert "such as pytorch_model.bin, are never loaded" in run("old").stderr


def test_names_stay_text(run):
    write_index(**{"\x1b[2J": "one.safetensors"})
    np.save("model/\x1b[2J.npy", np.ones(2, np.float32))
    result = run("model")
    for text in (result.stdout, result.stderr):
        assert "\\x1b[2J" in text and "\x1b" not in text


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"])
def test_every_float8_value(arrays, name):
    x = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, f"float8_{name}"))
    save_file({"x": x[:, None]}, "x.safetensors")
    array = arrays("x.safetensors", "--axis", "1")["x"]
    assert array["dtype"] == x.dtype.name
    np.testing.assert_array_equal(np.array(array["stats"]["max"], float), x.astype(float))


def test_float8_in_pieces_with_quantiles(arrays, piece_size):
    piece_size(2)
    save_file({"x": np.array([1, 2, 4, 448]).astype(ml_dtypes.float8_e4m3fn)}, "x.safetensors")
    stats = arrays("x.safetensors", "--quantiles", "0.5")["x"]["stats"]
    assert (stats["mean"], stats["quantiles"][0]["value"]) == (113.75, 3)


@pytest.mark.parametrize(
    ("tail", "errors"),
    [
        (b"", []),
        (b"rubbish", ["x#3: is followed by 7 byte(s) that are not in .npy format"]),
        (b"\x93NUMPY\x01\x00", ["x#4: the .npy header is truncated or damaged"]),
    ],
)
def test_npy_that_was_saved_to_again(found, tail, errors):
    with open("x.npy", "wb") as file:
        for array in (np.ones(3, np.int8), np.full(2, 2.0), np.full(2, 3.0)):
            np.save(file, array)
        file.write(tail)
    assert found("x.npy") == {"x.npy": ({"x": 1, "x#2": 2, "x#3": 3}, errors)}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bfloat16", "NumPy saves bfloat16 as raw bytes"),
        ("float8_e4m3fn", "NumPy saves float8 as raw bytes"),
        ("float8_e5m2", "NumPy saves float8_e5m2 as the dtype '<f1'"),
    ],
)
def test_dtypes_that_numpy_cannot_save(run, name, cause):
    x = np.ones(2, getattr(ml_dtypes, name))
    np.save("x.npy", x)
    np.savez("x.npz", x=x, other=np.ones(2, np.float32))
    assert cause in run("x.npy").stderr
    result = run("x.npz")
    assert cause in result.stdout + result.stderr and "other" in result.stdout
