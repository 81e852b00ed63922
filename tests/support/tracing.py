"""Traces a function without running anything, for tests of the layers under `fuse`."""

from warpfold.staging.staged import stage
from warpfold.tracing.traced import traced


def stage_call(function, args):
    def record(trace):
        return function(
            *(traced(trace, x, is_argument=True) if hasattr(x, "shape") else x for x in args)
        )

    return stage(record)
