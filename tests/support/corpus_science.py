"""Functions from signal processing, imaging, climate science, astronomy and physics."""

import math

import numpy as np
from numpy import asarray, log10, sqrt

from support.corpus import case, plain

# Signals


@plain(lambda d: [(d.series() * 2000).astype(np.int16)])
def loudness(samples):
    x = asarray(samples).astype(np.float32) / 32768
    rms = sqrt(np.mean(x * x))
    return 20 * log10(rms), np.max(np.abs(x)) / rms


@plain(lambda d: [d.series()])
def frame_features(x, size=32):
    frames = x[: len(x) // size * size].reshape(-1, size) - x.mean()
    crossings = (np.signbit(frames[:, 1:]) != np.signbit(frames[:, :-1])).mean(axis=1)
    return (frames**2).sum(axis=1), crossings


@case(lambda d: [d.series()])
def spectral_centroid(x, rate=8000):
    spectrum = np.abs(np.fft.rfft((x - x.mean()) * np.hanning(len(x)))) ** 2
    frequencies = np.fft.rfftfreq(len(x), 1 / rate)
    return (frequencies * spectrum).sum() / spectrum.sum(), frequencies[spectrum.argmax()]


@case(lambda d: [d.series()])
def low_pass(x, keep=0.1):
    spectrum = np.fft.fft(x)
    spectrum[np.abs(np.fft.fftfreq(x.size)) > keep] = 0
    return np.fft.ifft(spectrum).real


@plain(lambda d: [d.prices()])
def autocorrelation(x, lags=4):
    x = x - np.mean(x)
    acf = np.ones(lags)
    for lag in range(1, lags):
        acf[lag] = np.sum(x[lag:] * x[:-lag]) / np.sum(x * x)
    return acf


@case(lambda d: [d.series()])
def find_peaks(x):
    middle = x[1:-1]
    is_peak = (middle > x[:-2]) & (middle > x[2:]) & (middle > x.mean() + x.std())
    peaks = np.nonzero(is_peak)[0] + 1
    return peaks, x[peaks]


@plain(lambda d: [d.series("f4")])
def pre_emphasis(x, coefficient=0.97):
    x[1:] -= coefficient * x[:-1]
    x /= np.abs(x).max()
    return x


@plain(lambda d: [d.uniform(-1, 1)])
def mu_law(x, mu=255):
    y = np.sign(x) * np.log1p(mu * np.abs(x)) / math.log1p(mu)
    return ((y + 1) / 2 * mu + 0.5).astype(np.uint8)


@plain(lambda d: [d.prices()])
def hjorth_parameters(x):
    first = np.diff(x)
    second = np.diff(x, n=2)
    mobility = np.sqrt(first.var() / x.var())
    return x.var(), mobility, np.sqrt(second.var() / first.var()) / mobility


@case(lambda d: [d.series() + 1j * d.series()])
def demodulate(iq):
    phase = np.unwrap(np.angle(iq))
    return np.diff(phase) / (2 * np.pi), np.mean(iq * iq.conj()).real


@case(lambda d: [d.times(), d.series()])
def resample_and_detrend(t, x):
    grid = np.linspace(t[0], t[-1], len(t))
    y = np.interp(grid, t, x)
    return y - np.polyval(np.polyfit(grid, y, 1), grid)


@case(lambda d: [d.series()])
def denoise_haar(x):
    x = np.pad(x, (0, len(x) % 2), mode="edge")
    coarse, detail = (x[::2] + x[1::2]) / 2, (x[::2] - x[1::2]) / 2
    threshold = np.median(np.abs(detail)) / 0.6745
    detail = np.sign(detail) * np.maximum(np.abs(detail) - threshold, 0)
    return np.column_stack([coarse + detail, coarse - detail]).ravel()


@plain(lambda d: [d.series("f4"), d.series("f4")])
def interleave_channels(left, right):
    stereo = np.empty((len(left), 2), dtype=left.dtype)
    stereo[:, 0] = left
    stereo[:, 1] = right
    stereo *= 0.9 / abs(stereo).max()
    return stereo.reshape(-1)


# Images


@plain(lambda d: [d.image(3)])
def grayscale(rgb):
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    return (0.299 * r + 0.587 * g + 0.114 * b).astype(np.uint8)


@plain(lambda d: [d.image(3)])
def imagenet_preprocess(image):
    x = np.array(image, dtype=np.float32) / 255.0
    x -= np.array([0.485, 0.456, 0.406])
    x /= np.array([0.229, 0.224, 0.225])
    return np.expand_dims(x.transpose(2, 0, 1), 0)


@case(lambda d: [d.image(), d.image()])
def psnr(a, b):
    mse = np.mean((a.astype(np.float64) - b) ** 2)
    if mse == 0:
        return float("inf")
    return 20 * math.log10(255 / math.sqrt(mse))


@plain(lambda d: [d.image(), d.image()])
def global_ssim(a, b):
    a, b = a.astype(float), b.astype(float)
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    cov = ((a - a.mean()) * (b - b.mean())).mean()
    top = (2 * a.mean() * b.mean() + c1) * (2 * cov + c2)
    return top / ((a.mean() ** 2 + b.mean() ** 2 + c1) * (a.var() + b.var() + c2))


@case(lambda d: [d.image()])
def equalize(image):
    cdf = np.bincount(image.ravel(), minlength=256).cumsum()
    table = np.round(255 * (cdf - cdf.min()) / (cdf.max() - cdf.min())).astype("uint8")
    return table[image]


@case(lambda d: [d.image()])
def otsu(image):
    p = np.histogram(image, bins=256, range=(0, 256))[0] / image.size
    weight, mean = np.cumsum(p), np.cumsum(p * np.arange(256))
    with np.errstate(divide="ignore", invalid="ignore"):
        between = (mean[-1] * weight - mean) ** 2 / (weight * (1 - weight))
    threshold = np.nanargmax(between[:-1])
    return threshold, image > threshold


@plain(lambda d: [d.table("f4")])
def edge_strength(image):
    gx, gy = np.zeros_like(image), np.zeros_like(image)
    gx[:, 1:-1] = image[:, 2:] - image[:, :-2]
    gy[1:-1, :] = image[2:, :] - image[:-2, :]
    magnitude = np.hypot(gx, gy)
    return magnitude / magnitude.max()


@case(lambda d: [d.image()])
def box_blur(image):
    h, w = image.shape
    padded = np.pad(image, 1, mode="reflect")
    total = np.zeros((h, w))
    for dy in range(3):
        for dx in range(3):
            total += padded[dy : dy + h, dx : dx + w]
    return total / 9


@plain(lambda d: [d.image(3)])
def pool(image, k=2):
    h, w, c = image.shape
    blocks = image.reshape(h // k, k, w // k, k, c)
    return blocks.max(axis=(1, 3)), blocks.mean(axis=(1, 3))


@plain(lambda d: [d.image()])
def integral_image(image):
    table = np.zeros((image.shape[0] + 1, image.shape[1] + 1), np.int64)
    table[1:, 1:] = image.cumsum(0).cumsum(1)
    return table


@case(lambda d: [np.pad(d.image(), 3)])
def crop_to_content(image):
    rows, cols = np.any(image > 0, axis=1), np.any(image > 0, axis=0)
    top, bottom = np.where(rows)[0][[0, -1]]
    left, right = np.where(cols)[0][[0, -1]]
    return image[top : bottom + 1, left : right + 1]


@plain(lambda d: [d.table()])
def centre_of_mass(image):
    y, x = np.indices(image.shape)
    total = image.sum()
    return (y * image).sum() / total, (x * image).sum() / total


@plain(lambda d: [d.image(3)])
def grey_world(image):
    out = image.astype(np.float64)
    grey = out.mean()
    for channel in range(3):
        out[:, :, channel] *= grey / out[:, :, channel].mean()
    return np.clip(out, 0, 255, out=out)


@plain(lambda d: [d.image(3)])
def paint_highlights(image):
    result = image.copy()
    result[image.min(axis=2) > 150] = (255, 0, 0)
    return np.fliplr(result)


@plain(lambda d: [d.image(3)])
def pack_rgb565(image):
    r, g, b = np.moveaxis(image.astype(np.uint16), -1, 0)
    return (r >> 3) << 11 | (g >> 2) << 5 | b >> 3


@plain(lambda d: [d.gaps(d.table(), 0), d.gaps(d.table(), 0)])
def vegetation_index(nir, red):
    total = nir + red
    ndvi = np.divide(nir - red, total, out=np.full(total.shape, np.nan), where=total != 0)
    return ndvi, np.nanmean(ndvi), np.mean(ndvi > 0.3)


# Climate


@plain(lambda d: [d.cube("f4"), d.latitudes()])
def global_mean(field, lat):
    weights = np.cos(np.deg2rad(lat))
    return np.average(field.mean(axis=2), axis=1, weights=weights)


@plain(lambda d: [d.gaps(d.cube())])
def monthly_anomalies(field):
    years = field.reshape(-1, 12, *field.shape[1:])
    return (years - np.nanmean(years, axis=0)).reshape(field.shape)


@plain(lambda d: [d.cube()])
def quarterly_climatology(field):
    climatology = np.full((4, *field.shape[1:]), np.nan)
    for quarter in range(4):
        climatology[quarter] = field[quarter::4].mean(axis=0)
    return climatology, np.ptp(climatology, axis=0)


@plain(lambda d: [d.cube()])
def trend_map(field):
    t = np.arange(field.shape[0], dtype=float)[:, None, None]
    t -= t.mean()
    return (t * (field - field.mean(0))).sum(0) / (t**2).sum()


@plain(lambda d: [d.gaps(d.cube("f4"), -9999)])
def degree_days(kelvin, base=10.0):
    kelvin = np.array(kelvin, copy=True)
    kelvin[kelvin == -9999] = np.nan
    return np.nansum(np.clip(kelvin - 273.15 - base, 0, 20), axis=0), np.isnan(kelvin).sum()


@case(lambda d: [d.cube()])
def longest_heatwave(tmax):
    hot = tmax > np.percentile(tmax, 75, axis=0)
    run = np.zeros(tmax.shape[1:], int)
    longest = run.copy()
    for day in hot:
        run = (run + 1) * day
        np.maximum(longest, run, out=longest)
    return longest


@plain(lambda d: [d.series(), d.series()])
def wind_summary(u, v):
    speed = np.sqrt(u**2 + v**2)
    direction = (270 - np.degrees(np.arctan2(v.mean(), u.mean()))) % 360
    return {"mean": speed.mean(), "gust": speed.max(), "direction": direction}


def saturation_pressure(celsius):
    celsius = np.asanyarray(celsius)
    return 6.112 * np.exp(17.67 * celsius / (celsius + 243.5))


@plain(lambda d: [d.cube(), d.cube() - 10])
def relative_humidity(temperature, dewpoint):
    rh = 100 * saturation_pressure(dewpoint - 273.15) / saturation_pressure(temperature - 273.15)
    return np.minimum(rh, 100).mean(axis=(1, 2))


@plain(lambda d: [d.gaps(a) for a in d.pair()])
def nash_sutcliffe(observed, simulated):
    valid = np.isfinite(observed) & np.isfinite(simulated)
    obs, sim = observed[valid], simulated[valid]
    return 1 - np.sum((obs - sim) ** 2) / np.sum((obs - np.mean(obs)) ** 2)


@case(lambda d: [d.gaps(d.cube(), 1e20)])
def masked_ocean_mean(sst):
    sst = np.ma.masked_greater(sst, 1e10)
    return sst.mean(axis=0), sst.count(), sst.max()


@case(lambda d: [np.ma.masked_less(d.cube("f4"), 281)])
def masked_field_in_celsius(kelvin):
    celsius = kelvin - 273.15
    return celsius.mean(axis=0), celsius.max()


@case(lambda d: [np.ma.masked_greater(d.series(), 6)])
def masked_positive_total(balance):
    return np.where(balance > 0, balance, 0).sum(), np.count_nonzero(balance)


@case(lambda d: [np.ma.masked_greater(d.series(), 6)])
def masked_record_spectrum(level):
    return np.abs(np.fft.rfft(level - level.mean()))


@case(lambda d: [d.table(), d.table()])
def vorticity(u, v, dx=25e3):
    zeta = np.gradient(v, dx, axis=1) - np.gradient(u, dx, axis=0)
    return zeta, np.unravel_index(np.argmax(zeta), zeta.shape)


@plain(lambda d: [d.cube(), d.cube()[0]])
def ensemble_crps(members, observed):
    skill = np.abs(members - observed).mean(axis=0)
    spread = np.abs(members[:, None] - members[None, :]).mean(axis=(0, 1))
    return (skill - spread / 2).mean()


@case(lambda d: [d.gaps(d.positive(), 0)])
def rain_classes(rain):
    kind = np.select([rain == 0, rain < 2.5, rain < 7.6], [0, 1, 2], default=3)
    kinds, counts = np.unique(kind, return_counts=True)
    return dict(zip(kinds.tolist(), counts / len(rain), strict=True))


# Astronomy and physics


@case(lambda d: [d.table()])
def sigma_clipped_stats(data, sigma=3.0, iterations=5):
    data = np.asarray(data).flatten()
    for _ in range(iterations):
        keep = np.abs(data - np.median(data)) < sigma * data.std()
        if keep.all():
            break
        data = data[keep]
    return data.mean(), np.median(data), data.std(), len(data)


@plain(lambda d: [d.table(">f4")])
def aperture_flux(image, x0=6.0, y0=9.0, radius=3.0):
    y, x = np.ogrid[: image.shape[0], : image.shape[1]]
    r = np.sqrt((x - x0) ** 2 + (y - y0) ** 2)
    sky = image[(r > radius) & (r < 2 * radius)].mean()
    return image[r <= radius].sum() - 0.1 * sky * (r <= radius).sum()


@case(lambda d: [d.cube("f4"), d.cube("f4")[0] / 10, d.cube("f4")[0]])
def calibrate_and_stack(frames, dark, flat):
    flat = flat - dark
    flat /= np.median(flat)
    return np.median(np.stack([(frame - dark) / flat for frame in frames]), axis=0)


@plain(lambda d: [d.uniform(0, 360), d.uniform(-90, 90)])
def nearest_source(ra, dec, ra0=83.6, dec0=22.0):
    ra, dec, ra0, dec0 = map(np.radians, (ra, dec, ra0, dec0))
    a = np.sin((dec - dec0) / 2) ** 2 + np.cos(dec) * np.cos(dec0) * np.sin((ra - ra0) / 2) ** 2
    separation = np.degrees(2 * np.arcsin(np.sqrt(a)))
    return separation.argmin(), separation.min()


@case(lambda d: [d.times(), d.positive()])
def fold_light_curve(time, flux, period=0.37, bins=16):
    phase = (time % period) / period
    which = np.digitize(phase, np.linspace(0, 1, bins + 1)) - 1
    return np.bincount(which, weights=flux, minlength=bins) / np.bincount(which, minlength=bins)


@plain(lambda d: [d.series(), d.positive()])
def magnitudes(flux, error, zero_point=25.0):
    with np.errstate(invalid="ignore", divide="ignore"):
        mag = np.where(flux > 0, zero_point - 2.5 * np.log10(flux), np.nan)
    return mag, 1.0857 * error / flux, np.nanmin(mag), np.nanmax(mag)


@plain(lambda d: [d.times() * 1e-8 + 3e-7])
def blackbody_power(wavelength, temperature=5772.0):
    h, c, k = 6.62607015e-34, 299792458.0, 1.380649e-23
    radiance = 2 * h * c**2 / wavelength**5 / np.expm1(h * c / (wavelength * k * temperature))
    return np.trapezoid(radiance, wavelength)


@case(lambda d: [d.uniform(0, 6.28)])
def solve_kepler(mean_anomaly, e=0.3):
    E = mean_anomaly.copy()
    while True:
        step = (E - e * np.sin(E) - mean_anomaly) / (1 - e * np.cos(E))
        E -= step
        if np.max(np.abs(step)) < 1e-10:
            return E


@plain(lambda d: [np.array([1.0, 0.2, -1.0]), d.times(), d.series(), d.positive()])
def log_likelihood(theta, x, y, yerr):
    slope, intercept, log_jitter = theta
    variance = yerr**2 + np.exp(2 * log_jitter)
    return -0.5 * np.sum((y - slope * x - intercept) ** 2 / variance + np.log(2 * np.pi * variance))


@case(lambda d: [d.positive((d.rows, 3)), d.positive(d.rows)])
def gravity(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    r2 = (offset**2).sum(axis=-1)
    np.fill_diagonal(r2, np.inf)
    return (offset * (mass * r2**-1.5)[..., None]).sum(axis=1)


@plain(lambda d: [d.table()])
def diffuse(u, steps=4, k=0.2):
    for _ in range(steps):
        inner = u[1:-1, 1:-1]
        inner += k * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner)
        u[0] = u[-1] = 0
    return u.mean()


@case(lambda d: [(2 * d.labels(2, (d.rows, d.columns)) - 1).astype(np.int8)])
def ising_energy(spins):
    neighbours = np.roll(spins, 1, axis=0) + np.roll(spins, 1, axis=1)
    return -np.sum(spins * neighbours), abs(spins.mean())


@case(lambda d: [d.uniform(-2, 1) + 1j * d.uniform(-1, 1)])
def mandelbrot(c, limit=8):
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int32)
    for _ in range(limit):
        alive = np.abs(z) <= 2
        z[alive] = z[alive] ** 2 + c[alive]
        counts += alive
    return counts


@case(lambda d: [np.rec.fromarrays([d.positive(), d.series("f4")], names="parallax,mag")])
def absolute_magnitude(catalogue):
    near = catalogue[catalogue["parallax"] > 1]
    return np.mean(near.mag + 5 * np.log10(near.parallax) - 10)
