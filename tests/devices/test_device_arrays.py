"""Arrays that stay on an OpenCL or wgpu device."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from support.gpus import open_for_test

import warpfold as wf
from warpfold import gpu

X = np.arange(60, dtype=np.float32).reshape(6, 10)


@pytest.fixture(params=["opencl32", "wgpu"])
def device(request):
    return open_for_test(request.param)


@contextlib.contextmanager
def no_copies(device):
    """On lavapipe a launch also sends and fetches one word, which reports endless loops."""
    kind = type(device)
    with (
        mock.patch.object(kind, "upload", autospec=True, side_effect=kind.upload) as upload,
        mock.patch.object(kind, "download", autospec=True, side_effect=kind.download) as download,
    ):
        yield
    copied = [x.args[1] for x in upload.mock_calls] + [x.args[2] for x in download.mock_calls]
    assert {x.nbytes for x in copied} <= ({4} if device.name == "wgpu" else set())


@gpu.kernel
def add(x, number):
    x[gpu.block_id(), gpu.thread_id()] += number


@wf.fuse
def centred(x, scale):
    return (x - x.mean(1, keepdims=True)) * scale


def test_nothing_is_copied_between_launches_and_calls(device):
    x = wf.to_device(X, device)
    add(x, 0, grid=6, block=10)  # A device for 32 lanes is opened, and probed.
    with no_copies(device):
        for _ in range(3):
            add(x, 1, grid=6, block=10)
            y = centred(x, 2.0)
            add(y[1:], 1, grid=5, block=10)
            largest = wf.max(y, axis=1)
    assert (largest.shape, largest.dtype) == ((6,), np.float32)
    assert np.asarray(largest).tolist() == [9, 10, 10, 10, 10, 10]
    np.testing.assert_array_equal(np.asarray(x), X + 3)


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", ">i4", "f8", "c8"])
def test_views_come_back_as_numpys(device, dtype):
    host = X.astype(dtype).T
    x = wf.to_device(host, device)
    for key in [..., 3, (3, 1), np.s_[1:, ::-2], np.s_[None, -1, 1::2], np.s_[4:4]]:
        np.testing.assert_array_equal(np.asarray(x[key].T), host[key].T)
    assert (len(x), x.ndim, x.size, x[3, 1].item()) == (10, 2, 60, host[3, 1])
    assert wf.to_device(x, device) is x


@pytest.mark.parametrize("key", [np.s_[:4, :7], np.s_[1:5, 3:], np.s_[::-1, ::-1], np.s_[2:2]])
def test_a_view_is_read_and_written_in_place(device, key):
    host = X.astype(np.int8)
    x = wf.to_device(host, device)
    add(x[key], 1, grid=len(host[key]), block=host[key].shape[1])
    host[key] += 1
    np.testing.assert_array_equal(np.asarray(x), host)
    with no_copies(device):
        total = wf.sum(x[key], axis=1)
    np.testing.assert_array_equal(np.asarray(total), host[key].sum(1))


def test_a_value_is_fetched_where_python_needs_it(device):
    weights = wf.to_device(X[0], device)

    @wf.fuse
    def clipped(x):
        return (x * weights).max() if x.max() > 50 else x.min()

    assert float(clipped(wf.to_device(X, device))) == 59 * 9


def test_any_warp_size_works_on_the_same_array(device):
    @gpu.kernel
    def lanes(out):
        out[gpu.thread_id()] = gpu.warp_sum(1)

    out = wf.to_device(np.zeros(32, np.int32), device)
    for warp_size in (None, 8):
        lanes(out, block=32, warp_size=warp_size)
        assert int(wf.max(out)) == (warp_size or 32)


def test_the_device_may_come_from_the_options():
    open_for_test("opencl32")
    with wf.options(device="opencl"):
        x = wf.to_device([1, 2, 3])
        assert int(wf.sum(x)) == 6
    assert repr(x) == "<(3,) array of int64 on opencl>"


def test_float64_is_refused_where_the_arrays_device_lacks_it():
    x = wf.to_device(X, open_for_test("wgpu32bit"))
    with pytest.raises(wf.TraceError, match="float64 for a device that lacks it"):
        wf.fuse(lambda x: np.exp(x.astype(float)), strict=True)(x)


def test_places_are_not_mixed():
    one, other = (wf.to_device(X, open_for_test(name)) for name in ("opencl32", "wgpu"))
    both = wf.fuse(lambda a, b: (a * b).sum())
    with pytest.raises(wf.DeviceError, match="on the opencl device and another on the wgpu"):
        both(one, other)
    with pytest.raises(wf.DeviceError, match="a is on the opencl device and argument b is on the"):
        both(one, X)
    with pytest.raises(wf.DeviceError, match="device is 'sim', but an array is on the wgpu"):
        add(other, 1, block=1, device="sim")
    np.testing.assert_array_equal(np.asarray(wf.to_device(one, open_for_test("wgpu"))), X)


def test_nothing_quietly_runs_on_the_host():
    x = wf.to_device(X, open_for_test("opencl32"))
    for step in (np.sum, np.sort, lambda x: x == 1, wf.fuse(lambda x: np.sort(x))):
        with pytest.raises(TypeError, match="does not run on an array on opencl"):
            step(x)
    with pytest.raises(TypeError, match="only integers and slices"):
        x[[0, 1]]
    with pytest.raises(TypeError, match="out cannot be an array on opencl"):
        wf.sum(x, axis=0, out=x[0])


@pytest.mark.parametrize("device", [None, "cpu", "cuda"])
def test_other_devices_keep_no_arrays(device):
    with pytest.raises(ValueError, match="takes the device 'opencl' or 'wgpu'"):
        wf.to_device(X, device)
