"""Kernels in core form do what they did, in few and simple ops, or are refused with a reason."""

import math
import runpy
from pathlib import Path

import ml_dtypes
import mpmath
import numpy as np
import pytest
from support.core_rules import require_core_form
from support.core_runs import assert_agrees, in_core_form, printed_by, run_in_core_form
from support.lowering import kernel_text, lowered, named
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold import gpu, ir
from warpfold.ir import VerificationError, parse
from warpfold.ir.types import ScalarType
from warpfold.lower.collectives import expand_collectives
from warpfold.lower.core_form import structure
from warpfold.lower.errors import LoweringError
from warpfold.lower.exchanges import expand_exchanges
from warpfold.lower.outline import extract_kernel
from warpfold.lower.subgroups import is_ballot

EXAMPLES = Path(__file__).parents[2] / "examples" / "kernels"
VALID = sorted((Path(__file__).parents[1] / "ir" / "valid").glob("*.mlir"))
ONE, FOUR = (1, 1, 1), (4, 1, 1)
SHARED = "#gpu.address_space<workgroup>"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (2, 3, 4, 8, 16))


def kernel(parameters, body, block=FOUR, **options):
    return kernel_text(parameters, CONSTANTS + body, block=block, **options)


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


def names(module, *prefixes):
    return [operation.name for operation in named(module, *prefixes)]


def test_parameters_are_what_the_types_leave_open():
    text = kernel(
        "%a: memref<?x3xf32>, %b: memref<2x?xi1, strided<[?, 1], offset: ?>>, "
        "%flag: i1, %n: index, %v: vector<2xf16>",
        "memref.store %flag, %b[%c1, %n] : memref<2x?xi1, strided<[?, 1], offset: ?>>",
    )
    _, parameters = in_core_form(text)
    assert [(x.role, x.name, str(x.element), x.argument, x.axis) for x in parameters] == [
        ("buffer", "a", "f32", 0, 0),
        ("size", "a_size0", "i32", 0, 0),
        ("buffer", "b", "i8", 1, 0),
        ("offset", "b_offset", "i32", 1, 0),
        ("size", "b_size1", "i32", 1, 1),
        ("stride", "b_stride0", "i32", 1, 0),
        ("scalar", "flag", "i8", 2, 0),
        ("scalar", "n", "i32", 3, 0),
        ("scalar", "v_0", "f16", 4, 0),
        ("scalar", "v_1", "f16", 4, 1),
    ]
    assert [x.name for x in parameters if x.is_written] == ["b"]


@gpu.kernel
def scaled(out, x, factor, is_on):
    row, column = gpu.thread_id() // 3, gpu.thread_id() % 3
    if is_on:
        out[row, column] = x[row, column] * factor + column


@pytest.mark.parametrize("index_bits", [32, 64])
@pytest.mark.parametrize(
    "view", [np.s_[:4, :3], np.s_[::-2, 1:4], np.s_[3::-1, ::-3], np.s_[4:, ::3]]
)
def test_strided_arrays(view, index_bits):
    arguments = numbers(8, 9)[view].T.copy().T, numbers(8, 9)[view], 3, True
    text = scaled.source(*arguments, block=12)
    module = assert_agrees(text, *arguments, block=(12, 1, 1), index_bits=index_bits)
    # Ids are never negative, so Python's rounding needs no correction.
    assert names(module, "arith.div", "arith.rem", "arith.select") == ["arith.divsi", "arith.remsi"]


@pytest.mark.parametrize("warp_size", [8, 64])
def test_softmax_example(warp_size):
    softmax = runpy.run_path(str(EXAMPLES / "softmax.py"))["softmax"]
    x = np.random.default_rng(0).normal(0, 5, (2, 150)).astype(np.float32)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    softmax(x, expected, grid=2, block=96, warp_size=warp_size)
    text = softmax.source(x, out, block=96, warp_size=warp_size, target="shuffles")
    module, _ = run_in_core_form(
        text, [x, out], block=(96, 1, 1), grid=(2, 1, 1), warp_size=warp_size
    )
    np.testing.assert_allclose(out, expected, rtol=2e-6)
    assert "exp_f32" in [function.sym_name for function in named(module, "func.func")]
    assert not named(module, "cf.assert", "gpu.block_dim", "gpu.subgroup_size")


