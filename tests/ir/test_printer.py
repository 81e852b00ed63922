import math

import ml_dtypes
import numpy as np
import pytest
from support.mlir_tools import mlir_opt, needs_mlir
from support.tracing import fuse_strictly

from warpfold.ir import build
from warpfold.ir.dialects import func
from warpfold.ir.printer import to_text
from warpfold.ir.types import VectorType, f32, i8


def test_text_is_mlir_custom_form():
    function = func.FuncOp("rows", [VectorType((2, 4), f32)])
    (tile,) = function.body.arguments
    tile.hint = "tile"
    with build.at_end_of(function.body):
        lowest = build.constant(-math.inf, VectorType((2,), f32))
        build.multi_reduction("maximumf", tile * 1e-5, lowest, [1])
        build.constant((1, 255, 3, 4), VectorType((2, 2), i8))
        build.emit(func.ReturnOp())
    assert to_text(function).splitlines() == [
        "func.func @rows(%tile_0: vector<2x4xf32>) {",
        "  %0 = arith.constant dense<0xFF800000> : vector<2xf32>",
        "  %1 = arith.constant dense<1.0e-05> : vector<2x4xf32>",
        "  %2 = arith.mulf %tile_0, %1 : vector<2x4xf32>",
        "  %3 = vector.multi_reduction <maximumf>, %2, %0 [1] : vector<2x4xf32> to vector<2xf32>",
        "  %4 = arith.constant dense<[[1, -1], [3, 4]]> : vector<2x2xi8>",
        "  func.return",
        "}",
    ]


def softmax_and_statistics(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True), np.nanstd(x, axis), x.argmin(axis), x.prod(axis)


def integer_work(x, axis):
    return np.gcd(x, 6).sum(axis), (x**x // 3 >> 1).var(axis), (x > 2).any(axis)


@needs_mlir
@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (softmax_and_statistics, np.empty((70, 90), np.float32)),
        (softmax_and_statistics, np.empty((70, 90), ">f8")[::-1, ::2]),
        (softmax_and_statistics, np.empty((1 << 20, 3), ml_dtypes.bfloat16)),
        (integer_work, np.empty((70, 90), "u1, i2")["f1"]),
    ],
)
def test_mlir_itself_accepts_generated_kernels(function, x, axis):
    text = fuse_strictly(function).source(x, axis, target="mlir")
    assert mlir_opt(text).count("func.func") == text.count("func.func") > 0
