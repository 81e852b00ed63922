"""What a program prints on our simulator, and under MLIR's own runner."""

import io
import subprocess

from support.mlir_tools import mlir_opt
from warpfold.ir.parser import parse
from warpfold.sim.run import call

LIBRARIES = [
    f"/usr/lib/llvm-22/lib/libmlir_{x}.so.22.1"
    for x in ("c_runner_utils", "runner_utils", "async_runtime")
]
PASSES = (
    "transform-interpreter,test-transform-dialect-erase-schedule,"
    "func.func(lower-vector-mask,lower-vector-multi-reduction),convert-vector-to-scf,"
    "expand-realloc,expand-strided-metadata,lower-affine,arith-expand,convert-scf-to-cf,"
    "convert-vector-to-llvm,convert-math-to-llvm,convert-math-to-libm,convert-to-llvm,"
    "reconcile-unrealized-casts"
)
# No pass lowers vector.scan, nor a vector.contract of mixed precision.
SCHEDULE = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %functions = transform.structured.match ops{["func.func"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %functions {
      transform.apply_patterns.vector.lower_scan
      transform.apply_patterns.vector.lower_contraction lowering_strategy = "outerproduct"
    } : !transform.any_op
    transform.yield
  }
}
"""


def main(body):
    return f"func.func @main() {{\n{body}\nreturn\n}}\n"


def simulated(text):
    output = io.StringIO()
    call(parse(text), output=output)
    return output.getvalue()


def compiled(text, first_passes="", *flags):
    lowered = mlir_opt(text + SCHEDULE, f"--pass-pipeline=builtin.module({first_passes}{PASSES})")
    command = [
        "mlir-runner-22",
        "--entry-point-result=void",
        # LLVM 22 crashes on some vectors of i1 when it has AVX-512's mask registers.
        "--mattr=-avx512f",
        f"--shared-libs={','.join(LIBRARIES)}",
        *flags,
    ]
    done = subprocess.run(command, input=lowered.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout.decode(errors="surrogateescape")
