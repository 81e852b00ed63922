"""`Statistic`: all that warpfold knows of one statistic. docs/extending.md has an example."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, NoReturn

from warpfold.graph.dtypes import DType, is_float, is_time
from warpfold.graph.functions import Function
from warpfold.graph.nodes import EVERY_ELEMENT, elementwise
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.base import Factory
from warpfold.statistics.reduced import Partials, Reduced
from warpfold.statistics.scanning import Scanning
from warpfold.statistics.selection import Selection
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.traced import Traced

#: Records a statistic of a selection.
Compute = Callable[["Statistic", Selection], Traced]


def in_floats(statistic: Statistic, selection: Selection) -> Traced:
    """Folds the inputs as they are, to the dtype that their mean has."""
    return statistic.fold(selection, selection.float_dtype(), *selection.inputs)


def refuse_complex(statistic: Statistic, selection: Selection) -> NoReturn:
    name = "a running " * isinstance(selection, Scanning) + statistic.name
    raise cannot_compile(f"{name} of complex numbers", "Take it of abs(z), z.real or z.imag.")


def refuse_times(statistic: Statistic, selection: Selection) -> NoReturn:
    name = "a running " * isinstance(selection, Scanning) + statistic.name
    dtype = next(x.dtype for x in selection.operands if is_time(x.dtype))
    raise TypeError(
        f"{name} of {dtype} is not supported: dates and time spans reduce to min, max, ptp, mean, "
        "argmin, argmax and count, and time spans also to sum"
    )


class ScanForm(NamedTuple):
    """How a statistic runs as a scan."""

    #: Takes the running value of floats one element on. Its derivative gives the scan's.
    step: Function | None = None
    #: These two stand in for the statistic's own, where the scan needs others.
    compute: Compute | None = None
    float_reducer: Factory | None = None
    #: What an exclusive scan of floats starts from, where the reducer's identity would not do.
    float_start: float | None = None


class Statistic(NamedTuple):
    """Calling it on a `Selection` of any kind of array records its result."""

    name: str
    #: None if `compute` only uses other statistics.
    reducer: Factory | None = None
    #: For plain real arrays: it chooses the dtypes, refuses what has no answer, and calls `fold`.
    compute: Compute = in_floats
    #: The reducer that takes weights as its last element. None if none is needed, as for a
    #: maximum. A string refuses weights, and says what to do instead.
    weighted: Factory | str | None = "repeat the elements"
    #: How many arrays it is of. None for any number.
    arrays: int | None = 1
    #: What a slice with fewer than `min_count` elements gives.
    too_few: Literal["nan", "-1", "unchanged", "refused"] = "nan"
    complex: Compute = refuse_complex
    #: For dates and time spans.
    times: Compute = refuse_times
    #: Turns the value for masked inputs into the result. Masked elements are left out already.
    masked: Callable[[Selection, Traced], Traced] = lambda selection, x: selection.as_result(x)
    running: ScanForm | None = None
    #: Without one, a backward pass raises.
    gradient: Callable[[Reduced], Partials] | None = None
    #: Whether `wf.reduce` takes its name.
    is_public: bool = True

    def __call__(self, selection: Selection) -> Traced:
        if selection.has_times:
            is_refused = isinstance(selection, Scanning)
            return (refuse_times if is_refused else self.times)(self, selection)
        value = self.complex(self, selection) if selection.is_complex else self.of_real(selection)
        return self.masked(selection, value) if selection.gives_masked else value

    def of_real(self, selection: Selection) -> Traced:
        """For real inputs, as a plain array even if they are masked."""
        own = self.running.compute if self.running and isinstance(selection, Scanning) else None
        return (own or self.compute)(self, selection)

    def fold(
        self, selection: Selection, result: DType, *elements: Node, parameters: Nodes = ()
    ) -> Traced:
        """Records the reducer, or under weights its weighted form if it has one."""
        if selection.weights is not None and callable(self.weighted):
            elements = (*elements, selection.weights)
            return selection.fold(
                self.name, self.weighted, result, elements, parameters, is_weighted=True
            )
        assert self.reducer
        return selection.fold(self.name, self.reducer, result, elements, parameters)

    def accumulate(
        self, selection: Selection, result: DType, x: Node, *, skips_nan: bool = False
    ) -> Traced:
        """Records the unweighted reducer from the selection's `initial`, or its scan.

        With `skips_nan`, an initial NaN is left out.
        """
        assert self.reducer
        factory, initial = self.reducer, selection.initial
        if isinstance(selection, Scanning):
            if self.running and is_float(result):
                factory = self.running.float_reducer or factory
                if initial is None and selection.is_exclusive:
                    initial = self.running.float_start
            return selection.scan(self.name, factory, result, x, initial, skips_nan)
        if initial is None:
            return selection.fold(self.name, factory, result, (x,))
        start = selection.scalar("initial", initial, result)
        parameters = start, elementwise("equal", start, start) if skips_nan else EVERY_ELEMENT
        return selection.fold(self.name, factory, result, (x,), parameters, has_initial=True)
