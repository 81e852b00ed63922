"""A Griffe extension for the API reference: adds the functions that are made at import."""

import importlib
import inspect
from typing import Any

import griffe


def _described(name: str, function: Any) -> griffe.Function:
    parameters = (
        griffe.Parameter(
            x.name,
            annotation=x.annotation if isinstance(x.annotation, str) else _spelled(x.annotation),
            kind=griffe.ParameterKind[x.kind.name.lower()],
            default=None if x.default is x.empty else repr(x.default),
        )
        for x in inspect.signature(function).parameters.values()
    )
    docstring = griffe.Docstring(function.__doc__, parser="google")
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=docstring)


def _spelled(annotation: Any) -> str:
    return inspect.formatannotation(annotation).replace("collections.abc.", "")


class MadeAtImport(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **others: Any) -> None:
        module = importlib.import_module(pkg.name)
        for name in module.__all__:
            function = getattr(module, name)
            if inspect.isfunction(function) and pkg[name].is_attribute:
                pkg.set_member(name, _described(name, function))
        # Its methods are the emitter's hooks, which are not stable.
        members = pkg["gpu.Dialect"].final_target.members
        for name in members.keys() - {"__init__", "warp_functions"}:
            del members[name]
