"""Random steps, as text. One that the reference refuses is drawn again, so these need not be valid.

Each function takes the draw, the name of its main operand and a `Scope`.
"""

import math
import re

from support.exact import is_float
from support.order import METHODS

from fuzz.elementwise import ROUNDING, ROUNDING_COMPLEX
from fuzz.reducers import REDUCERS, STORABLE
from fuzz.running import RUNNING
from fuzz.text import keywords, operands_of

STATISTICS = [*RUNNING, "mean", "var", "std", "norm", "skew", "kurtosis", "ptp", "absmax"]
STATISTICS += ["argmin", "argmax", "count", "count_nonzero", "median"]
_COMMON = ["sum", "sum", "mean", "var", "max", "argmax", "median"]
#: The reference takes each group by a mask, so it looks at this many elements at most.
_MOST_MASKED = 200_000
_WINDOWS = (1, 2, 3, 4, 5, 8, 9, 12, 13, 17, 33, 70, 200, 513)

_UNARY = [
    *("-{}", "abs({})", "~{}", "{} ** 2", "np.sqrt(abs({}))", "np.floor({})", "np.rint({})"),
    *("np.trunc({})", "np.isnan({})", "np.isfinite({})", "np.nan_to_num({})", "np.sign({} + 0)"),
    *("np.maximum({}, 0)", "np.diff({})", "np.diff({}, 2, 0)"),
    *("np.isin({}, [0, 7, 3])", "np.frexp({})[0]", "np.modf({})[0]", "np.zeros_like({})"),
]
_SYMBOLS = ["+", "+", "-", "-", "-", "*", "*", "/", "//", "%", "<", ">=", "==", "!=", "&", "|", "^"]
_SYMBOLS += ["<<", ">>"]
_BINARY = [f"{{}} {symbol} {{}}" for symbol in _SYMBOLS]
_BINARY += [f"np.{name}({{}}, {{}})" for name in ("maximum", "minimum", "fmax", "fmin", "fmod")]
_BINARY += ["np.logical_and({}, {})", "np.logical_xor({}, {})"]
#: Python's are weak, and NumPy's are not.
_SCALARS = ["0", "1", "2", "3", "7", "-1", "255", "0.1", "-0.0", "1e30", "np.inf", "True"]
_SCALARS += ["np.int8(-3)", "np.uint64(5)", "np.float32(0.3)"]
#: Steps with one right answer on these kinds of array.
_ON_BOTH = ["-{0}", "{0} + {1}", "{1} - {0}", "{0} - {0}[::-1]", "{0} != {1}", "np.roll({0}, 1, 0)"]
_ON_COMPLEX = ["{0}.real", "{0}.imag", "{0}.conj()", "np.isnan({0})", "np.where({1} > 0, {0}, 1j)"]
_ON_MASKED = ["{0}.filled(1)", "{0}.data", "{0}.mask", "{0} * {1}", "{1} / {0}", "abs({0})"]
#: Those that take `out`.
_NAMED = ["sum", "prod", "mean", "var", "std", "min", "max", "median", "cumsum", "cumprod"]
_NAMED += [f"nan{name}" for name in _NAMED]
_NAMED += ["argmin", "argmax", "any", "all", "ptp", "absmax", "logsumexp", "bitwise_xor"]


def _mask(draw, x, scope, **options):
    y = scope.partner(x, within=True, **options)
    return y if scope[y].dtype == bool else f"{y} {draw.choice(['> 0', '!= 7', '< 5'])}"


def _axis(draw, x, scope):
    return draw.randrange(-scope[x].ndim, scope[x].ndim)


def _axes(draw, x, scope):
    rank, how = scope[x].ndim, draw.random()
    if how < 0.15 or not rank:
        return None
    if how < 0.7:
        return _axis(draw, x, scope)
    return tuple(draw.sample(range(rank), draw.randint(0, rank)))


def _key(draw, shape):
    keys = [":", ":", ":", "-1", "0", ":-1", "1:", "::-1", "::2", "1::3", "None, :", ":1"]
    return ", ".join(draw.choice(keys) for _ in shape) or "None"


def unary(draw, x, scope):
    # Of a vector, these would make a square too large to hold.
    if scope[x].ndim > 1 and draw.random() < 0.1:
        return f"np.{draw.choice(['tril', 'triu'])}({x}, {draw.choice([0, 1, -2])})"
    return draw.choice(_UNARY).format(x)


def rounding(draw, x, scope):
    return f"np.{draw.choice(ROUNDING_COMPLEX if scope[x].dtype.kind == 'c' else ROUNDING)}({x})"


