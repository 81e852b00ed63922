"""Runs a case, and holds each step to the reference.

A step with one right answer needs no more than its operands, so it may stay inside the kernels. A
statistic that rounds is always among the results, and later steps are checked on what it gave. A
function such as exp gives the same bits wherever it is used, so it is asked for in a call apart.
"""

import itertools
import re
import warnings

import numpy as np
from support.exact import quietly
from support.tracing import fuse_strictly

import warpfold as wf
from fuzz.bounds import Complex, Masked, Near, nominal, same
from fuzz.cases import draw_cases, expected, native
from fuzz.names import NAMES
from fuzz.settings import WITHOUT_FLOAT64

#: How the refusal of a tuning that does not suit the work begins.
_UNSUITABLE = ("k_groups must", "k_slice must", "block_size is", "the threads that")
_TOO_LARGE = ("an array read by index", "a row that", "the states of the groups")


class Refused(Exception):
    """As the documents say it must be."""


def _is_due(error, case):
    if isinstance(error, wf.TraceError):
        return case.device in WITHOUT_FLOAT64 and "in float64" in str(error)
    return "max_buffer_bytes" in case.setting and str(error).startswith(_TOO_LARGE)


def _require(name, got, wanted, is_shown=True):
    got = native(got)  # A view of an argument has its byte order.
    if np.ma.isMaskedArray(wanted):
        wanted = Masked(wanted.data, np.ma.getmaskarray(wanted))
    if isinstance(wanted, Masked):
        _require(f"{name}.mask", np.ma.getmaskarray(got), wanted.mask)
        if got.ndim or not wanted.mask:  # np.ma.masked has no data of the result's dtype.
            assert np.ma.isMaskedArray(got) or not got.ndim, f"{name} is not a masked array"
            _require(name, np.ma.getdata(got), wanted.data, ~wanted.mask)
        return
    assert not np.ma.isMaskedArray(got), f"{name} is a masked array"
    found, due = (f"{x.dtype}{list(x.shape)}" for x in (got, nominal(wanted)))
    assert found == due, f"{name} is {found}, not {due}"
    if got.dtype.kind == "c":
        for part in Complex._fields:
            _require(f"{name}.{part}", getattr(got, part), getattr(wanted, part), is_shown)
        return
    is_near = isinstance(wanted, Near)
    wrong = ~(wanted.admits(got) if is_near else same(got, wanted)) & is_shown
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        right = f"{wanted.exact[at]!s} ± {wanted.slack[at]!s}" if is_near else wanted[at]
        raise AssertionError(
            f"{name}{list(at)} is {got[at]}, not {right} ({wrong.sum()} of {wrong.size} are wrong)"
        )


def _alone(step, values):
    (name,) = step.operands
    function, x = eval(f"lambda {name}: {step.text}", dict(NAMES)), values[name]
    return fuse_strictly(function)(x.ravel()).reshape(x.shape)


def _run(case, arrays):
    names = NAMES | arrays
    exec(case.function(), names)
    with wf.options(threads=3):
        results = dict(zip(case.results, eval(case.call(), names), strict=True))
    if case.device == "cpu":
        with wf.options(threads=1):
            for name, again in zip(case.results, eval(case.call(), names), strict=True):
                first, second = (np.ma.getdata(x).tobytes() for x in (results[name], again))
                assert first == second, f"{name} depends on the threads"
    return results


def _check(case):
    arrays = {name: x.made() for name, x in case.arrays.items()}
    values = {name: native(x) for name, x in arrays.items()}
    with eval(case.setting, dict(NAMES)):
        results = _run(case, arrays)
        for step in case.steps:
            for name, wanted in zip(step.targets, expected(step.text, values), strict=True):
                if step.is_rounding and name not in results:
                    results[name] = _alone(step, values)
                if name in results:
                    quietly(_require, name, results[name], wanted)
                values[name] = native(results[name]) if name in results else nominal(wanted)


def _check_or_explain(case):
    try:
        _check(case)
    except Exception as error:
        if "tuning=" in case.setting and str(error).startswith(_UNSUITABLE):
            untuned = re.sub(r", tuning=wf.Tuning\(.*?\)", "", case.setting)
            return _check_or_explain(case._replace(setting=untuned))
        if _is_due(error, case):
            raise Refused(str(error)) from error
        error.add_note(f"\n{case}")
        raise


def check(seed, most_tries=None):
    """An error has the text of its case as a note. A tuning that is refused is left out."""
    with warnings.catch_warnings(action="error"):
        # Steps on scalars are left to NumPy, so they warn as they do in the plain function.
        warnings.filterwarnings("ignore", ".* encountered in (scalar|cast)")
        for case in itertools.islice(draw_cases(seed), most_tries):
            _check_or_explain(case)
