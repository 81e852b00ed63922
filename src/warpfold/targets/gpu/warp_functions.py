"""The ten warp functions that a dialect may spell its own way, and the collectives they serve."""

from __future__ import annotations

from collections.abc import Mapping

_FLOATS, _SIGNED = ("f16", "f32", "f64"), ("si8", "si16", "si32", "si64")
_UNSIGNED = tuple(name.removeprefix("s") for name in _SIGNED)


def _served() -> dict[str, dict[str, str]]:
    """By function, and then by type: its key in `Dialect.collectives`."""
    served = {"all": {"i1": "reduce.and.i1"}, "any": {"i1": "reduce.or.i1"}}
    for name, kind in (("sum", "add"), ("prod", "mul")):
        for form in ("reduce", "inclusive", "exclusive"):
            function = name if form == "reduce" else f"{form}_{name}"
            served[function] = {x: f"{form}.{kind}.{x}" for x in (*_UNSIGNED, *_FLOATS)}
    for side in ("min", "max"):
        kinds = (("ui", _UNSIGNED), ("si", _SIGNED), ("imumf", _FLOATS))
        served[side] = {
            x: f"reduce.{side}{kind}.{x.removeprefix('s')}" for kind, types in kinds for x in types
        }
    return served


_SERVED = _served()


def as_collectives(functions: Mapping[str, str], types: Mapping[str, str]) -> dict[str, str]:
    """A dialect's `warp_functions` as entries of its `collectives`, for the types that it has."""
    collectives = {}
    # "sum" sorts before "sum.f32", which then replaces it.
    for key, template in sorted(functions.items()):
        name, _, only = key.partition(".")
        if name not in _SERVED:
            raise ValueError(f"{name!r} is not a warp function: they are {', '.join(_SERVED)}")
        if only and only not in _SERVED[name]:
            raise ValueError(f"{key!r} needs one of these types: {', '.join(_SERVED[name])}")
        for type_ in types.keys() & ([only] if only else _SERVED[name]):
            # Integers are held without a sign.
            signed = f"({{type}})({template.replace('{0}', '{0:signed}')})"
            collectives[_SERVED[name][type_]] = signed if type_ in _SIGNED else template
    return collectives
