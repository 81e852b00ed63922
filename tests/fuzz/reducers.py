"""A user's reducers, as the arguments of `wf.Reducer`, and the reference that runs them.

Each is associative to the bit, so it has one right answer.
"""

import operator

import numpy as np

_ZERO, _ONE, _LOWEST = np.int32(0), np.int32(1), np.int32(-(2**31))


def _compose(p, q):
    return p[0] * q[1] + q[0], p[1] * q[1]


def _two_largest(p, q):
    return np.maximum(p[0], q[0]), np.maximum(np.minimum(p[0], q[0]), np.maximum(p[1], q[1]))


def _code(x):
    """An int32 for any real element. A float cannot simply be cast."""
    if x.dtype.kind == "c":
        raise TypeError("a Reducer takes no complex numbers")
    if x.dtype.kind in "biu":
        return x.astype(np.int32)
    return np.where(abs(x) < 1000, x, -x.dtype.type(1)).astype(np.int32)


def _digit(x):
    return _code(x), np.int32(31)


def _affine(a, b):
    return _code(b), _code(a) | 1


def _alone(x):
    return _code(x), _LOWEST


REDUCERS = {
    # A polynomial hash changes if any element is skipped, repeated or out of order.
    "HASH": {
        "identity": (_ZERO, _ONE),
        "lift": _digit,
        "combine": _compose,
        "finish": operator.itemgetter(0),
    },
    "AFFINE": {
        "identity": (_ZERO, _ONE),
        "lift": _affine,
        "combine": _compose,
        "finish": tuple,
    },
    "FIRST_ODD": {
        "identity": (False, np.int8(0)),
        "lift": lambda x: (_code(x) % 2 == 1, _code(x).astype(np.int8)),
        "combine": lambda p, q: (p[0] | q[0], np.where(p[0], p[1], q[1] * q[0])),
        "finish": lambda state: state[1] * state[0],
    },
    "TWO_LARGEST": {
        "identity": (_LOWEST, _LOWEST),
        "lift": _alone,
        "combine": _two_largest,
        "finish": tuple,
        "commutative": True,
    },
    "CHECKSUM": {
        "identity": (np.uint8(0), np.int64(0)),
        "lift": lambda x: (_code(x).astype(np.uint8), _code(x).astype(np.int64)),
        "combine": lambda p, q: (p[0] ^ q[0], p[1] + q[1]),
        "finish": lambda state: state[0] + state[1] * 256,
        "commutative": True,
    },
}


#: These have no lambda, so they pickle.
STORABLE = ("HASH", "AFFINE", "TWO_LARGEST")


def prefixes(reducer, inputs, taken):
    """The results for the first 0, 1, 2 and so on of each row's elements, of those taken."""
    pairs = zip(reducer["lift"](*inputs), reducer["identity"], strict=True)
    state = [np.insert(np.where(taken, field, nothing), 0, nothing, 1) for field, nothing in pairs]
    reach = 1
    while reach <= taken.shape[1]:
        joined = reducer["combine"]([x[:, :-reach] for x in state], [x[:, reach:] for x in state])
        state = [np.hstack([x[:, :reach], y]) for x, y in zip(state, joined, strict=True)]
        reach *= 2
    return reducer["finish"](tuple(state))
