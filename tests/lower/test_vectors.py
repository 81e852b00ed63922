import functools
import itertools

import numpy as np
import pytest
from support.lowering import FLOAT_KINDS, INTEGER_KINDS, assert_same_bits, lowered, named
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold.ir.parser import parse
from warpfold.sim.run import call

STRATEGIES = ("inner-parallel", "inner-reduction")
KINDS = [("i32", kind) for kind in INTEGER_KINDS] + [("f32", kind) for kind in FLOAT_KINDS]
IDENTITIES = {
    "mul": 1, "and": -1, "minui": -1, "minsi": 2**31 - 1, "maxsi": -(2**31),
    "minimumf": np.inf, "maximumf": -np.inf, "minnumf": np.nan, "maxnumf": np.nan,
}  # fmt: skip


def vector(shape, element):
    return f"vector<{''.join(f'{n}x' for n in shape)}{element}>"


def without(shape, dims):
    return tuple(n for dim, n in enumerate(shape) if dim not in dims)


def sample(shape, element, seed=0):
    rng = np.random.default_rng(seed)
    if element == "f32":
        return np.float32(rng.normal(size=shape) * 10.0 ** rng.integers(-2, 3, shape))
    return rng.integers(-(2**31), 2**31, shape, np.int32) | 0x10101


def combiner(element, kind):
    return (FLOAT_KINDS if element == "f32" else INTEGER_KINDS)[kind]


def reduction(kind, shape, dims, element, *, masked=False):
    kept = without(shape, dims)
    source, mask = vector(shape, element), vector(shape, "i1")
    dest = vector(kept, element) if kept else element
    operation = f"vector.multi_reduction <{kind}>, %x, %acc {list(dims)} : {source} to {dest}"
    if masked:
        operation = f"vector.mask %mask {{ {operation} }} : {mask} -> {dest}"
    return f"""
        func.func @main(%x: {source}, %acc: {dest}{f", %mask: {mask}" * masked}) -> {dest} {{
          %r = {operation}
          return %r : {dest}
        }}"""


def scan(kind, shape, dim, element, inclusive):
    source, rest = vector(shape, element), vector(without(shape, [dim]), element)
    attributes = f"inclusive = {str(inclusive).lower()}, reduction_dim = {dim}"
    return f"""
        func.func @main(%x: {source}, %init: {rest}) -> ({source}, {rest}) {{
          %r:2 = vector.scan <{kind}>, %x, %init {{{attributes}}} : {source}, {rest}
          return %r#0, %r#1 : {source}, {rest}
        }}"""


def in_order(combine, x, acc, dims):
    steps = np.moveaxis(x, sorted(dims), range(len(dims))).reshape(-1, *np.shape(acc))
    return functools.reduce(combine, steps, acc)


def check(text, arguments, *expected):
    modules = [lowered(text, stage, 32) for stage in STRATEGIES]
    for module in modules:
        assert not named(module, "vector.multi_reduction", "vector.scan", "vector.mask")
        sums = [op for op in named(module, "arith.") if len(op.operands) == 2]
        assert all(len(op.result.shape) == 1 for op in sums)
    for module in (parse(text), *modules):
        for actual, wanted in zip(call(module, "main", arguments), expected, strict=True):
            assert_same_bits(np.asarray(actual), wanted)


ALL_DIMS = [dims for count in range(4) for dims in itertools.permutations(range(3), count)]


@pytest.mark.parametrize("dims", ALL_DIMS, ids=str)
def test_floats_are_added_in_index_order(dims):
    shape = (3, 4, 5)
    x, acc = sample(shape, "f32"), sample(without(shape, dims), "f32", 1)
    check(reduction("add", shape, dims, "f32"), [x, acc], in_order(np.add, x, acc, dims))


@pytest.mark.parametrize(("element", "kind"), KINDS)
@pytest.mark.parametrize("masked", [False, True])
def test_every_kind(element, kind, masked):
    shape, dims = (2, 4, 3), (2, 0)
    x, acc = sample(shape, element), sample((4,), element, 1)
    mask = sample(shape, "i32", 2) > 0
    mask[:, 1] = False
    seen = np.where(mask, x, x.dtype.type(IDENTITIES.get(kind, 0))) if masked else x
    expected = in_order(combiner(element, kind), seen, acc, dims)
    check(
        reduction(kind, shape, dims, element, masked=masked), [x, acc, mask][: 2 + masked], expected
    )


MASKED_ROW = """
    func.func @main(%x: vector<4xf32>, %mask: vector<4xi1>) -> f32 {
      %y = vector.multi_reduction <add>, %x, %x [] : vector<4xf32> to vector<4xf32>
      %r = vector.mask %mask { vector.reduction <mul>, %y : vector<4xf32> into f32 }
        : vector<4xi1> -> f32
      return %r : f32
    }"""


def test_a_masked_row_reduction_loses_its_mask():
    check(MASKED_ROW, [np.float32([1, 2, 3, 4]), np.bool([1, 0, 1, 0])], np.float32(12))


@pytest.mark.parametrize(
    ("element", "x", "kind", "expected"),
    [
        ("si4", [[7, 1], [-8, 3]], "add", 4),
        ("si4", [[7, 1], [-8, 3]], "minsi", -8),
        ("ui8", [[200, 2], [3, 100]], "maxui", np.uint8(200)),
        ("ui8", [[200, 2], [3, 100]], "maxsi", 100),
        ("index", [[5, 6], [7, 8]], "mul", 1680),
        ("i1", [[1, 0], [1, 1]], "xor", 0),
    ],
)
def test_other_integer_types(element, x, kind, expected):
    text = reduction(kind, (2, 2), (0, 1), element, masked=True)
    check(text, [x, 1, np.ones((2, 2), bool)], expected)


def test_the_strategies_differ_in_their_innermost_op():
    text = reduction("add", (2, 3, 4, 5), (1, 3), "f32")
    parallel, rows = (lowered(text, stage, 32) for stage in STRATEGIES)
    assert [op.result.shape for op in named(parallel, "arith.addf")] == [(8,)] * 15
    assert [op.source.shape for op in named(rows, "vector.reduction")] == [(15,)] * 8
    assert not named(parallel, "vector.reduction") + named(rows, "arith.addf")


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize(
    ("element", "kind", "shape", "dim"),
    [("f32", "add", (3, 4, 5), dim) for dim in range(3)]
    + [("f32", "add", (6,), 0), ("i32", "mul", (2, 1), 1)]
    + [(element, kind, (2, 3), 1) for element, kind in KINDS],
)
def test_scans(element, kind, shape, dim, inclusive):
    x, init = sample(shape, element), sample(without(shape, [dim]), element, 1)
    slices = list(np.moveaxis(x, dim, 0))
    steps = slices if inclusive else [init, *slices[:-1]]
    totals = list(itertools.accumulate(steps, combiner(element, kind)))
    check(scan(kind, shape, dim, element, inclusive), [x, init], np.stack(totals, dim), totals[-1])


@needs_mlir
@pytest.mark.parametrize("stage", STRATEGIES)
def test_mlir_accepts_the_results(stage):
    texts = [reduction(kind, (2, 3, 4), (2, 0), type_, masked=True) for type_, kind in KINDS]
    for element in ("si4", "ui8", "i1", "index"):
        texts += [reduction("minui", (4, 2), (0, 1), element, masked=True)]
        texts += [scan("add", (4,), 0, element, False), scan("or", (2, 3, 2), 1, element, True)]
    printed = mlir_opt("\n".join(str(lowered(text, stage, 32)) for text in [*texts, MASKED_ROW]))
    assert printed.count("func.func") == len(texts) + 1
