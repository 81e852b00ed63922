"""The same NumPy functions with and without warpfold: their time, and their error."""

import time

import numpy as np

import warpfold as wf


def column_statistics(x):
    return x.mean(axis=0), x.std(axis=0), x.min(axis=0), x.max(axis=0)


def weighted_distance(a, b, w):
    return (((a - b) ** 2 * w).sum(axis=1),)


def spread_ignoring_gaps(x):
    return (np.nanstd(x, axis=0),)


def best_time(function, arrays):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        results = function(*arrays)
        times.append(time.perf_counter() - start)
    return min(times), results


def worst_error(results, exact):
    """In units of the last place of the float32 result: 0.5 is perfect rounding."""
    pairs = zip(results, exact, strict=True)
    return max(np.max(np.abs(x - y) / np.spacing(np.abs(y).astype(x.dtype))) for x, y in pairs)


def main(rows=65_536, columns=512):
    random = np.random.default_rng(0)
    kelvin, other = 287 + 5 * random.standard_normal((2, rows, columns), np.float32)
    weights = random.random(columns, np.float32)
    with_gaps = np.where(random.random(kelvin.shape, np.float32) < 0.1, np.nan, kelvin)

    print(f"float32 arrays of {rows:,} x {columns:,}; errors are in ulp, against float64 NumPy\n")
    print(
        f"{'':22}{'NumPy':>10}{'warpfold':>10}{'speed-up':>10}{'NumPy error':>13}{'warpfold':>10}"
    )
    for function, arrays in [
        (column_statistics, [kelvin]),
        (weighted_distance, [kelvin, other, weights]),
        (spread_ignoring_gaps, [with_gaps]),
    ]:
        exact = function(*(array.astype(np.float64) for array in arrays))
        plain_time, plain = best_time(function, arrays)
        fused_time, fused = best_time(wf.fuse(function), arrays)
        print(
            f"{function.__name__:22}{plain_time * 1e3:7.1f} ms{fused_time * 1e3:7.1f} ms"
            f"{plain_time / fused_time:9.1f}x"
            f"{worst_error(plain, exact):13.1f}{worst_error(fused, exact):10.1f}"
        )
    print(f"\nThe plan for column_statistics:\n{wf.fuse(column_statistics).explain(kelvin)}")


if __name__ == "__main__":
    main()
