"""The meaning of ops that mlir-runner cannot judge, and the faults that they report."""

import re
from pathlib import Path

import pytest
from support.mlir_runner import main, simulated

from warpfold.ir.core import OPERATIONS
from warpfold.ir.dialects import load_dialects
from warpfold.ir.parser import parse
from warpfold.sim.faults import SimulationError

PRELUDE = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c3 = arith.constant 3 : index
%minus = arith.constant -1 : index
%x = arith.constant dense<[0.25, -4.0, 1.0e-40, 0x7F800000]> : vector<4xf32>
%k = arith.constant dense<[2, -1, 3, 1]> : vector<4xi32>
%n = arith.constant dense<[-2, -3, 4, -1]> : vector<4xi32>
%on = arith.constant dense<[true, false, true, false]> : vector<4xi1>
%zero = arith.constant 0 : i32
%m = memref.alloc() : memref<3x4xi32>
vector.store %k, %m[%c1, %c0] : memref<3x4xi32>, vector<4xi32>
"""
WINDOW = "memref<?x?xi32, strided<[4, 1], offset: ?>>"


@pytest.mark.parametrize(
    ("body", "type_", "printed"),
    [
        ("%r = math.rsqrt %x : vector<4xf32>", "4xf32", "2, nan, 1e+20, 0"),
        ("%r = math.erf %x : vector<4xf32>", "4xf32", "0.276326, -1, 1.12837e-40, 1"),
        ("%r = math.erfc %x : vector<4xf32>", "4xf32", "0.723674, 2, 1, 0"),
        ("%r = math.isinf %x : vector<4xf32>", "4xi1", "0, 0, 0, 1"),
        ("%r = math.isnormal %x : vector<4xf32>", "4xi1", "1, 1, 0, 0"),
        (
            "%r, %c = math.sincos %x : vector<4xf32>",
            "4xf32",
            "0.247404, 0.756802, 9.99995e-41, nan",
        ),
        ("%s, %r = math.sincos %x : vector<4xf32>", "4xf32", "0.968912, -0.653644, 1, nan"),
        ("%r = math.ipowi %k, %n : vector<4xi32>", "4xi32", "0, -1, 81, 1"),
        ("%r = math.fpowi %x, %n : vector<4xf32>, vector<4xi32>", "4xf32", "16, -0.015625, 0, 0"),
        (
            """%low = arith.constant dense<0.125> : vector<4xf32>
            %high = arith.constant dense<8.0> : vector<4xf32>
            %r = math.clampf %x to [%low, %high] : vector<4xf32>""",
            "4xf32",
            "0.25, 0.125, 0.125, 8",
        ),
        (
            """%below = arith.negf %x : vector<4xf32>
            %most = vector.mask %on { vector.reduction <maximumf>, %below : vector<4xf32> into f32 }
                : vector<4xi1> -> f32
            %r = vector.broadcast %most : f32 to vector<f32>""",
            "f32",
            "-9.99995e-41",
        ),
        (
            """%tile = vector.load %m[%c0, %c1] : memref<3x4xi32>, vector<2x2xi32>
            vector.store %tile, %m[%c1, %c0] : memref<3x4xi32>, vector<2x2xi32>
            %cast = vector.type_cast %m : memref<3x4xi32> to memref<vector<3x4xi32>>
            %r = memref.load %cast[] : memref<vector<3x4xi32>>""",
            "3x4xi32",
            "( 0, 0, 0, 0 ), ( 0, 0, 3, 1 ), ( -1, 3, 0, 0 )",
        ),
        (
            """%narrow = arith.trunci %n : vector<4xi32> to vector<4xi4>
            %r = builtin.unrealized_conversion_cast %narrow : vector<4xi4> to vector<4xui4>""",
            "4xui4",
            "14, 13, 4, 15",
        ),
        (
            """%two = arith.constant 2 : i8
            %item = vector.extractelement %k[%two : i8] : vector<4xi32>
            %point = vector.splat %item : vector<i32>
            %again = vector.extractelement %point[] : vector<i32>
            %r = vector.insertelement %again, %n[%c1 : index] : vector<4xi32>""",
            "4xi32",
            "-2, 3, 4, -1",
        ),
    ],
    ids=lambda x: re.sub(r"\W+", " ", x)[:30],
)
def test_result(body, type_, printed):
    text = main(f"{PRELUDE}{body}\nvector.print %r : vector<{type_}>")
    assert simulated(text).replace("-nan", "nan") == f"( {printed} )\n"
    assert not re.search("vector.splat|element ", str(parse(text)))


def test_select_between_ranks():
    body = """%point = memref.alloc() : memref<i32>
        %a = memref.cast %m : memref<3x4xi32> to memref<*xi32>
        %b = memref.cast %point : memref<i32> to memref<*xi32>
        %yes = arith.constant true
        %chosen = arith.select %yes, %a, %b : memref<*xi32>
        %rank = memref.rank %chosen : memref<*xi32>
        vector.print %rank : index"""
    assert simulated(main(PRELUDE + body)) == "2\n"


def test_a_layout_counts_from_the_start_of_its_view():
    view = "memref<2xi32, strided<[1], offset: 1>>"
    body = f"""%bytes = memref.alloc() : memref<24xi8>
        %eight = arith.constant 8 : index
        %words = memref.view %bytes[%eight][] : memref<24xi8> to memref<4xi32>
        vector.store %k, %words[%c0] : memref<4xi32>, vector<4xi32>
        %middle = memref.subview %words[1] [2] [1] : memref<4xi32> to {view}
        %base, %offset, %size, %stride = memref.extract_strided_metadata %middle
            : {view} -> memref<i32>, index, index, index
        %again = memref.reinterpret_cast %middle to offset: [0], sizes: [2], strides: [2]
            : {view} to memref<2xi32, strided<[2]>>
        %first = memref.load %base[] : memref<i32>
        %third = memref.load %again[%c1] : memref<2xi32, strided<[2]>>
        gpu.printf "%ld %ld %ld %d %d", %offset, %size, %stride, %first, %third
            : index, index, index, i32, i32"""
    assert simulated(main(PRELUDE + body)) == "1 2 1 2 3"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            f"memref.subview %m[%c1, 0] [%c3, %c1] [1, 1] : memref<3x4xi32> to {WINDOW}",
            "a subview that reaches outside the shape (3, 4)",
        ),
        (
            f"memref.subview %m[%c1, 0] [%minus, %c1] [1, 1] : memref<3x4xi32> to {WINDOW}",
            "negative extent",
        ),
        (
            f"""%w = memref.subview %m[%c0, 0] [%c3, %c3] [1, 1] : memref<3x4xi32> to {WINDOW}
            memref.collapse_shape %w [[0, 1]]
                : {WINDOW} into memref<?xi32, strided<[?], offset: ?>>""",
            "gaps between them",
        ),
        (
            """%row = memref.alloc(%c3) : memref<?xi32>
            memref.expand_shape %row [[0, 1]] output_shape [2, %c1]
                : memref<?xi32> into memref<2x?xi32>""",
            "whose product is not its own",
        ),
        (
            """%far = memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [4]
                : memref<3x4xi32> to memref<4xi32, strided<[4]>>
            memref.load %far[%c3] : memref<4xi32, strided<[4]>>""",
            "past its buffer",
        ),
        (
            "%c2 = arith.constant 2 : index\n"
            "vector.transfer_read %m[%c2, %c1], %zero {in_bounds = [true]}"
            " : memref<3x4xi32>, vector<4xi32>",
            "outside its shape",
        ),
        (
            "vector.gather %m[%c0, %c0] [%n], %on, %k"
            " : memref<3x4xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>",
            "outside its shape",
        ),
    ],
    ids=lambda x: re.sub(r"\W+", " ", x)[:30],
)
def test_fault_is_reported_at_the_last_op(body, message):
    with pytest.raises(SimulationError, match=re.escape(message)) as caught:
        simulated(main(PRELUDE + body))
    last = [line for line in body.splitlines() if not line.lstrip().startswith(":")][-1]
    assert caught.value.location.text == last


def test_the_manual_lists_exactly_the_ops_that_there_are():
    load_dialects()
    page = (Path(__file__).parents[3] / "docs/mlir.md").read_text(encoding="utf-8")
    table = page.partition("## Ops")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \|(.*)", table, re.MULTILINE)
    listed = [f"{dialect}.{op}" for dialect, ops in rows for op in re.findall(r"`(\w+)`", ops)]
    assert sorted(listed) == sorted(OPERATIONS)
