"""Functions in PyTorch's own idioms do under `fuse` what they do without it."""

import pytest
from support.libraries import need

import warpfold as wf
from warpfold.fusing.rehearsal import Rehearsal

torch = need("torch")
corpus, tensors = need("support.corpus_torch"), need("support.tensors")


@pytest.mark.parametrize("function", corpus.COMPILED + corpus.PARTLY, ids=lambda x: x.__name__)
def test_traced_taped_and_repeated(function):
    fused = wf.fuse(function, strict=function in corpus.COMPILED)
    for seed in range(3):
        torch.manual_seed(seed)
        tensors.compare(fused, function, *corpus.arguments(function))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.nn.functional.pad(x, (1, 1), value=-0.0).signbit(),
        lambda x: x.nan_to_num(nan=-0.0).signbit(),
        lambda x: x.logit(0.7),
    ],
)
def test_an_unusual_number_as_an_option(function):
    tensors.compare(wf.fuse(function), function, torch.tensor([0.1, 0.5, 0.9, torch.nan]))


@pytest.mark.parametrize("function", corpus.COMPILED, ids=lambda x: x.__name__)
def test_no_rule_needs_float64(function):
    """It is slow on most GPUs. A step in it would be refused here."""
    args = corpus.arguments(function)
    assert Rehearsal(function, args, {}, has_float64=False, is_strict=True, as_numpy=False).runs


@pytest.mark.parametrize("function", [corpus.smoothed_cross_entropy, corpus.residual_norm])
def test_on_a_gpu_device(function):
    with wf.options(device="sim"):
        tensors.compare(wf.fuse(function, strict=True), function, *corpus.arguments(function))
