"""Functions that lean on the language: classes, closures, handlers, writes and side effects."""

import contextlib
import copy
import functools
import heapq
import io
import json
import math
import numbers
import pickle
import statistics
import warnings
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from types import SimpleNamespace

import numpy as np

from support.corpus import case, plain


class Scaler:
    def fit(self, X):
        X = np.asarray(X, dtype=float)
        self.mean_, self.scale_ = X.mean(axis=0), X.std(axis=0)
        return self

    def transform(self, X):
        return (np.asarray(X) - self.mean_) / self.scale_


@plain(lambda d: [d.table(), d.table()])
def fit_then_transform(train, test):
    scaler = Scaler().fit(train)
    return scaler, scaler.transform(test)


@dataclass
class RunningMoments:
    count: int = 0
    mean: float = 0.0
    m2: float = 0.0
    peaks: list = field(default_factory=list)

    def update(self, batch):
        n, delta = batch.size, batch.mean() - self.mean
        total = self.count + n
        self.m2 += batch.var() * n + delta**2 * self.count * n / total
        self.mean += delta * n / total
        self.count = total
        self.peaks.append(batch.max())

    @property
    def std(self):
        return np.sqrt(self.m2 / self.count)


@plain(lambda d: [RunningMoments(), [d.series(), d.series()]])
def update_running_moments(state, batches):
    for batch in batches:
        state.update(batch)
    return state.std


@plain(lambda d: [SimpleNamespace(x=d.series(), v=d.series(), steps=0)])
def advance_particles(system, dt=0.01):
    system.v -= dt * system.x
    system.x += dt * system.v
    system.steps += 1
    return 0.5 * np.sum(system.v**2 + system.x**2)


@dataclass(frozen=True)
class Interval:
    low: float
    high: float

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("the interval is empty")


@case(lambda d: [d.series()])
def interval_as_json(x):
    half = 1.96 * x.std(ddof=1) / math.sqrt(x.size)
    interval = Interval(round(x.mean() - half, 4), round(x.mean() + half, 4))
    return interval, json.dumps(asdict(interval))


@case(lambda d: [d.gaps(d.series())])
def print_a_report(x):
    print(f"{x.dtype} {x.shape}: {np.isnan(x).sum():d} missing, mean {np.nanmean(x):.3f}")
    print("head:", x[:3] * 2, repr(np.nanmax(x)))


@case(lambda d: [d.gaps(d.series())], raises=ValueError)
def reject_missing_values(x):
    if not np.all(np.isfinite(x)):
        raise ValueError("the input contains NaN")
    return x.mean()


@case(lambda d: [d.series()], raises=AssertionError)
def normalize_then_check(p):
    p /= p.sum()
    assert (p >= 0).all(), "negative probability"
    return p


@case(lambda d: [d.table(), d.series()], raises=ValueError)
def subtract_mismatched_shapes(table, baseline):
    table *= 2
    return (table - baseline).sum()


@case(lambda d: [d.labels(100)], raises=TypeError)
def centre_integers_in_place(counts):
    counts -= counts.mean()
    return counts


@case(lambda d: [d.series()], raises=ValueError)
def branch_on_a_whole_array(x):
    return x if x > 0 else -x


@case(lambda d: [d.series(), d.labels(10) + d.n - 5], raises=IndexError)
def look_up_past_the_end(table, index):
    return table[index].sum()


@case(lambda d: [np.broadcast_to(d.row(), (d.rows, d.columns))], raises=ValueError)
def write_to_a_read_only_array(x):
    x -= x.mean()
    return x.std()


@case(lambda d: [d.series()])
def largest_outlier_or_none(x):
    try:
        return x[x > 1000].max()
    except ValueError:
        return None


@case(lambda d: [d.gaps(d.positive(), 0)])
def log_mean_with_a_fallback(x):
    try:
        with np.errstate(divide="raise"):
            return "log", np.log(x).mean()
    except FloatingPointError:
        return "log1p", np.log1p(x).mean()


@case(lambda d: [d.table() * (np.arange(d.columns) > 0), d.positive(d.rows)])
def least_squares_with_a_fallback(A, b):
    try:
        w = np.linalg.solve(A.T @ A, A.T @ b)
    except np.linalg.LinAlgError:
        w = np.linalg.lstsq(A, b, rcond=None)[0]
    return np.linalg.norm(A @ w - b)


