"""The steps on tensors that keep NumPy's meaning: warpfold's own, and those that torch refuses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from warpfold.fusing import layouts, trust
from warpfold.fusing.effects import written
from warpfold.fusing.recording import Recording
from warpfold.fusing.standins import Keywords, Method, map_arguments
from warpfold.fusing.step import Step, is_own
from warpfold.graph.dtypes import is_float
from warpfold.interop.steps import leaves
from warpfold.interop.torch.miniatures import Shrinker
from warpfold.interop.torch.pending import described, device_of, pending_cell, tensors_in
from warpfold.tracing.traced import Traced

_ARRAYS = (torch.Tensor, np.ndarray, np.generic)


def keeps_numpys_meaning(function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
    """Whether torch would refuse the step, or hand it to NumPy and wrap the result."""
    if is_own(function):
        return "out" not in keywords
    if type(function) is Method:
        is_lacking = not hasattr(args[0].__class__, function.name)
        return is_lacking and not written(function, args, keywords)
    is_numpys = type(getattr(function, "__self__", function)) in (np.ufunc, type(np.sum))
    if not (is_numpys or trust.package_of(function) == "scipy"):
        return False
    if written(function, args, keywords):
        return False
    given = tuple(args), dict(keywords)
    shrunk = Shrinker(x for x in leaves(given) if isinstance(x, _ARRAYS))
    args, keywords = map_arguments(
        lambda x: shrunk(x) if isinstance(x, _ARRAYS) else x, object, given
    )
    try:
        with np.errstate(all="ignore"):
            model = function(*args, **keywords)
    except (TypeError, RuntimeError):
        return True
    except Exception:
        return False
    if any(device_of(x).type != "cpu" for x in tensors_in(given)):
        return True  # NumPy cannot read the real ones.
    # A ufunc's result comes back as a tensor, but for bools as one of bytes.
    return type(function) is np.ufunc and type(model) is torch.Tensor and model.dtype != torch.uint8


class NumpyStep(Step):
    """A step that is recorded by NumPy's rule, and gives pending tensors."""

    is_harmless = True

    def wrapped(self, results: Any, recording: Recording) -> Any:
        lazies = [x for x in self.lazies if x._cell.foreign]
        tensors, device = [*map(described, lazies)], device_of(lazies[0])
        has_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)

        def wrap(result: Traced) -> Any:
            alike = (x.stride() for x in tensors if x.shape == result.shape and all(x.stride()))
            order = layouts.order_of(next(alike, [0] * result.ndim))
            strides = layouts.dense(result.shape, order)
            has_own = has_gradient and (is_float(result.dtype) or result.dtype.kind == "c")
            cell = pending_cell(self._owner, result.__copy__(), strides, device, has_own)
            return recording.add(cell)

        return map_arguments(wrap, Traced, results)
