"""Input arrays: hard values, in any layout."""

import itertools
import uuid
from typing import NamedTuple

import ml_dtypes
import numpy as np
from support.exact import edge_values, is_float
from support.libraries import need

from fuzz.bounds import Complex, nominal, part_dtype
from fuzz.text import keywords


def _whole(random, shape, dtype):
    """Sums of these are exact, and many tie."""
    return random.integers(0 if dtype.kind in "bu" else -9, 2 if dtype.kind == "b" else 10, shape)


def _spread(random, shape, dtype):
    if is_float(dtype):
        return random.normal(0.3, 1, shape)
    return random.integers(0, 2**64, shape, np.uint64) >> np.uint64(63 * (dtype.kind == "b"))


def _peaks(random, shape, dtype):
    """A few elements stand out, so a wrong index or a lost element cannot hide in a tie."""
    x = np.full(shape, random.integers(2) if dtype.kind == "b" else 7)
    if x.size:
        x.flat[random.integers(x.size, size=3)] = 0, 100, 100
    return x


def _ramp(random, shape, dtype):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape) * random.choice([1, -1])


def _edges(random, shape, dtype):
    """A few kinds only, or else every sum would be NaN."""
    return random.choice(random.choice(edge_values(dtype), 3), shape)


def _offset(random, shape, dtype):
    return random.normal(0, 1, shape) + 0.01 / float(ml_dtypes.finfo(dtype).eps)


def _near_one(random, shape, dtype):
    return random.normal(1, 0.01, shape)


def _rising(random, shape, dtype):
    """Each is a new peak, by a step so small and even that errors in rescaling add up."""
    return np.linspace(-1, 0, np.prod(shape, dtype=int)).reshape(shape)


def _zeros(random, shape, dtype):
    return np.where(random.random(shape) < random.choice([0.5, 1]), -0.0, 0.0)


def _wide(random, shape, dtype):
    info = ml_dtypes.finfo(dtype)
    return np.ldexp(random.uniform(-1, 1, shape), random.integers(info.minexp, info.maxexp, shape))


def _huge(random, shape, dtype):
    return random.uniform(-0.5, 1, shape) * float(ml_dtypes.finfo(dtype).max)


def _tiny(random, shape, dtype):
    return random.normal(0.3, 1, shape) * float(ml_dtypes.finfo(dtype).tiny)


_OF_ANY = (_whole, _whole, _spread, _spread, _peaks, _ramp, _edges)
_OF_FLOATS = (_offset, _near_one, _rising, _zeros, _wide, _huge, _tiny)
#: Differences of results tell their derivatives at these.
_SMOOTH = (_whole, _spread, _spread, _spread, _peaks, _ramp, _near_one, _rising, _offset)
_VALUES = {make.__name__[1:]: make for make in _OF_ANY + _OF_FLOATS}


def _elements(random, shape, dtype, values, among):
    if dtype.kind == "c":
        part = part_dtype(dtype)
        return nominal(Complex(*(_elements(random, shape, part, values, among) for _ in range(2))))
    with np.errstate(all="ignore"):
        x = np.array(_VALUES[values](random, shape, dtype)).astype(dtype)
    for kind in among:
        share = random.choice([2 / max(x.size, 1), 0.03, 0.6])
        strewn = _edges(random, shape, dtype) if kind == "edges" else np.nan
        np.copyto(x, strewn, "unsafe", random.random(shape) < share)
    return x


def array(shape, dtype, values, seed, *, among=(), mask=None, **layout):
    """`among` names values to strew among the others: "nan" and "edges". `mask` is a layout."""
    random = np.random.default_rng(seed)
    x = _laid_out(_elements(random, shape, np.dtype(dtype), values, among), **layout)
    if mask is None:
        return x
    is_masked = np.array(random.random(shape) < random.choice([0, 0.03, 0.3, 0.3, 0.9, 1]))
    return np.ma.array(x, mask=_laid_out(is_masked, **mask))


def _any(random, shape, count):
    return random.integers(count, size=shape)


def _negative(random, shape, count):
    return random.integers(-count, random.choice([0, count, count]), shape)


def _skewed(random, shape, count):
    return (random.zipf(1.5, shape) + random.integers(count)) % count


def _sorted(random, shape, count):
    return np.sort(random.integers(-1, count, shape), None).reshape(shape)


def _runs(random, shape, count):
    size = np.prod(shape, dtype=int)
    return random.integers(-1, count, size + 1)[np.cumsum(random.random(size) < 0.04)].reshape(
        shape
    )