@pytest.mark.parametrize(("stage", "warp_size"), [("mlir", 32), ("lowered", 64)])
def test_matrix_example(stage, warp_size):
    row_sums = runpy.run_path(str(EXAMPLES / "matrix_row_sums.py"))["row_sums"]
    arguments = numbers(16, 32, dtype=np.float16), np.zeros(16, np.float32)
    text = row_sums.source(*arguments, block=warp_size, warp_size=warp_size, target=stage)
    module = assert_agrees(text, *arguments, block=(warp_size, 1, 1), warp_size=warp_size)
    assert bool(named(module, "gpu.subgroup_mma_")) == (stage == "mlir")


@pytest.mark.parametrize("warp_size", [32, 64])
def test_a_ballot_keeps_its_form(warp_size):
    body = """%x = memref.load %m[%t] : memref<64xi32>
    %odd = arith.trunci %x : i32 to i1
    scf.if %odd {
      %sum = gpu.subgroup_reduce add %x : (i32) -> i32
      memref.store %sum, %m[%t] : memref<64xi32>
    }"""
    text = str(lowered(kernel("%m: memref<64xi32>", body, (64, 1, 1)), "shuffles", warp_size))
    module = assert_agrees(text, numbers(64), block=(64, 1, 1), warp_size=warp_size)
    assert [is_ballot(x) for x in named(module, "gpu.subgroup_reduce")] == [True]


@pytest.mark.parametrize("element", ["i1", "i5", "i32"])
@pytest.mark.parametrize("kind", ["add", "minui", "maxsi"])
def test_native_collectives_are_split_into_scalars(element, kind):
    pair = f"vector<2x{element}>"
    body = f"""%wide = memref.load %m[%t] : memref<4xvector<2xi64>>
    %x = arith.trunci %wide : vector<2xi64> to {pair}
    %one = arith.constant 1 : i32
    %four = arith.constant 4 : i32
    %a = gpu.subgroup_reduce {kind} %x cluster(size = 2) : ({pair}) -> {pair}
    %b, %valid = gpu.shuffle xor %x, %one, %four : {pair}
    %c, %d = "wf.subgroup_scan"(%x, %valid, %b, %valid) <{{op = #gpu<all_reduce_op {kind}>,
        operandSegmentSizes = array<i32: 2, 2>}}> ({{}}) : ({pair}, i1, {pair}, i1) -> ({pair}, i1)
    vector.print %a : {pair}
    vector.print %c : {pair}
    vector.print %d : i1"""
    text = kernel("%m: memref<4xvector<2xi64>>", body)
    module = assert_agrees(text, numbers(4, 2, dtype=np.int64), block=FOUR)
    assert len(named(module, "wf.subgroup_scan")) == 3


@pytest.mark.parametrize(("alignment", "count"), [(16, 1), (8, 0)])
def test_only_an_aligned_access_stays_wide(alignment, count):
    place = f"%m[%t, %c4] {{alignment = {alignment}}} : memref<4x8xi32>, vector<4xi32>"
    body = f"""%v = vector.load {place}
    %w = arith.muli %v, %v : vector<4xi32>
    vector.store %w, {place}"""
    module = assert_agrees(kernel("%m: memref<4x8xi32>", body), numbers(4, 8), block=FOUR)
    assert names(module, "vector.load", "vector.store") == ["vector.load", "vector.store"] * count


ROW = "memref<4xi32, strided<[?], offset: ?>>"
TILE = f"memref<4xi32, {SHARED}>"
BYTES = f"memref<64xi8, {SHARED}>"

