"""The named stages that a module can be lowered to."""

from __future__ import annotations

from warpfold.ir import limits
from warpfold.ir.core import Operation
from warpfold.ir.verifier import verify
from warpfold.lower import vectors
from warpfold.lower.collectives import expand_collectives
from warpfold.lower.exchanges import expand_exchanges
from warpfold.lower.matrices import expand_matrices, has_bfloat16_matrices
from warpfold.lower.rewrite import rewrite

STAGES = {
    "mlir": "pure MLIR: only warpfold's own wf. ops are expanded",
    "shuffles": "reductions and scans over threads as shuffles, shared memory and barriers",
    "inner-parallel": "vector reductions and scans as elementwise ops on 1-D vectors",
    "inner-reduction": "vector reductions as one 1-D vector.reduction for each output",
    "lanes": "warp matrix ops as plain lane code",
    "lowered": "shuffles, inner-parallel and lanes together",
}


def lower(module: Operation, stage: str, *, warp_size: int) -> None:
    """Rewrite a verified module in place. After a LoweringError, it may be partly rewritten.

    A kernel whose new code depends on `warp_size` starts by asserting it.
    """
    if stage not in STAGES:
        raise ValueError(f"the stage must be one of {', '.join(STAGES)}, not {stage!r}")
    limits.require_warp_size(warp_size)
    if stage == "mlir" and any(x.name.startswith("wf.") for x in module.walk()):
        expand_exchanges(module, warp_size, keep=lambda x: not x.name.startswith("wf."))
        expand_collectives(module, warp_size, keep=lambda x: not x.name.startswith("wf."))
    if stage in ("shuffles", "lowered"):
        expand_exchanges(module, warp_size)
        expand_collectives(module, warp_size)
    if stage in ("inner-parallel", "lowered"):
        rewrite(module, [vectors.expand_mask, vectors.expand_inner_parallel, vectors.expand_scan])
    if stage == "inner-reduction":
        rewrite(module, [vectors.expand_mask, vectors.expand_inner_reduction, vectors.expand_scan])
    if stage in ("lanes", "lowered") or has_bfloat16_matrices(module):
        expand_matrices(module, warp_size)
    verify(module)