def compound(draw, x, scope):
    own = _ON_MASKED if scope.is_masked(x) else _ON_COMPLEX
    if scope.is_masked(x) and scope[x].dtype.kind == "c":
        own = own[:3]  # The others round.
    return draw.choice(_ON_BOTH + own).format(x, scope.partner(x))


def binary(draw, x, scope):
    if draw.random() < 0.15:
        return f"np.where({_mask(draw, x, scope)}, {x}, {scope.partner(x)})"
    other = draw.choice(_SCALARS) if draw.random() < 0.3 else scope.partner(x)
    return draw.choice(_BINARY).format(*draw.sample([x, other], 2))


def cast(draw, x, scope):
    dtype = draw.choice(scope.dtypes)
    if draw.random() < 0.3 and scope[x].dtype.kind in "iu" and dtype.kind != "b":
        # A byte-swapped argument has no view as another dtype, but what is computed from it has.
        return f"(+{x}).astype('u{dtype.itemsize}').view({dtype.name!r})"
    if is_float(scope[x].dtype) and dtype.kind in "iu":
        x = f"np.where(abs({x}) < 100, {f'abs({x})' if dtype.kind == 'u' else x}, 0)"
    return f"{x}.astype({dtype.name!r})"


def view(draw, x, scope):
    shape, how = scope[x].shape, draw.random()
    if how < 0.25:
        return f"{x}.transpose({draw.sample(range(len(shape)), len(shape))})"
    if how < 0.5:
        part = math.gcd(math.prod(shape), draw.choice([1, 2, 3, 4, 6, 16, *shape]))
        return f"{x}.reshape({draw.choice([(part, -1), (-1, part), -1, shape[::-1]])})"
    if how < 0.55 and not scope.is_masked(x):
        return f"np.broadcast_to({x}, {(draw.choice([2, 3, 40]), *shape)})"
    if how < 0.6:
        return f"np.repeat({x}, 2, {_axis(draw, x, scope)})"
    if how < 0.65 and not scope.is_masked(x):
        return f"np.tile({x}, {draw.choice([2, (3, 1)])})"
    return f"{x}[{_key(draw, shape)}]"


def join(draw, x, scope):
    axis, how = _axis(draw, x, scope), draw.random()
    if how < 0.2:
        return f"np.roll({x}, {draw.choice([0, 1, -2])}, {axis})"
    if how < 0.35:
        mode = draw.choice(["constant", "edge", "reflect", "symmetric", "wrap"])
        return f"np.pad({x}, {draw.choice([1, (0, 2)])}, {mode!r})"
    if how < 0.5:
        return f"np.stack([{x}, {scope.partner(x)}], {axis})"
    edge = f"{x}[{':, ' * (axis % scope[x].ndim)}{draw.choice([':0', ':1', '-1:', ':'])}] * 2"
    return "np.concatenate([{}, {}], {})".format(*draw.sample([edge, x], 2), axis)


def write(draw, x, scope):
    if draw.random() < 0.2:
        return f"written({x}, np.broadcast_to({_mask(draw, x, scope)}, {scope[x].shape}), 1)"
    key = _key(draw, scope[x].shape)
    value = draw.choice(["1", f"{x}[{key}] * 2", f"np.flip({x})[{key}]"])
    return f"written({x}, np.s_[{key}], {value})"


def pick(draw, x, scope):
    axis = _axis(draw, x, scope)
    if draw.random() < 0.4:
        return f"np.take({x}, {draw.choices([0, -1, 1, 2], k=draw.randint(1, 4))}, {axis})"
    index = f"wf.reduce({scope.partner(x)}, 'argmax', {axis}, keepdims=True)"
    return f"np.take_along_axis({x}, {index}, {axis})"


def _indices(draw, scope, shape, length):
    if not length:
        raise IndexError("there is nothing to index")
    name = scope.add_labels(shape, length)
    if shape and draw.random() < 0.15:
        return f"wf.scan({name}, 'sum', -1) % {length}"
    return name


def load(draw, x, scope):
    shape, axis, how = scope[x].shape, _axis(draw, x, scope) % scope[x].ndim, draw.random()
    own = draw.choice([(), (0,), (1,), (7,), (40,), (301,), (3, 17), (33, 1)])
    if how < 0.25:
        own = tuple(draw.choice([1, 9]) if at == axis else n for at, n in enumerate(shape))
        return f"np.take_along_axis({x}, {_indices(draw, scope, own, shape[axis])}, {axis})"
    key = [":"] * axis + [_indices(draw, scope, own, shape[axis])]
    if how < 0.5 and axis + 1 < len(shape):
        key.append(_indices(draw, scope, own[draw.random() < 0.5 :], shape[axis + 1]))
    return f"{x}[{', '.join(key)}]"


