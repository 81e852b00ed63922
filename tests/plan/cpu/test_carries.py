"""A scan carries only the fields that something reads."""

import numpy as np
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.reducers.algebra import fields_in_use
from warpfold.runtime.program import plan_for


def recurrence(finish):
    def compose(p, q):
        return p[0] * q[0], q[0] * p[1] + q[1]

    reducer = wf.Reducer(identity=(1.0, 0.0), combine=compose, finish=finish)
    return fuse_strictly(lambda a, b: wf.scan((a, b), reducer, axis=0))


def test_the_product_of_the_decays_is_carried_only_if_it_is_a_result(monkeypatch):
    used = []

    def noting(outputs):
        plan = plan_for(outputs)
        used.extend(fields_in_use(plan.launches[-1].kernel.expressions).values())
        return plan

    monkeypatch.setattr("warpfold.runtime.program.plan_for", noting)
    a, b = np.full((19, 67), 0.5), np.ones((19, 67))
    powers = np.cumprod(a, 0)
    np.testing.assert_array_equal(recurrence(lambda state: state[1])(a, b), 2 - 2 * powers)
    assert 0 not in used[-1]
    np.testing.assert_array_equal(recurrence(lambda state: state[0])(a, b), powers)
    assert 0 in used[-1]
