"""Launches a few lines as the body of a kernel with two arrays and a shared one."""

import textwrap

import numpy as np

from support.kernels import from_text

START = """\
@gpu.kernel
def kernel(x, count):
    me, group = gpu.thread_id(), gpu.block_id()
    s = gpu.shared(64, np.int64)
"""


def launch(folder, body, grid=1, block=64, **options):
    kernel = from_text(folder, START + textwrap.indent(body, "    "))["kernel"]
    x = np.arange(max(grid, 4) * 64) + 1
    kernel(x, np.zeros(2, np.int64), grid=grid, block=block, **options)
    return x
