"""What a user's editor sees of the public functions."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import warpfold as wf

ROOT = Path(__file__).parents[2]
# Under the project's settings, an ignore that is not needed is an error too.
PROGRAM = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import warpfold as wf

Array = NDArray[Any]


class Tensor: ...


@wf.fuse
def scaled(x: NDArray[np.float32], *, by: float = 2) -> tuple[Array, int]:
    return x * by, 1


def use(x: NDArray[np.float32], masked: np.ma.MaskedArray, tensor: Tensor) -> None:
    assert_type(wf.sum(x), np.number[Any] | Any)
    assert_type(wf.argmax(x), np.int64)
    assert_type(wf.any(x), np.bool)
    assert_type(wf.nanstd(x, axis=0, ddof=1), Array | Any)
    assert_type(wf.quantile(x, q=0.5), Array | Any)
    assert_type(wf.cumsum(x), Array)
    assert_type(wf.scan(x, "max", reverse=True), Array)
    assert_type(wf.top_k(x, 2), tuple[Array, Array])
    assert_type(wf.rolling(x, "mean", 5), Array | Any)
    assert_type(wf.reduce(x, ["mean", "count"], axis=0).mean, Array | Any)
    assert_type(wf.reduce(x, ["mean", "count"], axis=0).count, Array | Any)

    assert_type(wf.sum(tensor, axis=0), Any)
    assert_type(wf.sum(masked, axis=0), Any)
    assert_type(wf.reduce(tensor, ["mean"]), Any)

    assert_type(scaled(x, by=3), tuple[Array, int])
    assert_type(scaled.explain(x).details, str)
    scaled(x, by="3")  # type: ignore[arg-type]
    wf.sum(x, axes=0)  # type: ignore[call-overload]
    wf.median(x, axes=0)  # type: ignore[call-overload]
    wf.reduce(x, "sum", skip_nan=True)  # type: ignore[call-overload]
"""


def test_type_checkers_see_numpys_types_and_the_parameters(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", program],
        cwd=ROOT,
        env=os.environ | {"MYPYPATH": "src"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_fuse_keeps_the_signature():
    def plain(x, /, axis: int = 0, *, scale=1.0) -> float: ...

    class Model:
        method = plain
        fused = wf.fuse(plain)

    assert inspect.signature(wf.fuse(plain)) == inspect.signature(plain)
    assert inspect.signature(wf.fuse(strict=True)(plain)) == inspect.signature(plain)
    assert inspect.signature(Model().fused) == inspect.signature(Model().method)
