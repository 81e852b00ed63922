"""The wgpu driver, and the WGSL that it runs. Reductions are the conformance suite's business."""

import copy
import functools
import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support.core_ops import (
    BLOCK,
    FLOATS,
    INTEGERS,
    Table,
    assert_fma_is_close,
    atomics,
    moves,
    operands,
    operations,
    simulate,
)
from support.exact import assert_same, quietly
from support.gpus import open_for_test

from warpfold import gpu
from warpfold.devices import kernels
from warpfold.devices.base import DeviceError
from warpfold.ir import build
from warpfold.ir.types import bf16, f16, f32, f64, i8, i16, i32, i64
from warpfold.lower.elementary.floats import two_sum
from warpfold.lower.errors import LoweringError
from warpfold.targets.gpu.text import words_of
from warpfold.targets.gpu.wgsl import Wgsl


@pytest.fixture
def device():
    return open_for_test("wgpu")


@pytest.fixture
def driver(device):
    return sys.modules[type(device).__module__]


def varied(device, dialect=None, **traits):
    other = copy.copy(device)
    other.dialect, other.traits = dialect or device.dialect, device.traits._replace(**traits)
    return other


def run_table(device, table):
    arguments = table.arguments()
    kernels.launch(device, table.module(), (table.threads // BLOCK, 1, 1), arguments)
    return table.results(arguments[1])


@functools.cache
def flushes_subnormals(device):
    table = Table(f32, {"twice": lambda x: x + x}, [np.full(BLOCK, 1e-40, "f4")])
    return not run_table(device, table)["twice"].any()


def operands_for(device, element):
    """WGSL lets a device take subnormals for zero. One that does gets nothing near them."""
    columns = operands(element, 2000)
    if element.is_float and flushes_subnormals(device):
        for x in columns:
            x[quietly(lambda x: (x != 0) & (abs(x.astype("f8")) < 2.0**-40), x)] = 1
    return columns


def assert_as_simulated(device, module, arguments):
    expected = simulate(module, BLOCK, arguments)
    kernels.launch(device, module, (1, 1, 1), arguments)
    assert_same(arguments, expected)


@pytest.mark.parametrize(
    ("name", "element"),
    [*(("wgpu", x) for x in FLOATS + INTEGERS), ("wgpu32bit", f64), ("wgpu32bit", i64)],
    ids=str,
)
def test_every_op(name, element):
    device = open_for_test(name)
    table = Table(element, operations(element), operands_for(device, element))
    results = run_table(device, table)
    if element in (f32, f64) and element.name not in device.dialect.lacks:
        assert_fma_is_close(table, results["fma"])
        del table.functions["fma"], table.types["fma"]
    assert table.differences(results) == []


@pytest.mark.parametrize("element", [i8, i32], ids=str)
def test_a_widened_integer_keeps_its_sign(device, element):
    def wide(x):
        return build.resize(x, i64, is_signed=True)

    functions = {
        "is negative": lambda a, b, c: wide(a) < 0,
        "is above 5": lambda a, b, c: wide(a) > 5,
        "is below another": lambda a, b, c: wide(a) < wide(b),
        "as f32": lambda a, b, c: build.cast("sitofp", wide(a), f32),
        "as f64": lambda a, b, c: build.cast("sitofp", wide(a), f64),
    }
    table = Table(element, functions, operands_for(device, element))
    assert table.differences(run_table(device, table)) == []


@pytest.mark.parametrize("element", [f32, f64], ids=str)
def test_the_compiler_does_no_algebra(device, element):
    functions = {
        "two-sum": lambda a, b, c: two_sum(a, b)[1],
        "there and back": lambda a, b, c: a + b - b,
        "less itself": lambda a, b, c: a - a,
        "plus its negative": lambda a, b, c: a + -a,
        "twice less twice": lambda a, b, c: -(a + b) - -(a + b),
        "unfused": lambda a, b, c: a * b + c,
        "common factor": lambda a, b, c: a * b + a * c,
        "two constants": lambda a, b, c: a + 0.1 + 0.7,
        "plus zero": lambda a, b, c: a + 0,
        "times zero": lambda a, b, c: a * 0,
        "minus zero": lambda a, b, c: a * -0.0,
        "over itself": lambda a, b, c: a / a,
        "is NaN": lambda a, b, c: build.is_nan(a - b),
        "not less": lambda a, b, c: ~(a < b),
        "picked": lambda a, b, c: build.select(a < b, a, b),
        "infinity": lambda a, b, c: a * np.inf,
        "NaN": lambda a, b, c: build.select(a < b, a, np.nan),
    }
    if not flushes_subnormals(device):
        least = float(np.finfo(f"f{element.bytes}").smallest_subnormal)
        functions["subnormal"] = lambda a, b, c: a * least
    if element == f64:
        functions["narrowed"] = lambda a, b, c: build.cast(
            "extf", build.cast("truncf", a, f32), f64
        )
    table = Table(element, functions, operands_for(device, element))
    assert table.differences(run_table(device, table)) == []


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin"])
def test_elementary_functions_keep_their_accuracy(device, name):
    x = np.concatenate([operands_for(device, f32)[0], np.linspace(-100, 100, 6400, dtype="f4")])
    table = Table(f32, {name: lambda x: build.apply(f"math.{name}", x)}, [x])
    expected = quietly(lambda: getattr(np, name)(x.astype("f8")).astype("f4"))
    is_kept = ~(abs(expected) < np.finfo("f4").tiny) | (not flushes_subnormals(device))
    assert_same(run_table(device, table)[name][is_kept], expected[is_kept], within=2)


def test_subnormals_have_logarithms_and_do_not_stall_a_remainder(device):
    x = np.geomspace(1e-44, 1e-38, BLOCK).astype("f4")
    functions = {
        "log": lambda x: build.apply("math.log", x),
        "fmod": lambda x: build.like(x, 3) % x,
    }
    results = run_table(device, Table(f32, functions, [x]))
    assert_same(results["log"], np.log(x.astype("f8")).astype("f4"), within=2)
    assert_same(results["fmod"], x * np.nan if flushes_subnormals(device) else np.fmod(3, x))


def test_a_remainder_is_exact_up_to_the_largest_float(device):
    table = Table(f32, {"fmod": lambda a, b, c: a % b}, operands_for(device, f32))
    assert table.differences(run_table(device, table)) == []


@pytest.mark.parametrize(
    ("element", "length"), [(i8, 1), (i8, 16), (bf16, 2), (f32, 4), (f64, 2)], ids=str
)
@pytest.mark.parametrize("name", ["wgpu", "wgpu32bit"])
def test_values_move(name, element, length):
    assert_as_simulated(open_for_test(name), *moves(element, length))


@pytest.mark.parametrize(
    ("element", "kind"),
    [(i16, "addi"), (i32, "mins"), (i32, "maxu"), (f32, "addf"), (f16, "maximumf")],
    ids=str,
)
def test_atomics(device, element, kind):
    assert_as_simulated(device, *atomics(element, kind))


def test_a_64_bit_sum_is_atomic_in_two_words():
    assert_as_simulated(open_for_test("wgpu32bit"), *atomics(i64, "addi"))


@pytest.mark.parametrize(
    ("element", "kind"), [(f64, "addf"), (i64, "mins"), (i64, "maxu")], ids=str
)
def test_atomics_on_64_bits_work_or_are_refused(device, element, kind):
    with pytest.raises(LoweringError, match="no 64-bit atomics"):
        assert_as_simulated(open_for_test("wgpu32bit"), *atomics(element, kind))
    if "long_atomics" not in device.dialect.lacks:
        assert_as_simulated(device, *atomics(element, kind))


@gpu.kernel
def across_lanes(x, out):
    i = gpu.thread_id()
    out[0, i] = gpu.warp_inclusive_sum(x[i])
    if x[i] % 3:
        out[1, i] = gpu.warp_sum(x[i])


def test_subgroups_may_be_narrower_than_the_devices(device):
    x, outs = np.arange(45, dtype="i4") ** 3, np.zeros((2, 2, 45), "i4")
    across_lanes(x, outs[0], block=45, device=varied(device, warp_size=4))
    across_lanes(x, outs[1], block=45, device="sim", warp_size=4)
    assert_same(*outs)


def test_subgroups_that_are_too_narrow_are_reported(device):
    if device.traits.warp_size == 32:
        pytest.skip("needs an adapter with fewer than 32 lanes")
    x, out = np.ones(64, "i4"), np.zeros((2, 64), "i4")
    with pytest.raises(DeviceError, match="did not run 32 neighbouring threads"):
        across_lanes(x, out, block=64, device=varied(device, warp_size=32))


@gpu.kernel
def count_up(out, outer, inner):
    total = np.int32(1)
    for _ in range(outer):
        for _ in range(inner):
            total = total * 3 + 1
    out[gpu.thread_id()] = total


@pytest.mark.parametrize(("outer", "inner"), [(1, 65_000), (1, 70_000), (300, 300)])
def test_a_loop_is_finished_or_reported(device, outer, inner):
    out, failure = np.zeros(1, "u4"), ""
    try:
        count_up(out, outer, inner, block=1, device=device)
    except DeviceError as error:
        failure = str(error)
    is_right = out[0] == (3 * pow(3, outer * inner, 2**33) - 1) // 2 % 2**32
    assert is_right or (outer * inner > 65_535 and "65,535 iterations" in failure)


@gpu.kernel
def settle(x, out):
    """Threads learn from shared memory whether to go round again, and count from their own ids."""
    i, more = gpu.thread_id(), gpu.shared(1, np.int32)
    if i == 0:
        more[0] = x[0]
    gpu.barrier()
    while more[0] > 0:
        gpu.barrier()
        if i == 0:
            more[0] -= 1
        for k in range(i, 32, 16):
            gpu.barrier()
            out[i] += k
    if more[0] == 0:
        gpu.barrier()
        out[i] += 1


def test_barriers_are_shown_to_be_uniform_in_standard_wgsl(device):
    x, out = np.int32([3]), np.zeros(16, "i4")
    text = settle.source(x, out, block=16, target="wgsl")
    assert text.count("= wf_uniform(") == 3
    settle(x, out, block=16, device=varied(device, Wgsl()))
    assert_same(out, np.arange(16, dtype="i4") * 6 + 49)


def test_standard_wgsl_enables_subgroups_and_has_no_64_bit_types():
    text = across_lanes.source(np.zeros(32), np.zeros((2, 32)), block=32, target="wgsl")
    code = [line for line in text.splitlines() if line and not line.startswith("//")]
    assert code[0] == "enable subgroups;"
    assert not {"f16", "f64", "i64", "u64"} & set(words_of("\n".join(code)))


@gpu.kernel
def shift(source, target, amount):
    assert amount >= 0, "a negative amount"
    value = source[gpu.thread_id()]
    gpu.barrier()
    target[gpu.thread_id()] = value + amount


def test_memory_may_be_bound_twice(device):
    x = np.arange(8, dtype="i4")
    shift(x, x, 10, block=8, device=device)
    assert x.tolist() == [*range(10, 18)]


def test_a_failed_assertion_is_an_error(device):
    with pytest.raises(DeviceError, match=r"(?s)test_wgpu.py.*a negative amount"):
        shift(np.zeros(8, "i4"), np.zeros(8, "i4"), -1, block=8, device=device)


@pytest.mark.parametrize("size", [0, 1, 4, 7, 33])
def test_any_number_of_bytes_is_copied(device, size):
    data, back = np.arange(1, size + 1, dtype="u1"), np.zeros(size, "u1")
    device.download(device.upload(data), back)
    assert_same(back, data)


def test_limits_are_named(device):
    x = np.zeros(8, "i4")
    with pytest.raises(DeviceError, match=r"cannot hold .* bytes in one buffer.*smaller parts"):
        device.allocate(device.traits.max_buffer_bytes + 1)
    with pytest.raises(DeviceError, match=r"9 workgroups along one axis.*allows 8"):
        shift(x, x, 0, grid=(1, 9), block=8, device=varied(device, max_groups=8))
    with pytest.raises(DeviceError, match=r"8 threads in a workgroup.*allows 4"):
        shift(x, x, 0, block=8, device=varied(device, max_block=4))
    with pytest.raises(DeviceError, match=r"4 bytes of shared memory.*allows 2"):
        settle(x, x, block=8, device=varied(device, shared_bytes=2))


def test_running_out_of_memory_is_named(device, driver):
    def refuse(**_):
        raise driver.wgpu.GPUOutOfMemoryError("Not enough memory left")

    full = varied(device)
    full._device = SimpleNamespace(create_buffer=refuse)
    with pytest.raises(DeviceError, match=r"ran out of memory.*smaller parts"):
        full.allocate(16)


@pytest.mark.parametrize(
    ("adapters", "wanted", "message"),
    [
        ([], "", "found no adapter.*mesa-vulkan-drivers"),
        (["Old (OpenGL)"], "New", "'New' names no adapter"),
    ],
)
def test_a_missing_adapter_is_named(driver, monkeypatch, adapters, wanted, message):
    found = [SimpleNamespace(summary=x, features=set()) for x in adapters]
    monkeypatch.setattr(driver.wgpu.gpu, "enumerate_adapters_sync", lambda: found)
    monkeypatch.setenv("WGPUPY_WGPU_ADAPTER_NAME", wanted)
    with pytest.raises(DeviceError, match=message):
        driver._adapter.__wrapped__()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    monkeypatch.delitem(sys.modules, "warpfold.devices.wgpu", raising=False)
    with pytest.raises(DeviceError, match=r"pip install .*\[wgpu\]"):
        importlib.import_module("warpfold.devices.wgpu")
