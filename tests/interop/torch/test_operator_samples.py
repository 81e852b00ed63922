"""The rules, against the samples that torch tests its own operators with.

Each sample compiles a kernel or two, so the suite takes a seeded share of them. For more, set
WARPFOLD_TORCH_SAMPLES to the number for each operator and dtype.
"""

import functools
import itertools
import operator
import os
import random
import warnings

import pytest
from support.libraries import need

import warpfold as wf

torch = need("torch")
need("expecttest")
tensors = need("support.tensors")
RULES = need("warpfold.interop.torch.rules").RULES
with warnings.catch_warnings(), torch.backends.__allow_nonbracketed_mutation():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db
# That import forbids `torch.backends.x.enabled = ...` in this process, and the block restores it.

pytestmark = pytest.mark.filterwarnings("ignore")
COUNT = int(os.environ.get("WARPFOLD_TORCH_SAMPLES", 0))
CANCELLING = ("logcumsumexp", "layer_norm", "normalize")
OTHER_DTYPES = (torch.bfloat16, torch.float16, torch.int32, torch.uint8, torch.bool)


def spellings(info):
    """The function and the method of this name, where they have a rule."""
    try:
        function = operator.attrgetter(info.name)(torch)
    except AttributeError:
        function = None
    # Some entries pass their samples to a function of their own, in another order.
    if function in RULES:
        yield lambda *args, **keywords: function(*args, **keywords)
    if info.name in RULES and info.name != "where":
        yield lambda x, *args, **keywords: getattr(x, info.name)(*args, **keywords)


OPERATORS = [x for x in op_db if any(spellings(x))]


def check(function, sample):
    """Gives whether it compiled."""
    args = (sample.input, *sample.args)
    try:
        tensors.compare(wf.fuse(function, strict=True), function, *args, **sample.kwargs)
    except wf.TraceError:
        tensors.compare(wf.fuse(function), function, *args, **sample.kwargs)
        return False
    return True


def samples(info, dtype, count, choice):
    # Some gradients cancel, and torch's own are then far from exact in narrower floats.
    dtype = torch.float64 if info.name.endswith(CANCELLING) and dtype.is_floating_point else dtype
    has_gradient = dtype.is_floating_point and info.supports_autograd
    torch.manual_seed(0)
    found = [*itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=has_gradient), 200)]
    found = [
        x for x in found if all(y.layout is torch.strided for y in tensors.tensors_in(x.input))
    ]
    return choice.sample(found, min(count, len(found)))


@pytest.mark.parametrize("info", OPERATORS, ids=lambda x: x.full_name)
def test_values_layouts_and_gradients(info):
    choice = random.Random(info.full_name)
    dtypes = [torch.float32, choice.choice(OTHER_DTYPES)]
    for dtype in dtypes if COUNT else [choice.choice(dtypes)]:
        dtype = dtype if info.supports_dtype(dtype, "cpu") else torch.float32
        for sample in samples(info, dtype, COUNT or 1, choice):
            check(choice.choice([*spellings(info)]), sample)


@pytest.mark.parametrize(
    "info", [x for x in OPERATORS if x.error_inputs_func], ids=lambda x: x.full_name
)
def test_errors(info):
    function = next(spellings(info))
    for case in info.error_inputs("cpu"):
        sample = case.sample_input
        call = functools.partial(tensors.compare, wf.fuse(function), function)
        call(sample.input, *sample.args, **sample.kwargs)
