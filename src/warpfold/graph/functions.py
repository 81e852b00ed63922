"""The elementwise functions of the graph, by their number of operands and their result's dtype.

Most are NumPy's ufuncs of that name. Operands already have the dtypes of the ufunc's loop.
`detach` gives its operand, and lets no gradient through.
"""

from typing import Literal, get_args

# fmt: off
Unary = Literal[
    "positive", "negative", "absolute", "sign", "invert", "square", "reciprocal", "sqrt", "cbrt",
    "floor", "ceil", "trunc", "rint", "fraction", "mantissa", "spacing", "deg2rad", "rad2deg",
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin",
    "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "erf", "erfc",
    "detach",
]
Binary = Literal[
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "power", "gcd",
    "lcm", "minimum", "maximum", "fmin", "fmax", "bitwise_and", "bitwise_or", "bitwise_xor",
    "left_shift", "right_shift", "copysign", "nextafter", "heaviside", "hypot", "arctan2",
    "logaddexp", "logaddexp2", "ldexp",
]
# fmt: on
Predicate = Literal["isnan", "isinf", "isfinite", "signbit"]
Comparison = Literal["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
Function = Literal[
    Unary, Binary, Predicate, Comparison, "exponent", "bitwise_count", "where", "fma"
]

#: How many operands each takes.
ARITY: dict[Function, int] = {
    **dict.fromkeys((*get_args(Unary), *get_args(Predicate), "exponent", "bitwise_count"), 1),
    **dict.fromkeys((*get_args(Binary), *get_args(Comparison)), 2),
    "where": 3,
    "fma": 3,
}
#: The result's dtype, where it is not that of the operands.
RESULTS: dict[Function, str] = {
    **dict.fromkeys((*get_args(Predicate), *get_args(Comparison)), "bool"),
    "exponent": "int32",
    "bitwise_count": "uint8",
}
