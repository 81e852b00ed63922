"""The reducer that keeps the few largest integer keys in order, with their positions."""

from __future__ import annotations

import functools

import numpy as np

from warpfold.graph.dtypes import INT64, DType
from warpfold.reducers.base import BlockReducer, Factory
from warpfold.reducers.block import Block, State
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def _inserted(state: State, entry: State) -> State:
    """A state is a key and a position for each place. Ties go to the lower position."""
    fields: list[Traced] = []
    for held in zip(state[::2], state[1::2], strict=True):
        wins = (entry[0] > held[0]) | ((entry[0] == held[0]) & (entry[1] < held[1]))
        fields += (where(wins, *pair) for pair in zip(entry, held, strict=True))
        entry = tuple(where(wins, *pair) for pair in zip(held, entry, strict=True))
    return tuple(fields)


def _combine(p: State, q: State) -> State:
    """An entry of `q` can do no better than its place there."""
    for at in range(0, len(q), 2):
        p = p[:at] + _inserted(p[at:], q[at : at + 2])
    return p


@functools.cache
def podium(places: int) -> Factory:
    """Its elements are the keys and their positions, and its results the positions."""

    def fold(block: Block, key: Traced, position: Traced) -> State:
        worst = np.iinfo(key.dtype).min, np.iinfo(position.dtype).max
        pairs = list(zip((key, position), worst, strict=True))
        start = [block.constant(value, x.dtype) for x, value in pairs] * places
        return block.fold(start, [block.only_selected(*x) for x in pairs], _combine, step=_inserted)

    def factory(dtype: DType, result: DType) -> BlockReducer:
        names = " ".join(f"key_{n} position_{n}" for n in range(places))
        return BlockReducer(
            names, fold, _combine, lambda s: tuple(x.astype(INT64) for x in s[1::2])
        )

    return factory
