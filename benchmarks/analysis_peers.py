"""How each library best spells the workloads of `analysis_workloads`.

PyTorch and JAX take neither big-endian data nor dates. They are given native data and day numbers,
converted before the clock starts.
"""

import calls
import numpy as np

EPSILON, HOT, SIGMAS = 1e-5, 303.15, 3.0


def _native(arrays):
    return [
        x.astype(np.int32 if x.dtype.kind == "M" else x.dtype.newbyteorder("="), copy=False)
        for x in arrays
    ]


def _cumsum_by_rows(x):
    """np.cumsum walks one column at a time."""
    sums = np.empty_like(x)
    sums[0] = x[0]
    for row in range(1, len(x)):
        np.add(sums[row - 1], x[row], out=sums[row])
    return (sums,)


def _recurrence_by_rows(a, b):
    h = np.empty_like(b)
    h[0] = b[0]
    for row in range(1, len(b)):
        np.multiply(a[row], h[row - 1], out=h[row])
        h[row] += b[row]
    return (h,)


def _softmax_in_place(x):
    powers = x - x.max(-1, keepdims=True)
    np.exp(powers, out=powers)
    powers /= powers.sum(-1, keepdims=True)
    return (powers,)


def _layer_norm_in_place(x, gain, bias):
    y = x - x.mean(-1, keepdims=True)
    y /= np.sqrt(np.vecdot(y, y)[:, None] / x.shape[-1] + EPSILON)
    y *= gain
    y += bias
    return (y,)


def numpy_spellings(workload, arrays):
    """An analysis runs as it is written, since the target is about that very script."""
    has_rows = len(workload.shape) > 1
    functions = {
        "cumsum": [workload.function] + [_cumsum_by_rows] * has_rows,
        "linear recurrence": [_recurrence_by_rows] * has_rows,
        "softmax": [workload.function, _softmax_in_place],
        "layer norm": [workload.function, _layer_norm_in_place],
    }
    return calls.bound(functions.get(workload.name, [workload.function]), arrays)


def _compose(p, q):
    return p[0] * q[0], q[0] * p[1] + q[1]


def _torch_functions(workload, is_compiled):
    import torch
    from torch._higher_order_ops.associative_scan import associative_scan
    from torch.nn import functional

    def recurrence(a, b):
        # The other mode, "pointwise", is for GPUs only.
        return (associative_scan(_compose, (a, b), 0, combine_mode="generic")[1],)

    def recurrence_by_rows(a, b):
        h = torch.empty_like(b)
        h[0] = b[0]
        for row in range(1, len(b)):
            torch.addcmul(b[row], a[row], h[row - 1], out=h[row])
        return (h,)

    def layer_norm(x, gain, bias):
        return (functional.layer_norm(x, gain.shape, gain, bias, EPSILON),)

    def climate(kelvin, latitude):
        measured, area = ~kelvin.isnan(), latitude.deg2rad().cos()
        mean = kelvin.nanmean(0)
        return (
            mean,
            (kelvin - mean).square().nanmean(0).sqrt(),
            torch.where(measured, kelvin, torch.inf).amin(0),
            torch.where(measured, kelvin, -torch.inf).amax(0),
            measured.sum(0),
            (kelvin > HOT).sum(0),
            (kelvin.nansum(2) * area).sum(1) / (measured.sum(2) * area).sum(1),
        )

    def imaging(raw, dark, flat):
        frames = (raw - dark) / flat
        mean = frames.mean(0)
        deviation = frames - mean
        kept = deviation.abs() <= SIGMAS * deviation.square().mean(0).sqrt()
        peak, rows, columns = frames.flatten(1).argmax(1), frames.sum(2), frames.sum(1)
        y, x = (torch.arange(extent, dtype=torch.float32) for extent in dark.shape)
        flux = rows.sum(1)
        stacked = (frames * kept).sum(0) / kept.sum(0)
        return stacked, peak // len(x), peak % len(x), rows @ y / flux, columns @ x / flux

    def finance(prices, days):
        cumulative = (prices[1:] / prices[:-1]).log().cumsum(0)
        fall, worst = (cumulative.cummax(0).values.clamp(min=0) - cumulative).max(0)
        return cumulative[-1], 1 - (-fall).exp(), days[1:][worst]

    def learning(nearest):
        return lambda x, gain, bias, q, c, w: (
            *layer_norm(x, gain, bias),
            functional.rms_norm(x, gain.shape, gain, EPSILON),
            x.softmax(-1),
            nearest(q, c, w),
        )

    # Compiling would unroll the loop over thousands of rows.
    by_rows = [recurrence_by_rows] * (len(workload.shape) > 1 and not is_compiled)
    return {
        "cumsum": [lambda x: (x.cumsum(0),)],
        "linear recurrence": [recurrence, *by_rows],
        "softmax": [lambda x: (x.softmax(-1),)],
        "layer norm": [layer_norm],
        "climate": [climate],
        "imaging": [imaging],
        "finance": [finance],
        "machine learning": [learning(_nearest_by_broadcast), learning(_nearest_by_product)],
    }[workload.name]


def _nearest_by_broadcast(q, c, w):
    return ((q[:, None] - c) ** 2 * w).sum(-1).argmin(1)


def _nearest_by_product(q, c, w):
    return ((c * c * w).sum(-1) - 2 * (q @ (c * w).T)).argmin(1)


def torch_spellings(workload, arrays):
    return calls.on_torch(_torch_functions(workload, False), _native(arrays))


