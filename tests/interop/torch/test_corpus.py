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


@pytest.mark.parametrize("function", corpus.COMPILED, ids=lambda x: x.__name__)
def test_no_rule_needs_float64(function):
    """It is slow on most GPUs. A step in it would be refused here."""
    args = corpus.arguments(function)
    assert Rehearsal(function, args, {}, has_float64=False, is_strict=True, as_numpy=False).runs


@pytest.mark.parametrize("function", [corpus.smoothed_cross_entropy, corpus.residual_norm])
def test_on_a_gpu_device(function):
    with wf.options(device="sim"):
        tensors.compare(wf.fuse(function, strict=True), function, *corpus.arguments(function))
