"""A process that runs for long does not grow."""

import sys

import pytest
from support.exact import run_python


def test_calls_with_changing_shapes_leave_nothing_behind():
    code = """
        import gc, sys, numpy as np, warpfold as wf
        x, weighted = np.ones(1 << 18, np.float32), wf.fuse(lambda x, w: (x * w).sum(1))
        def blocks_after(rows):
            for m in rows:
                for k in range(300, 332):
                    wf.max(x[: m * k].reshape(m, k), 1)
                    weighted(x[: m * k].reshape(m, k), m / k)
            gc.collect()
            return sys.getallocatedblocks()
        # Both stretches make a multiple of 256 calls, at which some caches start afresh.
        full = blocks_after(range(300, 316))
        print(blocks_after(range(316, 348)) - full)
    """
    # A leak of one object a call would show as 2,048.
    assert int(run_python(code)) < 1000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_code_is_unloaded_once_it_has_left_the_cache_and_not_before():
    code = """
        import itertools, resource, numpy as np, warpfold as wf
        from warpfold.runtime import compiler, program
        x, kernels, find = np.ones(100), [], program.entry_point
        program.entry_point = lambda kernel: kernels.append(kernel) or find(kernel)
        wf.sum(x)
        # One kernel's code under many keys, since compiling thousands would take minutes.
        code, capacities = compiler._object_code(kernels[0]), itertools.count(1 << 20)
        compiler._object_code = lambda _: code
        def resident_after(count):
            for capacity in itertools.islice(capacities, count):
                find(kernels[0]._replace(capacity=capacity))
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * resource.getpagesize()
        full = resident_after(2000)
        print((resident_after(1000) - full) // 1000, wf.sum(x))
    """
    # In several arenas, glibc's heap would take many more kernels to level off.
    bytes_per_kernel, total = run_python(code, MALLOC_ARENA_MAX="1").split()
    assert int(bytes_per_kernel) < 2000  # The code alone takes a page.
    assert total == "100.0"


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux puts a mapping")
def test_a_kernel_loads_where_the_free_pages_are_gigabytes_apart():
    code = """
        import ctypes, mmap, numpy as np, warpfold as wf
        from ctypes import c_long, c_size_t, c_void_p
        from warpfold.runtime import loader
        libc, load = ctypes.CDLL(None), loader.load
        libc.mmap.restype = c_void_p
        def reserve(size):
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            return libc.mmap(None, c_size_t(size), 0, flags, -1, c_long(0))
        def load_among_holes(*arguments):
            start = reserve(64 << 32)
            while reserve(mmap.PAGESIZE) > start:
                pass
            for hole in range(1, 64):
                libc.munmap(c_void_p(start + (hole << 32)), c_size_t(mmap.PAGESIZE))
            return load(*arguments)
        x = np.zeros(1000, np.float32)
        wf.sum(x)
        loader.load = load_among_holes
        print(wf.fuse(lambda x: np.exp(x).sum())(x))
    """
    assert float(run_python(code)) == 1000
