"""Every public name has a docstring with its arguments, and an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest
from support.gpus import open_for_test

import warpfold as wf
from warpfold import gpu, vector
from warpfold.api.fuse import Fused
from warpfold.gpu.launch import Kernel

MODULES = {"wf": wf, "gpu": gpu, "vector": vector}
EXPORTED = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in MODULES.items()
    for name in module.__all__
}
# A dialect's methods are the emitter's hooks, which are not stable.
METHODS = {
    f"{owner}.{name}": member
    for owner, value in EXPORTED.items()
    if inspect.isclass(value) and value is not gpu.Dialect
    for name, member in vars(value).items()
    if inspect.isfunction(member) and not name.startswith("_")
}
# What `fuse` and `kernel` return.
RETURNED = {
    x.__qualname__: x for x in (Fused.explain, Fused.source, Kernel.__call__, Kernel.source)
}
PUBLIC = EXPORTED | METHODS | RETURNED


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_lists_the_arguments(name):
    value = PUBLIC[name]
    assert value.__doc__
    if inspect.isclass(value) and issubclass(value, Exception):
        return
    section = inspect.getdoc(value).partition("\nArgs:\n")[2].partition("\n\n")[0]
    listed = re.findall(r"^    \**(\w+): ", section, re.MULTILINE)
    assert listed == [x for x in inspect.signature(value).parameters if x != "self"]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name):
    text = PUBLIC[name].__doc__
    example = doctest.DocTestParser().get_doctest(text, {"np": np, **MODULES}, name, None, 0)
    assert example.examples
    if any("wgpu" in step.source for step in example.examples):
        open_for_test("wgpu")
    assert not doctest.DocTestRunner(verbose=False).run(example).failed
