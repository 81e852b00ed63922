"""A reducer's state as a table holds it: each field in an int64."""

from __future__ import annotations

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64, DType, is_float, signed
from warpfold.graph.nodes import (
    cast,
    node,
)
from warpfold.graph.ops import Node


def packed(field: Node) -> Node:
    is_bits = is_float(field.dtype)
    return cast(node(ops.Bitcast(signed(field.dtype.itemsize)), field) if is_bits else field, INT64)


def unpacked(word: Node, dtype: DType) -> Node:
    if not is_float(dtype):
        return cast(word, dtype)
    return node(ops.Bitcast(dtype), cast(word, signed(dtype.itemsize)))
