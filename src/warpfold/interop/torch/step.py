"""One call on tensors. torch itself gives its dtypes, layouts and errors, and a rule its values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from warpfold.arrays.resident import numpy_dtype
from warpfold.fusing import layouts
from warpfold.fusing.recording import Recording
from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Cell, Foreign, Keywords, Lazy, ViewStep, map_arguments
from warpfold.fusing.step import Step
from warpfold.graph.dtypes import is_float
from warpfold.interop.torch.table import Result, Rule
from warpfold.tracing.errors import TraceError, call_as_numpy, cannot_compile
from warpfold.tracing.traced import Traced


class Pending(Foreign):
    """A tensor that is yet to be computed."""

    def __init__(self, meta: torch.Tensor, device: torch.device) -> None:
        #: It has no data, and is like the real one in all else but its device.
        self.meta, self.device, self.needs_gradient = meta, device, meta.requires_grad

    def finished(self, computed: torch.Tensor) -> torch.Tensor:
        wanted = self.meta.stride()
        if computed.requires_grad and not self.needs_gradient:
            computed = computed.detach()
        if computed.stride() == wanted or layouts.has_gaps(wanted, self.meta.shape):
            return computed
        if _long_axes(computed) == _long_axes(self.meta):
            return computed  # Only axes of length 1 differ.
        return computed.new_empty_strided(computed.shape, wanted).copy_(computed)


def _long_axes(tensor: torch.Tensor) -> list[int]:
    return [x for x, extent in zip(tensor.stride(), tensor.shape, strict=True) if extent > 1]


def described(value: Any) -> torch.Tensor:
    """The real tensor, or for a pending one its description."""
    if type(value) not in LAZY:
        return value
    return value._cell.foreign.meta if value._cell.value is None else value._cell.value


def device_of(value: Any) -> torch.device:
    is_pending = type(value) in LAZY and value._cell.value is None
    return value._cell.foreign.device if is_pending else described(value).device


def _meta(shape: Any, strides: Any, dtype: torch.dtype, requires_grad: bool) -> torch.Tensor:
    meta = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
    return meta.requires_grad_() if requires_grad else meta


def _as_meta(value: Any) -> torch.Tensor:
    like = described(value)
    return _meta(like.shape, like.stride(), like.dtype, like.requires_grad)


def _miniature(value: Any) -> torch.Tensor:
    """Its values are valid as probabilities, divisors and indices."""
    like = described(value)
    shape = [min(n, 3 if like.ndim < 6 else 2) for n in like.shape]
    stored = [n if stride else min(n, 1) for n, stride in zip(shape, like.stride(), strict=True)]
    strides = layouts.dense(tuple(stored), layouts.order_of(like.stride()))
    made = torch.empty_strided(stored, strides, dtype=like.dtype)
    made = made.fill_(0.5 if like.is_floating_point() else 1).expand(shape)
    return made.requires_grad_() if like.requires_grad else made


def on_miniatures(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    args, keywords = map_arguments(_miniature, (Lazy, torch.Tensor), (tuple(args), dict(keywords)))
    return function(*args, **keywords)


def _tensors_in(tree: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    map_arguments(found.append, torch.Tensor, tree)
    return found


class TorchStep(Step):
    is_harmless = True

    def __init__(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords, rule: Rule
    ) -> None:
        super().__init__(session, function, args, keywords, session.lifted)
        self._rule, self.targets, self._device = rule, [], device_of(self.lazies[0])
        #: What torch gives, and for a view the description of each operand that it was given.
        self._models: Any = None
        self._metas: dict[Cell, torch.Tensor] = {}
        #: The operand that each result is a view of.
        self._bases: dict[int, Cell] = {}

    def run_rule(self, recording: Recording) -> Any:
        try:
            self._models = self._ask_torch()
            first = _tensors_in(self._models)[0]
            self.inners = {cell: recording.inner(cell) for cell in self.cells}
            args, keywords = map_arguments(
                lambda x: self.inners[x._cell], Lazy, (self.args, self.keywords)
            )
            result = Result(numpy_dtype(first.dtype), tuple(first.shape))
            traced = call_as_numpy(self.name, self._rule.trace, (result, *args), keywords)
        except TraceError:
            raise
        except Exception as error:  # torch has the right one for the real tensors.
            raise cannot_compile(f"this call of {self.name}: {error}", _IN_TORCH) from None
        each = [traced] if isinstance(traced, Traced) else traced
        pairs = zip(each, _tensors_in(self._models), strict=True)
        results = [x.astype(numpy_dtype(model.dtype), copy=False).__copy__() for x, model in pairs]
        for made, model in zip(results, _tensors_in(self._models), strict=True):
            assert made.ndim == model.ndim, f"the rule for {self.name} gives another rank"
            for cell, meta in self._metas.items():
                if meta.untyped_storage() is model.untyped_storage():
                    self._bases[id(made)] = cell
        return results[0] if len(results) == 1 else results

    def _ask_torch(self) -> Any:
        given = self.args, self.keywords
        if self._rule.is_view:
            self._metas = {x._cell: _as_meta(x) for x in self.lazies}
            args, keywords = map_arguments(lambda x: self._metas[x._cell], Lazy, given)
        else:
            args, keywords = map_arguments(_miniature, Lazy, given)
        if self._rule.shrink:
            args, keywords = self._rule.shrink(*args, **keywords)
        return self.function(*args, **keywords)

    def base_of(self, result: Any) -> Cell | None:
        return self._bases.get(id(result))

    def wrapped(self, results: Any, recording: Recording) -> Any:
        each = enumerate([results] if isinstance(results, Traced) else results)

        def wrap(model: torch.Tensor) -> Any:
            place, result = next(each)
            for lazy in self.lazies:
                if model is self._metas.get(lazy._cell):
                    return self.as_given(lazy)
            is_view = (base := self.base_of(result)) is not None
            order = layouts.order_of(model.stride())
            strides = model.stride() if is_view else layouts.dense(result.shape, order)
            meta = _meta(result.shape, strides, model.dtype, model.requires_grad)
            cell = pending_cell(self._owner, result, Pending(meta, self._device))
            if base:
                given = map_arguments(lambda x: x._cell, Lazy, (self.args, self.keywords))
                cell.view = ViewStep(base, self.function, given[0], given[1], place)
            return recording.add(cell)

        return map_arguments(wrap, torch.Tensor, self._models)


_IN_TORCH = "Leave it to torch, or spell it as the documented functions take it."


class NumpyStep(Step):
    """A step on tensors that keeps NumPy's meaning, such as one of warpfold's own functions."""

    is_harmless = True

    def wrapped(self, results: Any, recording: Recording) -> Any:
        tensors = [x for x in self.lazies if x._cell.foreign]
        has_gradient = torch.is_grad_enabled() and any(described(x).requires_grad for x in tensors)

        def wrap(result: Traced) -> Any:
            dtype, order = getattr(torch, result.dtype.name), range(result.ndim)
            has_own = has_gradient and (is_float(result.dtype) or result.dtype.kind == "c")
            meta = _meta(result.shape, layouts.dense(result.shape, order), dtype, has_own)
            pending = _AsComputed(meta, device_of(tensors[0]))
            return recording.add(pending_cell(self._owner, result.__copy__(), pending))

        return map_arguments(wrap, Traced, results)


class _AsComputed(Pending):
    """NumPy's rules promise no layout of torch's, so this keeps that of the kernels."""

    def finished(self, computed: torch.Tensor) -> torch.Tensor:
        return computed


def pending_cell(owner: Any, inner: Traced, pending: Pending) -> Cell:
    cell = Cell(owner, torch.Tensor, inner.dtype, inner.ndim)
    cell.inner, cell.foreign, cell.strides = inner, pending, pending.meta.stride()
    return cell
