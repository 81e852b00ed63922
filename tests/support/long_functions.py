"""Functions of a square array with any number of steps, each of which strains the planner."""

import numpy as np


def moving_average(x, steps):
    x = x.ravel()[: steps + 1]
    y = np.zeros_like(x)
    for t in range(1, steps + 1):
        y[t] = 0.3 * x[t] + (1 - 0.3) * y[t - 1]
    return y


def columns(x, steps):
    y = x.copy()
    for t in range(1, steps + 1):
        y[:, t % len(x)] = x[:, t % len(x)] + 0.5 * y[:, (t - 1) % len(x)]
    return y


def shrinking_stencil(x, steps):
    for _ in range(steps):
        x = 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    return x


def stencil_in_place(x, steps):
    x = x.copy()
    for _ in range(steps):
        x[1:-1, 1:-1] = 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    return x


def rolled_stencil(x, steps):
    for _ in range(steps):
        x = 0.6 * x + 0.1 * sum(np.roll(x, by, axis) for by in (1, -1) for axis in (0, 1))
    return x


def normalisations(x, steps):
    for i in range(steps):
        x = x / x.sum(i % 2, keepdims=True)
    return x


def normalised_rows(x, steps):
    for _ in range(steps):
        x = x / x.sum(1, keepdims=True) + 1
    return x


def polynomial(x, steps):
    y = x
    for i in range(10 * steps):
        y = y * 0.5 + i
    return y


def many_terms(x, steps):
    total = 0
    for i in range(10 * steps):
        total = x[i % len(x)] * i + total
    return total


def many_results(x, steps):
    return [(x * i).var() for i in range(3 * steps)]


def results_of_many_shapes(x, steps):
    return [x.ravel()[: i + 2].sum() for i in range(3 * steps)]


def history(x, steps):
    totals = []
    for _ in range(steps):
        x = x * 0.5 + 1
        totals.append(x.sum())
    return np.stack(totals)


def transposes(x, steps):
    for _ in range(3 * steps):
        x = x.T + 1
    return x


def irregular_reshapes(x, steps):
    for _ in range(steps):
        x = np.flip(x[:, ::-1].ravel()[1:-1], 0)[: (len(x) - 1) * x.shape[1]].reshape(
            len(x) - 1, -1
        )
    return x


def crossed_scans(x, steps):
    for i in range(steps):
        x = x.cumsum(i % 2) / len(x)
    return x


def nested_scans(x, steps):
    for _ in range(steps):
        x = x.cumsum(1) / 2
    return x


def rolls_in_turn(x, steps):
    peak = 0
    for i in range(steps):
        peak = (x * np.roll(x - peak, i + 1, 0)).max() / 4
    return peak


FUNCTIONS = {
    x.__name__: x
    for x in (
        *(moving_average, columns, shrinking_stencil, stencil_in_place, rolled_stencil),
        *(normalisations, normalised_rows, polynomial, many_terms, many_results),
        *(results_of_many_shapes, history, transposes, irregular_reshapes, crossed_scans),
        *(nested_scans, rolls_in_turn),
    )
}
