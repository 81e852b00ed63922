"""PyTorch's tensors: read in place, answered in kind, and joined to autograd."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch

from warpfold.arrays.libraries import Call, Library, Runner
from warpfold.arrays.resident import describe_tensor
from warpfold.graph.dtypes import is_float8
from warpfold.interop.torch.autograd import run_with_gradients


def _is_recording() -> bool:
    # make_fx's module is slow to import, and is already loaded if it is recording.
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return torch.jit.is_tracing() or (proxies is not None and proxies.get_proxy_mode() is not None)


def is_watched() -> bool:
    """Whether a mode of torch's, other than the default device, would see its functions."""
    modes = map(torch._C._get_function_stack_at, range(torch._C._len_torch_function_stack()))
    has_mode = any(type(x).__name__ != "DeviceContext" for x in modes)
    return has_mode or bool(torch._C._len_torch_dispatch_stack())


def has_saving_hooks() -> bool:
    """Whether the user's code sees each tensor that autograd saves, as under `checkpoint`."""
    latest = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    return bool(latest and latest(True))


class _Torch(Library):
    name = "PyTorch"
    is_plain = True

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
        # Unlike .numpy(), DLPack leaves the tensor resizable. NumPy's has no bfloat16 or float8.
        plain = described.original.detach()
        bits = plain.view(torch.int16) if plain.dtype is torch.bfloat16 else plain
        bits = plain.view(torch.uint8) if is_float8(described.dtype) else bits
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
        return run_with_gradients(self, call, held, wanted, inner)

    def namespace_of(self, value: torch.Tensor) -> str:
        return "torch"

    def like(self, model: torch.Tensor, array: Any) -> torch.Tensor:
        return self.wrap(array)

    def needs_gradient(self, value: torch.Tensor) -> bool:
        return bool(value.requires_grad and torch.is_grad_enabled())

    def modes(self, value: torch.Tensor) -> Hashable:
        autocasts = torch.is_autocast_enabled("cuda" if value.is_cuda else "cpu")
        gradients = value.requires_grad, torch.is_grad_enabled(), has_saving_hooks()
        return gradients, autocasts, torch.get_default_dtype(), is_watched()

    def assign(self, out: torch.Tensor, result: Any) -> None:
        out.copy_(result if isinstance(result, torch.Tensor) else self.wrap(np.asarray(result)))

    def before_write(self, value: torch.Tensor, name: str) -> None:
        if self.needs_gradient(value):
            raise TypeError(
                f"the kernel writes to argument {name!r}, which requires grad, and autograd cannot "
                "follow a kernel. Pass tensor.detach(), or launch under torch.no_grad()."
            )
        if value.is_neg():  # `unwrap` gave a copy.
            raise TypeError(
                f"the kernel writes to argument {name!r}, whose negation is still pending. Pass "
                "tensor.resolve_neg()."
            )
        # A backward pass that saved the old elements then raises, as after torch's own writes.
        torch.autograd.graph.increment_version(value)

    def to_bytes(self, value: torch.Tensor) -> torch.Tensor:
        if self.needs_gradient(value):
            raise TypeError(
                "this float8 tensor requires grad, and warpfold would drop its gradient. Pass "
                "tensor.float() or tensor.detach()."
            )
        return value.view(torch.uint8)

    def to_pairs(self, value: torch.Tensor) -> torch.Tensor:
        return torch.view_as_real(value.resolve_conj())

    def from_pairs(self, value: torch.Tensor) -> torch.Tensor:
        return torch.view_as_complex(value if value.stride(-1) == 1 else value.contiguous())


_TORCH = _Torch()


def library(kind: type) -> Library:
    return _TORCH
