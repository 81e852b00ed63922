"""Cases, drawn from a seed such as "cpu:12": arrays, a function of them, and a setting."""

import math
import random
from typing import NamedTuple

import numpy as np
from support.exact import DTYPES, FLOATS, quietly

from fuzz import elementwise, gradients, reference
from fuzz.arrays import Input, draw_chunks, draw_layout, draw_values
from fuzz.bounds import is_open, nominal, part_dtype
from fuzz.kinds import KINDS, kind_of
from fuzz.reducers import REDUCERS
from fuzz.settings import WITHOUT_FLOAT64, draw_setting
from fuzz.steps import ON_COMPLEX, ON_MASKED, compound, rounding, written
from fuzz.text import keywords, operands_of

#: The reference takes about as long over this many elements as a case takes to compile.
_VALUES_TRIED = 100_000
_EXTENTS = (1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 32, 33, 64, 65, 129, 301)


class Step(NamedTuple):
    targets: tuple[str, ...]
    text: str
    #: An elementwise function that rounds, such as exp.
    is_rounding: bool

    @property
    def operands(self):
        return operands_of(self.text)


class Case(NamedTuple):
    seed: str
    setting: str
    arrays: dict[str, Input]
    steps: list[Step]
    results: list[str]
    is_fused: bool

    @property
    def device(self):
        return self.seed.partition(":")[0]

    def function(self):
        lines = [f"def function({', '.join(self.arrays)}):"]
        for step in self.steps:
            lines.append(f"    {', '.join(step.targets)} = {step.text}")
        return "\n".join([*lines, f"    return [{', '.join(self.results)}]"])

    def call(self):
        callee = "fuse_strictly(function)" if self.is_fused else "function"
        return f"computed({callee}({', '.join(self.arrays)}))"

    def __str__(self):
        """A script that runs the case, from tests/."""
        arrays = "\n".join(f"{name} = {x}" for name, x in self.arrays.items())
        return (
            f"# {self.seed}\nfrom fuzz.names import *\n\n{self.function()}\n\n{arrays}\n"
            f"with {self.setting}:\n    results = {self.call()}"
        )


def native(x):
    return np.asanyarray(x).astype(x.dtype.newbyteorder("="))


def expected(text, values):
    """The reference's results for one step, as a tuple."""
    names = {"np": elementwise, "wf": reference, "written": written, **REDUCERS}
    names |= {name: getattr(reference, name) for name in ("in_ranges", "accumulated", "received")}
    names["slopes"] = gradients.by_differences
    results = quietly(eval, text, names | values)
    results = results if type(results) is tuple else (results,)
    return tuple(x if isinstance(x, tuple) else np.asanyarray(x) for x in results)


def _draw_shape(draw, most):
    rank = draw.choice([1, 2, 2, 2, 3, 3, 4])
    shape = [draw.choice(_EXTENTS) for _ in range(rank)]
    while math.prod(shape) > most:
        shape[shape.index(max(shape))] //= 2
    for share in draw.choice([[], [1], [1], [0.5, 1]]):
        axis = draw.randrange(rank)
        shape[axis] = int(shape[axis] * (most / math.prod(shape)) ** share)
    if draw.random() < 0.04:
        shape[draw.randrange(rank)] = 0
    return tuple(shape)


class Scope(dict):
    """The reference's value for each name so far."""

    def __init__(self, draw, dtypes, kind, *, is_simulated):
        self.is_simulated, self.kind = is_simulated, kind
        self._draw, self.dtypes, self.arrays = draw, dtypes, {}
        self._floats = [x for x in dtypes if x in FLOATS[2:]]
        self._usual = draw.choice(dtypes + self._floats * 4)

    def _add(self, letter, shape, dtype, count=None, *, masked=0):
        name, draw = f"{letter}{len(self.arrays)}", self._draw
        layout = draw_layout(draw, len(shape), dtype) + keywords(
            draw,
            (masked, "mask", f"dict({draw_layout(draw, len(shape), np.dtype(bool))[2:]})"),
            (self.kind.chunked * (0.7 if self.arrays else 1), "chunks", draw_chunks(draw, shape)),
        )
        values = draw_values(draw, dtype, count, is_smooth=self.kind.is_smooth)
        self.arrays[name] = Input(shape, dtype, values, layout, count)
        self[name] = native(self.arrays[name].made())
        return name

    def _dtype(self):
        return self._usual if self._draw.random() < 0.7 else self._draw.choice(self.dtypes)

    def add_first(self, shape):
        dtype = self._draw.choice(self._floats) if self.kind.is_smooth else self._dtype()
        if self._draw.random() < self.kind.complex:
            dtype = np.result_type(self._draw.choice(self._floats), 1j)
        return self._add("x", shape, dtype, masked=self.kind.masked)

    def add_array(self, shape, *, masked=0):
        return self._add("x", shape, self._dtype(), masked=masked)

    def add_labels(self, shape, count):
        dtype = self._draw.choice([x for x in self.dtypes if x.kind in "iu"])
        return self._add("i", shape, dtype, count)

    def is_masked(self, x):
        return np.ma.isMaskedArray(self[x])

    def takes(self, x, step):
        if self.is_masked(x) and step not in ON_MASKED:
            return False
        if self[x].dtype.kind == "c":
            return step in ON_COMPLEX
        return self.is_masked(x) or step is not compound

    def partner(self, x, *, within=False, masked=False):
        """A real value that broadcasts with `x`, or `within` its shape. It may be a new array."""
        shape, draw = self[x].shape, self._draw

        def suits(name):
            if self[name].dtype.kind == "c" or name[0] == "i":
                return False
            # Whether a scalar is masked, and so its dtype, depends on the data.
            return (masked or not self.is_masked(name)) if self[name].ndim else not self.kind.masked

        def fits(other):
            pairs = zip(other[::-1], shape[::-1], strict=False)
            if within:
                return len(other) <= len(shape) and all(m in (1, n) for m, n in pairs)
            return all(1 in (m, n) or m == n for m, n in pairs)

        fitting = [name for name, y in self.items() if fits(y.shape) and name != x and suits(name)]
        if draw.random() < (0.75 if fitting else 0.2 * suits(x)):
            return draw.choice(fitting or [x])
        grown = [draw.choice([1, 1, 5]) if n == 1 and not within else n for n in shape]
        own = [n if draw.random() < 0.7 else 1 for n in grown]
        own = tuple(own[draw.random() < 0.2 :])
        return self.add_array(own, masked=0.5 * self.kind.masked * (masked and own != ()))


