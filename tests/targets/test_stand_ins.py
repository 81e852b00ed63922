"""The stand-ins object to what a GPU would get wrong, or their passes would mean little."""

import pytest
from support.gpus import open_for_test

from warpfold.devices.base import DeviceError
from warpfold.targets.gpu.source import Source


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (threadIdx.x < 39) __syncthreads();", "thread 39 does not reach the barrier"),
        ("__shfl_xor_sync(~0u, 1, 1);", "thread 39 waits at line 1 for lanes 0xffffffff"),
        ("__ballot_sync(1u, 1);", "lane 1 is not in its own mask"),
        ("unsigned n = 1u << threadIdx.x;", "a shift is out of range"),
        ("alignas(8) char a[16]; *(long*)(a + threadIdx.x) = 0;", "an access is not aligned"),
    ],
)
def test_faults_are_reported(body, message):
    device = open_for_test("fiber-cuda")
    kernel = device.load(Source(f"__global__ void faulty() {{ {body} }}", "faulty", (40, 1, 1), ()))
    with pytest.raises(DeviceError, match=message):
        device.launch(kernel, (1, 1, 1), [])
