"""Each of warpfold's own errors points to a section of docs/errors.md."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import warpfold as wf
from warpfold import gpu, ir
from warpfold.devices.errors import out_of_memory, require_one_buffer

PAGE = (Path(__file__).parent.parent / "docs/errors.md").read_text(encoding="utf-8")
ERRORS = {
    f"{prefix}.{name}": value
    for prefix, module in {"wf": wf, "gpu": gpu, "ir": ir}.items()
    for name in module.__all__
    if isinstance(value := getattr(module, name), type) and issubclass(value, Exception)
}
SECTIONS = {
    title.lower().replace(" ", "-"): text
    for title, text in re.findall(r"^##+ (.*)\n((?:(?!#).*\n)*)", PAGE, re.MULTILINE)
}


@pytest.mark.parametrize("name", ERRORS)
def test_the_message_ends_with_the_section_that_names_the_class(name):
    error = pickle.loads(pickle.dumps(ERRORS[name]("the cause")))
    assert error.description == "the cause"
    assert str(error) == f"the cause\nSee docs/errors.md#{error.section}"
    assert f"`{name}`" in SECTIONS[error.section]


def test_each_section_has_one_class():
    assert sorted(SECTIONS) == sorted(error.section for error in ERRORS.values())


def test_a_broken_law_is_still_a_value_error():
    with pytest.raises(ValueError) as caught:
        wf.Reducer(identity=0.0, combine=np.subtract).check()
    assert caught.type is wf.LawError


def test_a_lack_of_memory_is_still_a_device_error():
    with pytest.raises(wf.DeviceError) as caught:
        require_one_buffer("the device", 2, 1)
    assert caught.type is type(out_of_memory("the device")) is wf.DeviceMemoryError
