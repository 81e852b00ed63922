import numpy as np
import pytest
from support.lowering import assert_same_bits, kernel_text, lowered, named, run_both, run_kernel
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold.ir.dialects.gpu.matrices import ELEMENTWISE_KINDS
from warpfold.ir.limits import SUBGROUP_SIZES
from warpfold.lower.errors import LoweringError
from warpfold.sim.faults import SimulationError

DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "si8": "i1", "ui8": "u1", "i32": "i4"}


def matrix(shape, element, role="COp"):
    return f'!gpu.mma_matrix<{shape[0]}x{shape[1]}x{element}, "{role}">'


def buffer(element):
    return f"memref<?x?x{element.lstrip('su')}>"


def attributes(lead, transpose):
    return f"{{leadDimension = {lead} : index{', transpose' * transpose}}}"


def load(place, memref, type_, lead, transpose=False):
    options = attributes(lead, transpose)
    return f"gpu.subgroup_mma_load_matrix {place} {options} : {memref} -> {type_}"


def store(value, place, memref, type_, lead, transpose=False):
    options = attributes(lead, transpose)
    return f"gpu.subgroup_mma_store_matrix {value}, {place} {options} : {type_}, {memref}"


def sample(shape, element, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(DTYPES[element])
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return (rng.integers(0, 2**32, shape) | 1).astype(dtype)


def run(text, arrays, width, subgroups=1):
    stored = [x.view("i1") if x.dtype == "u1" else x for x in arrays]
    module, results = run_both(text, "lanes", (subgroups * width, 1, 1), stored, width)
    assert "mma" not in str(module)
    return results


def product_text(m, n, k, elements):
    a, b, c = map(matrix, [(m, k), (k, n), (m, n)], elements, ["AOp", "BOp", "COp"])
    memrefs = [buffer(element) for element in elements]
    return kernel_text(
        "%A: {}, %B: {}, %C: {}".format(*memrefs),
        f"""%a = {load("%A[%c0, %c0]", memrefs[0], a, k)}
            %b = {load("%B[%c0, %c0]", memrefs[1], b, n)}
            %c = {load("%C[%c0, %c0]", memrefs[2], c, n)}
            %d = gpu.subgroup_mma_compute %a, %b, %c : {a}, {b} -> {c}
            {store("%d", "%C[%c0, %c0]", memrefs[2], c, n)}""",
    )


def product(a, b, c):
    wide = np.float32 if c.dtype == np.float16 else c.dtype
    total = c.astype(wide)
    for column, row in zip(a.T.astype(wide), b.astype(wide), strict=True):
        total = total + np.outer(column, row)
    return total.astype(c.dtype)


def check_product(m, n, k, elements, width):
    arrays = list(map(sample, [(m, k), (k, n), (m, n)], elements, range(3)))
    assert_same_bits(run(product_text(m, n, k, elements), arrays, width)[2], product(*arrays))


@pytest.mark.parametrize("width", SUBGROUP_SIZES)
@pytest.mark.parametrize("shape", [(8, 8, 4), (3, 5, 7), (9, 1, 6), (2, 19, 3), (1, 1, 1)], ids=str)
def test_products_of_any_shape(shape, width):
    check_product(*shape, ["f32"] * 3, width)


@pytest.mark.parametrize(
    ("shape", "elements", "width"),
    [
        ((16, 16, 16), ("f16", "f16", "f16"), 32),
        ((32, 8, 16), ("f16", "f16", "f32"), 32),
        ((8, 32, 16), ("si8", "si8", "i32"), 32),
        ((16, 16, 16), ("ui8", "si8", "i32"), 64),
        ((4, 4, 4), ("si8", "ui8", "i32"), 8),
        ((4, 4, 4), ("f16", "f32", "f32"), 8),
        ((8, 8, 4), ("f64", "f64", "f64"), 16),
    ],
    ids=str,
)
def test_products_of_every_type(shape, elements, width):
    check_product(*shape, elements, width)


def test_a_product_is_a_loop_with_two_shuffles():
    module = lowered(product_text(16, 16, 16, ["f16", "f16", "f32"]), "lanes", 32)
    assert [op.mode for op in named(module, "gpu.shuffle")].count("idx") == 2
    assert len(named(module, "arith.mulf")) == 1


ELEMENTWISE = {
    "addf": np.add, "mulf": np.multiply, "subf": np.subtract, "divf": np.divide,
    "maxf": np.maximum, "minf": np.minimum, "negatef": np.negative, "extf": np.float32,
    "addi": np.add, "muli": np.multiply, "subi": np.subtract, "negates": np.negative,
    "divs": lambda a, b: np.int32(a / b),
    "divu": lambda a, b: np.int32(a.view("u4") // b.view("u4")),
}  # fmt: skip


def elementwise_text(kind):
    element = "f16" if kind.endswith("f") else "i32"
    result = "f32" if kind == "extf" else element
    names = ["%x"] if kind.startswith(("neg", "ext")) else ["%x", "%y"]
    given, made = matrix((3, 7), element), matrix((3, 7), result)
    return kernel_text(
        f"%X: {buffer(element)}, %Y: {buffer(element)}, %Z: {buffer(result)}",
        f"""%x = {load("%X[%c0, %c0]", buffer(element), given, 7)}
            %y = {load("%Y[%c0, %c0]", buffer(element), given, 7)}
            %z = gpu.subgroup_mma_elementwise {kind} {", ".join(names)}
              : ({", ".join([given] * len(names))}) -> {made}
            {store("%z", "%Z[%c0, %c0]", buffer(result), made, 7)}""",
    )


@pytest.mark.parametrize("kind", ELEMENTWISE_KINDS)
def test_every_elementwise_kind_on_a_matrix_with_unused_slots(kind):
    x, y = (sample((3, 7), "f16" if kind.endswith("f") else "i32", seed) for seed in range(2))
    if kind in ("maxf", "minf"):
        x[1, 1] = np.nan
    if kind in ("divs", "divu"):
        y >>= 8
    expected = ELEMENTWISE[kind](*[x, y][: 1 if kind.startswith(("neg", "ext")) else 2])
    assert_same_bits(run(elementwise_text(kind), [x, y, np.zeros_like(expected)], 8)[2], expected)


def copy_text(memref, indices, lead, transposes):
    """Reads a 4x6 matrix from %X, and writes it to the same place in %Y."""
    type_ = matrix((4, 6), "f32")
    return kernel_text(
        f"%X: {memref}, %Y: {memref}",
        f"""%x = {load(f"%X[{indices}]", memref, type_, lead, transposes[0])}
            {store("%x", f"%Y[{indices}]", memref, type_, lead, transposes[1])}""",
    )


MEMORIES = [
    # The type, the array's shape, the indices, the lead dimension, then both in scalars.
    ("memref<99xf32>", (99,), "%c1", 9, 1, 9),
    ("memref<8x9xf32>", (8, 9), "%c1, %c1", 9, 10, 9),
    ("memref<?x?x?xf32>", (4, 5, 4), "%c1, %c0, %c1", 7, 21, 7),
    ("memref<8x5xvector<2xf32>>", (8, 5, 2), "%c1, %c1", 5, 12, 10),
    ("memref<?xvector<1xf32>>", (60, 1), "%c1", 8, 1, 8),
]


@pytest.mark.parametrize("width", [4, 16])
@pytest.mark.parametrize("transposes", [(False, False), (True, False), (False, True)], ids=str)
@pytest.mark.parametrize(("memref", "shape", "indices", "lead", "start", "pitch"), MEMORIES)
def test_addresses_are_flat(memref, shape, indices, lead, start, pitch, transposes, width):
    x, expected = sample(shape, "f32"), np.zeros(shape, np.float32)
    rows, columns = np.indices((4, 6))
    source, target = (
        start + (columns * pitch + rows if transpose else rows * pitch + columns)
        for transpose in transposes
    )
    expected.ravel()[target] = x.ravel()[source]
    _, y = run(copy_text(memref, indices, lead, transposes), [x, np.zeros_like(x)], width)
    assert_same_bits(y, expected)


WINDOW = "memref<5x7xf32, strided<[12, 1], offset: 26>>"
WINDOWED = kernel_text(
    "%X: memref<8x12xf32>, %Y: memref<?x?xf32>",
    f"""%window = memref.subview %X[2, 2] [5, 7] [1, 1] : memref<8x12xf32> to {WINDOW}
        %x = {load("%window[%c1, %c1]", WINDOW, matrix((4, 6), "f32"), 12)}
        {store("%x", "%Y[%c0, %c0]", buffer("f32"), matrix((4, 6), "f32"), 6)}""",
)


def test_a_strided_memref_with_an_offset():
    x = sample((8, 12), "f32")
    assert_same_bits(run(WINDOWED, [x, np.zeros((4, 6), np.float32)], 8)[1], x[3:7, 3:9])


def test_a_matrix_may_be_transposed_in_place():
    type_, memref, x = matrix((4, 4), "f32"), buffer("f32"), sample((4, 4), "f32")
    body = f"""%x = {load("%X[%c0, %c0]", memref, type_, 4)}
        {store("%x", "%X[%c0, %c0]", memref, type_, 4, True)}"""
    assert_same_bits(run(kernel_text(f"%X: {memref}", body), [x], 8)[0], x.T)


C = matrix((4, 4), "f32")
SHARED = "memref<8x4xf32, #gpu.address_space<workgroup>>"
FLOWING = kernel_text(
    "%X: memref<?x?xf32>",
    f"""%subgroup = gpu.subgroup_id : index
        %c4 = arith.constant 4 : index
        %row = arith.muli %subgroup, %c4 : index
        %is_first = arith.cmpi eq, %subgroup, %c0 : index
        %half = arith.constant 0.5 : f32
        %halves = gpu.subgroup_mma_constant_matrix %half : {C}
        %x = {load("%X[%row, %c0]", buffer("f32"), C, 4)}
        %summed = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %x) -> ({C}) {{
          %new = func.call @add(%old, %halves) : ({C}, {C}) -> {C}
          scf.yield %new : {C}
        }}
        %chosen = scf.if %is_first -> ({C}) {{
          scf.yield %summed : {C}
        }} else {{
          scf.yield %x : {C}
        }}
        %doubled = scf.while (%m = %chosen, %again = %is_first) : ({C}, i1) -> {C} {{
          scf.condition(%again) %m : {C}
        }} do {{
        ^bb0(%m: {C}):
          %twice = func.call @add(%m, %m) : ({C}, {C}) -> {C}
          %no = arith.constant false
          scf.yield %twice, %no : {C}, i1
        }}
        %extra = arith.select %is_first, %x, %halves : {C}
        cf.br ^end(%doubled : {C})
      ^end(%last: {C}):
        %total = func.call @add(%last, %extra) : ({C}, {C}) -> {C}
        {store("%total", "%shared[%row, %c0]", SHARED, C, 4)}
        gpu.barrier
        %other = arith.subi %c4, %row : index
        %swapped = {load("%shared[%other, %c0]", SHARED, C, 4)}
        {store("%swapped", "%X[%row, %c0]", buffer("f32"), C, 4)}""",
    buffers=f"workgroup(%shared: {SHARED})",
    helpers=f"""
        func.func private @add(%a: {C}, %b: {C}) -> {C} {{
          %sum = gpu.subgroup_mma_elementwise addf %a, %b : ({C}, {C}) -> {C}
          return %sum : {C}
        }}""",
)


@pytest.mark.parametrize("width", SUBGROUP_SIZES)
def test_matrices_flow_through_control_flow_and_calls(width):
    x = np.arange(32, dtype=np.float32).reshape(8, 4)
    (out,) = run(FLOWING, [x], width, subgroups=2)
    assert_same_bits(out, np.vstack([x[4:] + 0.5, (x[:4] + 2) * 2 + x[:4]]))


A8, B8, C32 = matrix((2, 3), "ui8", "AOp"), matrix((3, 2), "si8", "BOp"), matrix((2, 2), "i32")
SIGNED_CONSTANTS = kernel_text(
    "%C: memref<?x?xi32>",
    f"""%unsigned = arith.constant dense<200> : vector<1xui8>
        %signed = arith.constant dense<-3> : vector<1xsi8>
        %p = vector.extract %unsigned[0] : ui8 from vector<1xui8>
        %q = vector.extract %signed[0] : si8 from vector<1xsi8>
        %a = gpu.subgroup_mma_constant_matrix %p : {A8}
        %b = gpu.subgroup_mma_constant_matrix %q : {B8}
        %c = {load("%C[%c0, %c0]", buffer("i32"), C32, 2)}
        %d = gpu.subgroup_mma_compute %a, %b, %c : {A8}, {B8} -> {C32}
        %sum = gpu.subgroup_mma_elementwise addi %d, %c : ({C32}, {C32}) -> {C32}
        {store("%sum", "%C[%c0, %c0]", buffer("i32"), C32, 2)}""",
)


def test_constants_keep_their_sign():
    assert (run(SIGNED_CONSTANTS, [np.ones((2, 2), np.int32)], 4)[0] == 2 - 3 * 600).all()


SLOTS = kernel_text(
    "%X: memref<?x?xf32>",
    f"""%lane = gpu.lane_id
        %slot = arith.andi %lane, %c1 : index
        %x = {load("%X[%c0, %c0]", buffer("f32"), C, 4)}
        %first = gpu.subgroup_mma_extract_thread_local %x[%c0] : {C} -> f32
        %negated = arith.negf %first : f32
        %y = gpu.subgroup_mma_insert_thread_local %negated, %x[%slot] : f32, {C} -> {C}
        {store("%y", "%X[%c0, %c0]", buffer("f32"), C, 4)}""",
)


@pytest.mark.parametrize("width", [4, 8])
def test_lanes_hold_the_elements_in_turn(width):
    x = np.arange(1, 17, dtype=np.float32)
    (out,), lanes = run(SLOTS, [x.reshape(4, 4).copy()], width), np.arange(width)
    x[lanes % 2 * width + lanes] = -x[lanes]
    assert_same_bits(out.ravel(), x)


def test_a_slot_past_the_last_is_reported():
    with pytest.raises(SimulationError, match="uses slot 1 of a matrix, of which a lane has 1"):
        run(SLOTS, [np.ones((4, 4), np.float32)], 16)


def test_a_lowered_kernel_refuses_another_width():
    module = lowered(FLOWING, "lowered", 8)
    with pytest.raises(SimulationError, match="lowered for subgroups of 8 lanes"):
        run_kernel(module, (32, 1, 1), [np.zeros((8, 4), np.float32)], 16)


def test_a_subgroup_that_is_not_full_is_an_error():
    body = f"%x = {load('%X[%c0, %c0]', buffer('f32'), C, 4)}"
    with pytest.raises(LoweringError, match="needs whole subgroups of 64 lanes"):
        lowered(kernel_text("%X: memref<?x?xf32>", body, block=(32, 1, 1)), "lanes", 64)
    module = lowered(kernel_text("%X: memref<?x?xf32>", body), "lanes", 64)
    with pytest.raises(SimulationError, match="needs whole subgroups of 64 lanes"):
        run_kernel(module, (96, 1, 1), [np.zeros((4, 4), np.float32)], 64)


def test_a_store_of_part_of_a_vector_is_refused():
    text = copy_text("memref<?xvector<4xf32>>", "%c0", 2, (False, False))
    with pytest.raises(
        LoweringError, match="lines of 6 elements, which end inside a vector<4xf32>"
    ):
        lowered(text, "lanes", 32)


@needs_mlir
@pytest.mark.parametrize("width", [4, 64])
def test_mlir_accepts_the_results(width):
    texts = [FLOWING, WINDOWED, SIGNED_CONSTANTS, SLOTS, *map(elementwise_text, ELEMENTWISE_KINDS)]
    texts += [product_text(3, 5, 7, ["f16"] * 3)]
    texts += [copy_text(x[0], x[2], x[3], (False, True)) for x in MEMORIES]
    printed = mlir_opt("\n".join(str(lowered(text, "lanes", width)) for text in texts))
    assert printed.count("gpu.func") == len(texts)
