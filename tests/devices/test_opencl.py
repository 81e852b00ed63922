"""The OpenCL driver. What its kernels compute is the conformance suite's business."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from support.gpus import open_for_test

import warpfold as wf
from warpfold import gpu
from warpfold.devices.base import DeviceError


@pytest.fixture
def device():
    return open_for_test("opencl32")


@pytest.fixture
def driver(device):
    return sys.modules[type(device).__module__]


@gpu.kernel
def count_lanes(out):
    out[gpu.thread_id()] = gpu.subgroup_reduce(np.int32(1), "add")


@gpu.kernel
def fill(out, value):
    assert value >= 0, "a negative value"
    out[gpu.block_id() * gpu.block_dim() + gpu.thread_id()] = value


@pytest.mark.parametrize("width", [32, 64])
def test_subgroups_have_the_width_that_was_asked_for(width):
    device, out = open_for_test(f"opencl{width}"), np.zeros(128, np.int32)
    count_lanes(out, block=128, device=device)
    assert device.traits.warp_size == width
    assert (out == width).all()


def test_a_width_is_chosen_or_refused(driver):
    assert driver.OpenClDevice().traits.warp_size == 32
    with pytest.raises(DeviceError, match=r"cannot run subgroups of 128.*Leave warp_size out"):
        driver.OpenClDevice(warp_size=128)


@pytest.mark.parametrize("size", [0, 1, 7, 4099])
def test_bytes_come_back_as_they_went(device, size):
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    data.flags.writeable = False
    back = np.zeros_like(data)
    device.download(device.upload(data), back)
    assert (back == data).all()


def test_scalars_of_every_width_arrive(device):
    values = True, np.int8(-3), ml_dtypes.bfloat16(1.5), 2**40, np.float16(0.25), 0.1, np.float32(7)

    @gpu.kernel
    def keep(out, a, b, c, d, e, f, g):
        out[0], out[1], out[2], out[3], out[4], out[5], out[6] = a, b, c, d, e, f, g

    keep(out := np.zeros(7), *values, block=1, device=device)
    assert out.tolist() == [float(value) for value in values]


def test_a_failed_assertion_names_its_line_and_leaves_the_device_usable(device):
    out = np.zeros(64, np.int64)
    with pytest.raises(DeviceError, match=r"(?s)test_opencl\.py:\d+.*a negative value"):
        fill(out, -1, grid=2, block=32, device=device)
    fill(out, 5, grid=2, block=32, device=device)
    assert (out == 5).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_negated_value_outlives_a_barrier(device, dtype):
    @gpu.kernel
    def negations(x, out):
        i = gpu.thread_id()
        a, b, c, d = -x[0, i], x[1, i] * -1, x[2, i] / -1, -0.0 - x[3, i]
        e, f = np.copysign(x[4, i], -1), -abs(x[5, i])
        out[6, i] = a + b * c + d * e + f
        gpu.barrier()
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i], out[5, i] = a, b, c, d, e, f

    x = np.arange(1, 769, dtype=dtype).reshape(6, 128)
    negations(x, out := np.zeros((7, 128), dtype), block=128, device=device)
    assert (out[:6] == -x).all(1).tolist() == [True] * 6


def test_nested_scans_of_a_negated_value(device):
    def nested(t):
        decay = np.exp2(-t)
        return np.cumsum(np.cumsum(decay) * decay)

    t = np.arange(300) % 4 / 9
    with wf.options(device=device):
        np.testing.assert_allclose(wf.fuse(nested)(t), nested(t), 1e-13)


def test_threads_do_not_mix_up_their_arguments(device):
    outs = np.zeros((4, 8, 32), np.int64)

    def work(number):
        for out in outs[number]:
            fill(out, number + 1, block=32, device=device)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (outs == np.arange(1, 5)[:, None, None]).all()


def test_too_much_memory_is_an_error_with_a_remedy(device, driver, monkeypatch):
    with pytest.raises(DeviceError, match=r"in one buffer.*smaller parts"):
        device.allocate(device.traits.max_buffer_bytes + 1)

    class Full(driver.cl.Error):
        code = driver.cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE

    def refuse(*arguments):
        raise Full

    monkeypatch.setattr(driver.cl, "enqueue_copy", refuse)
    with pytest.raises(DeviceError, match=r"ran out of memory\. Free some"):
        device.upload(np.zeros(4, np.uint8))


SUBGROUPS = "cl_khr_subgroup_ballot cl_khr_subgroup_shuffle"
CPU, GPU = 2, 4


def described(name="", kind=GPU, version="3.0", maker="", extensions=SUBGROUPS):
    return SimpleNamespace(
        name=name,
        type=kind,
        version=f"OpenCL {version} ",
        platform=SimpleNamespace(name=maker),
        extensions=extensions,
    )


def offer(monkeypatch, driver, *devices):
    platforms = [SimpleNamespace(get_devices=lambda x=x: [x]) for x in devices]
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(driver.cl, "get_platforms", lambda: platforms)


def test_a_usable_gpu_is_preferred(driver, monkeypatch):
    devices = described("a", CPU), described("b", GPU, "1.1"), described("c", GPU, "1.2")
    offer(monkeypatch, driver, *devices)
    assert driver._choose().name == "c"


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        ([], "no OpenCL driver was found. Install"),
        ([described("old", GPU, "1.1")], r"1\.2 or later \(old: OpenCL 1\.1.*device='wgpu'"),
    ],
)
def test_unusable_devices_are_refused(driver, monkeypatch, devices, message):
    offer(monkeypatch, driver, *devices)
    with pytest.raises(DeviceError, match=message):
        driver.OpenClDevice()


def test_only_sound_subgroups_are_used(driver):
    assert driver._has_subgroups(described())
    assert not driver._has_subgroups(described(extensions="cl_khr_subgroups"))
    assert not driver._has_subgroups(described(maker="Portable Computing Language"))


def test_pyopencl_ctx_chooses(driver, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "intel:0")
    assert "Intel" in driver._choose().platform.name
    monkeypatch.setenv("PYOPENCL_CTX", "no such maker")
    with pytest.raises(DeviceError, match="PYOPENCL_CTX='no such maker' names no OpenCL device"):
        driver.OpenClDevice()


def test_a_missing_extra_is_named():
    program = (
        "import sys; sys.modules['pyopencl'] = None\n"
        "import numpy as np, warpfold as wf\n"
        "with wf.options(device='opencl'): wf.sum(np.ones(3))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    last = done.stderr.splitlines()[-2]
    assert last.startswith("warpfold.DeviceUnavailableError: the opencl device needs PyOpenCL")
    assert last.endswith('pip install ".[opencl]"')
