"""Emulated types and ops give the simulator's bits, and leave nothing that the target lacks."""

import numpy as np
import pytest
from support.core_ops import (
    BLOCK,
    FLOATS,
    INTEGERS,
    Table,
    assert_fma_is_close,
    at,
    atomics,
    buffer_of,
    core_kernel,
    load,
    moves,
    operands,
    operations,
    simulate,
    store,
)
from support.core_rules import require_core_form
from support.exact import assert_same

from warpfold.ir import build
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.types import PRIVATE, MemRefType, bf16, f16, f32, f64, i8, i16, i32, i64
from warpfold.lower.emulation import FEATURES, emulate
from warpfold.lower.emulation.soft_floats import GUESS
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import defined_values
from warpfold.lower.rewrite import rewrite

#: An emulated fma is not exact everywhere, so it has tests of its own.
EVERYTHING = set(FEATURES) - {"fma"}
TARGETS = {
    "only 32 bits": EVERYTHING,
    "f16 and no f64": {"bf16", "f64"},
    "32 and 64 bits": EVERYTHING - {"i64", "f64"},
}
_GONE = {"f16": [f16], "bf16": [bf16], "f64": [f64], "i64": [i64], "narrow_integers": [i8, i16]}


def emulated(module, lacks):
    emulate(module, lacks)
    require_core_form(module)
    left = {x.element for x in defined_values(module)}
    assert left.isdisjoint(x for name in lacks for x in _GONE.get(name, ()))
    return module