#: Each is the body of a kernel of four threads that takes `%m: memref<4x4xi32>`, and its helpers.
MEMORY_CASES = {
    "double buffers": (
        f"""%a = memref.alloc() : {TILE}
        %b = memref.alloc() : {TILE}
        %x = memref.load %m[%c0, %t] : memref<4x4xi32>
        memref.store %x, %a[%t] : {TILE}
        %last:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %a, %new = %b)
            -> ({TILE}, {TILE}) {{
          gpu.barrier
          %other = arith.subi %c3, %t : index
          %y = memref.load %old[%other] : {TILE}
          %z = arith.muli %y, %x : i32
          memref.store %z, %new[%t] : {TILE}
          scf.yield %new, %old : {TILE}, {TILE}
        }}
        %r = memref.load %last#0[%t] : {TILE}
        memref.store %r, %m[%c0, %t] : memref<4x4xi32>""",
        "",
    ),
    "a choice of global or private memory": (
        f"""%own = memref.alloca(%c4) : memref<?xi32>
        %back = memref.subview %m[%t, 3] [1, 4] [1, -1]
            : memref<4x4xi32> to memref<4xi32, strided<[-1], offset: ?>>
        memref.copy %back, %own : memref<4xi32, strided<[-1], offset: ?>> to memref<?xi32>
        %a = memref.cast %own : memref<?xi32> to {ROW}
        %b = memref.cast %back : memref<4xi32, strided<[-1], offset: ?>> to {ROW}
        %low = arith.cmpi ult, %t, %c2 : index
        %c = arith.select %low, %a, %b : {ROW}
        %d = scf.execute_region -> {ROW} {{
          cf.cond_br %low, ^first, ^end(%a : {ROW})
        ^first:
          cf.br ^end(%b : {ROW})
        ^end(%chosen: {ROW}):
          scf.yield %chosen : {ROW}
        }}
        %x = memref.load %c[%c0] : {ROW}
        %old = memref.atomic_rmw addi %x, %d[%c1] : (i32, {ROW}) -> i32
        memref.store %old, %b[%c2] : {ROW}""",
        "",
    ),
    "an allocation in a loop of blocks": (
        """cf.br ^head(%c0 : index)
        ^head(%i: index):
        %own = memref.alloca() : memref<1xi32>
        %x = memref.load %m[%t, %i] : memref<4x4xi32>
        memref.store %x, %own[%c0] : memref<1xi32>
        %more = arith.cmpi ult, %i, %t : index
        cf.cond_br %more, ^turn, ^end
        ^turn:
        %y = memref.load %own[%c0] : memref<1xi32>
        %z = arith.addi %x, %y : i32
        memref.store %z, %m[%t, %i] : memref<4x4xi32>
        %next = arith.addi %i, %c1 : index
        cf.br ^head(%next : index)
        ^end:""",
        "",
    ),
    "reshapes and metadata": (
        """%flat = memref.collapse_shape %m [[0, 1]] : memref<4x4xi32> into memref<16xi32>
        %any = memref.cast %flat : memref<16xi32> to memref<?xi32>
        %cube = memref.expand_shape %any [[0, 1, 2]] output_shape [2, %c4, 2]
            : memref<?xi32> into memref<2x?x2xi32>
        %axis = arith.remui %t, %c3 : index
        %n = memref.dim %cube, %axis : memref<2x?x2xi32>
        %x = memref.load %cube[%c1, %t, %c1] : memref<2x?x2xi32>
        %pairs = vector.type_cast %m : memref<4x4xi32> to memref<4xvector<4xi32>>
        %later = memref.subview %pairs[1] [2] [2]
            : memref<4xvector<4xi32>> to memref<2xvector<4xi32>, strided<[2], offset: 1>>
        %base, %offset, %size, %stride = memref.extract_strided_metadata %later
            : memref<2xvector<4xi32>, strided<[2], offset: 1>>
            -> memref<vector<4xi32>>, index, index, index
        %again = memref.reinterpret_cast %base to offset: [%stride], sizes: [2], strides: [%offset]
            : memref<vector<4xi32>> to memref<2xvector<4xi32>, strided<[?], offset: ?>>
        %v = memref.load %again[%c1] : memref<2xvector<4xi32>, strided<[?], offset: ?>>
        %unranked = memref.cast %m : memref<4x4xi32> to memref<*xi32>
        %rank = memref.rank %unranked : memref<*xi32>
        gpu.printf "%d %d %d %d\\n", %n, %x, %size, %rank : index, i32, index, index
        vector.print %v : vector<4xi32>""",
        "",
    ),
    "bytes seen as several types": (
        f"""%bytes = memref.alloc() : {BYTES}
        %words = memref.view %bytes[%c16][] : {BYTES} to {TILE}
        %halves = memref.view %bytes[%c16][%c8] : {BYTES} to memref<?xf16, {SHARED}>
        %x = memref.load %m[%c0, %t] : memref<4x4xi32>
        %big = arith.constant 123456789 : i32
        %y = arith.muli %x, %big : i32
        memref.store %y, %words[%t] : {TILE}
        gpu.barrier
        %half = memref.load %halves[%t] : memref<?xf16, {SHARED}>
        %word = memref.load %words[%c1] : {TILE}
        gpu.printf "%a %d\\n", %half, %word : f16, i32""",
        "",
    ),
    "atomics on words of two types": (
        f"""%bytes = memref.alloc() : {BYTES}
        %words = memref.view %bytes[%c0][] : {BYTES} to {TILE}
        %floats = memref.view %bytes[%c0][] : {BYTES} to memref<4xf32, {SHARED}>
        %zero = arith.constant 0 : i32
        %half = arith.constant 0.5 : f32
        memref.store %zero, %words[%t] : {TILE}
        gpu.barrier
        %old = memref.atomic_rmw addf %half, %floats[%c2] : (f32, memref<4xf32, {SHARED}>) -> f32
        gpu.barrier
        %word = memref.load %words[%t] : {TILE}
        %before = memref.generic_atomic_rmw %m[%c0, %c0] : memref<4x4xi32> {{
        ^bb0(%now: i32):
          %new = arith.xori %now, %word : i32
          memref.atomic_yield %new : i32
        }}""",
        "",
    ),
    "narrow items": (
        """%small = memref.alloca() : memref<1xi3>
        %places = memref.alloca() : memref<1xindex>
        %x = memref.load %m[%c0, %t] : memref<4x4xi32>
        %y = arith.trunci %x : i32 to i3
        memref.store %y, %small[%c0] : memref<1xi3>
        memref.store %t, %places[%c0] : memref<1xindex>
        %old = memref.atomic_rmw addi %y, %small[%c0] : (i3, memref<1xi3>) -> i3
        %new = memref.load %small[%c0] : memref<1xi3>
        %place = memref.load %places[%c0] : memref<1xindex>
        %bits = builtin.unrealized_conversion_cast %new : i3 to ui3
        gpu.printf "%d %d %d %d\\n", %old, %new, %bits, %place : i3, i3, ui3, index
        vector.print str "100%\\n" """,
        "",
    ),
    "globals, and one shared buffer for all calls": (
        """%table = memref.get_global @table : memref<2x2xi32>
        %half = arith.shrui %t, %c1 : index
        %x = memref.load %table[%half, %c1] : memref<2x2xi32>
        %first = arith.constant true
        %second = arith.constant false
        %a = func.call @keep(%first, %t, %x) : (i1, index, i32) -> i32
        %b = func.call @keep(%second, %c3, %x) : (i1, index, i32) -> i32
        memref.store %b, %m[%c0, %t] : memref<4x4xi32>""",
        f"""memref.global "private" constant @table : memref<2x2xi32> = dense<[[1, 2], [3, 4]]>
        memref.global "private" @tile : {TILE}
        func.func @keep(%is_first: i1, %at: index, %x: i32) -> i32 {{
          %own = memref.alloc() : {TILE}
          %named = memref.get_global @tile : {TILE}
          cf.cond_br %is_first, ^store, ^load
        ^store:
          memref.store %x, %own[%at] : {TILE}
          memref.store %x, %named[%at] : {TILE}
          gpu.barrier
          return %x : i32
        ^load:
          %y = memref.load %own[%at] : {TILE}
          %z = memref.load %named[%at] : {TILE}
          %sum = arith.addi %y, %z : i32
          return %sum : i32
        }}""",
    ),
}


