"""Ways to trace a function, for tests of the layers under `fuse`."""

import warpfold as wf
from warpfold.staging.staged import stage
from warpfold.tracing.traced import traced


def fuse_strictly(function):
    """No step of it can pass a test by running in NumPy, or in another library."""
    return wf.fuse(function, strict=True, as_numpy=True)


def stage_call(function, args):
    """Runs nothing."""

    def record(trace):
        return function(
            *(traced(trace, x, is_argument=True) if hasattr(x, "shape") else x for x in args)
        )

    return stage(record)
