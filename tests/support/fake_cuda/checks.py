"""What the CUDA device asks of the driver and of the libraries. Run by test_cuda.py."""

import gc
import pathlib
import struct
import sys
import threading

import cupy
import ml_dtypes
import numpy as np
import pytest
import torch

import warpfold as wf
from support.fake_cuda import driver
from support.fake_cuda.driver import machine
from support.roomy import check_mirror, mirror
from warpfold import gpu, vector
from warpfold.arrays.resident import as_resident
from warpfold.devices import cuda, nvrtc
from warpfold.devices.base import DeviceError
from warpfold.targets.gpu.source import Source

VALUES = np.arange(37_000, dtype=np.float32).reshape(37, 1000) % 11
LONG = np.arange(300_000, dtype=np.float32) % 7
# The fake tensors have no arithmetic of their own.
as_numpy = wf.fuse(as_numpy=True)


def to_torch(values, ordinal=0):
    return torch.tensor(values, device=f"cuda:{ordinal}")


def to_cupy(values, ordinal=0):
    with cupy.cuda.Device(ordinal):
        return cupy.asarray(values)


each_library = pytest.mark.parametrize("put", [to_torch, to_cupy])


@pytest.fixture(autouse=True)
def clean_records():
    gc.collect()
    machine.calls.clear()
    machine.launches.clear()


@each_library
def test_a_call_only_launches_on_the_current_stream_with_the_librarys_memory(put):
    runtime, stream = type(x := put(LONG)).runtime, torch.cuda.Stream()
    x.get()
    with runtime.using(stream):
        wf.sum(x)
        live = runtime.live
        for record in (machine.calls, machine.launches, runtime.allocations):
            record.clear()
        result = wf.sum(x)
        assert set(machine.calls) == {"cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"}
        assert {launch.stream for launch in machine.launches} == {stream.ptr}
        assert struct.pack("P", x.data.ptr) in machine.launches[0].arguments
        # The workspace was the library's too, and has gone back to it.
        assert len(runtime.allocations) > 1
        assert {allocation[:2] for allocation in runtime.allocations} == {(0, stream.ptr)}
        assert runtime.live == live + 1
        assert result.get() == LONG.sum()


@each_library
def test_the_default_stream_is_named_as_the_legacy_one(put):
    wf.sum(put(LONG))
    assert {launch.stream for launch in machine.launches} == {driver.LEGACY_STREAM}


@each_library
def test_work_goes_to_the_arrays_gpu_and_the_current_one_stays(put):
    x, out = put(VALUES, 1), put(np.zeros(37, np.float32), 1)
    with cupy.cuda.Device(0):
        result = wf.sum(x, axis=1)
        wf.sum(x, axis=1, out=out)
        assert machine.contexts.stack == [0]
    assert {launch.gpu for launch in machine.launches} == {result.data.gpu} == {1}
    assert result.get().tolist() == out.get().tolist() == VALUES.sum(1).tolist()


def test_a_thread_with_no_context_can_launch():
    x, results = to_torch(VALUES), []
    thread = threading.Thread(target=lambda: results.append(wf.sum(x, axis=1)))
    thread.start()
    thread.join()
    assert results[0].get().tolist() == VALUES.sum(1).tolist()


def test_numpy_input_is_copied_and_its_memory_freed():
    held = len(machine.memory[0])
    with wf.options(device="cuda"):
        result = wf.sum(VALUES, axis=1)
    np.testing.assert_array_equal(result, VALUES.sum(1), strict=True)
    assert machine.calls.count("cuMemFree") == machine.calls.count("cuMemAlloc") >= 2
    assert len(machine.memory[0]) == held


@pytest.mark.parametrize("is_pinned", [False, True])
def test_an_upload_waits_only_for_pinned_memory(is_pinned, monkeypatch):
    device, data, back = cuda.CudaDevice(), np.full(5, 7, np.uint8), np.zeros(5, np.uint8)
    monkeypatch.setattr(machine, "pinned", {data.ctypes.data} if is_pinned else set())
    memory = device.upload(data)
    assert ("cuStreamSynchronize" in machine.calls) == is_pinned
    data[:] = 0
    device.download(memory, back)
    assert (back == 7).all()


