"""Joins a run of kernels to autograd."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from warpfold.arrays.host import snapshot
from warpfold.arrays.libraries import Call, Library, Runner
from warpfold.gradients import tape as tapes

_UNREAD = np.zeros((), bool)
#: By storage: each node that has saved a tensor in it, and the tensor's place among those it saved.
_readers = weakref.WeakKeyDictionary[Any, weakref.WeakKeyDictionary[Any, list[int]]]()


class _Recorded(NamedTuple):
    """What the backward pass needs beside the tensors, which autograd keeps and watches."""

    library: Library
    tape: tapes.Tape
    inner: Runner
    #: The call's scalars, with `_UNREAD` in the tensors' slots and in those not needed.
    arrays: Sequence[Any]
    #: The slots of the tensors that it reads.
    slots: tuple[int, ...]


def run_with_gradients(
    library: Any, call: Call, held: Mapping[int, Any], wanted: tuple[int, ...], inner: Runner
) -> list[Any]:
    """Runs a call, and joins its results to autograd for the `wanted` slots.

    Results that depend on the same tensors share a node, so a backward pass reaches no others.
    """
    groups = tapes.record(call.results, len(call.arrays), wanted)
    saved = tuple(x for tape in groups.values() for x in tape.saved)
    with torch.no_grad():
        computed = map(library.wrap, inner(call._replace(results=call.results + saved)))
    results = list(itertools.islice(computed, len(call.results)))
    # Autograd cannot tell if another library's array changes before backward(), so that reads
    # a copy. As a tensor it is freed along with the other saved ones.
    tensors, scalars = dict(held), [_UNREAD] * len(call.arrays)
    for slot in {x for tape in groups.values() for x in tape.read}.difference(held):
        if not isinstance(array := call.arrays[slot], np.ndarray):
            tensors[slot] = torch.from_dlpack(array.original.copy())
        elif array.ndim:
            tensors[slot] = library.wrap(snapshot(array))
        else:
            scalars[slot] = array.copy()
    for places, tape in groups.items():
        slots = tuple(x for x in tensors if x in tape.read)
        read = [*map(tensors.get, slots), *itertools.islice(computed, len(tape.saved))]
        recorded = _Recorded(library, tape, inner, scalars, slots)
        own = _Fused.apply(
            recorded, read, [results[x] for x in places], *map(held.get, tape.wanted)
        )
        for place, result in zip(places, own, strict=True):
            results[place] = result
    return results


def keep_for_backward(target: torch.Tensor) -> None:
    """Before a write to a tensor, clones what our backward passes have saved of its storage.

    They read inputs that torch's own would not have saved, so the write must not make them fail.
    """
    if target.layout is torch.strided and torch._C._has_storage(target):
        for node, places in _readers.pop(target.untyped_storage(), {}).items():
            with contextlib.suppress(RuntimeError):  # They have been freed, or hooks hold them.
                for place in places:
                    node._raw_saved_tensors[place].register_hooks(torch.clone, lambda x: x)


class _Fused(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, recorded: _Recorded, read: list[Any], results: list[Any], *inputs: Any
    ) -> Any:
        ctx.recorded, ctx.kept, ctx.unserved = recorded, None, set(range(len(results)))
        ctx.save_for_backward(*read)
        ctx.set_materialize_grads(False)
        for place, tensor in enumerate(read[: len(recorded.slots)]):
            nodes = _readers.setdefault(tensor.untyped_storage(), weakref.WeakKeyDictionary())
            nodes.setdefault(ctx, []).append(place)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> Any:
        library, tape, inner, scalars, slots = ctx.recorded
        given = [x is not None for x in gradients]
        tensors = [*_saved(ctx, given), *itertools.compress(gradients, given)]
        arrays = [*scalars, *[_UNREAD] * (len(tape.saved) + sum(given))]
        held = dict(zip((*slots, *range(tape.slot_count, len(arrays))), tensors, strict=True))
        for slot, tensor in held.items():
            arrays[slot] = library.unwrap(tensor)
        # Gradients are on only under create_graph, where the saved statistics would be constants.
        call, places = tapes.backward_call(
            tape, given, arrays, uses_saved=not torch.is_grad_enabled()
        )
        found = library.run(call, held, inner) if places else []
        return None, None, None, *(found[places[x]] if x in places else None for x in tape.wanted)


def _saved(ctx: Any, given: Sequence[bool]) -> list[torch.Tensor]:
    """The saved tensors, kept until each result has had a backward pass, and not only the first."""
    pairs = ctx.kept or [(x, x._version) for x in ctx.saved_tensors]
    if any(x._version != version for x, version in pairs):
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace "
            "operation"
        )
    if not torch._C._autograd._get_current_graph_task_keep_graph():
        ctx.unserved -= set(itertools.compress(itertools.count(), given))
        ctx.kept = pairs if ctx.unserved else None
    return [x for x, _ in pairs]
