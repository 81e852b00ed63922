"""The makers' compilers accept the text as it is, and make the intended instructions of it."""

import functools
import math
import re
import shutil

import numpy as np
import pytest
from fuzz.settings import setting
from support.core_ops import Table, operands, operations
from support.gpu_compilers import clang_hip, clang_metal, nvcc, nvrtc
from support.gpu_samples import SAMPLES, kernel_text, of_kernel, of_text
from support.tracing import fuse_strictly

from warpfold import gpu
from warpfold.devices import sources
from warpfold.ir.types import f16, f64, i64
from warpfold.lower.modules import kernel_of
from warpfold.plan.grid.traits import Traits
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.emit import emit_together


@gpu.kernel
def unfused(x):
    x[0], x[1] = x[2] * x[3] + x[4], x[5] - x[6] * x[7]


@gpu.kernel
def checked(x):
    assert x[0] > 0, "it must be positive"


PRINTING = kernel_text("%x: f32, %n: i64", 'gpu.printf "%f %ld\\n", %x, %n : f32, i64')
EXTRA = {
    "unfused f32": of_kernel(unfused, [np.ones(8, "f4")]),
    "unfused f64": of_kernel(unfused, [np.ones(8, "f8")]),
    "checked": of_kernel(checked, [np.ones(1)]),
    "printing": of_text(PRINTING),
}


#: The samples that each language would expand into lane code, which is slow to compile.
_ON_LANES = {
    ("cuda", 32): ["product f32"],
    ("hip", 64): ["product odd pitch", "product u8", "product f64"],
    ("hip", 32): ["product odd pitch", "product f32", "product f64"],
    ("metal", 32): ["product odd pitch", "product i8", "product u8", "product f64"],
}


@functools.cache
def all_kernels(dialect, warp_size, *left_out):
    left_out += ("product i8 constant", *_ON_LANES[dialect, warp_size])
    modules = {x: y.make(warp_size)[0] for x, y in (SAMPLES | EXTRA).items() if x not in left_out}
    for element in (i64, f16, f64):
        table = Table(element, operations(element), operands(element, 0))
        modules[f"arithmetic {element}"] = table.module()
    for name, module in modules.items():
        kernel_of(module).sym_name = name
    return emit_together([(x, 32) for x in modules.values()], dialect, warp_size=warp_size)


def bodies(assembly, start):
    """The code of each kernel, by its sample's name."""
    _, *parts = re.split(start.format(r"warpfold_(\w+)"), assembly)
    return {x.replace("_", " "): y for x, y in zip(parts[::2], parts[1::2], strict=True)}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc(architecture):
    ptx, log = nvrtc(all_kernels("cuda", 32), architecture)
    code = bodies(ptx, r"\.entry {}\(")
    assert "warning" not in log
    for sample in ("wide f32", "wide f16", "wide i8"):
        accesses = re.findall(r"(?:ld|st)\.(?:global|shared)\S*", code[sample])
        assert len(accesses) == 4 and all(re.search(r"v4\.\w32$", x) for x in accesses), accesses
    for sample, instruction in {
        "product f16": "m16n16k16.f32.f32",
        "product transposed": "col.col.m16n16k16",
        "product odd pitch": "m32n8k16.f16.f16",
        "product i8": "s32.s8.s8",
        "product u8": "s32.u8.u8",
        "product f64": "m8n8k4",
    }.items():
        assert re.search(rf"wmma\.mma\.sync\S*{instruction}", code[sample]), sample
    assert "redux.sync" in code["native collectives"]
    for sample in ("unfused f32", "unfused f64"):
        # ptxas fuses a product only if it names no rounding.
        assert "fma" not in code[sample] and code[sample].count("mul.rn") == 2


def test_nvrtc_before_ampere():
    modules = [(SAMPLES[x].make(32)[0], 32) for x in ("native collectives", "product f64")]
    ptx, _ = nvrtc(emit_together(modules, Cuda(capability=75), warp_size=32), "sm_75")
    assert "shfl.sync" in ptx


@pytest.mark.parametrize(
    ("sample", "feature", "before", "since"),
    [
        ("long atomics", r"atomicAdd\(&", 52, 60),
        ("product f16", "wmma", 62, 70),
        ("product i8", "wmma", 70, 72),
        ("product f64", "wmma", 75, 80),
    ],
)
def test_cuda_uses_nothing_that_its_gpu_lacks(sample, feature, before, since):
    """CUDA 13 cannot compile for these GPUs, so only the text is checked."""

    def uses(capability):
        module, _ = SAMPLES[sample].make(32)
        text = emit_together([(module, 32)], Cuda(capability=capability), warp_size=32)
        return len(re.findall(feature, text))

    assert uses(before) < uses(since)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc():
    nvcc(all_kernels("cuda", 32), "sm_80", "sm_90")


