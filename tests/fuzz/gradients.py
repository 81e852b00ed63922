"""Slopes of a random mix of a step's results: by its gradient, and by differences of the reference.

Equal elements move together, so a slope does not depend on how ties share a gradient.
"""

import numpy as np
from support.exact import FLOATS, is_float
from support.libraries import need
from support.tracing import fuse_strictly

from fuzz.bounds import WIDE, Near, nominal, wide

#: What a gradient may round away, in ulp of the terms of the steepest slope.
_ULPS = 16


def _directions(seed, x):
    """All the values, a few of them, and one. NaN stays."""
    random, (values, which) = np.random.default_rng(seed), np.unique(x, return_inverse=True)
    signs = random.choice([-1, 1], (4, len(values))) * (values == values)
    ranks = random.permutation(len(values))
    return (signs * (ranks < np.array([[x.size], [x.size], [x.size // 20], [1]])))[:, which]


def _mix(seed, shape):
    return np.random.default_rng(seed).integers(-8, 9, shape) / 4


def _each(results):
    return results if isinstance(results, tuple) and not isinstance(results, Near) else (results,)


def slopes(seed, function, x):
    torch = need("torch")
    tensor = torch.from_numpy(x.astype(x.dtype.newbyteorder("="))).requires_grad_()
    total = (0 * tensor.nan_to_num()).sum()
    for at, y in enumerate(_each(fuse_strictly(function)(tensor))):
        if getattr(y, "requires_grad", False):
            total = total + (y * torch.tensor(_mix(seed + at, tuple(y.shape)))).sum()
    gradient = torch.autograd.grad(total, tensor)[0].numpy().astype(WIDE)
    along = [(gradient[d != 0] * d[d != 0]).sum() for d in _directions(seed, x)]
    return np.array(along).astype(tensor.detach().numpy().dtype)


def by_differences(seed, function, x):
    def terms(x):
        each = [(at, y) for at, y in enumerate(_each(function(x))) if is_float(y.dtype)]
        if x.dtype == np.float64 and {y.dtype for _, y in each} != {x.dtype}:
            raise ValueError("a narrow result hides small changes")
        if not all((abs(wide(nominal(y))) < 1e30).all() for _, y in each):
            raise ValueError("nothing is promised beside a result that is not finite")
        exact = [(at, y.exact if isinstance(y, Near) else wide(y)) for at, y in each]
        return np.concatenate([np.ravel(y * _mix(seed + at, y.shape)) for at, y in exact])

    if x.dtype not in FLOATS[2:] or not x.ndim:
        raise TypeError("a narrower gradient says too little")
    terms(x)  # Its results must be finite in its own dtype too.
    start = x.astype("f8")
    middle, step = terms(start), max(2.0**-24, 2 * np.spacing(np.nanmax(abs(start), initial=0)))
    # At a kink the two sides disagree, and at a jump the two lengths.
    found = np.array(
        [
            [(terms(start + h * d) - middle) / h for h in (step, -step, 2 * step)]
            for d in _directions(seed, x)
        ]
    )
    doubt, size = np.ptp(found, 1).sum(1), (abs(found).min(1).max(0) + 1).sum()
    noise = (abs(middle) + 1).sum() * 2**-50 / step
    slack = 2 * doubt + noise + _ULPS * np.finfo(x.dtype).eps * size
    return Near(found[:, :2].mean(1).sum(1), np.where(doubt < size / 100, slack, np.inf), x.dtype)
