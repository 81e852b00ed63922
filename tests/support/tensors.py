"""Holds a fused function of tensors against the plain one, gradients included."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

#: Relative, and as a share of the largest element.
_TOLERANCES = {torch.float64: 1e-9, torch.float32: 3e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def copied(tree):
    """With the same strides, and each a leaf."""

    def copy(x):
        storage = x.untyped_storage().clone()
        made = x.new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())
        return made.requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, copy, tree)


def assert_close(got, expected, dtypes=()):
    """`dtypes` are others that it may have been rounded to on its way."""
    tolerance = max(_TOLERANCES.get(x, 0) for x in (expected.dtype, *dtypes))
    sizes = expected.detach()[expected.isfinite()].abs() if tolerance else []
    scale = max(float(sizes.max()), 0.1) if len(sizes) else 1
    torch.testing.assert_close(
        got, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True
    )


def _order(tensor):
    axes = [at for at in range(tensor.ndim) if tensor.shape[at] > 1 and tensor.numel()]
    return sorted(axes, key=lambda at: -tensor.stride(at))


def assert_same(got, expected):
    assert type(got) is type(expected)
    for own, right in zip(tree_leaves(got), tree_leaves(expected), strict=True):
        assert type(own) is type(right)
        if isinstance(right, torch.Tensor):
            assert_close(own, right)
            assert (own.requires_grad, _order(own)) == (right.requires_grad, _order(right))
        elif isinstance(right, float):
            assert_close(torch.tensor(own), torch.tensor(right))
        else:
            assert getattr(own, "shape", None) == getattr(right, "shape", None)
            assert torch.as_tensor(own == right).all()


def gradients(results, inputs):
    """Of a fixed random mix of the results. None for an input that they do not depend on."""
    results = [x for x in tensors_in(results) if x.requires_grad]
    inputs = [x for x in inputs if x.requires_grad and x.is_leaf]
    if not (results and inputs):
        return []
    random = torch.Generator().manual_seed(0)
    seeds = [(torch.rand(x.shape, generator=random) + 0.5).to(x) for x in results]
    return torch.autograd.grad(results, inputs, seeds, allow_unused=True)


def compare(fused, plain, *args, **keywords):
    """Results, errors, writes, and gradients, but for the NaNs of torch's and of a NaN result."""
    mine, theirs = copied((args, keywords)), copied((args, keywords))
    held = list(plain.parameters()) if isinstance(plain, torch.nn.Module) else []
    try:
        torch.manual_seed(0)
        expected = plain(*theirs[0], **theirs[1])
    except Exception as error:
        try:
            fused(*mine[0], **mine[1])
        except type(error):
            return
        raise AssertionError(f"torch raises {error!r}") from None
    torch.manual_seed(0)
    got = fused(*mine[0], **mine[1])
    assert_same(got, expected)
    assert_same(tensors_in(mine), tensors_in(theirs))
    try:
        wanted = gradients(expected, tensors_in(theirs) + held)
    except RuntimeError as error:
        if "not implemented" in str(error) or "match the broadcast shape" in str(error):
            return  # torch has none to compare with.
        raise
    has_nan = any(x.isnan().any() for x in tensors_in(expected))
    dtypes = [x.dtype for x in tensors_in((expected, theirs))]
    for own, right in zip(gradients(got, tensors_in(mine) + held), wanted, strict=True):
        assert (own is None) == (right is None)
        if right is not None:
            is_open = right.isnan() | (own.isnan() & has_nan)
            assert_close(*(x.masked_fill(is_open, 0) for x in (own, right)), dtypes)
