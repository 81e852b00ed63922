"""Functions that call SciPy between their NumPy steps."""

import numpy as np
import scipy.special
from scipy import linalg, ndimage, optimize, signal, sparse, special, stats
from scipy.spatial.distance import cdist
from scipy.special import erf, expit, logsumexp

from support.corpus import case, plain


@plain(lambda d: [d.series(), d.labels()])
def focal_loss(logits, y, gamma=2):
    p = expit(logits)
    pt = np.where(y == 1, p, 1 - p)
    return np.mean(-((1 - pt) ** gamma) * np.log(pt))


def normal_cdf(x):
    return 0.5 * (1 + erf(x / np.sqrt(2)))


@plain(lambda d: [d.uniform(80, 120), d.uniform(0.1, 2)])
def black_scholes(spot, years, strike=100, rate=0.03, vol=0.25):
    d1 = (np.log(spot / strike) + (rate + vol**2 / 2) * years) / (vol * np.sqrt(years))
    d2 = d1 - vol * np.sqrt(years)
    return spot * normal_cdf(d1) - strike * np.exp(-rate * years) * normal_cdf(d2)


@plain(lambda d: [d.series(), np.array([0.0, 3.0, 5.0]), np.array([0.2, 0.5, 0.3])])
def mixture_responsibilities(x, means, weights):
    log_p = np.log(weights) - 0.5 * (x[:, None] - means) ** 2
    total = logsumexp(log_p, axis=1, keepdims=True)
    return np.exp(log_p - total), total.sum()


@plain(lambda d: [d.probabilities(), d.probabilities()])
def jensen_shannon(p, q):
    m = (p + q) / 2
    divergence = (special.rel_entr(p, m) + special.rel_entr(q, m)).sum(axis=1) / 2
    return np.sqrt(divergence), special.entr(m).sum(axis=1)


@plain(lambda d: [d.table("f4"), d.table("f4")])
def distillation_loss(student, teacher, temperature=2.0):
    target = scipy.special.softmax(teacher / temperature, axis=-1)
    return -(target * scipy.special.log_softmax(student / temperature, axis=-1)).sum(-1).mean()


@plain(lambda d: [d.labels(), d.uniform()])
def bernoulli_deviance(y, p):
    from scipy.special import logit, xlog1py, xlogy

    return -2 * np.sum(xlogy(y, p) + xlog1py(1 - y, -p)), logit(p).std()


@plain(lambda d: [d.positive()])
def bit_error_rate(snr):
    return np.mean(0.5 * special.erfc(np.sqrt(snr)))


@case(lambda d: [d.labels(12), d.positive()])
def poisson_log_likelihood(counts, rate):
    return np.sum(counts * np.log(rate) - rate - special.gammaln(counts + 1))


@case(lambda d: [d.series(), d.series()])
def two_sample_z_test(a, b):
    z = (a.mean() - b.mean()) / np.sqrt(a.var() / a.size + b.var() / b.size)
    return z, 2 * stats.norm.sf(abs(z))


@case(lambda d: [d.series()])
def band_envelope(x):
    sos = signal.butter(4, [0.1, 0.3], btype="band", output="sos")
    envelope = np.abs(signal.hilbert(signal.sosfiltfilt(sos, x - x.mean())))
    return envelope / envelope.max()


@case(lambda d: [d.table()])
def count_blobs(image):
    smooth = image - image.mean()
    ndimage.gaussian_filter(smooth, 1.5, output=smooth)
    labels, count = ndimage.label(smooth > smooth.std())
    return count, np.bincount(labels.ravel())[1:].mean()


@case(lambda d: [d.positive()])
def huber_location(x):
    def slope(centre):
        return np.clip(x - centre, -1, 1).sum()

    return optimize.brentq(slope, x.min(), x.max())


@case(lambda d: [d.table()])
def graph_degrees(points):
    distances = cdist(points / points.std(0), points / points.std(0))
    graph = sparse.csr_array(np.where(distances < distances.mean(), distances, 0))
    return graph @ points.mean(axis=1), graph.nnz


@case(lambda d: [d.prices()])
def detrend_and_compare(x):
    residual = signal.detrend(x)
    return residual, residual.var() / x.var()


@case(lambda d: [d.table()])
def singular_values_of_the_transpose(X):
    return linalg.svdvals(X.T) ** 2 / np.sum(X**2)
