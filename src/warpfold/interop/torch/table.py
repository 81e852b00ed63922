"""The rules for torch's functions and methods, by name. The modules of `rules` fill it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

from warpfold.graph.dtypes import DType, Shape
from warpfold.tracing.errors import cannot_compile

Function = TypeVar("Function", bound=Callable[..., Any])

_NAMESPACES = (torch, torch.nn.functional, torch.special, torch.linalg)
IN_TORCH = "Nothing yet. It runs in torch, and gradients pass through it."


class Result(NamedTuple):
    """What torch makes of a call. Where there are several results, it is the first."""

    dtype: DType
    #: Of each result, for a rule that `is_view`. For any other, torch is asked about tiny tensors.
    shapes: list[Shape]
    needs_gradient: bool
    device: torch.device
    #: What was called.
    function: Callable[..., Any]


class Rule(NamedTuple):
    #: Takes a `Result`, and then torch's arguments with a `Traced` for each tensor. Its results are
    #: cast to torch's dtypes. If it raises, the call runs in torch.
    trace: Callable[..., Any]
    #: Whether torch is asked about tensors of the real shapes, with no data.
    is_view: bool = False
    #: Sees the arguments before torch is asked. It may refuse them, or give `(args, keywords)`
    #: that fit the tiny tensors.
    prepare: Callable[..., Any] | None = None
    #: Takes the session and the call's arguments, and gives `(args, keywords)` with a length that
    #: it has computed from the data.
    measure: Callable[..., Any] | None = None
    #: Whether a call that it refuses may write to an operand.
    may_write: bool = False
    #: Whether autocast changes or refuses the call even for float32.
    autocasts: bool = False


#: By the name of a method, or by the function.
RULES: dict[Any, Rule] = {}
#: The views that are attributes. Each has its rule under its getter.
PROPERTIES = {x: operator.attrgetter(x) for x in ("T", "mT", "H", "mH")}


def require(condition: Any, what: str) -> None:
    """Leaves the call to torch unless the condition holds."""
    if not condition:
        raise cannot_compile(what, IN_TORCH)


def implements(names: str, *functions: Any, **options: Any) -> Callable[[Function], Function]:
    """Registers a rule under these names, each for a method and for the functions of that name.

    A name with a dot is for one namespace: "Tensor.", "torch.", "functional.", "special." or
    "linalg.". `functions` are other callables, such as those of `operator`.
    """

    def register(trace: Function) -> Function:
        rule = Rule(trace, **options)
        RULES.update(dict.fromkeys(functions, rule))
        for space, _, name in (x.rpartition(".") for x in names.split()):
            if space in ("", "Tensor") and hasattr(torch.Tensor, name):
                RULES[name] = rule
            for module in _NAMESPACES:
                is_meant = space in ("", module.__name__.rpartition(".")[2])
                if is_meant and callable(function := vars(module).get(name)):
                    RULES[function] = rule
        return trace

    return register
