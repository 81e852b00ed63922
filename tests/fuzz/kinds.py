"""The kinds of case, which a seed's number takes in turn."""

from typing import NamedTuple

from fuzz.steps import (
    FOLDS,
    STEPS,
    accumulator,
    compound,
    gradient,
    out,
    product,
    sliding,
    without,
)


class Kind(NamedTuple):
    #: One step is of these, and outside `fuse` all are.
    folds: dict = FOLDS
    steps: dict = STEPS
    #: The chances that the function is fused, and that its first array is of each sort.
    fused: float = 1
    masked: float = 0
    complex: float = 0
    chunked: float = 0
    #: Whether the values are only those at which slopes can be found.
    is_smooth: bool = False
    #: Limits on the elements of an input, and on the steps of a fused function.
    most: int = 1 << 21
    longest: int = 9
    #: How many other values a case may be tried on.
    tries: int = 8


# Outside `fuse`, vecdot would be NumPy's.
_COMPOUND = Kind(without(FOLDS, product), STEPS | {compound: 30}, fused=0.6, longest=5)
KINDS = {
    "plain": Kind(),
    "masked": _COMPOUND._replace(masked=1, complex=0.1),
    "complex": _COMPOUND._replace(complex=1),
    "accumulator": Kind({accumulator: 1}, fused=0, masked=0.2, complex=0.15),
    "out": Kind({out: 1}, fused=0.5, most=1 << 16, longest=4),
    # Only a NumPy array has a sliding view.
    "dask": Kind(
        without(FOLDS, sliding),
        without(_COMPOUND.steps, sliding),
        complex=0.1,
        chunked=1,
        most=1 << 14,
        longest=4,
    ),
    "gradient": Kind({gradient: 1}, fused=0, is_smooth=True, most=1 << 10, tries=2),
}


def kind_of(seed):
    return list(KINDS)[int(seed.partition(":")[2]) % len(KINDS)]