@gpu.kernel
def keep(out, a, b, c, d, e, f, g):
    out[0], out[1], out[2], out[3], out[4], out[5], out[6] = a, b, c, d, e, f, g


NUMBERS = True, np.int8(-3), ml_dtypes.bfloat16(1.5), -(2**40), np.float16(0.25), 0.1, np.float32(7)


def test_scalars_of_every_width_arrive_as_their_bytes():
    keep(out := to_torch(np.zeros(7)), *NUMBERS, block=1)
    (launch,) = machine.launches
    assert launch.arguments[0] == struct.pack("P", out.data_ptr())
    assert launch.arguments[-7:] == [np.array(number).tobytes() for number in NUMBERS]
    assert out.get().tolist() == [float(number) for number in NUMBERS]


def test_a_grid_over_the_limit_is_refused():
    with pytest.raises(DeviceError, match=r"\(1, 65536, 1\) is over the limit.*axis on x"):
        keep(to_torch(np.zeros(7)), *NUMBERS, grid=(1, 65536), block=1)


def test_a_kernel_opts_in_to_shared_memory_up_to_its_gpus_limit():
    with wf.options(device="cuda"):
        check_mirror(47)
        assert "cuFuncSetAttribute" not in machine.calls
        check_mirror(226)
        check_mirror(226)
    assert machine.calls.count("cuFuncSetAttribute") == 1
    with pytest.raises(gpu.LoweringError, match=r"167,008 bytes .* this device allows 166,912"):
        mirror(to_torch(np.zeros(64), 1), count=163 << 7, block=64)


@pytest.mark.parametrize("start", [0, 1, 2])
def test_a_vector_is_loaded_from_a_tensor_at_any_address(start):
    @gpu.kernel
    def copy(x, out):
        vector.store(vector.load(x, 4 * gpu.thread_id(), 4), out, 4 * gpu.thread_id())

    # The stand-in traps a wide access that is not aligned.
    copy(to_torch(LONG[:20])[start:], out := to_torch(np.zeros(18, "f4"))[start:], block=4)
    assert (out.get()[:16] == LONG[start:][:16]).all()


def test_a_graph_does_not_capture_a_copy_from_the_host(monkeypatch):
    monkeypatch.setattr(machine, "capturing", {driver.LEGACY_STREAM})
    x, weights = to_torch(VALUES), list(range(1000))
    assert wf.sum(x).get() == VALUES.sum()
    with pytest.raises(DeviceError, match=r"CUDA graph cannot capture .* an array on the host"):
        as_numpy(lambda x: (x * weights).sum())(x)


def test_a_temporary_is_dropped_after_its_last_use(monkeypatch):
    def balanced(x):
        for axis in (0, 1) * 4:
            x = np.tanh(np.exp(x - x.mean(axis, keepdims=True)))
        return x.sum()

    x, live, launch = to_torch(VALUES), [], cuda.launch
    monkeypatch.setattr(cuda, "launch", lambda *a: live.append(x.runtime.live) or launch(*a))
    as_numpy(balanced)(x)
    assert len(live) >= 8 and live[-1] < max(live)


def test_bfloat16_tensors():
    result = wf.max(to_torch(VALUES.astype(ml_dtypes.bfloat16)), axis=1)
    assert result.dtype is torch.bfloat16
    assert (result.get() == 10).all()


def test_a_cubin_is_compiled_once_for_each_architecture(monkeypatch):
    source = Source('extern "C" __global__ void nothing() {}', "nothing", (1, 1, 1), ())
    code = nvrtc.compile_cubin(source, "sm_90")
    assert code != nvrtc.compile_cubin(source, "sm_80")
    with pytest.raises(DeviceError, match=r"(?s)could not compile nothing for sm_30.*install"):
        nvrtc.compile_cubin(source, "sm_30")
    monkeypatch.delattr("cuda.bindings.nvrtc.nvrtcCompileProgram")
    assert code == nvrtc.compile_cubin(source, "sm_90")


def test_arrays_on_two_gpus_are_refused():
    with pytest.raises(DeviceError, match=r"cuda:0 and another to PyTorch on cuda:1\. Move"):
        as_numpy(lambda a, b: (a * b).sum())(to_torch(VALUES), to_torch(VALUES, 1))