@pytest.mark.parametrize(
    ("architecture", "warp_size", "products"),
    [
        ("gfx942", 64, {"f16": "mfma_f32_16x16x16", "f32": "mfma_f32_16x16x4", "i8": "mfma_i32"}),
        ("gfx1100", 32, {"f16": "wmma_f32_16x16x16_f16", "i8": "wmma_i32", "u8": "wmma_i32"}),
    ],
)
def test_hip(architecture, warp_size, products):
    code = bodies(clang_hip(all_kernels("hip", warp_size), architecture), r"\n{}:")
    for sample in ("wide f32", "wide f16", "wide i8"):
        accesses = re.findall(r"global_(?:load|store)_(\w+)", code[sample])
        assert accesses in (["dwordx4"] * 2, ["b128"] * 2)
    for element, instruction in products.items():
        assert f"v_{instruction}" in code[f"product {element}"]
    for sample in ("unfused f32", "unfused f64"):
        assert "_mul_f" in code[sample] and not re.search(r"v_\w*(fma|mac|mad)\w*_f", code[sample])


def test_hip_refuses_the_other_wavefront():
    text = emit_together([(SAMPLES["diverging"].make(32)[0], 32)], "hip", warp_size=32)
    with pytest.raises(AssertionError, match="needs wavefronts of 32 lanes"):
        clang_hip(text, "gfx942")


def test_metal_address_spaces():
    text = all_kernels("metal", 32, "long atomics", "printing")
    clang_metal(text)
    with pytest.raises(AssertionError, match="address space"):
        clang_metal(text.replace("(threadgroup ", "(device "))


def softmax(x):
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def compiled(function, shape, dtype, start=0):
    """The text and each kernel's PTX, for an array that starts so many elements past 16 bytes."""
    memory = np.empty(math.prod(shape) + 32, dtype)
    x = memory[-memory.ctypes.data % 16 // memory.itemsize + start :][: math.prod(shape)]
    with setting("sim", in_place=True):
        text = fuse_strictly(function).source(x.reshape(shape), target="cuda")
    ptx, log = nvrtc(text, "sm_90")
    assert ".local" not in ptx
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}
    code = bodies(ptx, r"\.entry {}\(")
    return text, [code[name] for name in sorted(code)]


def narrow_loads(code):
    """How many of a kernel's loads take less than 16 bytes. None may bypass the read-only cache."""
    loads = re.findall(r"ld\.global\S*", code)
    wide = [x for x in loads if re.search(r"v4\.\w32$|v2\.\w64$", x)]
    assert wide and all(x.startswith("ld.global.nc.") for x in loads), loads
    return len(loads) - len(wide)


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda x: x.sum(), (1 << 26,), "f4"),
        (lambda x: (x.mean(0), x.var(0)), (16384, 4096), "f4"),
        (lambda x: abs(x).max(1), (32768, 4096), "f2"),
    ],
)
def test_reductions_load_16_bytes_and_stay_in_registers(function, shape, dtype):
    _, (first, *_) = compiled(function, shape, dtype)
    assert narrow_loads(first) == 0


@pytest.mark.parametrize(
    ("function", "shape", "dtype", "start"),
    [
        (lambda x: x.sum(), ((1 << 24) + 3,), "f4", 3),
        (lambda x: x.sum(1), (4096, 4096), "f4", 1),
        (lambda x: x.sum(1), (65536, 131), "f4", 0),
        (lambda x: x.sum(1), (16384, 1001), "u1", 5),
        (lambda x: x.argmax(1), (4096, 4099), "f2", 3),
        (lambda x: x.var(1), (4096, 4099), "f8", 1),
        (softmax, (4096, 4097), "f4", 0),
        (softmax, (1024, 50257), "f4", 0),
    ],
)
def test_only_the_edge_of_an_unaligned_row_is_loaded_singly(function, shape, dtype, start):
    _, (first, *_) = compiled(function, shape, dtype, start)
    assert narrow_loads(first) == 1


@pytest.mark.parametrize(("length", "start"), [(1 << 20, 0), (1_000_003, 1)])
def test_a_softmax_of_few_long_rows_fills_the_gpu(length, start):
    text, kernels = compiled(softmax, (8, length), "f4", start)
    peaks, _, sums, _, quotients = map(int, re.findall(r"on a grid of (\d+)", text))
    assert min(peaks, sums, quotients) >= Traits().processors
    # Beside the edge, the sum loads its row's peak.
    assert narrow_loads(kernels[0]) == start and narrow_loads(kernels[2]) == start + 1


def test_slow_float64_is_left_out_of_the_loop_over_elements(monkeypatch):
    def additions(float64_cost):
        monkeypatch.setattr(sources, "traits_of", lambda *_: Traits(float64_cost=float64_cost))
        _, (code,) = compiled(lambda x: x.sum(1), (4096, 4096), "f4")
        return [len(re.findall(rf"add\S*\.{x}", code)) for x in ("f32", "f64")]

    (no_pairs, for_all), (pairs, for_merges) = additions(2), additions(32)
    assert no_pairs == 0 and for_merges < for_all < pairs
