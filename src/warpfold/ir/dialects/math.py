"""The `math` dialect. All its ops are elementwise."""

from warpfold.ir.dialects.arith import ElementwiseOp

ElementwiseOp.define("math", "absi ctlz cttz ctpop", arity=1, on_floats=False)
ElementwiseOp.define(
    "math",
    "absf sqrt cbrt floor ceil trunc roundeven exp exp2 expm1 log log2 log10 log1p "
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh",
    arity=1,
    on_floats=True,
)
ElementwiseOp.define("math", "copysign powf atan2", arity=2, on_floats=True)
ElementwiseOp.define("math", "fma", arity=3, on_floats=True)
