"""Which arrays count as lying on a GPU, and the refusal of those that cannot be used there."""

import numpy as np
import pytest

import warpfold as wf
from warpfold.arrays.resident import as_resident


class Exporter:
    def __init__(self, device_type):
        self._device_type = device_type

    def __dlpack__(self, **options):
        raise NotImplementedError

    def __dlpack_device__(self):
        return self._device_type, 0


class Described:
    __cuda_array_interface__ = property(lambda self: {"version": 3})


@pytest.mark.parametrize(
    ("array", "remedy"),
    [(Exporter(2), "from_dlpack"), (Exporter(13), "from_dlpack"), (Described(), "asarray")],
)
def test_other_cuda_arrays_are_refused_with_a_way_in(array, remedy):
    with pytest.raises(TypeError, match=rf"is on a GPU.*cupy\.{remedy}\(x\)"):
        wf.sum(array)


@pytest.mark.parametrize("value", [[1.0], np.ones(3), Exporter(1)])
def test_what_is_on_the_host_is_not_resident(value):
    assert as_resident(value) is None
