"""Gives tasks their own reads of the chunks that they take.

Dask keeps a chunk in memory until its last user has run. So work that walks an array several times
must copy the tasks that make the chunks, and hold the copies back until they are needed.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import key_split

from warpfold.graph.nodes import postorder
from warpfold.interop.dask import tasks
from warpfold.interop.dask.regrouping import chunk_bytes


class Rereader:
    """Copies the tasks behind some arrays. Those named in `steady` are small, and are shared."""

    def __init__(self, arrays: Sequence[da.Array], steady: Collection[str]) -> None:
        graph = HighLevelGraph.merge(*(x.dask for x in arrays))
        #: The tasks that can run again, and the keys of the small results that they share.
        self._repeatable: dict[Any, Any] = {}
        self._shared: set[Any] = set()
        for name, is_shared in _layers(graph, [x.name for x in arrays], steady):
            # Data that is in the graph, or persisted, takes no more memory for being used again.
            nodes = convert_legacy_graph(dict(graph.layers[name]), graph.keys())
            own = {key: x for key, x in nodes.items() if not isinstance(x, DataNode)}
            if is_shared:
                self._shared |= own.keys()
            else:
                self._repeatable |= own

    def give_own_reads(self, layer: dict[Any, Task], users: Sequence[TaskRef]) -> None:
        """Rewrites these tasks to read copies of their chunks, made once all else is ready."""
        nodes = collections.ChainMap({x.key: layer[x.key] for x in users}, self._repeatable)
        keys = list(
            postorder(nodes.maps[0], lambda x: [y for y in nodes[x].dependencies if y in nodes])
        )
        token = tasks.digest(users[0].key)[:32]
        new = {key: _renamed(key, token) for key in keys if key in self._repeatable}
        needed = {x for key in keys for x in nodes[key].dependencies}
        awaited = sorted((x for x in needed if x in self._shared or x in layer), key=str)
        gate = f"reread-{token}"
        layer[gate] = Task(gate, tasks.wait, *map(TaskRef, awaited))
        for old in keys:
            key, changed = (
                new.get(old, old),
                {x: new[x] for x in nodes[old].dependencies if x in new},
            )
            task = nodes[old].substitute(changed, key=key)
            layer[key] = task if changed else Task(key, tasks.after, task, TaskRef(gate))


def _layers(
    graph: HighLevelGraph, names: Sequence[str], steady: Collection[str]
) -> Iterator[tuple[str, bool]]:
    """The layers under these, and whether each is shared. All shared ones fit in one chunk."""
    room, waiting, seen = chunk_bytes(), list(dict.fromkeys(names)), set(names)
    for name in waiting:
        layer = graph.layers[name]
        if type(layer).__module__.startswith("distributed."):
            continue  # A peer-to-peer shuffle is known to the scheduler by its keys.
        about = layer.collection_annotations or {}
        size = math.prod(about["shape"]) * about["dtype"].itemsize if "shape" in about else math.inf
        is_shared = name in steady or size <= room
        yield name, is_shared
        if not is_shared:
            waiting += sorted(graph.dependencies[name] - seen, key=str)
            seen |= graph.dependencies[name]
        elif name not in steady:
            room -= int(size)


def _renamed(key: Any, token: str) -> Any:
    name, *index = key if isinstance(key, tuple) else (key,)
    return (f"{key_split(name)}-{tasks.digest(name, token)[:32]}", *index)