def _group_count(draw, x, scope):
    return min(draw.choice([1, 2, 3, 7, 15, 16, 40, 300]), _MOST_MASKED // (scope[x].size + 1) + 1)


def _by(draw, x, scope, axes):
    """The arguments `by` and `groups`."""
    shape, groups, how = scope[x].shape, _group_count(draw, x, scope), draw.random()
    if how < 0.1:
        return f", by=np.broadcast_to({_mask(draw, x, scope)}, {shape}), groups=2"
    if how < 0.6 and axes is not None:
        shape = tuple(shape[at] for at in (axes if type(axes) is tuple else [axes]))
    else:
        shape = tuple(n if draw.random() < 0.8 else 1 for n in shape)
    return f", by={_indices(draw, scope, shape, groups)}, groups={groups}"


def _selection(draw, x, scope):
    return (0.25, "where", lambda: _mask(draw, x, scope, masked=True)), (0.25, "skipna", True)


def _reducer(draw, x, scope):
    name = draw.choice(list(REDUCERS))
    return f"({x}, {scope.partner(x)}), {name}" if name == "AFFINE" else f"{x}, {name}"


def _named(draw, x, scope, seen=str):
    """The text of the inputs, each as `seen` gives it, and of the statistics. Then any `ddof`."""
    inputs, names = seen(x), draw.choices(STATISTICS + _COMMON * 2, k=draw.choice([1, 1, 1, 2, 3]))
    if draw.random() < 0.08:
        inputs = f"({inputs}, {seen(scope.partner(x))})"
        names = draw.sample(["cov", "corr"], len(names[:2]))
    names = list(dict.fromkeys(names))
    ddof = keywords(draw, (0.4 * bool({"var", "std", "cov"} & {*names}), "ddof", 1))
    return f"{inputs}, {names[0] if len(names) == 1 else names!r}", ddof


def statistics(draw, x, scope, *, is_grouped=False):
    named, ddof = _named(draw, x, scope)
    options = keywords(
        draw,
        (0.5, "keepdims", True),
        *_selection(draw, x, scope),
        (0.2, "weights", lambda: f"abs({scope.partner(x, within=True, masked=True)})"),
        (0.08, "min_count", draw.choice([1, 2, 5])),
    )
    axes = _axes(draw, x, scope)
    options += _by(draw, x, scope, axes) if is_grouped else ""
    return f"wf.reduce({named}, {axes}{ddof}{options})"


def from_initial(draw, x, scope):
    name = draw.choice([name for name in RUNNING if name not in ("any", "all")] + ["sum"] * 2)
    # Casts to these are defined for every value.
    dtypes = [y for y in scope.dtypes if is_float(y) or not is_float(scope[x].dtype)]
    options = keywords(
        draw,
        (1, "initial", draw.choice([0, 1, 3])),
        (0.5, "keepdims", True),
        (0.4, "where", lambda: _mask(draw, x, scope)),
        (0.4 * (name == "sum"), "dtype", repr(draw.choice(dtypes).name)),
    )
    nan = "nan" * (name in ("sum", "prod", "min", "max") and draw.random() < 0.3)
    return f"wf.{nan}{name}({x}, {_axes(draw, x, scope)}{options})"


def product(draw, x, scope):
    y, axis = scope.partner(x), _axis(draw, x, scope)
    if draw.random() < 0.5:
        return f"np.vecdot({x}, {y})"
    return f"wf.average({x}, {axis}, np.broadcast_to({y}, {scope[x].shape}))"


def custom(draw, x, scope, *, is_grouped=False):
    options = keywords(draw, (0.5, "keepdims", True), *_selection(draw, x, scope))
    axes = _axes(draw, x, scope)
    options += _by(draw, x, scope, axes) if is_grouped else ""
    return f"wf.reduce({_reducer(draw, x, scope)}, {axes}{options})"


def scan(draw, x, scope, *, is_grouped=False):
    axis = None if draw.random() < 0.12 else _axis(draw, x, scope)
    is_custom, name = draw.random() < 0.2, draw.choice([*RUNNING, *["sum"] * 6, "max"])
    initials = [1, 0]
    if axis is not None and name in ("sum", "min", "max") and scope[x].size:
        initials.append(f"{x}[{':, ' * (axis % scope[x].ndim)}-1:]")
    options = keywords(
        draw,
        (0.2, "exclusive", True),
        (0.25, "reverse", True),
        (0.2 * (not is_custom), "initial", draw.choice(initials)),
        *_selection(draw, x, scope),
    )
    scanned = _reducer(draw, x, scope) if is_custom else f"{x}, {name!r}"
    options += _by(draw, x, scope, axis) if is_grouped else ""
    return f"wf.scan({scanned}, {axis}{options})"


def grouped(draw, x, scope):
    return draw.choice([statistics] * 4 + [custom, scan, scan])(draw, x, scope, is_grouped=True)


def ranges(draw, x, scope):
    axis, count = _axis(draw, x, scope) % scope[x].ndim, _group_count(draw, x, scope)
    bounds = (_indices(draw, scope, (count,), scope[x].shape[axis]) for _ in range(2))
    starts, ends = (f"abs(({x}).astype('i8'))" for x in bounds)
    name = draw.choice(["HASH", *map(repr, _COMMON[:-1]), "'prod'", "'any'"])
    return f"in_ranges({x}, {name}, {starts} // 2, {ends}, {axis})"


def quantiles(draw, x, scope):
    name, whole = draw.choice([("quantile", 1), ("percentile", 100)])
    shares = [0.0, 1.0, 0.5, 0.25, 0.1, 0.9, 1 / 3, 0.999, 1e-9, draw.random(), draw.random()]
    q = [y * whole for y in draw.choices(shares, k=draw.choice([1, 1, 2, 3, 9]))]
    is_weighted = draw.random() < 0.15
    options = keywords(
        draw,
        (0.3, "keepdims", True),
        (0.25, "where", lambda: _mask(draw, x, scope)),
        (is_weighted, "weights", lambda: f"abs({scope.partner(x, within=True)})"),
        (0.7 + is_weighted, "method", repr(METHODS[0] if is_weighted else draw.choice(METHODS))),
    )
    nan, q = "nan" * (draw.random() < 0.3), q[0] if draw.random() < 0.4 else q
    return f"wf.{nan}{name}({x}, {q}, {_axes(draw, x, scope)}{options})"


def top_k(draw, x, scope):
    axis = None if draw.random() < 0.12 else _axis(draw, x, scope)
    length = scope[x].size if axis is None else scope[x].shape[axis]
    k = draw.choice([0, 1, 2, 3, 10, 33, 200, length // 2, length])
    k = min(k, 12) if scope.is_simulated else k  # It takes minutes over a large heap.
    return f"wf.top_k({x}, {k}, axis={axis}{keywords(draw, (0.4, 'largest', False))})"


def _window(draw, length):
    return draw.choice([*_WINDOWS, max(length // 2, 1), max(length, 1), length + 1, 3 * length + 2])


def _times(draw, scope, length):
    gaps, unit = scope.add_labels((length,), draw.choice([2, 5, 40])), draw.choice([1, 1, 0.25])
    return f", times=np.cumsum(abs({gaps}.astype('i8'))) * {unit}"


def rolling(draw, x, scope):
    axis = _axis(draw, x, scope)
    length, how = scope[x].shape[axis], draw.random()
    named, ddof = (_reducer(draw, x, scope), "") if how < 0.2 else _named(draw, x, scope)
    window, times = _window(draw, length), ""
    if draw.random() < 0.3:
        window, times = window * draw.choice([1, 1, 0.5]), _times(draw, scope, length)
    options = keywords(
        draw,
        (0.35, "center", True),
        (0.6, "min_count", draw.choice([0, 1, 1, 2, 5])),
        *_selection(draw, x, scope),
    )
    return f"wf.rolling({named}, {window}, {axis}{times}{ddof}{options})"


def ewm(draw, x, scope):
    axis, inputs, names = _axis(draw, x, scope), x, ["sum", "mean", "var", "std"]
    if draw.random() < 0.2:
        inputs, names = f"({x}, {scope.partner(x, within=True)})", ["cov", "corr"]
    names = draw.choice([draw.choice(names), draw.sample(names, 2)])
    rate = draw.choice(["alpha=1", "alpha=0.9", "alpha=0.001", "span=4", "com=9.5", "halflife=3"])
    # Without float64, the decay between two times has only the precision of float32.
    if "float64" in scope.dtypes and draw.random() < 0.2:
        rate = f"halflife={draw.choice([0.5, 7, 300])}{_times(draw, scope, scope[x].shape[axis])}"
    options = keywords(
        draw,
        (0.3, "adjust", False),
        (0.3, "ignore_na", True),
        (0.2, "min_count", draw.choice([1, 2, 5])),
        (0.3, "ddof", 1),
        *_selection(draw, x, scope),
    )
    return f"wf.ewm({inputs}, {names!r}, {axis}, {rate}{options})"


def sliding(draw, x, scope):
    """A statistic of each slice of NumPy's sliding view."""
    shape, axis = scope[x].shape, _axis(draw, x, scope) % scope[x].ndim
    window = _window(draw, shape[axis])
    if scope[x].size * window > _MOST_MASKED:
        raise ValueError("the reference would be slow")
    key = f"[{':, ' * axis}{draw.choice([':', ':', '::2', '1::3', '::-1'])}]"

    def seen(y):
        whole = y if y == x else f"np.broadcast_to({y}, {shape})"
        return f"np.lib.stride_tricks.sliding_window_view({whole}, {window}, {axis}){key}"

    if (how := draw.random()) < 0.15:
        q = draw.choice([0.3, [0.9, 0.5]])
        return f"wf.nanquantile({seen(x)}, {q}, -1, method={draw.choice(METHODS)!r})"
    named, ddof = (f"{seen(x)}, HASH", "") if how < 0.3 else _named(draw, x, scope, seen)
    options = keywords(
        draw,
        (0.2, "where", lambda: seen(_mask(draw, x, scope))),
        (0.25, "skipna", True),
        (0.15 * (how >= 0.3), "weights", lambda: f"abs({seen(scope.partner(x, within=True))})"),
    )
    return f"wf.reduce({named}, -1{ddof}{options})"


def accumulator(draw, x, scope):
    text = draw.choice([statistics] * 4 + [custom])(draw, x, scope, is_grouped=draw.random() < 0.3)
    if {*re.findall(r"\w+", text)} & {*REDUCERS} - {*STORABLE}:
        raise ValueError("the reducer does not pickle")
    return text.replace("wf.reduce(", f"accumulated({draw.randrange(1000)}, ", 1)


def out(draw, x, scope):
    """`out` is a part of an array of the input's shape, which may be the input itself."""
    name, shape, axes = draw.choice(_NAMED), scope[x].shape, _axes(draw, x, scope)
    if "cum" in name or "arg" in name:
        axes = _axis(draw, x, scope)
    options = keywords(draw, (0.4 * ("cum" not in name), "keepdims", True))
    key = [draw.choice([":", ":", "::-1"]) for _ in shape]
    for at in range(len(shape)) if axes is None else axes if type(axes) is tuple else [axes]:
        key[at] = key[at] if "cum" in name else draw.choice([":1", "-1:"] if options else "0")
    arrays = f"None, {x}" if draw.random() < 0.4 else f"{x}, {scope.add_array(shape)}"
    return f"received({name!r}, {arrays}, np.s_[{', '.join(key)}, ...], axis={axes}{options})"


def gradient(draw, x, scope):
    text = draw.choices(list(_SMOOTH), list(_SMOOTH.values()))[0](draw, x, scope)
    if re.match(r"wf.rolling.*'(prod|logsumexp|norm|skew|kurtosis|median)'", text):
        raise ValueError("these windows have no gradient")
    # A NumPy array cannot be written under a tensor's mask.
    y = x if text.startswith("written") else draw.choice([x, *operands_of(text)])
    return f"slopes({draw.randrange(1000)}, lambda {y}: {text}, {y})"


def without(steps, *kinds):
    return {kind: share for kind, share in steps.items() if kind not in kinds}


#: How often each kind is drawn.
FOLDS = {statistics: 20, from_initial: 3, product: 2, custom: 4, scan: 12, grouped: 12, ranges: 2}
FOLDS |= {quantiles: 5, top_k: 2, rolling: 8, sliding: 2, ewm: 6}
STEPS = FOLDS | {unary: 5, rounding: 3, binary: 24, cast: 4, view: 12, join: 5, write: 2}
STEPS |= {pick: 2, load: 5}
#: A cast rounds away the small changes that tell a slope.
_SMOOTH = without(STEPS, cast, custom, sliding) | {binary: 8, view: 3}
#: What a masked or a complex array takes.
ON_MASKED = {statistics, from_initial, custom, scan, grouped, quantiles, rolling, ewm}
ON_MASKED |= {accumulator, compound, view, load}
ON_COMPLEX = ON_MASKED - {ewm} | {ranges, sliding, rounding, write}


def written(x, key, value):
    """An assignment, as an expression."""
    x = x.copy()
    x[key] = value
    return x
