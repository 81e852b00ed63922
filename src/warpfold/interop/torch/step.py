"""One call on tensors. torch itself gives its dtypes, layouts and errors, and a rule its values."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from warpfold.arrays.resident import numpy_dtype
from warpfold.fusing import layouts
from warpfold.fusing.recording import Recording
from warpfold.fusing.session import Session
from warpfold.fusing.standins import Cell, Keywords, Lazy, ViewStep, map_arguments
from warpfold.fusing.step import Step
from warpfold.graph.dtypes import is_float
from warpfold.graph.nodes import postorder
from warpfold.graph.ops import Node
from warpfold.interop.torch.miniatures import Shrinker, unobserved, without_data
from warpfold.interop.torch.pending import described, device_of, pending_cell, tensors_in
from warpfold.interop.torch.rules.common import detached
from warpfold.interop.torch.table import IN_TORCH, Result, Rule, require
from warpfold.tracing.errors import TraceError, cannot_compile
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced

# torch takes all the parts of a split again for each one that is needed.
_MOST_RESULTS = 64
_ALIASES = {"axis": "dim", "keepdims": "keepdim"}
#: The nodes of the steps that have gradients, and whether each is a tensor that Python has held.
_claimed = weakref.WeakKeyDictionary[Trace, dict[Node, bool]]()


class TorchStep(Step):
    def __init__(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords, rule: Rule
    ) -> None:
        super().__init__(session, function, args, keywords, session.lifted)
        self._session, self._rule, self._device = session, rule, device_of(self.lazies[0])
        self._called = function
        self.targets, self.is_harmless = [], not rule.may_write
        self._has_gradient = torch.is_grad_enabled() and any(
            described(x).requires_grad for x in self.lazies
        )
        #: What torch is given for each operand, and what it gives.
        self._operands: dict[Cell, torch.Tensor] = {}
        self._models: Any = None
        #: The operand that each result is a view of.
        self._bases: dict[int, Cell | None] = {}

    def run_rule(self, recording: Recording) -> Any:
        try:
            models = self._ask_torch()
            self.inners = {cell: recording.inner(cell) for cell in self.cells}
            results = self._traced(models)
            if any(x.requires_grad and not self._unchanged(x) for x in models):
                results = self._kept_apart(
                    results, models, _claimed.setdefault(recording.trace, {})
                )
        except TraceError:
            raise
        except Exception as error:
            # A mistake gets torch's own error. A `prepare` has refused any call that writes.
            if self._session.is_strict and (self.is_harmless or self._rule.prepare):
                args, keywords = self._session.real((self.args, self.keywords))
                self._called(*args, **keywords)
            raise cannot_compile(f"this call of {self.name}: {error}", IN_TORCH) from None
        self._bases = {id(x): self._base(y) for x, y in zip(results, models, strict=True)}
        return results[0] if len(results) == 1 else results

    def _ask_torch(self) -> list[torch.Tensor]:
        rule = self._rule
        make = without_data if rule.is_view else Shrinker(map(described, self.lazies))
        self._operands = {x._cell: make(x) for x in self.lazies}
        args, keywords = self._with(self._operands)
        if rule.prepare:
            args, keywords = rule.prepare(*args, **keywords) or (args, keywords)
        with unobserved(self._has_gradient):
            self._models = self._called(*args, **keywords)
        models = tensors_in(self._models)
        require(len(models) <= _MOST_RESULTS, f"{self.name} into over {_MOST_RESULTS} parts")
        for model in models:
            require(not model.is_complex(), f"{self.name} with a complex result")
            is_view = self._base(model) and not self._unchanged(model)
            require(rule.is_view or not is_view, f"{self.name} that gives a view")
        return models

    def _with(self, values: dict[Cell, Any]) -> Any:
        """The arguments, with these for the tensors."""
        args, keywords = map_arguments(lambda x: values[x._cell], Lazy, (self.args, self.keywords))
        return args or (keywords.pop("input"),), keywords

    def _traced(self, models: list[torch.Tensor]) -> list[Traced]:
        first, shapes = models[0], [tuple(x.shape) for x in models]
        result = Result(
            numpy_dtype(first.dtype), shapes, first.requires_grad, self._device, self._called
        )
        args, keywords = self._with(self.inners)
        made = self._rule.trace(
            result, *args, **{_ALIASES.get(k, k): keywords[k] for k in keywords}
        )
        results = []
        for x, model in zip([made] if isinstance(made, Traced) else made, models, strict=True):
            assert x.ndim == model.ndim, "its rule gives another rank"
            x = x.astype(numpy_dtype(model.dtype))
            results.append(detached(x) if self._has_gradient and not model.requires_grad else x)
        return results

    def _kept_apart(
        self, results: list[Traced], models: list[torch.Tensor], claimed: dict[Node, bool]
    ) -> list[Traced]:
        """Traces again where results would share nodes with an earlier tensor.

        Equal nodes are one object, but each tensor must have a gradient of its own.
        """
        steps, roots = self._steps_to(results), [x.node for x in results if is_float(x.dtype)]
        if any(x in claimed or x not in steps for x in roots) or any(map(claimed.get, steps)):
            # Each Python number is a new input, which makes new nodes of all that follows.
            self.inners = {c: x * 1 if is_float(x.dtype) else x for c, x in self.inners.items()}
            steps = self._steps_to(results := self._traced(models))
        claimed |= dict.fromkeys(steps, False)
        claimed |= {x.node: True for x in results if is_float(x.dtype)}
        return results

    def _steps_to(self, results: list[Traced]) -> set[Node]:
        operands = {x.node for x in self.inners.values()}
        return {
            *postorder([x.node for x in results], lambda x: () if x in operands else x.args)
        } - operands

    def _base(self, model: torch.Tensor) -> Cell | None:
        """The operand that this result is a view of, if any."""
        pairs = self._operands.items()
        return next((c for c, x in pairs if x.untyped_storage() is model.untyped_storage()), None)

    def _unchanged(self, model: torch.Tensor) -> list[Lazy]:
        """The operand that torch has returned as this result, in a list, or else `[]`."""
        return [x for x in self.lazies if self._operands[x._cell] is model]

    def base_of(self, result: Any) -> Cell | None:
        return self._bases.get(id(result))

    def wrapped(self, results: Any, recording: Recording) -> Any:
        each = enumerate([results] if isinstance(results, Traced) else results)

        def wrap(model: torch.Tensor) -> Any:
            place, result = next(each)
            if same := self._unchanged(model):
                return self.as_given(same[0])
            base, strides = self.base_of(result), model.stride()
            strides = strides if base else layouts.dense(result.shape, layouts.order_of(strides))
            cell = pending_cell(self._owner, result, strides, self._device, model.requires_grad)
            if base:
                args, keywords = map_arguments(lambda x: x._cell, Lazy, (self.args, self.keywords))
                cell.view = ViewStep(base, self._called, args, keywords, place)
            return recording.add(cell)

        return map_arguments(wrap, torch.Tensor, self._models)


class ValueOfWrite(TorchStep):
    """The new value of a write's target. If it is not recorded, nothing runs and it is None."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.function = lambda *args, **keywords: None