def memory_case(name):
    body, helpers = MEMORY_CASES[name]
    return kernel("%m: memref<4x4xi32>", body, helpers=helpers)


@pytest.mark.parametrize("index_bits", [32, 64])
@pytest.mark.parametrize("name", MEMORY_CASES)
def test_memory(name, index_bits):
    assert_agrees(memory_case(name), numbers(4, 4), block=FOUR, index_bits=index_bits)


@needs_mlir
def test_mlir_reads_the_memory_cases():
    texts = [f"{in_core_form(memory_case(name))[0]}\n" for name in MEMORY_CASES]
    mlir_opt("// -----\n".join(texts), "--split-input-file")


def test_a_large_vector_takes_loops():
    big, kept = "vector<4x8x16x32xf32>", "vector<4x16xf32>"
    body = f"""%x = memref.load %m[] : memref<{big}>
    %y = arith.mulf %x, %x : {big}
    %acc = memref.load %out[] : memref<{kept}>
    %sum = vector.multi_reduction <add>, %y, %acc [1, 3] : {big} to {kept}
    memref.store %sum, %out[] : memref<{kept}>"""
    text = kernel(f"%m: memref<{big}>, %out: memref<{kept}>", body, ONE)
    assert len(list(in_core_form(text)[0].walk())) < 1000


