"""`vector.contract`, beside MLIR's runner, NumPy and core form."""

import numpy as np
import pytest
from support.core_runs import assert_agrees
from support.lowering import kernel_text
from support.mlir_runner import compiled, main, simulated
from support.mlir_tools import needs_mlir

from warpfold import gpu, ir
from warpfold.ir.dialects.kinds import FLOAT_KINDS, INTEGER_KINDS


def vector_of(array, element):
    return f"vector<{'x'.join(map(str, array.shape))}x{element}>" if array.ndim else element


def contraction(subscripts, types, kind="add"):
    """Of %a, %b and %c, with subscripts as `np.einsum` takes them."""
    operands = subscripts.replace("->", ",").split(",")
    loops = sorted(set("".join(operands)))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(x)})>" for x in operands)
    iterators = ", ".join('"parallel"' if x in operands[2] else '"reduction"' for x in loops)
    traits = (
        f"indexing_maps = [{maps}], iterator_types = [{iterators}], kind = #vector.kind<{kind}>"
    )
    return f"%r = vector.contract {{{traits}}} %a, %b, %c : {types[0]}, {types[1]} into {types[2]}"


def matrix_products():
    """Of every kind and extension. Floats are printed as their bits."""
    rng = np.random.default_rng(0)
    cases = [("i8", "i32", kind) for kind in INTEGER_KINDS] + [("i4", "i13", "add")]
    cases += [("f32", "f32", kind) for kind in FLOAT_KINDS]
    cases += [("f16", "f32", "add"), ("bf16", "f32", "add"), ("f32", "f64", "add")]
    for factor, total, kind in cases:
        arrays = [rng.integers(-8, 8, shape) for shape in ((2, 5), (3, 5), (2, 3))]
        if "f" in factor:
            arrays = [x + rng.random(x.shape) for x in arrays]
        types = list(map(vector_of, arrays, (factor, factor, total)))
        lines = [
            f"%{name} = arith.constant dense<{x.tolist()}> : {type_}"
            for name, x, type_ in zip("abc", arrays, types, strict=True)
        ]
        bits = types[2].replace("f", "i")
        yield "\n".join(
            [
                "scf.execute_region {",
                *lines,
                contraction("ik,jk->ij", types, kind),
                f"%bits = vector.bitcast %r : {types[2]} to {bits}",
                f"vector.print %bits : {bits}",
                "scf.yield }",
            ]
        )


@needs_mlir
def test_matrix_products_have_the_bits_of_mlirs_outer_products():
    text = main("\n".join(matrix_products()))
    assert simulated(text) == compiled(text)


def test_matrix_products_keep_their_bits_in_core_form():
    assert_agrees(kernel_text("", "\n".join(matrix_products()), block=(1, 1, 1)))


@pytest.mark.parametrize(
    "subscripts",
    ["k,k->", "ik,ki->", "bik,kbj->jbi", "ikl,lk->i", "ijk,k->i", "uk,kj->j", "mk,kn->nm"],
)
def test_any_maps_give_what_einsum_does(subscripts):
    extents = {"b": 2, "i": 3, "j": 4, "k": 5, "l": 2, "u": 1, "m": 9, "n": 14}
    shapes = [[extents[x] for x in part] for part in subscripts.replace("->", ",").split(",")]
    rng = np.random.default_rng(1)
    a, b, c = (rng.integers(-128, 128, shape) for shape in shapes)
    types = list(map(vector_of, (a, b, np.asarray(c)), ("i8", "i8", "i32")))
    op, expected = contraction(subscripts, types), np.einsum(subscripts, a, b) + c
    parameters = ", ".join(f"%{x}: {type_}" for x, type_ in zip("abc", types, strict=True))
    text = f"func.func @main({parameters}) -> {types[2]} {{ {op}\nreturn %r : {types[2]} }}"
    np.testing.assert_array_equal(gpu.run(ir.parse(text), a, b, c)[0], expected)

    # Two threads, each with operands of its own.
    memrefs = {x: f"memref<2x{type_}>" for x, type_ in zip("abc", types, strict=True)}
    loads = "\n".join(f"%{x} = memref.load %{x}s[%t] : {type_}" for x, type_ in memrefs.items())
    body = f"{loads}\n{op}\nmemref.store %r, %cs[%t] : {memrefs['c']}"
    kernel = kernel_text(", ".join(f"%{x}s: {y}" for x, y in memrefs.items()), body)
    arrays = [np.array([x, x // 2], dtype) for x, dtype in ((a, "i1"), (b, "i1"), (c, "i4"))]
    assert_agrees(kernel, *arrays, block=(2, 1, 1))
    np.testing.assert_array_equal(arrays[2][0], expected)
