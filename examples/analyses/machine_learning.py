"""Three normalisations of a batch of activations, and the nearest centroid to each query."""

import numpy as np

import warpfold as wf


def layer_norm(x, gain, bias, epsilon=1e-5):
    mean, var = x.mean(axis=-1, keepdims=True), x.var(axis=-1, keepdims=True)
    return (x - mean) / np.sqrt(var + epsilon) * gain + bias


def rms_norm(x, gain, epsilon=1e-5):
    return x / np.sqrt((x**2).mean(axis=-1, keepdims=True) + epsilon) * gain


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def nearest_centroid(q, c, w):
    return ((q[:, None] - c) ** 2 * w).sum(-1).argmin(1)


@wf.fuse
def analyse(x, gain, bias, queries, centroids, weights):
    return {
        "layer norm": layer_norm(x, gain, bias),
        "RMS norm": rms_norm(x, gain),
        "softmax": softmax(x),
        "nearest": nearest_centroid(queries, centroids, weights),
    }


def synthetic_data(rows, width, queries, centroids, features):
    """Normal activations, and queries scattered about the centroids."""
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    centres = normal(centroids, features)
    scattered = centres[random.integers(centroids, size=queries)] + normal(queries, features)
    weights = 0.5 + random.random(features, np.float32)
    gain, bias = 1 + 0.1 * normal(width), 0.1 * normal(width)
    return normal(rows, width), gain, bias, scattered, centres, weights


def main():
    data = synthetic_data(2048, 1024, 10_000, 8, 64)
    results = analyse(*data)
    for name in ("layer norm", "RMS norm", "softmax"):
        print(f"{name} of the first row: {results[name][0, :4]} ...")
    print(f"Queries nearest each centroid: {np.bincount(results['nearest'])}\n")
    print(analyse.explain(*data))


if __name__ == "__main__":
    main()
