"""PyTorch's tensors: read in place, answered in kind, and joined to autograd."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from warpfold.arrays.host import snapshot
from warpfold.arrays.libraries import Call, Library, Runner
from warpfold.arrays.resident import describe_tensor
from warpfold.gradients import tape as tapes


def _is_recording() -> bool:
    # make_fx's module is slow to import, and is already loaded if it is recording.
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return torch.jit.is_tracing() or (proxies is not None and proxies.get_proxy_mode() is not None)


def is_in_usual_mode(device: torch.device) -> bool:
    """Whether no autocast and no mode of torch's would change or watch its functions."""
    has_mode = torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack()
    return not (has_mode or torch.is_autocast_enabled(device.type))


class _Torch(Library):
    name = "PyTorch"

    def unwrap(self, value: torch.Tensor) -> Any:
        if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
            raise TypeError("this tensor has a tangent, and warpfold has no forward-mode gradients")
        if _is_recording():
            raise TypeError(
                "torch.jit.trace and make_fx would record warpfold's result as a constant: use "
                "torch.compile"
            )
        if not (value.is_cpu or value.is_cuda):
            raise TypeError(
                f"this tensor is on {value.device}, and warpfold reads only those on the CPU or "
                "an NVIDIA GPU. Pass tensor.cpu()."
            )
        described = describe_tensor(torch, value.resolve_conj().resolve_neg())
        if value.is_cuda:
            return described
        # Unlike .numpy(), DLPack leaves the tensor resizable. NumPy's has no bfloat16.
        plain = described.original.detach()
        bits = plain.view(torch.int16) if plain.dtype is torch.bfloat16 else plain
        return np.from_dlpack(bits).view(described.dtype)

    def wrap(self, array: Any) -> torch.Tensor:
        if not isinstance(array, np.ndarray):
            return array  # A CUDA kernel's result is a tensor already.
        if array.dtype.type.__name__ == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    def run(self, call: Call, held: Mapping[int, Any], inner: Runner) -> list[Any]:
        wanted = tuple(slot for slot, tensor in held.items() if self.needs_gradient(tensor))
        if not wanted:
            return list(map(self.wrap, inner(call)))
        tape = tapes.record(call.results, len(call.arrays), wanted)
        # Autograd cannot tell if another library's array changes before backward(), so that reads
        # a copy. As a tensor it is freed along with the other saved ones.
        tensors, scalars = dict(held), [_UNREAD] * len(call.arrays)
        for slot in tape.read.difference(held):
            if not isinstance(array := call.arrays[slot], np.ndarray):
                tensors[slot] = torch.from_dlpack(array.original.copy())
            elif array.ndim:
                tensors[slot] = self.wrap(snapshot(array))
            else:
                scalars[slot] = array.copy()
        recorded = _Recorded(tape, inner, scalars, tuple(tensors))
        return list(_Fused.apply(call, recorded, *tensors.values()))

    def namespace_of(self, value: torch.Tensor) -> str:
        return "torch"

    def like(self, model: torch.Tensor, array: Any) -> torch.Tensor:
        return self.wrap(array)

    def needs_gradient(self, value: torch.Tensor) -> bool:
        return bool(value.requires_grad and torch.is_grad_enabled())

    def modes(self, value: torch.Tensor) -> Hashable:
        is_usual = is_in_usual_mode(value.device)
        return value.requires_grad, torch.is_grad_enabled(), torch.get_default_dtype(), is_usual

    def assign(self, out: torch.Tensor, result: Any) -> None:
        out.copy_(result if isinstance(result, torch.Tensor) else self.wrap(np.asarray(result)))

    def to_pairs(self, value: torch.Tensor) -> torch.Tensor:
        return torch.view_as_real(value.resolve_conj())

    def from_pairs(self, value: torch.Tensor) -> torch.Tensor:
        return torch.view_as_complex(value if value.stride(-1) == 1 else value.contiguous())


_TORCH = _Torch()
_UNREAD = np.zeros((), bool)


def library(kind: type) -> Library:
    return _TORCH


class _Recorded(NamedTuple):
    """What the backward pass needs beside the tensors, which autograd keeps and watches."""

    tape: tapes.Tape
    inner: Runner
    #: The call's scalars, with `_UNREAD` in the tensors' slots and in those not needed.
    arrays: Sequence[Any]
    slots: tuple[int, ...]


class _Fused(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: Call, recorded: _Recorded, *tensors: torch.Tensor) -> Any:
        tape, count = recorded.tape, len(call.results)
        with_saved = call._replace(results=call.results + tape.saved)
        results = list(map(_TORCH.wrap, recorded.inner(with_saved)))
        ctx.recorded = recorded
        inputs = zip(recorded.slots, tensors, strict=True)
        ctx.save_for_backward(*(x for slot, x in inputs if slot in tape.read), *results[count:])
        ctx.set_materialize_grads(False)
        pairs = zip(results, tape.flowing, strict=False)
        ctx.mark_non_differentiable(*(result for result, flows in pairs if not flows))
        return tuple(results[:count])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> Any:
        recorded: _Recorded = ctx.recorded
        tape, slots = recorded.tape, recorded.slots
        given = [x is not None and flows for x, flows in zip(gradients, tape.flowing, strict=True)]
        tensors = [*ctx.saved_tensors, *itertools.compress(gradients, given)]
        arrays = [*recorded.arrays, *[_UNREAD] * (len(tape.saved) + sum(given))]
        kept = [slot for slot in slots if slot in tape.read]
        held = dict(zip((*kept, *range(tape.slot_count, len(arrays))), tensors, strict=True))
        for slot, tensor in held.items():
            arrays[slot] = _TORCH.unwrap(tensor)
        # Gradients are on only under create_graph, where the saved statistics would be constants.
        call, wanted = tapes.backward_call(
            tape, given, arrays, uses_saved=not torch.is_grad_enabled()
        )
        found = dict(zip(wanted, _TORCH.run(call, held, recorded.inner), strict=True))
        return None, None, *map(found.get, slots)
