"""Scans, normalisations and the four examples: their data, and what counts as a right result."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import warpfold as wf

CLIMATE, IMAGING, FINANCE, LEARNING = (
    runpy.run_path(str(Path(__file__).parent.parent / f"examples/analyses/{name}.py"))
    for name in ("climate", "imaging", "finance", "machine_learning")
)
AFFINE = wf.Reducer(
    identity=(1.0, 0.0),
    lift=lambda a, b: (a, b),
    combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
    finish=lambda state: state[1],
)


@dataclass(frozen=True)
class Workload:
    name: str
    #: What `fuse` compiles. It returns a tuple.
    function: Callable
    #: From the shape to the arguments, the largest first.
    data: Callable
    shape: tuple[int, ...]
    odd_shape: tuple[int, ...]
    #: How far a result may be from the one in float64.
    allowed_ulp: float
    #: For the first results, the size of the terms that cancel in each. It is held to their ulp.
    units: tuple[float, ...] = ()
    #: How many results are as large as the first argument.
    full_size: int = 0
    #: The results, by position, that hang on a comparison which rounding may turn.
    fragile: tuple[int, ...] = ()
    is_analysis: bool = False
    #: Gives the float64 results, where `function` is not plain NumPy.
    reference: Callable | None = None

    @property
    def title(self):
        return f"{self.name}; {'x'.join(map(str, self.shape))}"

    def odd(self):
        return replace(self, shape=self.odd_shape)

    def scaled(self, scale):
        shape, odd = ((max(int(x[0] * scale), 2), *x[1:]) for x in (self.shape, self.odd_shape))
        return replace(self, shape=shape, odd_shape=odd)

    def exact(self, arrays):
        wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in arrays]
        return (self.reference or self.function)(*wide)


def _uniform(*shape):
    return (np.random.default_rng(0).random(shape, np.float32),)


def _decays_and_inputs(*shape):
    a, b = np.random.default_rng(0).random((2, *shape), np.float32)
    return 0.9 + 0.1 * a, b


def _recurrence_by_doubling(a, b):
    """Each round doubles how far back `b` reaches, until the decay leaves nothing to add."""
    reach = 1
    while reach < len(a) and a[reach:].max() > 1e-12:
        b[reach:] += a[reach:] * b[:-reach]
        a[reach:] *= a[:-reach]
        reach *= 2
    return (b,)


def _activations(count):
    return lambda rows, width: LEARNING["synthetic_data"](rows, width, 1, 1, 1)[:count]


def _learning_data(rows, width):
    """The queries take an eighth of the bytes, and there are 16 centroids."""
    features = width // 64
    return LEARNING["synthetic_data"](rows, width, rows * width // 7 // features, 16, features)


def _cumsum(shape, odd_shape):
    return Workload(
        "cumsum", lambda x: (np.cumsum(x, axis=0),), _uniform, shape, odd_shape, 1, full_size=1
    )


def _recurrence(shape, odd_shape):
    return Workload(
        "linear recurrence",
        lambda a, b: (wf.scan((a, b), AFFINE, axis=0),),
        _decays_and_inputs,
        shape,
        odd_shape,
        # The state is float32, and remembers the roundings of some twenty steps.
        allowed_ulp=32,
        full_size=1,
        reference=_recurrence_by_doubling,
    )


def _normalisation(name, arguments, **accuracy):
    function, data = LEARNING[name.replace(" ", "_")], _activations(arguments)
    shapes = (16384, 4096), (16001, 4191)
    return Workload(name, lambda *xs: (function(*xs),), data, *shapes, full_size=1, **accuracy)


def _analysis(name, example, *shapes, data=None, **details):
    plain = example["analyse"].__wrapped__  # Read in the call, it would keep that from repeating.

    def function(*arrays):
        return tuple(plain(*arrays).values())

    data = data or example["synthetic_data"]
    return Workload(name, function, data, *shapes, is_analysis=True, **details)


# Elementwise steps round to float32 by contract, so the longer a chain of them, the more ulp.
WORKLOADS = [
    _cumsum((2**26,), (67_000_003,)),
    _cumsum((16384, 4096), (16001, 4191)),
    _recurrence((2**25,), (33_500_003,)),
    _recurrence((8192, 4096), (8001, 4191)),
    _normalisation("softmax", 1, allowed_ulp=16),
    _normalisation("layer norm", 3, allowed_ulp=8, units=(1,)),
    _analysis("climate", CLIMATE, (1024, 180, 360), (1021, 181, 359), allowed_ulp=4),
    _analysis(
        "imaging",
        IMAGING,
        (128, 1024, 1024),
        (127, 1021, 1031),
        allowed_ulp=8,
        units=(8,),
        fragile=(0, 1, 2),
    ),
    _analysis(
        "finance", FINANCE, (8192, 8192), (8001, 8387), allowed_ulp=256, units=(1, 1), fragile=(2,)
    ),
    _analysis(
        "machine learning",
        LEARNING,
        (14336, 4096),
        (14009, 4191),
        data=_learning_data,
        allowed_ulp=16,
        units=(1,),
        full_size=3,
        fragile=(3,),
    ),
]