def compiled_torch_spellings(workload, arrays):
    return calls.on_compiled_torch(_torch_functions(workload, True), _native(arrays))


def jax_spellings(workload, arrays):
    import jax
    from jax import lax
    from jax import numpy as jnp

    def in_sequence(step):
        """`step` takes a row of the result and one of each array, and gives the next."""

        def carried(row, rows):
            return (step(row, *rows),) * 2

        return lambda *xs: (lax.scan(carried, jnp.zeros_like(xs[0][0]), xs)[1],)

    def layer_norm(x, gain, bias):
        return (jax.nn.standardize(x, epsilon=EPSILON) * gain + bias,)

    def climate(kelvin, latitude):
        measured, area = ~jnp.isnan(kelvin), jnp.cos(jnp.deg2rad(latitude))
        return (
            *(each(kelvin, 0) for each in (jnp.nanmean, jnp.nanstd, jnp.nanmin, jnp.nanmax)),
            measured.sum(0),
            (kelvin > HOT).sum(0),
            jnp.nansum(kelvin, 2) @ area / (measured.sum(2) @ area),
        )

    def imaging(raw, dark, flat):
        frames = (raw - dark) / flat
        kept = abs(frames - frames.mean(0)) <= SIGMAS * frames.std(0)
        peak = jnp.unravel_index(frames.reshape(len(raw), -1).argmax(1), dark.shape)
        rows, columns = frames.sum(2), frames.sum(1)
        y, x = (jnp.arange(extent, dtype=jnp.float32) for extent in dark.shape)
        flux = rows.sum(1)
        return frames.mean(0, where=kept), *peak, rows @ y / flux, columns @ x / flux

    def finance(prices, days):
        cumulative = jnp.log(prices[1:] / prices[:-1]).cumsum(0)
        fall = jnp.maximum(lax.cummax(cumulative), 0) - cumulative
        return cumulative[-1], 1 - jnp.exp(-fall.max(0)), days[1:][fall.argmax(0)]

    def finance_by_days(prices, days):
        def step(state, today):
            (before, total, peak, worst, when), (price, day) = state, today
            total += jnp.log(price / before)
            peak = jnp.maximum(peak, total)
            when = jnp.where(peak - total > worst, day, when)
            return (price, total, peak, jnp.maximum(worst, peak - total), when), None

        zero = jnp.zeros_like(prices[0])
        start = (prices[0], zero, zero, zero, jnp.full(zero.shape, days[1]))
        (_, total, _, worst, when), _ = lax.scan(step, start, (prices[1:], days[1:]))
        return total, 1 - jnp.exp(-worst), when

    def learning(nearest):
        return lambda x, gain, bias, q, c, w: (
            *layer_norm(x, gain, bias),
            x * lax.rsqrt((x * x).mean(-1, keepdims=True) + EPSILON) * gain,
            jax.nn.softmax(x),
            nearest(q, c, w),
        )

    functions = {
        "cumsum": [lambda x: (x.cumsum(0),), in_sequence(jnp.add)],
        "linear recurrence": [
            lambda a, b: (lax.associative_scan(_compose, (a, b))[1],),
            in_sequence(lambda h, a, b: a * h + b),
        ],
        "softmax": [lambda x: (jax.nn.softmax(x),)],
        "layer norm": [layer_norm],
        "climate": [climate],
        "imaging": [imaging],
        "finance": [finance, finance_by_days],
        "machine learning": [learning(_nearest_by_broadcast), learning(_nearest_by_product)],
    }
    return calls.on_jax(functions[workload.name], _native(arrays))


def numba_spellings(workload, arrays):
    """numbagg where it has the statistics, and a loop for the recurrence, which NumPy lacks."""
    import numba
    import numbagg

    def climate(kelvin, latitude):
        area = np.cos(np.deg2rad(latitude))
        return (
            numbagg.nanmean(kelvin, axis=0),
            numbagg.nanstd(kelvin, axis=0, ddof=0),
            *(each(kelvin, axis=0) for each in (numbagg.nanmin, numbagg.nanmax, numbagg.nancount)),
            (kelvin > HOT).sum(0),
            numbagg.nansum(kelvin, axis=2) @ area / (numbagg.nancount(kelvin, axis=2) @ area),
        )

    @numba.njit(fastmath={"contract"})
    def along_one(a, b, out):
        h = np.float32(0)
        for at in range(len(b)):
            out[at] = h = a[at] * h + b[at]

    @numba.njit(fastmath={"contract"}, parallel=True)
    def down_columns(a, b, out, strips):
        out[0] = b[0]
        for strip in numba.prange(strips):
            first, end = strip * b.shape[1] // strips, (strip + 1) * b.shape[1] // strips
            for row in range(1, len(b)):
                decay, given = a[row, first:end], b[row, first:end]
                before, h = out[row - 1, first:end], out[row, first:end]
                for at in range(len(h)):
                    h[at] = decay[at] * before[at] + given[at]

    def recurrence(a, b):
        out = np.empty_like(b)  # NumPy asks for huge pages, and Numba's own allocator does not.
        if b.ndim == 1:
            along_one(a, b, out)
        else:
            down_columns(a, b, out, numba.get_num_threads())
        return (out,)

    functions = {"climate": [climate], "linear recurrence": [recurrence]}
    return calls.bound(functions.get(workload.name, []), arrays)


PEERS = {
    "NumPy": numpy_spellings,
    "PyTorch": torch_spellings,
    "torch.compile": compiled_torch_spellings,
    "JAX": jax_spellings,
    "Numba": numba_spellings,
}
