"""Every rule of the verifier can be broken, and a graph prints as its ops say."""

import inspect
import re

import numpy as np
import pytest
from support.tracing import stage_call

from warpfold.generate import elementwise as emitters
from warpfold.gradients.elementwise import RULES as DERIVATIVES
from warpfold.graph import ops, verifier
from warpfold.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32
from warpfold.graph.functions import ARITY, RESULTS
from warpfold.graph.nodes import constant, elementwise, leaf, node
from warpfold.graph.views import under_views

X = node(ops.Input(0, FLOAT32, (3, 4), (16, 4)))
WIDE, TRUE, ONE = node(ops.Cast(FLOAT64), X), constant(True, BOOL), constant(1, FLOAT32)
LABELS = node(ops.Cast(INT32), X)
WHOLE = (range(3), range(4))


def traced(function):
    return stage_call(function, (np.ones((3, 4), np.float32),)).outputs


SUM, SCAN = (x.op for x in traced(lambda x: (x.sum(1), x.cumsum(1))))
MEDIAN = under_views(*traced(lambda x: np.median(x, 1)))
BROKEN = {
    "it must be an op of this kind of graph": leaf("left", FLOAT32),
    "each axis needs a stride": node(X.op._replace(strides=(4,))),
    "positions must be in bounds": node(ops.Slice((range(3), range(1, 5))), X),
    "each axis must come once": node(ops.Transpose((0, 0)), X),
    "the size must stay": node(ops.Reshape((13,)), X),
    "only axes of length 1 may grow": node(ops.Broadcast((6, 4)), X),
    "operands must fill their places, in bounds": node(ops.Assemble((2, 4), (WHOLE,)), X),
    "it must be a known function of so many operands": elementwise("softplus", X),
    "operands must have one dtype": elementwise("add", X, WIDE),
    "a condition must be bool": elementwise("where", X, X, X),
    "the item size must stay": node(ops.Bitcast(INT32), WIDE),
    "operands must broadcast to the domain": node(SUM._replace(domain=(3, 5)), TRUE, X),
    "axes must be the domain's": node(SUM._replace(axes=(2,)), TRUE, X),
    "combine must keep the fields' dtypes": node(
        SUM._replace(algebra=SUM.algebra._replace(combine=(ONE,))), TRUE, X
    ),
    "the mask must be bool": node(SUM, X, X),
    "operands must have the reducer's dtypes": node(SUM, TRUE, WIDE),
    "the axis must exist": node(SCAN._replace(axis=2), TRUE, X),
    "indices must be integers": node(ops.Gather(), X, ONE),
    "the table must have the result's axes": node(ops.Gather(), X, LABELS),
    "keys must have their dtype": node(ops.Grouped(SUM, 2), X, TRUE, X),
    "keys must broadcast to the domain": node(
        ops.Grouped(SUM, 2), node(ops.Transpose((1, 0)), LABELS), TRUE, X
    ),
    "q must be a number or a line": node(MEDIAN.op, TRUE, X, WIDE, MEDIAN.args[3]),
    "keys must be signed integers": node(ops.TopK(2, 1), X),
    "the axis must have k elements": node(ops.TopK(5, 1), LABELS),
    "windows must run along one axis": node(
        ops.Windowed(SUM._replace(axes=(0, 1)), (0, 2)), TRUE, X
    ),
    "it must read an operand": node(ops.Indirect(False), ONE, ONE),
    "its states must agree": node(ops.Fold(1, None, True), ONE, TRUE, ONE, ONE),
    "it must read a fold": node(ops.Field(0), elementwise("sqrt", ONE)),
    "it must read a carry": node(ops.Running(0, False), elementwise("sqrt", ONE)),
}


@pytest.mark.parametrize("rule", BROKEN)
def test_a_broken_rule_is_named(rule):
    with pytest.raises(verifier.MalformedGraph, match=rule):
        verifier.verify([BROKEN[rule]])


def test_every_rule_is_broken_by_a_case():
    rules = re.findall(r'"([^"]* [^"]*)": ', inspect.getsource(verifier))
    assert set(rules) == BROKEN.keys()


def test_a_reducer_is_verified_with_its_node():
    algebra = SUM.algebra._replace(results=(X,))
    with pytest.raises(verifier.MalformedGraph, match="this kind of graph"):
        verifier.verify([node(SUM._replace(algebra=algebra), TRUE, X)])


def test_ops_with_equal_fields_differ():
    assert node(ops.Reshape((1, 3, 4)), X) is not node(ops.Broadcast((1, 3, 4)), X)
    assert ops.Cast(INT32) != ops.Bitcast(INT32)
    assert node(ops.Cast(FLOAT64), X) is WIDE


def test_printed_form():
    assert verifier.to_text(traced(lambda x: np.exp(x.T[::-2]).sum(1))).splitlines() == [
        "%0 = constant True : bool[]",
        "%1 = input 0 strides=(16, 4) : float32[3, 4]",
        "%2 = transpose (1, 0) %1 : float32[4, 3]",
        "%3 = slice [3:-1:-2, 0:3:1] %2 : float32[2, 3]",
        "%4 = exp %3 : float32[2, 3]",
        "%5 = reduce 'sum'[0] axes=(1,) %0, %4 : float32[2]",
    ]


def test_every_function_has_code_and_every_float_function_a_derivative():
    of_floats = {*emitters._FLOAT_RULES, *emitters._BIT_RULES}
    assert {*of_floats, *emitters._UNSIGNED_RULES, "where"} == ARITY.keys()
    assert of_floats - RESULTS.keys() == {*DERIVATIVES, "detach"}
