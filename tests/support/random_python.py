"""Writes random Python programs with aliases, writes, branches and calls that cannot be followed.

Every number is a small integer, so the order of a sum makes no difference.
"""

import copy
import random
import re

import numpy as np

SHAPES = {"matrix": (4, 4), "line": (4,), "scalar": ()}

#: The user's module. A program is its function `f`.
_PRELUDE = """
class State:
    def scale(self, k):
        self.matrix *= k
        return self.matrix.sum(0)

    @property
    def total(self):
        return self.line.sum()

def centred(v):
    return v - v.min()

def bump(v, k):
    v += k
    return v

def remember(v):
    global held_line
    held_line = v

def rows(m):
    for row in m:
        yield row

def program(closed_matrix, closed_line):
    def f(a, b, u, v, box=None, table=None, state=None, log=None):
        global held_matrix, held_line
        nonlocal closed_matrix, closed_line
"""

#: An installed library. Its methods are called on real arrays, and not followed.
_LIBRARY = """
class Library:
    def __init__(self, own):
        self.own = own

    def same(self, x):
        return x

    def backwards(self, x):
        return x[::-1]

    def total(self, x):
        return x.sum() + self.own.sum()

    def negate(self, x):
        x *= -1

    def adopt(self, x):
        self.own = x

    def scribble(self):
        self.own[0] += 1

    def call(self, function):
        return function()

    def chunks(self):
        for i in range(3):
            self.own[...] = i
            yield self.own
"""

# In a template, M, L and S stand for a matrix, a line and a scalar, A for either kind of array, and
# X for the kind at hand. A small letter is a place that holds one, I an index and K a constant.
_VIEWS = {
    "matrix": "{m}.T | {m}[::-1] | {m}[:, ::-1] | {m}.reshape(2, 8).reshape(4, 4) | {m}[...]"
    " | np.swapaxes({m}, 0, 1) | {m}.ravel().reshape(4, 4)",
    "line": "{m}[{I}] | {m}[:, {I}] | {l}[::-1] | {l}[:] | {m}.reshape(-1)[2:10:2]"
    " | {m}.T.ravel()[:4] | {m}.ravel()[4:8] | {m}.T[{I}]",
}
_ANY_VIEW = "np.asarray({x}) | library.same({x}) | library.backwards({x}) | bump({x}, {K})"
_ANY_ARRAY = """{X} + {X} | {X} - {L} | {X} * {S} % 7 | {X} + {S} | -{X} | abs({X}) | {x}.copy()
    | np.array({X}) | np.maximum({X}, {K}) | np.where({X} > {S}, {X}, {K}) | centred({X})
    | np.cumsum({X}, 0) % 7 | np.sort({X}) | np.roll({X}, 1) | np.zeros_like({X})
    | {X}[[3, 0, 0, 1]] | np.full_like({X}, {K}) | copy.deepcopy({X}) | {X}.astype(dtype)
    | np.clip({X}, 0, 5)"""
_VALUES = {
    "matrix": _ANY_ARRAY + "| np.zeros((4, 4), dtype) | np.outer({L}, {L}) % 7 | {M} @ {M} % 7"
    " | np.stack([{L}, {L}, {l}, {l}]) | {L}[:, None] + {L}",
    "line": _ANY_ARRAY + "| np.zeros(4, dtype) | np.ones(4, dtype) | {M}.sum(0) % 7 | {M}.max(1)"
    " | np.array([{S}, {S}, 1, 2], dtype) | sum({M}) % 7 | state.scale(-1) % 7 | {M} @ {L} % 7",
    "scalar": """{A}.sum() % 7 | {A}.max() | np.min({A}) | {L}[{I}] | {M}[{I}, {I}] | {S} + {S}
    | {m}[{m} > {K}].sum() % 7 | {l}[{L} > {K}].sum() | len({l}[{L} > {K}]) | int({S}) | max({L})
    | {L}[{L}.argmax()] | library.total({A}) % 7 | state.total | library.call(lambda: {S})""",
}
_WRITES = """{x} += {X} | {x} -= {S} | {x} *= -1 | {x}[...] = {X} | {x}[{I}] = {S} | {x}[{I}] += {K}
    | {x}[1:] = {x}[:-1] | {x}[{X} > {K}] = {S} | {x}[[0, 2]] += {K} | np.add({X}, {K}, out={x})
    | np.subtract({X}, {X}, {x}) | np.copyto({x}, {X}) | {x}.fill({S}) | {x}.sort()
    | np.add.at({x}, [0, 0], {K}) | np.max({M}, axis=0, out={l}) | {m}[:, {I}] = {L}
    | np.negative({X}, out={x}, where={X} > {K}) | mask = {X} > {K}; {x}[mask] = {x}[mask] + 1
    | mask = {X} > {K}; {x}[mask] -= {K} | np.fill_diagonal({m}, {S}) | {x}.flat[{I}] = {K}
    | library.negate({x}) | library.adopt({x}) | library.scribble() | rng.shuffle({x})"""