@case(lambda d: [d.series()])
def warn_of_negative_values(x):
    if (bad := np.count_nonzero(x < 0)) > 0:
        warnings.warn(f"{bad} negative values were set to zero", UserWarning, stacklevel=2)
        x = np.where(x < 0, 0, x)
    return np.sqrt(x).sum()


def is_sequence(value):
    try:
        len(value)
    except TypeError:
        return False
    return True


@plain(lambda d: [d.series()])
def dispatch_on_types(x):
    if not isinstance(x, np.ndarray):
        x = np.array(x)
    if not np.issubdtype(x.dtype, np.floating):
        x = x.astype(float)
    mean = x.mean()
    kinds = np.isscalar(mean), isinstance(mean, numbers.Real), isinstance(mean, float)
    return mean, kinds, is_sequence(mean), is_sequence(x - mean), hasattr(x, "values"), np.ndim(x)


@plain(lambda d: [d.series()])
def before_and_after_clipping(x):
    before = x.mean()
    original = x.copy()
    tail = x[len(x) // 2 :]
    np.clip(tail, 0, 4, out=tail)
    return before, x.mean(), np.abs(original - x).sum(), tail


@plain(lambda d: [x := d.series(), x[::-1]])
def blend_overlapping_arguments(a, b):
    total = b.sum()
    a *= 0.5
    return total, b.sum(), (a - b).max()


@plain(lambda d: [d.series(), d.series(), np.zeros(d.n)])
def squared_distance_in_a_buffer(a, b, out):
    np.subtract(a, b, out=out)
    np.multiply(out, out, out)
    return out.sum(), out


@case(lambda d: [d.series()])
def sort_in_place_and_trim(x, share=0.1):
    weighted = (x * np.arange(x.size)).sum()
    x.sort()
    k = int(share * x.size)
    return weighted, x[k:-k].mean()


@case(lambda d: [d.series()])
def shuffle_and_split(x):
    first = x[:100].mean()
    np.random.default_rng(1).shuffle(x)
    train, test = np.split(x, [int(0.8 * len(x))])
    return first, train.mean(), test.mean()


@plain(lambda d: [{"price": d.prices(), "quantity": d.labels(9)}])
def add_derived_columns(columns):
    columns["revenue"] = columns["price"] * columns.pop("quantity")
    columns["share"] = columns["revenue"] / columns["revenue"].sum()
    return columns


def batches_of(x, count):
    size = len(x) // count
    for start in range(0, size * count, size):
        yield x[start : start + size]


@plain(lambda d: [d.series(), defaultdict(list), deque(maxlen=2)])
def log_each_batch(x, history, recent):
    for batch in batches_of(x, 3):
        history["loss"].append(np.mean(batch**2))
        recent.append(batch.max())
    return sum(history["loss"]) / len(history["loss"])


@plain(lambda d: [d.positive()])
def pipeline_of_closures(x):
    def power(exponent):
        return lambda a: np.asarray(a) ** exponent

    steps = [np.log1p, power(2), functools.partial(np.clip, a_min=0, a_max=4)]
    return functools.reduce(lambda a, step: step(a), steps, x).mean()


@plain(lambda d: [d.table()])
def statistics_by_name(x, names=("sum", "max", "std")):
    return {name: getattr(np, name)(x, axis=0) for name in names}


@case(lambda d: [{"a": d.series(), "b": d.positive(), "c": d.uniform()}])
def rank_by_spread(columns):
    ranked = sorted(columns, key=lambda name: columns[name].std(), reverse=True)
    return ranked, max(column.mean() for column in columns.values())


@functools.lru_cache
def hamming(n):
    return np.hamming(n)


@case(lambda d: [d.series()])
def energy_under_a_cached_window(x):
    return np.dot(x * hamming(len(x)), x)


@case(lambda d: [d.table()])
def apply_python_functions(x):
    ranges = np.apply_along_axis(lambda row: row.max() - row.min(), 1, x - x.mean())
    return np.vectorize(math.gamma)(ranges / ranges.max()), [math.floor(r) for r in ranges[:3]]


@case(lambda d: [d.image()])
def save_and_reload(image):
    inverted = 255 - image
    buffer = io.BytesIO()
    np.save(buffer, inverted)
    buffer.seek(0)
    return np.load(buffer), inverted.tobytes()[:16], bytes(memoryview(inverted[0]))


@case(lambda d: [{"weights": d.series()}])
def keep_the_best_checkpoint(model):
    best, best_loss = None, np.inf
    for factor in (0.5, 0.5, 3.0):
        model["weights"] *= factor
        loss = np.mean((model["weights"] - 1) ** 2)
        if loss < best_loss:
            best, best_loss = copy.deepcopy(model), loss
    return best, best_loss


@plain(lambda d: [d.series()])
def recursive_sum(x, depth=2):
    if depth == 0:
        return x.sum()
    half = len(x) // 2
    return recursive_sum(x[:half], depth - 1) + recursive_sum(x[half:], depth - 1)


@plain(lambda d: [d.series().tolist(), 2])
def norm_of_a_list(values, order):
    return np.sum(np.abs(np.array(values)) ** order) ** (1 / order)


@case(lambda d: [d.table()])
def first_row_over_budget(costs):
    spent, budget = 0, costs.sum() / 3
    for index, row in enumerate(costs):
        spent += row.sum()
        if spent > budget:
            return index, spent
    return None


class Series(np.ndarray):
    """An array that keeps its unit."""

    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", None)


@case(lambda d: [d.series()])
def attach_a_unit(x):
    series = (x - x.mean()).view(Series)
    series.unit = "K"
    doubled = 2 * series
    return doubled, doubled.unit


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __isub__(self, other):
        self.x -= other.x
        self.y -= other.y
        return self

    def __abs__(self):
        return np.hypot(self.x, self.y)


@plain(lambda d: [d.series(), d.series()])
def radius_of_gyration(x, y):
    points = Vector(x.copy(), y.copy())
    points -= Vector(x.mean(), y.mean())
    return np.sqrt(np.mean(abs(points) ** 2))


class Recording:
    def __init__(self, samples):
        self.samples = samples

    def __array__(self, dtype=None, copy=None):
        return np.array(self.samples, dtype=dtype, copy=copy)

    @functools.cached_property
    def offset(self):
        return self.samples.mean()


@case(lambda d: [Recording(d.series())])
def remove_the_offset_of_a_recording(recording):
    before = np.std(recording)
    samples = np.asarray(recording)
    samples -= recording.offset - 1
    return before, recording.samples.mean()


@contextlib.contextmanager
def shifted(array, amount):
    array += amount
    try:
        yield array
    finally:
        array -= amount


@case(lambda d: [d.series()])
def sensitivity_to_a_shift(x):
    base = np.mean(x**2)
    with shifted(x, 0.5):
        moved = np.mean(x**2)
    return (moved - base) / 0.5


@case(lambda d: [d.table()])
def numerical_gradient(w, h=0.5):
    gradient = np.zeros(3)
    for i in range(3):
        old = w.flat[i]
        w.flat[i] = old + h
        up = np.sum(w[0] ** 2) + w.mean()
        w.flat[i] = old - h
        down = np.sum(w[0] ** 2) + w.mean()
        w.flat[i] = old
        gradient[i] = (up - down) / (2 * h)
    return gradient


@plain(lambda d: [d.series()])
def smooth_between_two_buffers(x, steps=3):
    current, scratch = x.copy(), x.copy()
    totals = []
    for _ in range(steps):
        scratch[1:-1] = (current[:-2] + current[2:]) / 2
        current, scratch = scratch, current
        totals.append(current.var())
    return current, np.array(totals)


@case(lambda d: [d.table()])
def swap_and_eliminate(a):
    for column in range(2):
        pivot = column + np.argmax(np.abs(a[column:, column]))
        a[[column, pivot]] = a[[pivot, column]]
        a[column] /= a[column, column]
        a[column + 1 :] -= np.outer(a[column + 1 :, column], a[column])
    return a[:2]


@case(lambda d: [d.image()])
def read_frames_into_one_buffer(image):
    stream = io.BytesIO(image.tobytes() + (image // 2).tobytes())
    raw = bytearray(image.size)
    frame = np.frombuffer(raw, np.uint8)
    means = []
    while stream.readinto(raw):
        means.append(frame.mean())
    return means


@case(lambda d: [d.series()])
def refill_with_noise(x):
    rng, noise = np.random.default_rng(3), np.empty_like(x)
    scores = []
    for _ in range(3):
        rng.standard_normal(out=noise)
        scores.append(np.abs(x + noise).mean())
    return np.mean(scores), np.std(scores)


@case(lambda d: [d.table()])
def scale_rows_on_threads(table):
    before = table.sum()
    centred = table - table.mean()

    def scale(block):
        block /= np.abs(block).max()
        return block.std()

    with ThreadPoolExecutor(2) as pool:
        spreads = list(pool.map(scale, np.array_split(centred, 2)))
    return before, spreads, centred.max()


@case(lambda d: [d.series()])
def resize_and_freeze(x):
    trimmed = x[: len(x) // 4 * 4] * 2
    trimmed.resize((len(x) // 4, 4))
    trimmed.setflags(write=False)
    return trimmed, trimmed.mean(axis=0)


@case(lambda d: [d.table()])
def describe_the_layout(table):
    transposed = table.T * 2
    columns = np.asfortranarray(table) - table.mean(axis=0)
    flags = transposed.flags.f_contiguous, columns.flags["C_CONTIGUOUS"]
    return flags, transposed.strides, transposed.ravel(order="K"), columns.nbytes


@plain(lambda d: [d.series("f4")])
def fast_inverse_square_root(x):
    x = np.abs(x) + 1
    y = (0x5F3759DF - (x.view(np.int32) >> 1)).view(np.float32)
    return y * (1.5 - 0.5 * x * y * y)


@plain(lambda d: [d.series()])
def halves_of_one_result(x):
    y = x - x.min()
    head, tail = y[:100], y[100:]
    head[:] = 0
    return y, head, tail, y


@case(lambda d: [d.labels(9)])
def use_results_as_indices(counts):
    names = "abcdefghij"
    top = counts.max()
    seen = {top: "top", counts.min(): "bottom"}
    return names[top], [0] * top, list(range(top)), seen[8], divmod(counts.sum(), 7), top in counts


@case(lambda d: [d.series()])
def match_on_the_result(x):
    match np.sign(x.mean()), x.std():
        case 1, float(spread) if spread > 1:
            return "wide", spread
        case _:
            return "other", None


@case(lambda d: [d.table()])
def use_the_standard_library(table):
    means = table.mean(axis=0)
    largest = heapq.nlargest(3, means)
    rounded = Counter(np.round(means).astype(int))
    return largest, statistics.fmean(means), math.fsum(means), rounded.most_common(1)


@case(lambda d: [d.series()])
def pickle_the_state(x):
    state = {"mean": x.mean(), "residual": x - x.mean()}
    return pickle.loads(pickle.dumps(state))


@case(lambda d: [d.series(), d.positive()])
def evaluate_a_formula(x, y, formula="np.mean(x * scale + y)"):
    scale = 1 / x.std()
    return eval(formula, {"np": np}, {"x": x, "y": y, "scale": scale})


@functools.singledispatch
def to_plain(value):
    return value


@to_plain.register
def _(value: np.ndarray):
    return value.tolist()


@to_plain.register
def _(value: np.generic):
    return value.item()


@case(lambda d: [d.table()])
def results_as_plain_python(table):
    results = {"means": table.mean(axis=0), "peak": table.max(), "rows": len(table)}
    return {name: to_plain(value) for name, value in results.items()}


@case(lambda d: [d.series()])
def check_types_exactly(x):
    doubled, total = x * 2, x.sum()
    return type(doubled) is np.ndarray, type(total).__name__, doubled.__class__, type(total)(1)


@case(lambda d: [d.series()])
def accumulate_in_a_closure(x):
    total = 0

    def add(part):
        nonlocal total
        total += np.square(part).sum()

    for part in np.array_split(x, 3):
        add(part)
    return total, np.fromiter((v * v for v in x[:5] - x.mean()), float)


@case(lambda d: [d.series(), []], raises=ZeroDivisionError)
def log_and_then_fail(x, log):
    try:
        log.append(x.mean())
        x *= 2
        return float(x.sum()) / int((x > 1000).sum())
    finally:
        log.append(x.max())


@case(lambda d: [d.image()], raises=OverflowError)
def brighten_past_the_dtype(image):
    return (image + 300).mean()


@case(lambda d: [np.full((d.rows, d.columns), np.nan)])
def best_of_an_empty_search(scores):
    try:
        best = np.nanargmax(scores, axis=1)
    except ValueError:
        best = np.full(len(scores), -1)
    return best


@case(lambda d: [d.labels(5), d.labels(5) - 1], raises=ValueError)
def integers_to_negative_powers(base, exponent):
    return np.sum(base**exponent)