def test_large_vectors_are_swapped_and_changed_in_a_loop():
    big = "vector<9x9xi32>"
    body = f"""%x = memref.load %m[%c0] : memref<2x{big}>
    %y = memref.load %m[%c1] : memref<2x{big}>
    %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x, %b = %y) -> ({big}, {big}) {{
      %turned = vector.transpose %a, [1, 0] : {big} to {big}
      %row = vector.extract %x[%i] : vector<9xi32> from {big}
      %once = vector.insert %row, %b[%c4] : vector<9xi32> into {big}
      %other = vector.insert %row, %y[%i] : vector<9xi32> into {big}
      %sum = arith.addi %once, %other : {big}
      scf.yield %sum, %turned : {big}, {big}
    }}
    memref.store %r#0, %m[%c0] : memref<2x{big}>
    memref.store %r#1, %m[%c1] : memref<2x{big}>"""
    assert_agrees(kernel(f"%m: memref<2x{big}>", body, ONE), numbers(2, 9, 9))


def computed(operation, element, *columns):
    """An op on %x and %y in core form, and on the simulator, for each row of the columns."""
    types = [
        f"memref<?x{x}>" for x in (element, element, "i32" if "fpowi" in operation else element)
    ]
    body = f"""%x = memref.load %xs[%t] : {types[1]}
    %y = memref.load %ys[%t] : {types[2]}
    %r = {operation}
    memref.store %r, %out[%t] : {types[0]}"""
    block = len(columns[0]), 1, 1
    text = kernel(f"%out: {types[0]}, %xs: {types[1]}, %ys: {types[2]}", body, block)
    ours, theirs = np.zeros_like(columns[0]), np.zeros_like(columns[0])
    run_in_core_form(text, [ours, columns[0], columns[-1]], block=block)
    printed_by(parse(text), ONE, block, [theirs, columns[0], columns[-1]])
    return ours, theirs


FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
UNARY = "rsqrt round erf erfc exp expm1 log sin tan tanh asinh cbrt"


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize(
    "operation",
    [
        *(f"math.{name} %x : {{0}}" for name in UNARY.split()),
        *(f"{name} %x, %y : {{0}}" for name in ("math.powf", "math.atan2", "arith.remf")),
        "math.fpowi %x, %y : {0}, i32",
        "math.clampf %x to [%y, %y] : {0}",
    ],
)
def test_float_functions(operation, element):
    dtype, special = FLOATS[element], [0.0, -0.0, 1, -1, 0.5, -2.5, math.inf, -math.inf, math.nan]
    x = np.array([*special, *np.random.default_rng(0).normal(0, 3, 200)]).astype(dtype)
    y = (
        np.resize(np.arange(-5, 6, dtype=np.int32), len(x))
        if "fpowi" in operation
        else x[::-1].copy()
    )
    ours, theirs = (z.astype(float) for z in computed(operation.format(element), element, x, y))
    info = ml_dtypes.finfo(dtype)
    np.testing.assert_allclose(
        ours, theirs, rtol=4 * float(info.eps), atol=float(info.smallest_subnormal)
    )
    assert np.array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]))


@pytest.mark.parametrize("element", ["f32", "f64"])
@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_error_functions_are_within_4_ulp(name, element):
    generator = np.random.default_rng(0)
    parts = [generator.uniform(-high / 4, high, 250) for high in (1e-9, 1.2, 10.5, 28)]
    x = np.concatenate(parts).astype(FLOATS[element])
    ours, _ = computed(f"math.{name} %x : {element}", element, x)
    with mpmath.workprec(100):
        exact = [getattr(mpmath, name)(float(number)) for number in x]
        pairs = zip(ours, exact, strict=True)
        assert max(abs(float(a) - b) / float(np.spacing(abs(a))) for a, b in pairs) <= 4


def test_integer_powers():
    x, y = (z.ravel().astype(np.int8) for z in np.mgrid[-4:5, -3:9])
    np.testing.assert_array_equal(*computed("math.ipowi %x, %y : i8", "i8", x, y))


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "isnormal"])
def test_classes_of_floats(name):
    body = f"""%x = memref.load %m[] : memref<vector<6xf16>>
    %is = math.{name} %x : vector<6xf16>
    vector.print %is : vector<6xi1>"""
    x = np.array([0, 6e-5, -6.2e-5, 65504, -np.inf, np.nan], np.float16)
    assert_agrees(kernel("%m: memref<vector<6xf16>>", body, ONE), x)


