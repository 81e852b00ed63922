"""Functions of many steps on Dask arrays."""

import numpy as np
import pytest
from support.libraries import need
from support.long_functions import FUNCTIONS

import warpfold as wf

da = need("dask.array")


@pytest.mark.parametrize("name", ["moving_average", "columns", "shrinking_stencil", "history"])
def test_steps_that_would_multiply(name):
    x, function = np.random.default_rng(0).random((64, 64)), FUNCTIONS[name]
    result = wf.fuse(function)(da.from_array(x, chunks=(32, 64)), 30)
    np.testing.assert_allclose(result.compute(scheduler="sync"), function(x, 30), rtol=1e-11)