@pytest.mark.parametrize("element", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_every_op(target, element):
    table = Table(element, operations(element), operands(element, 4000))
    assert table.differences(table.simulated(emulated(table.module(), TARGETS[target]))) == []


@pytest.mark.parametrize("element", [f16, bf16], ids=str)
def test_every_half_widens_and_every_tie_narrows(element):
    halves = np.arange(1 << 16, dtype="u2")
    widen = {"widen": lambda x: build.cast("extf", build.bitcast(x, element), f32)}
    table = Table(i16, widen, [halves.view("i2")])
    results = table.simulated(emulated(table.module(), EVERYTHING))
    assert table.differences(results) == []
    wide = results["widen"][np.isfinite(results["widen"])].astype("f8")
    ties = np.resize((wide[1:] + wide[:-1]) / 2, 1 << 16)
    near = ties * np.random.default_rng(0).choice([1 - 2.0**-50, 1, 1 + 2.0**-50], len(ties))
    table = Table(f64, {"narrow": lambda x: build.cast("truncf", x, element)}, [near])
    assert table.differences(table.simulated(emulated(table.module(), EVERYTHING))) == []


@pytest.mark.parametrize("ulps", [-7, 7])
def test_division_and_roots_are_exact_whatever_the_targets_own_are(ulps):
    functions = {x: operations(f32)[x] for x in ("divf", "sqrt")}
    table = Table(f32, functions, operands(f32, 30_000))
    module, spoiled = emulated(table.module(), {"exact_division"}), []

    def spoil(operation):
        if operation.attributes.pop(GUESS, None) is None:
            return None
        spoiled.append(operation.name)
        guess = build.apply(operation.name, *operation.operands)
        return build.bitcast(build.bitcast(guess, i32) + ulps, f32)

    rewrite(module, [spoil])
    assert len(spoiled) == 2
    assert table.differences(table.simulated(module)) == []


@pytest.mark.parametrize("element", [f32, f64], ids=str)
def test_fma_from_products_and_sums(element):
    table = Table(element, {"fma": build.fma}, operands(element, 30_000))
    module = emulated(table.module(), {"fma"})
    assert all(x.name != "math.fma" for x in module.walk())
    assert_fma_is_close(table, table.simulated(module)["fma"])


@pytest.mark.parametrize(
    ("element", "length"),
    [(i8, 1), (i8, 2), (i8, 4), (i8, 16), (i16, 1), (f16, 2), (bf16, 8), (i64, 1), (f64, 2)],
    ids=str,
)
def test_values_move_in_the_same_bytes_and_without_races(element, length):
    module, arguments = moves(element, length)
    expected = simulate(module, BLOCK, arguments)
    assert_same(simulate(emulated(module, EVERYTHING), BLOCK, arguments), expected)
    if length * element.bytes == 16:
        assert sum(x.attributes.get("alignment") == 16 for x in module.walk()) >= 5
        assert not any(isinstance(x, memref.AtomicRMWOp) for x in module.walk())


@pytest.mark.parametrize(
    ("element", "kind"),
    [
        (i8, "addi"),
        (i8, "mins"),
        (i16, "maxu"),
        (i16, "muli"),
        (f16, "addf"),
        (bf16, "maximumf"),
        (f32, "minnumf"),
        (i64, "addi"),
        (i64, "xori"),
    ],
    ids=str,
)
def test_atomics(element, kind):
    module, arguments = atomics(element, kind)
    expected = simulate(module, BLOCK, arguments)
    assert_same(simulate(emulated(module, EVERYTHING), BLOCK, arguments), expected)


@pytest.mark.parametrize(
    ("element", "lacks"), [(i8, EVERYTHING), (f16, EVERYTHING), (f64, {"f64"})]
)
def test_an_atomic_gives_each_thread_a_different_old_value(element, lacks):
    module, (values, totals, olds) = atomics(
        element, "addf" if element.is_float else "addi", uses_result=True
    )
    arguments = [np.ones_like(values), np.zeros_like(totals), olds]
    *_, olds = simulate(emulated(module, lacks), BLOCK, arguments)
    assert sorted(olds[::3]) == list(range(22))


@pytest.mark.parametrize(
    ("element", "kind", "uses_result"),
    [(i64, "addi", True), (i64, "maxs", False), (f64, "addf", False)],
)
def test_other_atomics_on_64_bits_are_refused(element, kind, uses_result):
    module, _ = atomics(element, kind, uses_result=uses_result)
    with pytest.raises(LoweringError, match=r"no 64-bit atomics.*use a buffer of 32-bit"):
        emulate(module, {"long_atomics"})


def test_a_private_buffer_needs_no_atomics():
    def body(kernel, thread, out):
        private, zero = kernel.add_buffer(MemRefType((1,), i64, space=PRIVATE)), thread & 0
        store(build.constant(7, i64), private, zero)
        build.emit(memref.AtomicRMWOp("maxs", load(out, thread), private, at(zero)))
        store(load(private, zero), out, thread)

    module = emulated(core_kernel([buffer_of(i64)], body), EVERYTHING)
    assert_same(simulate(module, BLOCK, [np.arange(BLOCK)])[0], np.arange(BLOCK).clip(7))


def test_a_ballot_of_64_lanes():
    def body(kernel, thread, out):
        with build.only_if(build.compare("ne", thread % 3, 0)):
            lane = build.cast("index_cast", build.emit(gpu.SubgroupIdOp("gpu.lane_id")).res, i64)
            store(
                build.emit(gpu.SubgroupReduceOp(build.like(lane, 1) << lane, "or")).res, out, thread
            )

    module = core_kernel([buffer_of(i64)], body)
    emulate(module, {"i64"})
    (out,) = simulate(module, BLOCK, [np.zeros(BLOCK, "u8")], warp_size=64)
    assert out[1] == sum(1 << lane for lane in range(64) if lane % 3)


def test_a_counter_stops_short_of_wrapping():
    def body(kernel, thread, out):
        top = build.constant(2**63 - 1, i64)
        (count,) = build.for_loop(
            top - load(out, thread), top, build.like(top, 5), [top - top], lambda _, x: [x[0] + 1]
        )
        store(count, out, thread)

    module = emulated(core_kernel([buffer_of(i64)], body), {"i64"})
    assert_same(simulate(module, BLOCK, [np.arange(BLOCK)])[0], -(-np.arange(BLOCK) // 5))


@pytest.mark.parametrize(("element", "format"), [(f64, "%f"), (i64, "%ld")])
def test_an_emulated_type_is_not_printed_as_its_bits(element, format):
    def body(kernel, thread, values):
        build.emit(gpu.PrintfOp(format, load(values, thread)))

    with pytest.raises(LoweringError, match="this target"):
        emulate(core_kernel([buffer_of(element)], body), {element.name})
