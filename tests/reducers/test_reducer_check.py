"""`Reducer.check` finds counterexamples, and invents none."""

import operator
import re

import numpy as np
import pytest

import warpfold as wf


def compose(p, q):
    return p[0] * q[0], q[0] * p[1] + q[1]


def merge_moments(p, q):
    count = p[0] + q[0]
    gap, share = q[1] - p[1], q[0] / np.maximum(count, 1)
    return count, p[1] + gap * share, p[2] + q[2] + gap * gap * p[0] * share


def commutative(identity, combine, lift=None):
    return wf.Reducer(identity=identity, combine=combine, lift=lift, commutative=True)


LAWFUL = {
    "sum": commutative(0.0, operator.add),
    "sum of thirds in float32": commutative(0.0, np.add, lambda x: (x / 3).astype("f4")),
    "product": commutative(1, operator.mul),
    "max": commutative(-np.inf, np.maximum),
    "max of magnitudes": commutative(0, np.maximum, np.abs),
    "logaddexp": commutative(-np.inf, np.logaddexp),
    "sum of logarithms": commutative(0.0, np.add, np.log),
    "xor": commutative(0, operator.xor),
    "or of bytes": commutative(np.uint8(0), operator.or_),
    "max of bytes": commutative(np.uint8(0), np.maximum),
    "all": commutative(True, operator.and_),
    "moments": commutative((0.0, 0.0, 0.0), merge_moments, lambda x: (1, x, 0)),
    "dot": commutative(0.0, np.add, operator.mul),
    "affine": wf.Reducer(identity=(1.0, 0.0), combine=compose),
    "last nonzero": wf.Reducer(identity=0, combine=lambda p, q: np.where(q != 0, q, p)),
}
LAWLESS = {
    "difference": (wf.Reducer(identity=0, combine=operator.sub), "not associative"),
    "average": (commutative(0.0, lambda p, q: (p + q) / 2), "not associative"),
    "slow decay": (wf.Reducer(identity=0.0, combine=lambda p, q: 0.9999 * p + q), "associative"),
    "saturation": (commutative(0, lambda p, q: np.clip(p + q, -5, 5)), "not associative"),
    "max from zero": (commutative(0.0, np.maximum), "not neutral"),
    "last": (wf.Reducer(identity=0, combine=lambda p, q: q), "not neutral"),
    "affine": (commutative((1.0, 0.0), compose), "not commutative"),
    "argmax with ties": (
        commutative(
            (-np.inf, 0.0), lambda p, q: (np.maximum(p[0], q[0]), np.where(q[0] > p[0], q[1], p[1]))
        ),
        "not commutative",
    ),
}


@pytest.mark.parametrize("name", LAWFUL)
def test_a_monoid_passes(name):
    LAWFUL[name].check()


@pytest.mark.parametrize("name", LAWLESS)
def test_a_broken_law_is_named(name):
    reducer, law = LAWLESS[name]
    with pytest.raises(ValueError, match=f"{law}. Counterexample"):
        reducer.check()


def test_the_counterexample_is_real():
    with pytest.raises(ValueError) as caught:
        LAWLESS["difference"][0].check()
    a, b, c, left, right = map(float, re.findall(r"= (-?[\d.]+)", str(caught.value)))
    assert ((a - b) - c, a - (b - c)) == (left, right)
    assert left != right


def test_samples_set_the_domain():
    LAWLESS["max from zero"][0].check(np.arange(10.0))
    with pytest.raises(ValueError, match="not neutral"):
        commutative(100.0, np.minimum).check([1.0, 1000.0])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_rounding_is_no_counterexample(dtype):
    random = np.random.default_rng(0)
    LAWFUL["sum"].check(random.normal(size=1000).astype(dtype))
    LAWFUL["affine"].check(*random.normal(size=(2, 1000)).astype(dtype))
    LAWFUL["sum"].check(np.array([1e4, -1e4, 1e-4, *[1e-3] * 20], dtype))