def _draw_step(draw, scope, kinds, most, is_fused):
    """The step's kind, its text and its values."""
    while True:
        before = dict(scope), dict(scope.arrays)
        (kind,) = draw.choices(list(kinds), list(kinds.values()))
        names = [name for name, x in scope.items() if x.ndim and (name[0] == "v" or name == "x0")]
        # Calls outside `fuse` share nothing, so a chain of them would only shrink the arrays.
        x = draw.choice(names[-2:] if draw.random() < 0.7 else names) if is_fused else "x0"
        if not scope.takes(x, kind):
            continue
        try:
            text = kind(draw, x, scope)
            operands = [scope[name] for name in operands_of(text) if name[0] != "i"]
            if math.prod(np.broadcast_shapes(*(y.shape for y in operands))) <= most:
                values = list(map(nominal, expected(text, scope)))
                dtypes = {part_dtype(y.dtype) for y in values}
                if all(y.size <= most and y.ndim < 6 for y in values) and dtypes <= {*scope.dtypes}:
                    return kind, text, values
        except (TypeError, ValueError, IndexError, ArithmeticError):
            pass
        scope.clear()
        scope.update(before[0])
        scope.arrays = before[1]


def _must_be_results(steps, arrays):
    """The statistics that may round, whose values later steps are checked on."""
    values = {name: native(x.made()) for name, x in arrays.items()}
    uncertain, needed = set(), set()
    for step in steps:
        inherits = not uncertain.isdisjoint(step.operands)
        for name, result in zip(step.targets, expected(step.text, values), strict=True):
            values[name] = nominal(result)
            rounds = isinstance(result, tuple) and (inherits or is_open(result))
            if inherits or rounds:
                uncertain.add(name)
            if rounds and not step.is_rounding:
                needed.add(name)
    return needed


def _draw_steps(draw, scope, count, most, is_fused):
    folding, drawn = draw.randrange(count), []
    for number in range(count):
        kinds = scope.kind.folds if number == folding or not is_fused else scope.kind.steps
        kind, text, values = quietly(_draw_step, draw, scope, kinds, max(3 * most, 5000), is_fused)
        first = sum(len(step.targets) for step in drawn)
        targets = tuple(f"v{first + at}" for at in range(len(values)))
        drawn.append(Step(targets, text, kind is rounding))
        scope.update(zip(targets, values, strict=True))
    return drawn


def draw_cases(seed):
    """A case, and then the same with other values, which need no new kernels."""
    draw, device = random.Random(seed), seed.partition(":")[0]
    kind, (setting, most) = KINDS[kind_of(seed)], draw_setting(draw, device, kind_of(seed))
    most, is_fused = min(most, kind.most), draw.random() < kind.fused
    dtypes = [x for x in DTYPES if x != np.float64 or device not in WITHOUT_FLOAT64]
    scope = Scope(draw, dtypes, kind, is_simulated=device == "sim")
    scope.add_first(_draw_shape(draw, most))
    # Compilers other than ours take seconds for each kernel.
    count = draw.randint(1, kind.longest if is_fused and device in ("cpu", "sim") else 3)
    steps = _draw_steps(draw, scope, count, most, is_fused)
    needed = _must_be_results(steps, scope.arrays)
    inner = {name for step in steps for name in step.operands} - needed
    results = [x for step in steps for x in step.targets if x not in inner or draw.random() < 0.15]
    case = Case(seed, setting, scope.arrays, steps, results, is_fused)
    yield case
    for _ in range(min(_VALUES_TRIED // most, 2 if device == "sim" else kind.tries)):
        arrays = {
            name: x._replace(values=draw_values(draw, x.dtype, x.count, is_smooth=kind.is_smooth))
            for name, x in case.arrays.items()
        }
        try:
            needed = _must_be_results(steps, arrays)
        except (ValueError, IndexError):
            continue
        if needed <= set(results):
            yield case._replace(arrays=arrays)
