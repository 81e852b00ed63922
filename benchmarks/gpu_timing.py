"""Times work on the default CUDA stream, and measures how fast the GPU can only read."""

import functools
import statistics
import time

from warpfold.arrays.resident import as_resident
from warpfold.devices.cuda_driver import call, current_ordinal, driver, launch, open_gpu
from warpfold.devices.cuda_libraries import DEFAULT_STREAM, allocate_from_driver
from warpfold.ir.types import i32, i64
from warpfold.lower.parameters import Parameter
from warpfold.targets.gpu.source import Source

ROUNDS, MOST_REPEATS = 5, 20
# A round repeats a call for about this long. A call that takes longer is timed only once more.
ROUND_SECONDS = 0.1

# Written by hand, so that the ceiling owes nothing to the compiler that is measured against it.
READ = Source(
    text="""
struct alignas(16) Chunk { unsigned a, b, c, d; };

static __device__ unsigned fold(Chunk x) { return x.a ^ x.b ^ x.c ^ x.d; }

extern "C" __global__ void read_all(const Chunk* data, unsigned long long count, unsigned* out) {
    unsigned seen = 0;
    const unsigned long long step = gridDim.x * 1024ull;
    for (unsigned long long at = blockIdx.x * 1024ull + threadIdx.x; at < count; at += step) {
        if (at + 768 < count) {
            const Chunk a = data[at], b = data[at + 256], c = data[at + 512], d = data[at + 768];
            seen ^= fold(a) ^ fold(b) ^ fold(c) ^ fold(d);
        } else {
            for (unsigned long long rest = at; rest < count; rest += 256) seen ^= fold(data[rest]);
        }
    }
    // Almost never true, and the compiler cannot tell, so the loads stay.
    if (seen == 0x9e3779b9u) *out = seen;
}
""",
    entry="read_all",
    block=(256, 1, 1),
    parameters=(
        Parameter("buffer", "data", i32),
        Parameter("scalar", "count", i64, argument=1),
        Parameter("buffer", "out", i32, argument=2, is_written=True),
    ),
)


def gpu():
    return open_gpu(current_ordinal())


@functools.cache
def _events():
    with gpu():
        return call(driver.cuEventCreate, 0), call(driver.cuEventCreate, 0)


def _elapsed(work, repeats):
    start, end = _events()
    with gpu():
        call(driver.cuEventRecord, start, DEFAULT_STREAM)
    for _ in range(repeats):
        work()
    with gpu():
        call(driver.cuEventRecord, end, DEFAULT_STREAM)
        call(driver.cuEventSynchronize, end)
        return call(driver.cuEventElapsedTime, start, end) / 1e3 / repeats


def seconds(work, rounds=ROUNDS):
    """The median time of a call among calls made back to back, after one that compiles."""
    _elapsed(work, 1)
    once = _elapsed(work, 1)
    if once > ROUND_SECONDS:
        return once
    repeats, times = min(int(ROUND_SECONDS / once), MOST_REPEATS), []
    for _ in range(rounds):
        work()  # Keeps the GPU busy while the first timed call is launched.
        times.append(_elapsed(work, repeats))
    return statistics.median(times)


def host_seconds(work, rounds=ROUNDS):
    """How long a call takes to return. If the GPU takes less, this is what `seconds` measures."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@functools.cache
def _reader():
    return gpu().load(READ), allocate_from_driver(gpu(), 16)


def read_seconds(arrays, rounds=ROUNDS):
    """The time to read contiguous arrays once with 16-byte loads, with the best of a few grids."""
    kernel, out = _reader()
    spans = [(x.address, x.nbytes // 16) for x in map(as_resident, arrays)]

    def read(groups):
        with gpu():
            for span in spans:
                launch(kernel, (groups, 1, 1), READ, DEFAULT_STREAM, [*span, out.address])

    # From as many workgroups as fit at once, to one for each step of the loop.
    most, processors = -(-spans[0][1] // 1024), gpu().traits.processors
    grids = {min(groups, most) for groups in (8 * processors, 64 * processors, most)}
    return min(seconds(functools.partial(read, groups), rounds) for groups in grids)
