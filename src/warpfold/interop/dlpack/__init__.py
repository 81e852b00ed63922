"""Arrays on the host of any other library that speaks DLPack, such as JAX."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from warpfold.arrays.libraries import Call, Library, Runner
from warpfold.compound.complex import from_pairs
from warpfold.graph.dtypes import Array


class _Producer(Library):
    is_plain = True

    def __init__(self, name: str) -> None:
        self.name = name

    def unwrap(self, value: Any) -> Any:
        try:
            # NumPy's DLPack has no bfloat16, which JAX hands over as ml_dtypes' with no copy.
            is_bfloat16 = str(getattr(value, "dtype", "")) == "bfloat16"
            return np.asarray(value) if is_bfloat16 else np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, AttributeError) as refusal:
            raise TypeError(
                f"this {self.name} array cannot be read in place, as when it is being traced, is "
                f"sharded or lies on an accelerator: {refusal}"
            ) from refusal

    def run(self, call: Call, held: Mapping[int, Any], inner: Runner) -> list[Any]:
        model = next(iter(held.values()))
        return [self.like(model, result) for result in inner(call)]

    def namespace_of(self, value: Any) -> str | None:
        has_one = hasattr(value, "__array_namespace__")
        return value.__array_namespace__().__name__ if has_one else None

    def like(self, model: Any, array: Any) -> Any:
        if self.namespace_of(model) is None:
            return array
        with np.errstate(over="ignore"):
            made = model.__array_namespace__().asarray(array, device=getattr(model, "device", None))
        self._require_in_range(array, self.unwrap(made))
        return made

    def _require_in_range(self, result: Array, made: Array) -> None:
        """Raises if narrowing a result, as JAX does to 32 bits, did more than round floats."""
        if made.itemsize == result.itemsize:
            return
        lost = np.isinf(made) & np.isfinite(result) if result.dtype.kind in "fc" else made != result
        if lost.any():
            advice = ': call jax.config.update("jax_enable_x64", True)' * self.name.startswith(
                "jax"
            )
            raise OverflowError(
                f"a result of {result[lost][0]} does not fit {made.dtype}, to which {self.name} "
                f"narrows {result.dtype}{advice}"
            )

    def to_pairs(self, value: Any) -> Any:
        return value.__array_namespace__().stack([value.real, value.imag], axis=-1)

    def from_pairs(self, value: Any) -> Any:
        return self.like(value, from_pairs(np.ascontiguousarray(self.unwrap(value))))


_producer = functools.cache(_Producer)


def library(kind: type) -> Library:
    return _producer(kind.__module__.partition(".")[0])