def test_needless_code_goes_and_names_and_locations_stay():
    body = f"""%unread = memref.alloc() : {TILE}
    %x = memref.load %m[%t] : memref<4xi32>
    memref.store %x, %unread[%t] : {TILE}
    %square = arith.muli %x, %x : i32
    %again = arith.muli %x, %x : i32
    %r:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%a = %x, %b = %x) -> (i32, i32) {{
      %sum = arith.addi %a, %again : i32
      %unused = math.ipowi %b, %square : i32
      scf.yield %sum, %unused : i32, i32
    }}
    %inside = arith.cmpi slt, %tx, %dx : index
    cf.assert %inside, "never"
    %one = arith.constant 1 : i32
    %y, %valid = gpu.shuffle xor %x, %one, %x : i32
    scf.if %inside {{
      memref.store %r#0, %m[%t] : memref<4xi32>
    }}"""
    module, _ = in_core_form(kernel("%m: memref<4xi32>", body))
    (function,), (loop,) = named(module, "gpu.func"), named(module, "scf.for")
    assert not function.shared_buffers and len(loop.results) == 1
    assert names(module, "func.", "cf.", "scf.if", "gpu.shuffle") == ["gpu.shuffle"]
    (square,) = (x for x in named(module, "arith.muli") if x.result.hint == "square")
    assert (
        "%square =" in square.location.text
        and square.result in loop.body.entry.operations[0].operands
    )


def test_blocks_that_all_threads_reach_need_no_test():
    body = """%low = arith.cmpi ult, %t, %c2 : index
    cf.cond_br %low, ^print, ^join
    ^print:
    gpu.printf "low"
    cf.br ^join
    ^join:
    gpu.barrier"""
    module, _ = in_core_form(kernel("", body))
    (function,), (branch,) = named(module, "gpu.func"), named(module, "scf.if")
    assert named(module, "gpu.barrier")[0] in function.body.entry.operations
    assert branch.condition.owner.predicate == "ult"


def kernels_of(path):
    """Each kernel of a file, and a kernel for each function, which prints what that returns."""
    host = parse(path.read_text(encoding="utf-8"))
    for function in named(host, "func.func"):
        if function.body.blocks and not named(function, "gpu.launch"):
            caller = ir.gpu.FuncOp("caller", function.function_type.inputs)
            with ir.at_end_of(caller.body):
                for result in ir.emit(ir.func.CallOp(function, caller.body.arguments)).results:
                    if isinstance(result.type, ScalarType):
                        ir.emit(ir.vector.PrintOp(result))
                ir.emit(ir.gpu.ReturnOp())
            (owner,) = (
                x for x in host.walk() if x.is_symbol_table and function in x.body.entry.operations
            )
            owner.body.entry.operations.append(caller)
            yield extract_kernel(host, caller, (32, 1, 1), 64)[0]
            owner.body.entry.operations.pop()
    for launch in host.walk():
        if launch.name == "gpu.launch" or getattr(launch, "is_kernel", False):
            block = getattr(launch, "known_block_size", None) or (32, 1, 1)
            yield extract_kernel(host, launch, block, 64)[0]


#: For each file, the kernels that no device can run, in the file's order, by their reasons.
REFUSED = {
    "control": ["@declared has no body", "@declared has no body"],
    "gpu_kernels": ["cannot take the argument 'arg1' of type memref<*xf32>"],
    "gpu_matrices": [
        "cannot take the argument 'arg0' of type memref<?xi8, 3>",
        "cannot take the argument 'arg0' of type !gpu.mma_matrix",
    ],
    "indices_and_tasks": ["'memref.realloc' needs constant sizes", "'async.execute' cannot run"],
    "memref": ["'memref.alloca' needs constant sizes"],
    "text": ["has no body"],
    "views": ["cannot take the argument 'arg1' of type memref<*xf32>"],
}


@pytest.mark.parametrize("path", VALID, ids=lambda path: path.stem)
def test_every_valid_kernel_is_lowered_but_those_that_no_device_can_run(path):
    modules, refusals = list(kernels_of(path)), []
    for module in modules:
        try:
            expand_exchanges(module, 32)
            expand_collectives(module, 32)
            in_core_form(module, index_bits=64)
        except LoweringError as error:
            refusals.append(str(error))
    reasons = REFUSED.get(path.stem, [])
    assert len(refusals) == len(reasons) < len(modules), refusals
    for refusal, reason in zip(refusals, reasons, strict=True):
        assert reason in refusal


