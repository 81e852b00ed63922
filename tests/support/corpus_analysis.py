"""Functions from notebooks, finance and machine learning."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np

from support.corpus import case, plain

# Notebooks


@plain(lambda d: [d.gaps(d.series())])
def summarize(values):
    values = np.asarray(values, dtype=float)
    good = values[~np.isnan(values)]
    return {"mean": good.mean(), "std": good.std(ddof=1), "min": good.min(), "max": good.max()}


@plain(lambda d: [d.table("f4")])
def standardize(X):
    X = np.asarray(X)
    mu = X.mean(axis=0)
    sigma = X.std(axis=0)
    sigma[sigma == 0] = 1.0
    return (X - mu) / sigma


@case(lambda d: [d.series()])
def minmax_scale(x):
    lo, hi = x.min(), x.max()
    if hi == lo:
        return np.zeros_like(x)
    return (x - lo) / (hi - lo)


@case(lambda d: [d.positive()])
def drop_outliers(x, k=1.5):
    q1, q3 = np.percentile(x, [25, 75])
    iqr = q3 - q1
    return x[(x >= q1 - k * iqr) & (x <= q3 + k * iqr)]


@case(lambda d: [d.gaps(d.table())])
def impute_column_means(X):
    means = np.nanmean(X, axis=0)
    rows, cols = np.where(np.isnan(X))
    X[rows, cols] = np.take(means, cols)
    return X


@case(lambda d: [d.gaps(d.series())])
def forward_fill(x):
    idx = np.where(~np.isnan(x), np.arange(len(x)), 0)
    np.maximum.accumulate(idx, out=idx)
    return x[idx]


@case(lambda d: [d.positive()])
def gini(incomes):
    x = np.sort(np.asarray(incomes).ravel())
    n = x.size
    ranks = np.arange(1, n + 1)
    return float(np.sum((2 * ranks - n - 1) * x) / (n * x.sum()))


@plain(lambda d: d.pair())
def fit_line(x, y):
    x, y = np.array(x), np.array(y)
    dx, dy = x - x.mean(), y - y.mean()
    slope = (dx * dy).sum() / (dx**2).sum()
    r = (dx * dy).sum() / np.sqrt((dx**2).sum() * (dy**2).sum())
    return slope, y.mean() - slope * x.mean(), r


@plain(lambda d: [d.series(), d.labels()])
def cohens_d(outcome, group):
    treated, control = outcome[group == 1], outcome[group == 0]
    pooled = np.sqrt((treated.var(ddof=1) + control.var(ddof=1)) / 2)
    return (treated.mean() - control.mean()) / pooled


@plain(lambda d: [d.series(), d.positive()])
def welch_t(a, b):
    va, vb = np.var(a, ddof=1) / len(a), np.var(b, ddof=1) / len(b)
    dof = (va + vb) ** 2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1))
    return (np.mean(a) - np.mean(b)) / np.sqrt(va + vb), dof


@case(lambda d: [d.series(), d.labels(5)])
def group_means(values, keys):
    return {int(key): values[keys == key].mean() for key in np.unique(keys)}


@case(lambda d: [d.series()])
def histogram_entropy(x, bins=32):
    counts, edges = np.histogram(x, bins=bins)
    p = counts / counts.sum()
    p = p[p > 0]
    return -np.sum(p * np.log2(p)), edges


@case(lambda d: [d.series()])
def bootstrap_interval(x, draws=20, seed=0):
    rng = np.random.default_rng(seed)
    means = np.empty(draws)
    for i in range(draws):
        means[i] = rng.choice(x, size=len(x)).mean()
    return tuple(np.quantile(means, [0.025, 0.975]))


@plain(lambda d: [d.labels(40, (d.rows, d.columns)) + 1])
def chi_squared(observed):
    expected = observed.sum(1, keepdims=True) * observed.sum(0, keepdims=True) / observed.sum()
    dof = (observed.shape[0] - 1) * (observed.shape[1] - 1)
    return ((observed - expected) ** 2 / expected).sum(), dof


@plain(lambda d: [d.series(), d.positive()])
def weighted_mean_and_std(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


@plain(lambda d: [d.series()])
def textbook_variance(x):
    mean = sum(x) / len(x)
    return sum((x - mean) ** 2) / (len(x) - 1), max(x) - min(x)


@case(lambda d: [d.labels(3)])
def run_lengths(x):
    starts = np.r_[0, np.flatnonzero(x[1:] != x[:-1]) + 1]
    return x[starts], np.diff(np.append(starts, len(x)))


@case(lambda d: [d.table()])
def principal_components(X, k=2):
    centred = X - X.mean(0)
    cov = centred.T @ centred / (len(X) - 1)
    eigenvalues = np.linalg.eigvalsh(cov)[::-1]
    return eigenvalues[:k], np.cumsum(eigenvalues) / eigenvalues.sum()


@case(lambda d: [np.datetime64("2020-01-01") + d.labels(700), d.positive()])
def weekday_sales(dates, sales):
    recent = dates >= dates.max() - np.timedelta64(90, "D")
    return sales[recent & np.is_busday(dates)].sum(), dates.max() - dates.min()


@case(lambda d: [np.array(["north", "south", "east"])[d.labels(3)], d.positive()])
def share_of_region(regions, sales):
    return round(100 * sales[regions == "north"].sum() / sales.sum(), 2)


# Finance


@plain(lambda d: [d.returns()])
def sharpe_ratio(returns, risk_free=0.02, periods=252):
    excess = np.asarray(returns) - risk_free / periods
    return np.sqrt(periods) * excess.mean() / excess.std(ddof=1)


@plain(lambda d: [d.returns()])
def sortino_ratio(returns):
    downside = returns[returns < 0]
    return returns.mean() / np.sqrt(np.mean(downside**2)) * 252**0.5


@plain(lambda d: [d.returns()])
def max_drawdown(returns):
    wealth = np.cumprod(1 + returns)
    drawdown = wealth / np.maximum.accumulate(wealth) - 1
    return drawdown.min(), drawdown.argmin()


@case(lambda d: [d.prices()])
def drawdown_dates(prices):
    end = np.argmax(np.maximum.accumulate(prices) - prices)
    start = np.argmax(prices[:end])
    return int(start), int(end), prices[end] / prices[start] - 1


@plain(lambda d: [d.prices()])
def realized_volatility(prices):
    log_returns = np.diff(np.log(prices))
    return np.sqrt(252 * np.mean(np.square(log_returns)))


@case(lambda d: [d.returns()])
def value_at_risk(returns, level=0.05):
    var = np.quantile(returns, level)
    return -var, -returns[returns <= var].mean()


@plain(lambda d: [d.prices(), d.labels(900) + 1])
def running_vwap(price, volume):
    return np.cumsum(price * volume) / np.cumsum(volume)


@plain(lambda d: [d.prices()])
def moving_average(x, window=20):
    total = np.cumsum(x, dtype=float)
    total[window:] = total[window:] - total[:-window]
    return total[window - 1 :] / window


@case(lambda d: [d.prices()])
def exponential_average(x, alpha=0.1):
    out = np.zeros_like(x)
    out[0] = x[0]
    for t in range(1, len(x)):
        out[t] = alpha * x[t] + (1 - alpha) * out[t - 1]
    return out


@plain(lambda d: [d.prices()])
def bollinger_bands(close, window=20, width=2):
    windows = np.lib.stride_tricks.sliding_window_view(close, window)
    middle, spread = windows.mean(axis=-1), windows.std(axis=-1)
    return middle - width * spread, middle, middle + width * spread


@case(lambda d: [d.prices()])
def relative_strength(close, period=14):
    change = np.diff(close)
    kernel = np.ones(period) / period
    gain = np.convolve(np.clip(change, 0, None), kernel, mode="valid")
    loss = np.convolve(np.clip(-change, 0, None), kernel, mode="valid")
    return 100 - 100 / (1 + gain / (loss + 1e-12))


@case(lambda d: [d.returns((d.rows, d.columns)), d.row()])
def portfolio_risk(returns, weights):
    weights = weights / weights.sum()
    cov = np.cov(returns, rowvar=False) * 252
    volatility = np.sqrt(weights @ cov @ weights)
    return volatility, weights * (cov @ weights) / volatility


@plain(lambda d: [d.rng.standard_normal((d.rows, d.columns))])
def asian_call(z, spot=100.0, strike=101.0, rate=0.03, vol=0.2):
    dt = 1 / z.shape[1]
    paths = spot * np.exp(np.cumsum((rate - vol**2 / 2) * dt + vol * np.sqrt(dt) * z, axis=1))
    payoff = np.exp(-rate) * np.maximum(paths.mean(axis=1) - strike, 0)
    return payoff.mean(), payoff.std() / np.sqrt(len(payoff))


@plain(lambda d: [d.prices(), d.series()])
def backtest(prices, signal, cost=1e-4):
    position = np.zeros(len(prices))
    position[signal > 4] = 1
    position[signal < 2] = -1
    pnl = position[:-1] * (prices[1:] / prices[:-1] - 1)
    pnl -= cost * np.abs(np.diff(position))
    return {"equity": pnl.cumsum(), "hit_rate": (pnl > 0).mean(), "days": np.count_nonzero(pnl)}


@plain(lambda d: [d.positive()])
def macaulay_duration(cash_flows, rate=1e-4):
    t = np.arange(1, len(cash_flows) + 1)
    present = cash_flows / (1 + rate) ** t
    return np.sum(t * present) / np.sum(present)


@case(lambda d: [d.positive(), d.times()])
def implied_yield(cash_flows, times, price=500.0):
    rate = 0.1
    for _ in range(50):
        present = cash_flows * np.exp(-rate * times)
        step = (present.sum() - price) / (times * present).sum()
        rate += step
        if abs(step) < 1e-10:
            break
    return rate


@plain(lambda d: [d.prices() + 1, d.prices() - 1, d.prices()])
def average_true_range(high, low, close):
    previous = close[:-1]
    gaps = np.maximum(abs(high[1:] - previous), abs(low[1:] - previous))
    return np.maximum(high[1:] - low[1:], gaps).mean()


# Machine learning

Scores = namedtuple("Scores", "precision recall f1")


@dataclass
class Errors:
    mae: float
    rmse: float
    r2: float


def as_floats(*arrays):
    return [np.atleast_1d(np.asarray(a, dtype=np.float64)) for a in arrays]


@plain(lambda d: d.pair("f4"))
def regression_errors(y_true, y_pred):
    y_true, y_pred = as_floats(y_true, y_pred)
    residual = y_true - y_pred
    r2 = 1 - np.sum(residual**2) / np.sum((y_true - y_true.mean()) ** 2)
    return Errors(np.abs(residual).mean(), np.sqrt(np.mean(residual**2)), r2)


@case(lambda d: [d.labels(), d.uniform()])
def precision_and_recall(y, scores, threshold=0.5):
    predicted = scores >= threshold
    tp = int(np.sum(predicted & (y == 1)))
    fp = int(np.sum(predicted & (y == 0)))
    fn = int(np.sum(~predicted & (y == 1)))
    precision = tp / (tp + fp) if tp + fp else 0.0
    recall = tp / (tp + fn) if tp + fn else 0.0
    return Scores(precision, recall, 2 * precision * recall / (precision + recall))


@plain(lambda d: [d.labels(), d.uniform()])
def binary_cross_entropy(y, p):
    eps = np.finfo(p.dtype).eps
    p = np.clip(p, eps, 1 - eps)
    return -np.mean(y * np.log(p) + (1 - y) * np.log1p(-p))


@plain(lambda d: [d.table("f4")])
def stable_softmax(logits, temperature=0.7):
    z = logits / temperature
    z -= z.max(axis=-1, keepdims=True)
    np.exp(z, out=z)
    z /= z.sum(axis=-1, keepdims=True)
    return z


@case(lambda d: [d.table(), d.classes()])
def softmax_loss_and_gradient(logits, y):
    n = len(y)
    p = np.exp(logits - logits.max(1, keepdims=True))
    p /= p.sum(1, keepdims=True)
    loss = -np.log(p[np.arange(n), y]).mean()
    p[np.arange(n), y] -= 1
    return loss, p / n


@plain(lambda d: [d.table("f4"), d.row("f4"), d.row("f4")])
def layer_norm_gelu(x, gain, bias, eps=1e-5):
    h = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * gain + bias
    return 0.5 * h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))


@plain(lambda d: d.pair())
def huber_loss(y, prediction, delta=1.0):
    error = np.abs(y - prediction)
    loss = np.empty_like(error)
    small = error <= delta
    loss[small] = 0.5 * error[small] ** 2
    loss[~small] = delta * (error[~small] - 0.5 * delta)
    return loss.mean()


@case(lambda d: [d.labels(), d.uniform()])
def roc_auc(y, scores):
    order = np.argsort(-scores)
    tpr = np.cumsum(y[order]) / y.sum()
    fpr = np.cumsum(1 - y[order]) / (len(y) - y.sum())
    return np.trapezoid(tpr, fpr)


@case(lambda d: [d.labels(4), d.labels(4)])
def confusion_matrix(y_true, y_pred):
    k = max(y_true.max(), y_pred.max()) + 1
    matrix = np.zeros((k, k), dtype=int)
    np.add.at(matrix, (y_true, y_pred), 1)
    return matrix, np.trace(matrix) / matrix.sum(), np.diag(matrix) / matrix.sum(axis=1)


@plain(lambda d: [d.labels(3), d.labels(3)])
def mean_iou(truth, predicted, classes=3):
    iou = np.zeros(classes)
    for c in range(classes):
        both = np.logical_and(truth == c, predicted == c).sum()
        either = np.logical_or(truth == c, predicted == c).sum()
        iou[c] = both / either
    return iou, np.nanmean(iou)


@case(lambda d: [d.table(), d.classes()])
def top_k_accuracy(scores, y, k=5):
    best = np.argpartition(scores, -k, axis=1)[:, -k:]
    return (best == y[:, None]).any(axis=1).mean()


@case(lambda d: [d.uniform(), d.labels()])
def calibration_error(confidence, correct, bins=5):
    edges = np.linspace(0, 1, bins + 1)
    error = 0.0
    for i in range(bins):
        inside = (confidence > edges[i]) & (confidence <= edges[i + 1])
        if inside.any():
            error += inside.mean() * abs(correct[inside].mean() - confidence[inside].mean())
    return error


@plain(lambda d: [d.table(), d.table()[:4]])
def nearest_centroid(X, centroids):
    distances = np.linalg.norm(X[:, np.newaxis, :] - centroids[np.newaxis], axis=2)
    return distances.argmin(axis=1), (distances.min(axis=1) ** 2).sum()


@case(lambda d: [d.table()])
def k_means(X, k=3, steps=3):
    centres = X[:k].copy()
    for _ in range(steps):
        labels = ((X[:, None] - centres) ** 2).sum(-1).argmin(1)
        moved = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, labels


@case(lambda d: [d.table(), d.labels(2, d.rows)])
def logistic_regression(X, y, rate=0.001, epochs=5):
    w, b, history = np.zeros(X.shape[1]), 0.0, []
    for _ in range(epochs):
        p = 1 / (1 + np.exp(-(X @ w + b)))
        w -= rate * X.T.dot(p - y) / len(y)
        b -= rate * np.mean(p - y)
        history.append(np.mean((p - y) ** 2).item())
    return w, b, history


@plain(lambda d: [d.series("f4"), d.series("f4"), d.series("f4"), d.positive(dtype="f4"), 3])
def adam_step(param, grad, m, v, t, rate=1e-2, beta1=0.9, beta2=0.999):
    m *= beta1
    m += (1 - beta1) * grad
    v[:] = beta2 * v + (1 - beta2) * grad * grad
    param -= rate * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + 1e-8)


@case(lambda d: [{"w": d.table(), "b": d.row()}])
def clip_gradients(grads, limit=1.0):
    norm = np.sqrt(sum(np.sum(g**2) for g in grads.values()))
    if norm > limit:
        for g in grads.values():
            g *= limit / norm
    return norm


@case(lambda d: [d.table("f4"), d.table("f4"), d.table("f4")])
def causal_attention(q, k, v):
    scores = np.einsum("id,jd->ij", q, k) / q.shape[-1]
    scores[np.triu_indices(len(q), 1)] = -np.inf
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True)) @ v


@plain(lambda d: [d.table("f4")])
def quantize(weights):
    scale = np.abs(weights).max(axis=1, keepdims=True) / 127
    codes = np.round(weights / scale).clip(-127, 127).astype(np.int8)
    return codes, scale, np.mean((codes * scale - weights) ** 2)


@plain(lambda d: [d.table(), d.row()])
def cosine_similarity(x, query):
    xp = x.__array_namespace__()
    norms = xp.linalg.vector_norm(x, axis=-1) * xp.linalg.vector_norm(query)
    floor = xp.asarray(1e-12, dtype=x.dtype, device=x.device)
    return xp.sum(x * query, axis=-1) / xp.maximum(norms, floor)