def test_a_cupy_out_on_another_gpu_is_refused():
    with pytest.raises(DeviceError, match=r"cuda:\d and another to \w+ on cuda:\d\. Move"):
        wf.sum(to_cupy(VALUES), axis=1, out=to_cupy(np.zeros(37, np.float32), 1))


def test_a_gpu_that_does_not_exist():
    with pytest.raises(DeviceError, match=r"cuda:2 could not be opened.*nvidia-smi"):
        cuda.CudaDevice(2)


@pytest.mark.parametrize("put", [None, to_torch, to_cupy])
def test_running_out_of_memory(put):
    device = cuda.bound_device([as_resident(put(VALUES))]) if put else cuda.CudaDevice()
    with pytest.raises(DeviceError, match=r"Fake GPU \(cuda:0\) ran out of memory\. Free some"):
        device.allocate(driver.CAPACITY + 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (driver.ILLEGAL_ADDRESS, r"(?s)ILLEGAL_ADDRESS.*CUDA_LAUNCH_BLOCKING"),
        (driver.ASSERT, "an assertion failed.*until the process restarts"),
    ],
)
def test_an_earlier_fault_is_reported_by_a_launch(monkeypatch, fault, message):
    wf.sum(x := to_torch(LONG))
    monkeypatch.setattr(machine, "fault", fault)
    with pytest.raises(DeviceError, match=message):
        wf.sum(x)


@pytest.mark.parametrize(
    ("attribute", "value", "remedy"),
    [
        ("layout", "sparse", r"to_dense\(\)"),
        ("is_neg", lambda: True, r"resolve_neg\(\)"),
        ("data_ptr", lambda: 0, "outside the transform"),
    ],
)
def test_tensors_that_cannot_be_read_in_place(attribute, value, remedy):
    setattr(x := to_torch(VALUES), attribute, value)
    with pytest.raises(TypeError, match=remedy):
        wf.sum(x)


def test_a_kernel_does_not_drop_a_gradient():
    (x := to_torch(np.zeros(7))).requires_grad = True
    with pytest.raises(TypeError, match=r"tensor\.detach\(\)"):
        keep(x, *NUMBERS, block=1)


def test_a_parameter_is_read_under_no_grad(monkeypatch):
    (x := to_torch(LONG)).requires_grad = True
    monkeypatch.setattr(torch, "is_grad_enabled", lambda: False)
    assert wf.sum(x).get() == LONG.sum()


@each_library
def test_complex_arrays(put):
    values = (np.arange(12).reshape(3, 4) * (1 + 2j)).astype(np.complex64)
    z, held = put(values).T[::2], put(values[:, 0])
    total = as_numpy(lambda z: (z * held).sum(1))(z)
    assert type(total) is type(z)
    assert np.array_equal(total.get(), values.T[::2] @ values[:, 0])


def test_an_expanded_tensor_is_not_written():
    with pytest.raises(ValueError, match="read-only"):
        keep(to_torch(np.zeros(1)).expand(7), *NUMBERS, block=1)


def test_the_benchmark_at_a_tiny_size(monkeypatch, capsys):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[3] / "benchmarks")
    monkeypatch.setitem(sys.modules, "torch", None)
    import gpu_throughput

    def lines(*arguments):
        with pytest.raises(SystemExit, match="a target was missed"):
            gpu_throughput.main(["--gibibytes=2e-5", "--rounds=1", *arguments])
        return capsys.readouterr().out.splitlines()

    # NumPy, which is behind the fake CuPy, is faster than a fiber for each thread.
    report = lines("1", "2")
    assert "Right and timed: 2 of 2 workloads: met" in report
    assert "Speed-up on PyTorch: not measured" in report
    assert sum(line.count("| absent ") == 2 for line in report) == 2
    assert any(line.startswith("Plain sum") and line.endswith("MISSED") for line in report)
    assert any("| no time | - | absent | no time |" in line for line in lines("1", "--seconds=0"))
    monkeypatch.setattr(
        wf, "fuse", lambda function, as_numpy: lambda x: (function(x)[0] * 1.00001,)
    )
    assert sum("| WRONG |" in line for line in lines("1", "2")) == 2
