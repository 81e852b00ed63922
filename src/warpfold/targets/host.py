"""What the planner and the code generator need to know about a processor."""

from __future__ import annotations

import functools
from typing import NamedTuple


class Processor(NamedTuple):
    triple: str
    name: str
    #: As LLVM lists them: "+avx2,-avx512f,...".
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def converts_f16(self) -> bool:
        return self.has("f16c") or not self.is_x86


@functools.cache
def host() -> Processor:
    import llvmlite.binding as llvm  # As slow to import as NumPy, so not before it is needed.

    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
