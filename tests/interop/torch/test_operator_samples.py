"""The rules, against the samples that torch tests its own operators with.

Each sample compiles a kernel or two, so the suite takes one for each operator. For more, set
WARPFOLD_TORCH_SAMPLES to a number. They then include torch's extreme values and odd strides.
"""

import itertools
import operator
import os
import random
import re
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
COUNT = int(os.environ.get("WARPFOLD_TORCH_SAMPLES", 1))
#: All else must compile.
LEFT_TO_TORCH = (
    "complex|cummax|matrices|matrix norm|nuclear|order 0|running|negative padding|memory_format"
    "|power of a tensor|in training|repeat_interleave|on meta|'sign'|different shapes"
    "|max_norm|sparse gradient"
)
CANCELLING = ("logcumsumexp", "layer_norm", "normalize")
#: Which of several equal elements gives the index, and takes the gradient, is left open.
RANKING = ("median", "quantile", "kthvalue", "topk")
DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.int32, torch.uint8, torch.bool)


def spellings(info):
    """The function and the method of this name, where they have a rule."""
    try:
        function = operator.attrgetter(info.name)(torch)
    except AttributeError:
        function = None
    if function is torch.nn.functional.embedding:  # Its samples have the weight first.
        yield lambda weight, index, **keywords: function(index, weight, **keywords)
    elif function in RULES:
        yield lambda *args, **keywords: function(*args, **keywords)
    if info.name in RULES and info.name != "where":  # Its method has another order.
        yield lambda x, *args, **keywords: getattr(x, info.name)(*args, **keywords)


OPERATORS = [x for x in op_db if any(spellings(x)) and x.supported_dtypes("cpu") & {*DTYPES}]


def check(function, sample):
    args = (sample.input, *sample.args)
    try:
        tensors.compare(wf.fuse(function, strict=True), function, *args, **sample.kwargs)
    except wf.TraceError as refusal:
        assert re.search(LEFT_TO_TORCH, refusal.operation)
        tensors.compare(wf.fuse(function), function, *args, **sample.kwargs)


def sample_of(info, dtype, choice):
    # Some gradients cancel, and torch's own are then far from exact in narrower floats.
    dtype = torch.float64 if info.name.endswith(CANCELLING) and dtype.is_floating_point else dtype
    source = info.reference_inputs if COUNT > 1 else info.sample_inputs
    sample = choice.choice([x for x in itertools.islice(source("cpu", dtype), 200) if is_dense(x)])
    if info.name.endswith(RANKING):
        sample.input = without_ties(sample.input)
    sample = sample.noncontiguous() if choice.random() < 1 / 4 else sample
    for x in tensors.tensors_in((sample.input, sample.args, sample.kwargs)):
        x.requires_grad_(x.is_floating_point() and info.supports_autograd and choice.random() < 0.9)
    return sample


def without_ties(x):
    distinct = (torch.randperm(x.numel()) - x.numel() // 2).reshape(x.shape)
    return distinct.to(x.dtype if x.numel() <= 256 else torch.float32)


def is_dense(sample):
    return all(x.layout is torch.strided for x in tensors.tensors_in(sample.input))


@pytest.mark.parametrize("info", OPERATORS, ids=lambda x: x.full_name)
def test_values_layouts_and_gradients(info):
    choice = random.Random(info.full_name)
    dtypes = [x for x in DTYPES if info.supports_dtype(x, "cpu")]
    for _ in range(COUNT):
        sample = sample_of(info, choice.choice([dtypes[0], choice.choice(dtypes)]), choice)
        check(choice.choice([*spellings(info)]), sample)


@pytest.mark.parametrize(
    "info", [x for x in OPERATORS if x.error_inputs_func], ids=lambda x: x.full_name
)
def test_errors(info):
    function = next(spellings(info))
    for case in info.error_inputs("cpu"):
        sample = case.sample_input
        tensors.compare(wf.fuse(function), function, sample.input, *sample.args, **sample.kwargs)