_OTHERS = """log.append({A}) | log.append({S}) | log.append({x}) | log.append({x}[{X} > {K}])
    | log.append({x} is {x}) | remember({L}) | box.reverse(); box.reverse() | {m}, {m} = {m}, {m}
    | kept = {l}[{L} > {K}] | kept = kept + {S} | kept += 1 | log.append(kept.sum())"""
#: Each raises for some data, or for all.
_RISKS = """s = {L}[{L}.astype(int)].sum() | s = {l}[{L} > 3].max() | s = {L}[{L}.argmax() + 2]
    | {l}[{L} > {K}] = {l}[{L} > {K}] | {m}.diagonal()[0] = 1 | p = {M} + {L}[1:]"""
_CONDITIONS = "{S} > {S} | ({X} > {S}).any() | {S} % 2 | all({L}) | {x} is {x}"
_LOOPS = """for i in range(2): | for i in range(11): | for r in {m}: | for r in rows({m}):
    | for r, t in zip({m}, {M}): | for chunk in library.chunks():"""
_PLACES = {
    "matrix": "a b p q p q box[0] table['matrix'] state.matrix held_matrix closed_matrix".split(),  # noqa: SIM905
    "line": "u v r t r t box[1] table['line'] state.line held_line closed_line".split(),  # noqa: SIM905
    "scalar": ["s", "z", "table['scalar']"],
}
_KINDS = {"m": "matrix", "l": "line", "s": "scalar"}
#: A pure program has none of these, so a second call of it may skip its Python.
_OUTSIDE = re.compile(r"library|state|log|box|table|held|closed|rng|deepcopy|remember")


