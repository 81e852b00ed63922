"""Arithmetic and other elementwise functions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from warpfold.interop.torch.table import Result, implements
from warpfold.tracing.traced import Traced


def _arithmetic(ufunc: np.ufunc) -> Any:
    def rule(result: Result, *operands: Any) -> Any:
        return ufunc(*(x.astype(result.dtype) if isinstance(x, Traced) else x for x in operands))

    return rule


for _name, _ufunc in (("add", np.add), ("sub", np.subtract), ("mul", np.multiply)):
    implements(_name, getattr(operator, _name))(_arithmetic(_ufunc))
implements("div", operator.truediv)(_arithmetic(np.divide))
implements("exp")(_arithmetic(np.exp))
