"""Calibrates a camera's frames, stacks them without cosmic rays, and finds the star in each."""

import numpy as np

import warpfold as wf


@wf.fuse
def analyse(raw, dark, flat, sigmas=3.0):
    """`raw` is (frame, y, x) of big-endian int16, as a FITS file holds it."""
    count, height, width = raw.shape
    frames = (raw - dark) / flat

    mean, std = frames.mean(axis=0), frames.std(axis=0)
    stacked = frames.mean(axis=0, where=np.abs(frames - mean) <= sigmas * std)

    peak_y, peak_x = np.unravel_index(frames.reshape(count, -1).argmax(axis=1), (height, width))

    y, x = np.arange(height, dtype=np.float32), np.arange(width, dtype=np.float32)
    flux = frames.sum(axis=(1, 2))
    return {
        "stacked": stacked,
        "peak y": peak_y,
        "peak x": peak_x,
        "centroid y": (frames * y[:, None]).sum(axis=(1, 2)) / flux,
        "centroid x": (frames * x).sum(axis=(1, 2)) / flux,
    }


@wf.fuse
def clipped_median(raw, dark, flat, deviations=4.5):
    """Stacks the frames by the median of those near the median, which no cosmic ray can move."""
    frames = (raw - dark) / flat
    distance = np.abs(frames - np.median(frames, axis=0))
    is_near = distance <= deviations * np.median(distance, axis=0)
    return np.nanmedian(np.where(is_near, frames, np.nan), axis=0)


def synthetic_data(count, height, width):
    """A star that drifts, read noise, and a cosmic ray in one pixel of 10,000."""
    random = np.random.default_rng(0)
    dark = 100 + 5 * random.standard_normal((height, width), np.float32)
    flat = 1 + 0.05 * random.standard_normal((height, width), np.float32)
    y, x = np.arange(height)[:, None] / height, np.arange(width) / width
    raw = np.empty((count, height, width), ">i2")
    for frame, drift in zip(raw, np.linspace(0, 0.02, count), strict=True):
        star = 20_000 * np.exp(-200 * (y - 0.4) ** 2) * np.exp(-200 * (x - 0.6 - drift) ** 2)
        frame[:] = star * flat + dark + 8 * random.standard_normal(frame.shape, np.float32)
        frame[random.random(frame.shape, np.float32) < 1e-4] += 3_000
    return raw, dark, flat


def main():
    data = synthetic_data(64, 256, 256)
    results = analyse(*data)
    print(f"Brightest pixel of the stack: {results['stacked'].max():.0f}")
    for frame in (0, -1):
        peak = f"({results['peak y'][frame]}, {results['peak x'][frame]})"
        centroid = f"({results['centroid y'][frame]:.2f}, {results['centroid x'][frame]:.2f})"
        print(f"Frame {frame}: peak at {peak}, centroid at {centroid}")
    print(f"\n{analyse.explain(*data)}")

    print(f"\nBrightest pixel of the clipped median: {clipped_median(*data).max():.0f}\n")
    print(clipped_median.explain(*data))


if __name__ == "__main__":
    main()
