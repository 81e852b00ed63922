"""`source` for a GPU, which needs none."""

import re

import numpy as np
import pytest
from support.mlir_tools import mlir_opt, needs_mlir
from support.tracing import fuse_strictly

import warpfold as wf

total = fuse_strictly(lambda x, w: (x * w).sum())
X = np.empty(1 << 24, np.float32)


@pytest.mark.parametrize("target", ["cuda", "hip", "metal", "opencl", "wgsl"])
def test_the_preface_has_a_value_for_each_argument(target):
    text = re.sub(r"\n//     ", " ", total.source(X, 2.0, target=target))
    launches = re.findall(r"kernel \d, on a grid of \d+, with: (.*)", text)
    headers = text.split("Arguments, in order")[1:]
    assert len(launches) == len(headers) == 2
    for given, header in zip(launches, headers, strict=True):
        parameters = re.findall(r"^//   \w+  +.*argument \d", header, re.MULTILINE)
        assert len(given.split(", ")) == len(parameters)


def test_lengths_do_not_change_the_kernels():
    rows, shapes = fuse_strictly(lambda x: x.var(1)), [(5000, 3000), (4301, 3900)]
    texts = (rows.source(X[: m * k].reshape(m, k), target="cuda") for m, k in shapes)
    first, second = (text.partition("\n\n")[2] for text in texts)
    assert first == second


def test_float64_is_refused_for_a_language_that_lacks_it():
    assert "double" in total.source(X, np.float64(2), target="cuda")
    with pytest.raises(wf.TraceError, match=r"np\.multiply in float64"):
        total.source(X, np.float64(2), target="metal")


@needs_mlir
def test_mlir_is_that_of_the_chosen_device():
    assert "gpu.func" not in total.source(X, 2.0)
    with wf.options(device="cuda", warp_size=64):
        assert mlir_opt(total.source(X, 2.0)).count("gpu.func") == 2
