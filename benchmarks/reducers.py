"""Times user-defined reducers beside the built-ins that do the same arithmetic."""

import dataclasses
import sys

import numpy as np
from contest import best_times

import warpfold as wf

# "As fast as a built-in" allows for the noise of the measurement.
COMMUTATIVE_LIMIT, ORDERED_LIMIT = 1.15, 1.5
REDUCERS = {
    "sum": wf.Reducer(identity=np.float64(0), combine=np.add),
    "max": wf.Reducer(identity=-np.inf, combine=np.maximum),
    "ptp": wf.Reducer(
        identity=(np.inf, -np.inf),
        lift=lambda x: (x, x),
        combine=lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
        finish=lambda state: state[1] - state[0],
    ),
}


def main():
    x = np.random.default_rng(0).random((16001, 4191), np.float32)
    print("| Reducer | Built-in (ms) | Commutative, over that | Ordered, over commutative |")
    print("|---|---|---|---|")
    held = True
    for name, ordered in REDUCERS.items():
        forms = [name, dataclasses.replace(ordered, commutative=True), ordered]
        for axis in (None, 1, 0):
            calls = [lambda form=form, axis=axis: wf.reduce(x, form, axis) for form in forms]
            for call in calls[1:]:
                np.testing.assert_allclose(call(), calls[0](), rtol=1e-7)
            builtin, free, in_order = map(
                min, zip(*(best_times(calls) for _ in range(2)), strict=True)
            )
            ratios = free / builtin, in_order / free
            print(
                f"| {name}, axis {axis} | {builtin * 1e3:.1f} | {ratios[0]:.2f} | {ratios[1]:.2f} |"
            )
            held &= ratios[0] <= COMMUTATIVE_LIMIT and ratios[1] <= ORDERED_LIMIT
    print()
    sys.exit(0 if held else "a target was missed")


if __name__ == "__main__":
    main()
