"""Spellings that MLIR has dropped, and that its documentation and older programs still use."""

import pytest

from warpfold.ir.parser import parse

ARGUMENTS = "%x: f32, %a: i32, %n: index, %v: vector<4xf32>, %w: vector<4xi32>, %p: vector<i32>"
SCAN = "%w, %p {inclusive = true, reduction_dim = 0} : vector<4xi32>, vector<i32>"
ALLOC = '"memref.alloc"(%n) {{operand_segment_sizes = {}}} : (index) -> memref<?xf32>'

OLD_AND_NEW = [
    ("gpu.all_reduce min %a {} : (i32) -> i32", "gpu.all_reduce minsi %a {} : (i32) -> i32"),
    ("gpu.all_reduce max %x {} : (f32) -> f32", "gpu.all_reduce maxnumf %x {} : (f32) -> f32"),
    ("gpu.subgroup_reduce minf %x : (f32) -> f32", "gpu.subgroup_reduce minnumf %x : (f32) -> f32"),
    (
        '"gpu.all_reduce"(%x) ({}) {op = "add"} : (f32) -> (f32)',
        "gpu.all_reduce add %x {} : (f32) -> f32",
    ),
    (
        '"gpu.all_reduce"(%a) ({}) {op = #gpu<"all_reduce_op max">} : (i32) -> (i32)',
        "gpu.all_reduce maxsi %a {} : (i32) -> i32",
    ),
    ("gpu.shuffle %x, %a, %a xor : f32", "gpu.shuffle xor %x, %a, %a : f32"),
    (
        '"gpu.shuffle"(%x, %a, %a) {mode = "up"} : (f32, i32, i32) -> (f32, i1)',
        "gpu.shuffle up %x, %a, %a : f32",
    ),
    ('"gpu.thread_id"() {dimension = "x"} : () -> (index)', "gpu.thread_id x"),
    ("gpu.lane_id : index", "gpu.lane_id"),
    ('gpu.printf "%f %d" %x, %a : f32, i32', 'gpu.printf "%f %d", %x, %a : f32, i32'),
    (
        "vector.multi_reduction <maxf>, %v, %x [0] : vector<4xf32> into f32",
        "vector.multi_reduction <maxnumf>, %v, %x [0] : vector<4xf32> to f32",
    ),
    (
        '"vector.multi_reduction"(%w, %a) {kind = #vector.kind<min>, reduction_dims = [0]}'
        " : (vector<4xi32>, i32) -> i32",
        "vector.multi_reduction <minsi>, %w, %a [0] : vector<4xi32> to i32",
    ),
    (
        'vector.reduction "add", %v : vector<4xf32> into f32',
        "vector.reduction <add>, %v : vector<4xf32> into f32",
    ),
    (
        "vector.reduction #vector.kind<min>, %v, %x : vector<4xf32> into f32",
        "vector.reduction <minnumf>, %v, %x : vector<4xf32> into f32",
    ),
    (f"vector.scan <max>, {SCAN}", f"vector.scan <maxsi>, {SCAN}"),
    ('arith.cmpi "slt", %a, %a : i32', "arith.cmpi slt, %a, %a : i32"),
    (ALLOC.format("array<i32: 1, 0>"), "memref.alloc(%n) : memref<?xf32>"),
    (ALLOC.format("dense<[1, 0]> : vector<2xi32>"), "memref.alloc(%n) : memref<?xf32>"),
]


def in_function(line):
    return str(parse(f"func.func @f({ARGUMENTS}) {{\n  {line}\n  return\n}}"))


@pytest.mark.parametrize(("old", "new"), OLD_AND_NEW, ids=[old[:50] for old, _ in OLD_AND_NEW])
def test_older_spelling_reads_as_todays(old, new):
    assert in_function(old) == in_function(new)


def test_printf_without_arguments_leaves_the_next_line_alone():
    assert "arith.negf %x" in in_function('gpu.printf "text"\n  %y = arith.negf %x : f32')
