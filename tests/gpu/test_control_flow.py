"""Seeded random functions give in each thread what Python itself gives."""

import numpy as np
import pytest
from support.kernels import from_text, in_each_thread
from support.random_functions import Writer


@pytest.mark.parametrize("seed", range(60))
def test_random_function_agrees_with_python(seed, tmp_path):
    text = Writer(seed).function()
    function, x = from_text(tmp_path, text)["function"], np.arange(-10, 30)
    assert in_each_thread(function, x).tolist() == [function(item) for item in x], text
