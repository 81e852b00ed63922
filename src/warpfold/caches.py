"""The bounded cache for values that cannot be made from their key alone.

Where they can, `functools.lru_cache` decorates the function that makes them.
"""

import functools
from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """Keeps the values of the `size` keys that were last set or asked for."""

    def __init__(self, size: int) -> None:
        # lru_cache is quick, and safe under threads and forks. It holds a cell for each key.
        self._cell = functools.lru_cache(size)(lambda key: list[Value | None]([None]))

    def get(self, key: Hashable) -> Value | None:
        return self._cell(key)[0]

    def __setitem__(self, key: Hashable, value: Value) -> None:
        self._cell(key)[0] = value
