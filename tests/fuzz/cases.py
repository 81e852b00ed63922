"""Cases, drawn from a seed such as "cpu:12": arrays, a function of them, and a setting."""

import math
import random
import re
from typing import NamedTuple

import numpy as np
from support.exact import DTYPES, FLOATS, quietly

from fuzz import elementwise, reference
from fuzz.arrays import Input, draw_layout, draw_values
from fuzz.bounds import Near, nominal
from fuzz.reducers import REDUCERS
from fuzz.settings import WITHOUT_FLOAT64, draw_setting
from fuzz.steps import FOLDS, STEPS, rounding, written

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
        return list(dict.fromkeys(re.findall(r"\b[ixv]\d+\b", self.text)))


class Case(NamedTuple):
    seed: str
    setting: str
    arrays: dict[str, Input]
    steps: list[Step]
    results: list[str]

    @property
    def device(self):
        return self.seed.partition(":")[0]

    def function(self):
        lines = [f"def function({', '.join(self.arrays)}):"]
        for step in self.steps:
            lines.append(f"    {', '.join(step.targets)} = {step.text}")
        return "\n".join([*lines, f"    return [{', '.join(self.results)}]"])

    def __str__(self):
        """A script that runs the case, from tests/."""
        arrays = "\n".join(f"{name} = {x}" for name, x in self.arrays.items())
        return (
            f"# {self.seed}\nfrom fuzz.names import *\n\n{self.function()}\n\n{arrays}\n"
            f"with {self.setting}:\n    results = wf.fuse(function)({', '.join(self.arrays)})"
        )


def native(x):
    return x.astype(x.dtype.newbyteorder("="))


def expected(text, values):
    """The reference's results for one step, as a tuple."""
    names = {"np": elementwise, "wf": reference, "written": written, **REDUCERS}
    names["in_ranges"] = reference.in_ranges
    results = quietly(eval, text, names | values)
    results = results if type(results) is tuple else (results,)
    return tuple(x if isinstance(x, Near) else np.asarray(x) for x in results)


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

    def __init__(self, draw, dtypes, *, is_simulated):
        self.is_simulated = is_simulated
        self._draw, self.dtypes, self.arrays = draw, dtypes, {}
        self._usual = draw.choice(dtypes + [x for x in dtypes if x in FLOATS[2:]] * 4)

    def add_array(self, shape):
        name, draw = f"x{len(self.arrays)}", self._draw
        dtype = self._usual if draw.random() < 0.7 else draw.choice(self.dtypes)
        layout = draw_layout(draw, len(shape), dtype)
        self.arrays[name] = Input(shape, dtype, draw_values(draw, dtype), layout)
        self[name] = native(self.arrays[name].made())
        return name

    def add_labels(self, shape, count):
        name, draw = f"i{len(self.arrays)}", self._draw
        dtype = draw.choice([x for x in self.dtypes if x.kind in "iu"])
        values, layout = draw_values(draw, dtype, count), draw_layout(draw, len(shape), dtype)
        self.arrays[name] = Input(shape, dtype, values, layout, count)
        self[name] = native(self.arrays[name].made())
        return name

    def partner(self, x, *, within=False):
        """A value that broadcasts with `x`, or `within` its shape. It may be a new array."""
        shape, draw = self[x].shape, self._draw

        def fits(other):
            pairs = zip(other[::-1], shape[::-1], strict=False)
            if within:
                return len(other) <= len(shape) and all(m in (1, n) for m, n in pairs)
            return all(1 in (m, n) or m == n for m, n in pairs)

        fitting = [
            name for name, y in self.items() if fits(y.shape) and name != x and name[0] != "i"
        ]
        if draw.random() < (0.75 if fitting else 0.2):
            return draw.choice(fitting or [x])
        grown = [draw.choice([1, 1, 5]) if n == 1 and not within else n for n in shape]
        own = [n if draw.random() < 0.7 else 1 for n in grown]
        return self.add_array(tuple(own[draw.random() < 0.2 :]))


def _draw_step(draw, scope, kinds, most):
    """The step's kind, its text and its values."""
    while True:
        before = dict(scope), dict(scope.arrays)
        (kind,) = draw.choices(list(kinds), list(kinds.values()))
        names = [name for name, x in scope.items() if x.ndim and (name[0] == "v" or name == "x0")]
        x = draw.choice(names[-2:] if draw.random() < 0.7 else names)
        try:
            text = kind(draw, x, scope)
            operands = [scope[name] for name in Step((), text, False).operands if name[0] != "i"]
            if math.prod(np.broadcast_shapes(*(y.shape for y in operands))) <= most:
                values = list(map(nominal, expected(text, scope)))
                if all(y.size <= most and y.ndim < 6 and y.dtype in scope.dtypes for y in values):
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
            rounds = isinstance(result, Near) and (inherits or result.slack.any())
            if inherits or rounds:
                uncertain.add(name)
            if rounds and not step.is_rounding:
                needed.add(name)
    return needed


def _draw_steps(draw, scope, count, most):
    folding, drawn = draw.randrange(count), []
    for number in range(count):
        kinds = FOLDS if number == folding else STEPS
        kind, text, values = quietly(_draw_step, draw, scope, kinds, max(3 * most, 5000))
        first = sum(len(step.targets) for step in drawn)
        targets = tuple(f"v{first + at}" for at in range(len(values)))
        drawn.append(Step(targets, text, kind is rounding))
        scope.update(zip(targets, values, strict=True))
    return drawn


def draw_cases(seed):
    """A case, and then the same with other values, which need no new kernels."""
    draw, device = random.Random(seed), seed.partition(":")[0]
    setting, most = draw_setting(draw, device)
    dtypes = [x for x in DTYPES if x != np.float64 or device not in WITHOUT_FLOAT64]
    scope = Scope(draw, dtypes, is_simulated=device == "sim")
    scope.add_array(_draw_shape(draw, most))
    # Compilers other than ours take seconds for each kernel.
    steps = _draw_steps(draw, scope, draw.randint(1, 9 if device in ("cpu", "sim") else 4), most)
    needed = _must_be_results(steps, scope.arrays)
    inner = {name for step in steps for name in step.operands} - needed
    results = [x for step in steps for x in step.targets if x not in inner or draw.random() < 0.15]
    case = Case(seed, setting, scope.arrays, steps, results)
    yield case
    for _ in range(min(_VALUES_TRIED // most, 2 if device == "sim" else 8)):
        arrays = {
            name: x._replace(values=draw_values(draw, x.dtype, x.count))
            for name, x in case.arrays.items()
        }
        try:
            needed = _must_be_results(steps, arrays)
        except (ValueError, IndexError):
            continue
        if needed <= set(results):
            yield case._replace(arrays=arrays)