RECURSIVE = "func.func @f() { func.call @f() : () -> () return }"
HUGE = "vector<256x256xf64>"


@pytest.mark.parametrize(
    ("parameters", "body", "helpers", "message"),
    [
        ("", "func.call @f() : () -> ()", RECURSIVE, "@f is recursive"),
        ("", "func.call @f() : () -> ()", "func.func private @f()", "@f has no body"),
        ("", "%m = memref.alloca(%t) : memref<?xf32>", "", "needs constant sizes"),
        ("", "%m = gpu.alloc() : memref<1xf32>", "", "'gpu.alloc' cannot run in a kernel"),
        ("", "%n = arith.constant 4294967296 : index", "", "does not fit in 32 bits"),
        ("%x: f32", "%y = gpu.all_reduce add %x {} : (f32) -> f32", "", "expand the collectives"),
        ("%m: memref<*xf32>", "", "", "cannot take the argument 'm'"),
        ("%v: vector<33xf32>", "vector.print %v : vector<33xf32>", "", "at most 32 elements"),
        (
            "",
            "%m = memref.get_global @g : memref<1xf32>",
            "memref.global @g : memref<1xf32> = dense<1.0>",
            "only shared and constant globals",
        ),
        (
            "%m: memref<1xf32>",
            """%r = scf.for %i = %c0 to %t step %c1 iter_args(%old = %m) -> memref<1xf32> {
              %new = memref.alloca() : memref<1xf32>
              scf.yield %new : memref<1xf32>
            }""",
            "",
            "carries a buffer that it allocates",
        ),
        (
            "%m: memref<8xi8>, %x: i32",
            """%words = memref.view %m[%c0][] : memref<8xi8> to memref<2xi32>
            %old = memref.atomic_rmw addi %x, %words[%c0] : (i32, memref<2xi32>) -> i32""",
            "",
            "held as i8",
        ),
        (
            "%m: memref<1xf32>",
            """%old = memref.generic_atomic_rmw %m[%c0] : memref<1xf32> {
            ^bb0(%x: f32):
              %y = math.exp %x : f32
              memref.atomic_yield %y : f32
            }""",
            "",
            "only as a function",
        ),
        (
            f"%m: memref<{HUGE}>",
            f"""%x = memref.load %m[] : memref<{HUGE}>
            %y = arith.mulf %x, %x : {HUGE}
            memref.store %y, %m[] : memref<{HUGE}>""",
            "",
            "1,048,576 bytes of private memory",
        ),
    ],
)
def test_refusals_point_at_a_line(parameters, body, helpers, message):
    with pytest.raises(LoweringError, match=message) as caught:
        in_core_form(kernel(parameters, body, helpers=helpers))
    assert caught.value.location


def test_inlining_that_doubles_at_each_level_is_refused(monkeypatch):
    monkeypatch.setattr(structure, "OPERATION_LIMIT", 1000)
    helpers = "func.func @f0() { gpu.barrier return }\n" + "".join(
        f"func.func @f{n + 1}() {{ {f'func.call @f{n}() : () -> () ' * 2} return }}\n"
        for n in range(40)
    )
    with pytest.raises(LoweringError, match="more than 1,000 ops"):
        in_core_form(kernel("", "func.call @f40() : () -> ()", helpers=helpers))


@pytest.mark.parametrize(
    ("parameters", "body", "message"),
    [
        ("%m: memref<?x4xf32>", "", "has an argument"),
        ("%x: f32", "%y = math.exp %x : f32", "is not in core form"),
        ("", "%t = gpu.lane_id\n%u = arith.addi %t, %t : index", "cannot use a index"),
        ("%x: i8", "%y = arith.trunci %x : i8 to i4", "cannot make a i4"),
        ("", "%y = arith.constant true\n%z = arith.addi %y, %y : i1", "cannot use a i1"),
        ("", "cf.br ^next\n^next:", "has branches"),
    ],
)
def test_the_check_finds_what_is_not_core_form(parameters, body, message):
    text = f"gpu.module @m {{ gpu.func @k({parameters}) kernel {{ {body}\ngpu.return }} }}"
    with pytest.raises(VerificationError, match=message):
        require_core_form(parse(text))
