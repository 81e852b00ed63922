"""The analyses in `examples/analyses`, as other people would write them."""

import numpy as np
import pytest
from support.tracing import fuse_strictly

RANDOM = np.random.default_rng(0)
LAT, LON = np.linspace(-80, 80, 18, dtype="f4"), np.arange(0, 360, 18, dtype="f4")
KELVIN = 290 + 9 * RANDOM.standard_normal((24, 18, 20), "f4")
KELVIN[RANDOM.random(KELVIN.shape) < 0.1] = np.nan
RAW = RANDOM.integers(200, 9000, (20, 18, 22)).astype(">i2")
DARK, FLAT = 1 + RANDOM.random((2, 18, 22), "f4")
PRICES = 50 * np.exp(0.05 * RANDOM.standard_normal((40, 18), "f4").cumsum(0))
DATES = np.datetime64("2020-01-01") + np.arange(40)
X, C, W = RANDOM.standard_normal((30, 20), "f4"), RANDOM.standard_normal((5, 20), "f4"), LON / 360


def climate_by_hand(t, lat, lon):
    valid = np.isfinite(t)
    n = np.count_nonzero(valid, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(valid, t, 0).sum(0) / n
        std = np.sqrt(np.nansum((t - mean) ** 2, axis=0) / (n - 1))
    mean[n < 20] = np.nan
    weights = np.cos(np.radians(np.meshgrid(lon, lat)[1]))
    series = np.einsum("tij,ij->t", np.nan_to_num(t), weights) / np.tensordot(valid, weights)
    return mean, std, np.fmax.reduce(t), t.min(0, where=valid, initial=np.inf), series


def climate_by_zones(t, lat, lon):
    zonal = np.nanmean(t - np.nanmean(t, axis=0), axis=2)
    weights = np.cos(lat * np.pi / 180)
    return (
        np.average(zonal, axis=1, weights=weights),
        np.trapezoid(zonal * weights, np.deg2rad(lat)),
        np.nanmean(t.reshape(-1, 12, *t.shape[1:]), axis=1),
    )


def climate_records(t, lat, lon):
    day, i, j = np.unravel_index(np.nanargmax(t), t.shape)
    winter = np.isin(np.arange(len(t)) % 12, [11, 0, 1])
    _, weights = np.broadcast_arrays(t, np.cos(np.deg2rad(lat))[:, np.newaxis])
    return (
        *(day, lat[i], lon[j], t[day, i, j], t[:, np.abs(lat - 48).argmin(), j]),
        np.nanmean(t, axis=0, where=winter[:, None, None]),
        np.sum(t * weights, (1, 2), where=t == t) / np.sum(weights, (1, 2), where=t == t),
    )


def imaging_in_place(raw, dark, flat):
    frames = raw.astype(np.float32)
    frames -= dark
    frames /= flat / flat.mean()
    for _ in range(2):
        frames[abs(frames - np.nanmean(frames, 0)) > 1.5 * np.nanstd(frames, 0)] = np.nan
    stacked = np.nanmean(frames, axis=0)
    iy, ix = divmod(stacked.argmax(), stacked.shape[1])
    yy, xx = np.indices(stacked.shape)
    near = np.hypot(yy - iy, xx - ix) < 5
    return stacked, stacked[iy, ix], (stacked * xx).sum(where=near) / stacked.sum(where=near)


def imaging_by_profiles(raw, dark, flat):
    frames = np.divide(raw - dark, flat, out=np.zeros_like(raw, "f4"), where=flat > 1.1).clip(0)
    n, h, w = frames.shape
    iy, ix = frames.max(2).argmax(1), frames.max(1).argmax(1)
    rows, columns = frames.sum(2), frames.sum(1)
    centroids = np.column_stack([rows @ np.arange(h), np.dot(columns, np.arange(w))])
    return frames[np.arange(n), iy, ix], centroids / rows.sum(1, keepdims=True)


def imaging_frame_by_frame(raw, dark, flat):
    y, x = np.ogrid[: raw.shape[1], : raw.shape[2]]
    found = []
    for frame in raw[:2]:
        image = np.maximum((frame - dark) / flat, 0)
        peak = np.unravel_index(np.argmax(image), image.shape)
        found.append(np.hstack([*peak, np.sum(image * y) / image.sum(), np.sum(image * x)]))
    return np.vstack(found)


def finance_by_wealth(prices, dates):
    wealth = (1 + np.diff(prices, axis=0) / prices[:-1]).cumprod(axis=0)
    drawdown = wealth / np.maximum.accumulate(wealth) - 1
    worst = np.argmin(drawdown, axis=0)
    return drawdown[worst, np.arange(prices.shape[1])], dates[worst + 1]


def finance_of_one_series(prices, dates):
    cumulative = np.cumsum(np.ediff1d(np.log(prices.mean(1)), to_begin=0))
    fall = np.fmax.accumulate(cumulative) - cumulative
    end = fall.argmax()
    start = np.where(np.arange(len(fall)) <= end, cumulative, -np.inf).argmax()
    return cumulative, -np.expm1(-fall[end]), dates[start], dates[end], end - start


def finance_from_zero(prices, dates):
    returns = np.log(prices / np.roll(prices, 1, axis=0))
    returns[0] = np.nan
    cumulative = np.insert(np.nancumsum(returns, axis=0)[1:], 0, 0, axis=0)
    fall = cumulative - np.maximum.accumulate(cumulative, axis=0)
    worst = fall.argmin(0, keepdims=True)
    return np.take_along_axis(fall, worst, 0)[0], np.take(dates, worst.ravel())


def learning_by_moments(x, c, w):
    centred = x - np.mean(x, -1)[..., None]
    layer = centred * (np.square(centred).mean(-1, keepdims=True) + 1e-5) ** -0.5
    rms = x / (np.linalg.norm(x, axis=-1, keepdims=True) / np.sqrt(x.shape[-1]))
    causal = np.where(np.tril(np.ones_like(x, bool)), x, -np.inf)
    log_softmax = causal - np.logaddexp.reduce(causal, axis=-1, keepdims=True)
    return layer, rms, np.exp(log_softmax)


def learning_one_step_of_k_means(x, c, w):
    offsets = x[:, np.newaxis, :] - c[np.newaxis]
    distances = np.einsum("nkd,nkd,d->nk", offsets, offsets, w)
    labels = np.argmin(distances, axis=-1)
    members = np.zeros_like(distances)
    members[np.arange(len(x)), labels] = 1
    moved = (members[:, :, None] * x[:, None]).sum(0) / members.sum(0).clip(1)[:, None]
    return labels, ((x - c[labels]) ** 2).sum(), moved


def learning_cross_entropy(x, c, w):
    labels = np.stack([np.linalg.norm((x - centre) * np.sqrt(w), axis=1) for centre in c]).argmin(0)
    probabilities = np.exp(x - np.amax(x, axis=1, keepdims=True))
    probabilities /= np.sum(probabilities, axis=1, keepdims=True)
    loss = -np.log(probabilities[range(len(x)), labels]).mean()
    probabilities[np.arange(len(x)), labels] -= 1
    return loss, probabilities


DATA = {
    "climate": (KELVIN, LAT, LON),
    "imaging": (RAW, DARK, FLAT),
    "finance": (PRICES, DATES),
    "learning": (X, C, W),
}
SPELLINGS = [function for name, function in list(globals().items()) if name.split("_")[0] in DATA]


@pytest.mark.parametrize("function", SPELLINGS)
def test_it_gives_what_numpy_gives(function):
    data = DATA[function.__name__.split("_")[0]]
    for result, expected in zip(fuse_strictly(function)(*data), function(*data), strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)