class _Writer:
    def __init__(self, seed):
        self._random, self._is_pure = random.Random(seed), _is_pure(seed)
        # With few places, statements meet on the same arrays.
        self._places = {
            kind: self._random.choices(self._allowed(places), k=4)
            for kind, places in _PLACES.items()
        }

    def _allowed(self, texts):
        return [x for x in texts if not (self._is_pure and _OUTSIDE.search(x))]

    def _filled(self, templates, kind=None, depth=1):
        template = self._random.choice(self._allowed(templates.split("|"))).strip()
        kind = kind or self._random.choice(["matrix", "line"])
        first, *rest = template.split("{")
        return first + "".join(self._field(x[0], kind, depth) + x[2:] for x in rest)

    def _field(self, letter, kind, depth):
        choice = self._random.choice
        if letter in "IK":
            return str(choice([0, 1, 2, -1]))
        kind = choice(["matrix", "line"]) if letter == "A" else _KINDS.get(letter.lower(), kind)
        if letter.islower() or depth <= 0 or self._random.random() < 0.5:
            return choice(self._places[kind])
        return f"({self._expression(kind, depth - 1)})"

    def _expression(self, kind, depth):
        if kind != "scalar" and self._random.random() < 0.4:
            return self._filled(f"{_VIEWS[kind]} | {_ANY_VIEW} | {{x}}", kind)
        return self._filled(_VALUES[kind], kind, depth)

    def _block(self, depth):
        lines = self._statements(self._random.randint(1, 2), depth - 1)
        return [f"    {line}" for line in lines]

    def _statement(self, depth):
        forms = {"bind": 8, "write": 8, "other": 3, "risk": 0.3}
        forms |= {"if": 2, "for": 1.5, "try": 1.5} if depth else {}
        match self._random.choices(list(forms), list(forms.values()))[0]:
            case "bind":
                kind = self._random.choice(list(SHAPES))
                return [f"{self._field('x', kind, 0)} = {self._expression(kind, 1)}"]
            case "if":
                head = f"if {self._filled(_CONDITIONS)}:"
                return [head, *self._block(depth), "else:", *self._block(depth)]
            case "for":
                head = self._filled(_LOOPS)
                use = ["    log.append(chunk.sum())"] * ("chunk" in head)
                return [head, *use, *self._block(1)]
            case "try":
                body = [f"    {self._filled(_RISKS)}", *self._block(depth)]
                return ["try:", *body, "except (IndexError, ValueError):", *self._block(depth)]
            case form:
                return [self._filled({"write": _WRITES, "other": _OTHERS, "risk": _RISKS}[form])]

    def _statements(self, count, depth):
        return [line for _ in range(count) for line in self._statement(depth)]

    def body(self):
        start = [
            f"p, q = {self._random.choice(['a + 1, b.copy()', 'np.zeros((4, 4), dtype), -a'])}",
            f"r, t = {self._random.choice(['u + v, np.ones(4, dtype)', 'p[0], q.sum(0)'])}",
            "s, z, kept = a.sum(), u.max(), v[v > 0]",
        ]
        names = [x for places in self._places.values() for x in places]
        results = ", ".join(self._random.sample([*names, "kept"], 4))
        count, depth = self._random.randint(4, 10), 2
        if self._is_pure and self._random.random() < 0.6:
            count, depth = count // 2, 0
            results = ", ".join(self._filled("{S} + 1 | {X} + 1") for _ in range(2))
        return [*start, *self._statements(count, depth), f"return {results}"]


def _is_pure(seed):
    return seed % 2 == 0


def random_body(seed):
    """The lines of a function."""
    return _Writer(seed).body()


def instantiate(body, seed):
    """The function, its arguments, and functions to get all that it can change and to refill it."""
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    dtype = choose.choice([np.int64, np.float64])
    made = {"matrix": [], "line": []}

    def array(kind):
        """A new one, or one that shares memory with an earlier one."""
        if made["matrix"] and choose.random() < 0.3:
            base = choose.choice(made["matrix"])
            return choose.choice([base, base.T] if kind == "matrix" else [base[0], base[:, 1]])
        if made[kind] and choose.random() < 0.15:
            return choose.choice(made[kind])
        made[kind].append(rng.integers(-3, 6, SHAPES[kind]).astype(dtype))
        if seed % 5 == 4 and choose.random() < 0.6:
            mask = choose.choice([np.ma.nomask, False, *[rng.random(SHAPES[kind]) < 0.3] * 3])
            made[kind][-1] = np.ma.array(made[kind][-1], mask=mask)
        return made[kind][-1]

    def pair():
        return {kind: array(kind) for kind in made}

    installed = {"__name__": "library"}
    exec(compile(_LIBRARY, "site-packages/library.py", "exec"), installed)
    names = {"__name__": "users_module", "np": np, "copy": copy, "dtype": dtype, "rng": rng}
    names |= {f"held_{kind}": x for kind, x in pair().items()}
    names["library"] = library = installed["Library"](array("line"))
    source = _PRELUDE + "".join(f"        {line}\n" for line in body) + "    return f"
    exec(compile(source, "<program>", "exec"), names)
    function, state = names["program"](*pair().values()), names["State"]()
    vars(state).update(pair())
    box, table, log = list(pair().values()), {**pair(), "scalar": 2}, []
    arrays = array("matrix"), array("matrix"), array("line"), array("line")

    def held():
        outside = names["held_matrix"], names["held_line"], library.own, vars(state), made
        closed = [cell.cell_contents for cell in function.__closure__ or ()]
        return arrays, box, table, log, outside, closed

    def refill():
        for x in (*made["matrix"], *made["line"]):
            x[...] = rng.integers(-3, 6, x.shape)

    return function, arrays if _is_pure(seed) else (*arrays, box, table, state, log), held, refill
