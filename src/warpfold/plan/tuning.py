"""`wf.Tuning`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any, Literal

_MAX_BLOCK = 1024
#: A thread's share of a step is unrolled.
MAX_SLICE = 128
_COUNTS = ("m_slice", "k_slice", "k_groups")
_POWERS = ("block_size", "m_cluster", "k_cluster", "load_width")


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """How a reduction is laid out on a GPU. What is left out comes from the shape and the device.

    The input is seen as M kept positions by K reduced ones. A workgroup is `m_cluster` by
    `k_cluster` threads, and in each step a thread takes `m_slice` by `k_slice` elements.

    Args:
        block_size: Threads in a workgroup: `m_cluster * k_cluster`.
        m_cluster: Threads along M, a power of two.
        k_cluster: Threads along K, a power of two.
        m_slice: Kept positions for each thread.
        k_slice: Reduced positions for each thread and step.
        load_axis: "m" or "k": along which loads run and neighbouring threads lie.
        load_width: Elements in one load. It divides that axis's slice.
        store_width: Elements in one store, or a tuple with one for each result.
            It divides `m_slice`.
        k_groups: Workgroups that share K. A second kernel merges their states.
        combine: "ordered" merges those in a fixed order. "atomic" adds float sums as they come,
            so the last bits may differ between runs.

    Examples:
        >>> with wf.options(device="sim", tuning=wf.Tuning(k_cluster=32, k_slice=2)):
        ...     wf.sum(np.ones(4, np.float32))
        np.float32(4.0)
    """

    block_size: int | None = None
    m_cluster: int | None = None
    k_cluster: int | None = None
    m_slice: int | None = None
    k_slice: int | None = None
    load_axis: Literal["m", "k"] | None = None
    load_width: int | None = None
    store_width: int | tuple[int, ...] | None = None
    k_groups: int | None = None
    combine: Literal["ordered", "atomic"] = "ordered"

    def __post_init__(self) -> None:
        for name in (*_COUNTS, *_POWERS, "store_width"):
            given = getattr(self, name)
            if name == "store_width" and isinstance(given, tuple | list):
                object.__setattr__(self, name, tuple(_count(name, x) for x in given))
            elif given is not None:
                object.__setattr__(self, name, _count(name, given))
        for width in self.store_widths:
            _require_divides("store_width", width, "m_slice", self.m_slice)
        if self.load_axis not in (None, "m", "k"):
            raise ValueError(f"load_axis must be 'm' or 'k', not {self.load_axis!r}")
        if self.combine not in ("ordered", "atomic"):
            raise ValueError(f"combine must be 'ordered' or 'atomic', not {self.combine!r}")
        if self.load_axis:
            name = f"{self.load_axis}_slice"
            _require_divides("load_width", self.load_width, name, getattr(self, name))
        if (elements := (self.m_slice or 1) * (self.k_slice or 1)) > MAX_SLICE:
            raise ValueError(f"m_slice * k_slice must be at most {MAX_SLICE}, not {elements}")
        self._check_block()

    def _check_block(self) -> None:
        threads = (self.m_cluster or 1) * (self.k_cluster or 1)
        if self.m_cluster and self.k_cluster and self.block_size not in (None, threads):
            raise ValueError(
                f"block_size must be m_cluster * k_cluster, which is {threads}, "
                f"not {self.block_size}"
            )
        _require_divides("m_cluster", self.m_cluster, "block_size", self.block_size)
        _require_divides("k_cluster", self.k_cluster, "block_size", self.block_size)
        if (block := self.block_size or threads) > _MAX_BLOCK:
            raise ValueError(f"block_size must be at most {_MAX_BLOCK}, not {block}")

    @property
    def store_widths(self) -> tuple[int, ...]:
        """`store_width` as a tuple, which is empty if it was left out."""
        if self.store_width is None:
            return ()
        return self.store_width if isinstance(self.store_width, tuple) else (self.store_width,)


def _count(name: str, given: Any) -> int:
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise TypeError(f"{name} must be an integer, not {given!r}")
    value, is_power = operator.index(given), name not in _COUNTS
    if value < 1 or (is_power and value.bit_count() != 1):
        wanted = "a power of two" if is_power else "positive"
        raise ValueError(f"{name} must be {wanted}, not {value}")
    return value


def _require_divides(name: str, part: int | None, whole_name: str, whole: int | None) -> None:
    if part and whole and whole % part:
        raise ValueError(f"{name} must divide {whole_name}, and {part} does not divide {whole}")
