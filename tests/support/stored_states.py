"""Accumulators as each format version stored them, in tests/api/stored, and the data behind them.

Those files stand for what users have on disk: never write one again, and never change `piece`.
After raising the version, add the new one's with
`PYTHONPATH=tests python -m support.stored_states`. A file such as `version_1_widened.jsonl` has the
cases that came later, as the code of that version wrote them.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import warpfold as wf
from support.exact import is_float
from support.layouts import HASH
from warpfold.api.accumulator.stored import VERSION

FOLDER = Path(__file__).parents[1] / "api/stored"

# The first two lists have a form for each dtype. The rest use float32's form or float64's, but for
# the mean and variance of narrow integers.
_BY_DTYPE = ["min", "max", "ptp", "absmax", "argmin", "argmax", "any", "all", "sum", "prod"]
_BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
_WEIGHTED = ["count", "count_nonzero", "mean", "var", "std", "skew", "kurtosis", "norm"]
_BY_CLASS = [*_WEIGHTED, "logsumexp"]
_OF_COMPLEX = ["sum", "mean", "var", "std", "norm"]


def hash_lift(x):
    return HASH.lift(x)


def hash_combine(p, q):
    return HASH.combine(p, q)


def plus(p, q):
    return p + q


def larger(p, q):
    return np.maximum(p, q)


class Case(NamedTuple):
    statistics: object
    dtypes: list[str]
    weights: str | None = None
    #: How many times the first piece was given. Nine make two runs.
    repeats: int = 1
    is_masked: bool = False


CASES = {
    "bool": Case(["min", "max", "argmax", "any", "all", "sum", "mean", "var", *_BITWISE], ["bool"]),
    "int8": Case([*_BY_DTYPE, *_BITWISE, "mean", "var", "std"], ["int8"]),
    "uint64": Case([*_BY_DTYPE, *_BITWISE, "mean", "var"], ["uint64"]),
    "float16": Case(["min", "absmax", "argmax", "any", "sum", "prod"], ["float16"]),
    "bfloat16": Case(["max", "absmax", "argmin", "sum"], ["bfloat16"]),
    "float32": Case([*_BY_DTYPE, *_BY_CLASS], ["float32"]),
    "float64": Case([*_BY_DTYPE, *_BY_CLASS], ["float64"]),
    "weighted integers": Case(["sum", "count", "count_nonzero", "min"], ["int32"], "int16"),
    "weighted float32": Case(["sum", *_WEIGHTED], ["float32"], "float32"),
    "weighted float64": Case(["sum", *_WEIGHTED], ["float64"], "float64"),
    "two of float32": Case(["cov", "corr"], ["float32"] * 2),
    "two of float64": Case(["cov", "corr"], ["float64"] * 2),
    "two of weighted float32": Case(["cov", "corr"], ["float32"] * 2, "float32"),
    "two of weighted float64": Case(["cov", "corr"], ["float64"] * 2, "float64"),
    "complex64": Case([*_OF_COMPLEX, "prod", "any", "count_nonzero"], ["complex64"]),
    "weighted complex128": Case([*_OF_COMPLEX, "count"], ["complex128"], "float64"),
    "masked": Case(["sum", "min", "var", "argmax"], ["int32"], is_masked=True),
    "int64": Case(["absmax", "var", "std", "skew", "kurtosis"], ["int64"]),
    "weighted int64": Case(["var", "std", "skew", "kurtosis"], ["int64"], "float64"),
    "two of int64": Case(["cov", "corr"], ["int64"] * 2),
    "two of weighted int64": Case(["cov", "corr"], ["int64"] * 2, "int16"),
    "float64 and int64": Case(["cov", "corr"], ["float64", "int64"]),
    "masked int16": Case(["absmax", "max"], ["int16"], is_masked=True),
    "dates": Case(["min", "max", "ptp", "mean", "argmin", "argmax", "count"], ["datetime64[s]"]),
    "spans": Case(["sum", "mean"], ["timedelta64[ns]"]),
    "reducer of int8": Case(wf.Reducer(identity=0, combine=plus), ["int8"]),
    "reducer of float16": Case(wf.Reducer(identity=-99.0, combine=larger), ["float16"]),
    "reducer": Case(
        wf.Reducer(identity=HASH.identity, lift=hash_lift, combine=hash_combine),
        ["int32"],
        repeats=9,
    ),
}


class Piece(NamedTuple):
    arrays: tuple
    where: np.ndarray
    weights: np.ndarray | None


def piece(case, *, is_first):
    """The columns: both signs, a large offset, then one that each piece alone selects."""
    steps = np.array([[5, -9, 2, 11, 0], [-4, 1, 7, 3, 6], [1, 8, -2, 6, 3], [-3, -7, -5, -13, -1]])
    steps = steps if is_first else steps[::-1, ::-1] // 2 + 1

    def array(dtype, steps):
        if np.dtype(dtype).kind == "c":
            part = np.finfo(dtype).dtype
            return array(part, steps) + 1j * array(part, np.roll(steps, 2, 1) - 1)
        if not is_float(np.dtype(dtype)):
            return (steps > 0 if dtype == "bool" else steps).astype(dtype).T
        offset = {2: 8, 4: 3e3, 8: 5e9}[np.dtype(dtype).itemsize]
        return (steps.T / 7 + [0, offset, 0, 0]).astype(dtype)

    arrays = tuple(array(x, np.roll(steps, at, 1) + at) for at, x in enumerate(case.dtypes))
    if case.is_masked:
        arrays = tuple(np.ma.array(x, mask=steps.T > 6) for x in arrays)
    weights = None
    if case.weights:
        weights = (np.array([[3], [5], [9], [6], [2]]) * (1.1 if is_first else 2.7)).astype(
            case.weights
        )
    return Piece(arrays, np.array([True, True, not is_first, is_first]), weights)


def feed(accumulator, given):
    arrays = given.arrays if len(given.arrays) > 1 else given.arrays[0]
    accumulator.update(arrays, where=given.where, weights=given.weights)


def _spelled(value):
    if callable(value):
        return {"function": value.__name__}
    numbers = np.ravel(value)
    listed = numbers.astype("f8") if is_float(numbers.dtype) else numbers.astype(object)
    return {numbers.dtype.name: listed.tolist() if value.ndim else listed.item()}


def _understood(spelled):
    if len(spelled) != 1:
        return spelled
    ((key, value),) = spelled.items()
    if key == "function":
        return globals()[value]
    return np.array(value, key)[()] if re.fullmatch(r"bool|u?int\d+|b?float\d+", key) else spelled


def read(version):
    """For each case, what a pickle of that version holds. JSON has lists for its tuples."""
    paths = sorted(FOLDER.glob(f"version_{version}[._]*"))
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    found = {}
    for line in text.splitlines():
        name, *path, value = json.loads(line, object_hook=_understood)
        if not path:
            found[name] = value
        else:
            found[name]["runs"][path[0]]["fields"][path[1]] = value
    for plain in found.values():
        if isinstance(plain["statistics"], dict) and type(plain["statistics"]["identity"]) is list:
            plain["statistics"]["identity"] = tuple(plain["statistics"]["identity"])
    return found


def _lines(name, case):
    """One for the case, then one for each statistic of each run."""
    accumulator = wf.Accumulator(case.statistics, 0, ddof=1)
    for _ in range(case.repeats):
        feed(accumulator, piece(case, is_first=True))
    plain = accumulator.__getstate__()
    yield name, plain | {"runs": [run | {"fields": {}} for run in plain["runs"]]}
    for at, run in enumerate(plain["runs"]):
        yield from ((name, at, *item) for item in run["fields"].items())


if __name__ == "__main__":
    with (FOLDER / f"version_{VERSION}.jsonl").open("x", encoding="utf-8") as file:
        for item in CASES.items():
            file.writelines(json.dumps(line, default=_spelled) + "\n" for line in _lines(*item))