def _few(random, shape, count):
    """Most groups stay empty."""
    return random.choice([count - 1, random.integers(count)], shape)


_LABELS = {make.__name__[1:]: make for make in (_any, _negative, _skewed, _sorted, _runs, _few)}


def labels(shape, dtype, values, seed, *, count, **layout):
    """Labels for `count` groups, or indices into so many elements."""
    dtype = np.dtype(dtype)
    x = np.array(_LABELS[values](np.random.default_rng(seed), shape, count))
    x = x.clip(np.iinfo(dtype).min, min(np.iinfo(dtype).max, count)).astype(dtype)
    return _laid_out(x, **layout)


def _laid_out(x, swapped=False, order=None, steps=None, gap=0, misaligned=0, chunks=None):
    """A step of 0 broadcasts. `gap` elements lie between rows. `chunks` make a Dask array."""
    dtype = x.dtype.newbyteorder() if swapped else x.dtype
    order, steps = order or range(x.ndim), steps or (1,) * x.ndim
    strides, size = [0] * x.ndim, dtype.itemsize
    for axis in reversed(order):
        strides[axis] = size * steps[axis]
        size *= max(x.shape[axis] * abs(steps[axis]), 1) + gap
    start = sum(
        -stride * max(n - 1, 0) for n, stride in zip(x.shape, strides, strict=True) if stride < 0
    )
    # What lies between the elements is NaN or a large number, so reading it shows.
    memory = np.full(size + misaligned, 1 if dtype.kind == "b" else 0xFF, np.uint8)
    placed = np.ndarray(x.shape, dtype, memory, start + misaligned, strides)
    placed[...] = x
    placed.flags.writeable = False
    return placed if chunks is None else _chunked(placed, chunks)


def _chunked(x, chunks):
    """Its chunks are views of `x`, where `from_array` would copy it and lose the layout."""
    da, name = need("dask.array"), uuid.uuid4().hex
    keys = itertools.product([name], *(range(len(lengths)) for lengths in chunks))
    views = (x[*place, ...] for place in da.core.slices_from_chunks(chunks))
    return da.Array(dict(zip(keys, views, strict=True)), name, chunks, x.dtype)


def draw_lengths(draw, whole, most):
    """Those of up to `most` pieces. Many are equal, since each length may need its own kernel."""
    if whole and draw.random() < 0.5:
        size = -(-whole // draw.randint(1, most))
        cuts = range(size, whole, size)
    else:
        places = [0, min(1, whole), whole, *(draw.randint(0, whole) for _ in range(7))]
        cuts = sorted(draw.choices(places, k=draw.randrange(min(most, 4))))
    return tuple(np.diff([0, *cuts, whole]).tolist())


def draw_chunks(draw, shape):
    chunks, most = {}, draw.choice([4, 6, 20])
    for axis in draw.sample(range(len(shape)), len(shape)):
        chunks[axis] = draw_lengths(draw, shape[axis], most)
        most //= len(chunks[axis])
    return tuple(chunks[axis] for axis in range(len(shape)))


def draw_values(draw, dtype, count=None, *, is_smooth=False):
    """The text of the arguments that choose the elements of an `array`, or of `labels`."""
    if count:
        return f"{draw.choice(list(_LABELS))!r}, {draw.randrange(1000)}, count={count}"
    makers, strewn = _OF_ANY, [["edges"]]
    if is_float(part_dtype(dtype)):
        makers = _SMOOTH if is_smooth else _OF_ANY + _OF_FLOATS
        strewn = [["nan"]] if is_smooth else [["edges"], ["nan"], ["nan"], ["nan", "edges"]]
    values = draw.choice(makers).__name__[1:]
    among = keywords(draw, (0.3, "among", draw.choice(strewn)))
    return f"{values!r}, {draw.randrange(1000)}{among}"


def draw_layout(draw, rank, dtype):
    return keywords(
        draw,
        (0.08 * (dtype.kind in "iufc"), "swapped", True),
        (0.35 * (rank > 1), "order", draw.sample(range(rank), rank)),
        (0.35 * (rank > 0), "steps", draw.choices([1, 2, -1, -3, 0], [8, 2, 3, 1, 1], k=rank)),
        (0.15 * (rank > 1), "gap", 1),
        (0.08, "misaligned", draw.choice([1, dtype.itemsize])),
    )


class Input(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    values: str
    layout: str
    #: For labels.
    count: int | None = None

    def __str__(self):
        maker = "labels" if self.count else "array"
        return f"{maker}({self.shape}, {self.dtype.name!r}, {self.values}{self.layout})"

    def made(self):
        return eval(str(self))
