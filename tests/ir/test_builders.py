"""The constructors and accessors of the ops."""

import importlib
import inspect
import pydoc

import pytest
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold.ir import build
from warpfold.ir.core import OPERATIONS, Block, Region
from warpfold.ir.dialects import DIALECTS, func, gpu, load_dialects, vector, wf
from warpfold.ir.location import Location, VerificationError
from warpfold.ir.parser import parse
from warpfold.ir.types import (
    MatrixType,
    MemRefType,
    UnrankedMemRefType,
    VectorType,
    f16,
    f32,
    i1,
    i32,
    index,
)
from warpfold.ir.verifier import verify

A_TYPE, B_TYPE, C_TYPE = (MatrixType((16, 16), f16, role) for role in ("AOp", "BOp", "COp"))
TYPES = [f32, f16, i32, index, A_TYPE, B_TYPE, C_TYPE, MemRefType((256,), f16)]
TYPES += [VectorType((2,), f32), VectorType((2, 4), f32), VectorType((2,), i1)]
TYPES += [UnrankedMemRefType(f16)]
ARGUMENTS = Block(TYPES).arguments
X, HALF, INT, INDEX, A, B, C, BUFFER, ROW, TILE, MASK, UNRANKED = ARGUMENTS
PLACE = Location("kernel.py", 12, 5, "    total = reduce(x)")

#: Each op's class, its operands by the names of their accessors, and its other arguments.
OPS = [
    (gpu.AllReduceOp, {"value": X}, {"op": "add"}),
    (gpu.SubgroupReduceOp, {"value": ROW}, {"op": "mul", "cluster_size": 4}),
    (gpu.ShuffleOp, {"value": X, "offset": INT, "width": INT}, {"mode": "xor"}),
    (gpu.SubgroupMmaConstantMatrixOp, {"value": HALF}, {"type_": C_TYPE}),
    (
        gpu.SubgroupMmaLoadMatrixOp,
        {"base": BUFFER, "indices": [INDEX]},
        {"type_": A_TYPE, "lead_dimension": 16, "transpose": True},
    ),
    (
        gpu.SubgroupMmaStoreMatrixOp,
        {"value": C, "base": BUFFER, "indices": [INDEX]},
        {"lead_dimension": 16},
    ),
    (gpu.SubgroupMmaComputeOp, {"a": A, "b": B, "c": C}, {}),
    (gpu.SubgroupMmaElementwiseOp, {"arguments": [C, C]}, {"op": "addf"}),
    (gpu.SubgroupMmaExtractThreadLocalOp, {"matrix": C}, {"slot": INDEX}),
    (gpu.SubgroupMmaInsertThreadLocalOp, {"value": HALF, "matrix": C}, {"slot": INDEX}),
    (gpu.WaitOp, {"dependencies": []}, {"is_async": True}),
    (gpu.AllocOp, {}, {"type_": BUFFER.type}),
    (gpu.DeallocOp, {"memref": BUFFER}, {}),
    (gpu.MemcpyOp, {"target": BUFFER, "source": BUFFER}, {}),
    (gpu.MemsetOp, {"target": BUFFER, "value": HALF}, {}),
    (gpu.HostRegisterOp, {"value": UNRANKED}, {}),
    (gpu.HostUnregisterOp, {"value": UNRANKED}, {}),
    (vector.MultiReductionOp, {"source": TILE, "acc": ROW}, {"kind": "add", "reduction_dims": [1]}),
    (vector.ReductionOp, {"source": ROW}, {"kind": "maximumf"}),
    (
        vector.ScanOp,
        {"source": TILE, "initial_value": ROW},
        {"kind": "add", "reduction_dim": 1, "inclusive": False},
    ),
    (vector.MaskOp, {"mask": MASK}, {"masked": vector.ReductionOp("add", ROW)}),
    (wf.AllReduceOp, {"values": [X, INT]}, {"op": "add", "uniform": True}),
    (wf.SubgroupReduceOp, {"values": [X, ROW]}, {"op": "add", "cluster_size": 2}),
    (wf.SubgroupScanOp, {"values": [X], "first": [X]}, {"op": "add"}),
    (wf.WorkgroupScanOp, {"values": [INT]}, {"op": "xor"}),
]
each_op = pytest.mark.parametrize(("cls", "operands", "rest"), OPS, ids=[x.name for x, *_ in OPS])


def function_of(*operations):
    function = func.FuncOp("built", TYPES)
    function.body.entry.arguments = ARGUMENTS
    function.body.entry.operations = [*operations, func.ReturnOp()]
    return function


@each_op
def test_operands_are_found_under_their_names(cls, operands, rest):
    operation = cls(**operands, **rest)
    verify(function_of(operation))
    assert {name: getattr(operation, name) for name in operands} == operands


@each_op
def test_location_is_kept_and_shown_in_errors(cls, operands, rest):
    operation = cls(**operands, **rest, loc=PLACE)
    operation.successors = [Block()]
    with pytest.raises(VerificationError) as caught:
        verify(function_of(operation))
    first, *excerpt = caught.value.description.splitlines()
    assert first.startswith(f"kernel.py:12:5: '{cls.name}' op ")
    assert excerpt == ["    total = reduce(x)", "    ^"]


def test_location_is_shown_when_the_constructor_refuses():
    with pytest.raises(VerificationError, match=r"kernel\.py:12:5: .* 'value' must be a scalar"):
        gpu.AllReduceOp(ROW, "add", loc=PLACE)


@pytest.mark.parametrize("stand_in", [None, 1.5, [None]])
@each_op
def test_missing_operand_is_named(cls, operands, rest, stand_in):
    for name in operands:
        with pytest.raises(TypeError, match=f"'{cls.name}' needs a Value for operand '{name}'"):
            cls(**operands | {name: stand_in}, **rest)


def public_op_classes():
    modules = [importlib.import_module(f"warpfold.ir.dialects.{name}") for name in DIALECTS]
    found = [getattr(x, name) for x in modules for name in getattr(x, "__all__", ())]
    return [x for x in found if inspect.isclass(x) and x in OPERATIONS.values()]


@pytest.mark.parametrize("cls", public_op_classes(), ids=lambda x: f"{x.__module__}.{x.__name__}")
def test_every_constructor_refuses_none_for_a_value(cls):
    stand_ins = {"str": "add", "int": 0, "bool": True, "Value": None, "Sequence[Value]": [None]}
    stand_ins |= {"Edge": (Block(), [None]), "FuncOp": func.FuncOp("callee", [])}
    arguments, options, takes_values = [], {}, False
    for parameter in inspect.signature(cls).parameters.values():
        takes_values |= parameter.annotation in ("Value", "Sequence[Value]", "Edge")
        given = stand_ins.get(parameter.annotation, ())
        if parameter.kind is not parameter.KEYWORD_ONLY:
            arguments.append(given)
        elif parameter.default is parameter.empty:
            options[parameter.name] = given
    assert "loc" in inspect.signature(cls).parameters
    if takes_values:
        with pytest.raises(TypeError, match="' needs "):
            cls(*arguments, **options)


def test_mask_needs_an_op_and_launch_needs_three_sizes():
    with pytest.raises(TypeError, match="needs an Operation for 'masked'"):
        vector.MaskOp(MASK, None)
    with pytest.raises(TypeError, match="needs three Values for 'block'"):
        gpu.LaunchOp([INDEX] * 3, [INDEX] * 2)


def test_results_are_found_under_their_names():
    assert gpu.AllReduceOp(X, "add").res.type == f32
    shuffle = gpu.ShuffleOp("up", ROW, INT, INT)
    assert (shuffle.res.type, shuffle.valid.type) == (ROW.type, i1)
    assert gpu.SubgroupMmaComputeOp(A, B, C).res.type == C_TYPE
    assert vector.MultiReductionOp("add", TILE, X, [0, 1]).dest.type == f32
    scan = vector.ScanOp("add", TILE, ROW, 1, inclusive=True)
    assert (scan.dest.type, scan.accumulated_value.type) == (TILE.type, ROW.type)
    assert [x.type for x in wf.AllReduceOp([X, INT], "add").res] == [f32, i32]
    with pytest.raises(AttributeError, match="cannot be replaced"):
        scan.dest = TILE


def test_operands_can_be_replaced():
    reduction = vector.ReductionOp("add", ROW)
    assert reduction.acc is None
    reduction.acc = X
    assert reduction.operands == [ROW, X]
    reduction.acc = None
    assert reduction.operands == [ROW]
    with pytest.raises(TypeError, match="operand 'source'"):
        reduction.source = None

    scan = wf.SubgroupScanOp([X], "add", first=[HALF])
    scan.values = [INT, ROW]
    assert (scan.values, scan.first) == ([INT, ROW], [HALF])


def test_kind_can_give_way_to_a_region():
    reduction = gpu.AllReduceOp(X, "add", uniform=True)
    assert (reduction.op, reduction.uniform, reduction.body.blocks) == ("add", True, [])
    reduction.op = "mul"
    assert str(reduction) == "%0 = gpu.all_reduce mul %1 uniform {} : (f32) -> f32"

    del reduction.op, reduction.uniform
    assert (reduction.op, reduction.uniform, reduction.attributes) == (None, False, {})
    reduction.body = Region(Block([f32, f32]))
    with build.at_end_of(reduction.body):
        left, right = reduction.body.arguments
        build.emit(gpu.YieldOp([left + right]))
    verify(function_of(reduction))
    assert "arith.addf" in str(reduction)


def test_attributes_are_read_and_set_as_plain_values():
    reduction = vector.MultiReductionOp("add", TILE, X, range(2))
    assert (reduction.kind, reduction.reduction_dims) == ("add", (0, 1))
    reduction.kind, reduction.reduction_dims = "mul", [1, 0]
    assert "<mul>, %1, %2 [1, 0]" in str(reduction)

    clustered = gpu.SubgroupReduceOp(X, "add", cluster_size=4, cluster_stride=2)
    assert "cluster(size = 4, stride = 2)" in str(clustered)
    del clustered.cluster_stride, clustered.cluster_size
    assert (clustered.cluster_size, clustered.cluster_stride) == (None, 1)
    assert "cluster" not in str(clustered)


@pytest.mark.parametrize(
    ("operation", "name"),
    [
        (gpu.SubgroupReduceOp(X, "add"), "op"),
        (gpu.ShuffleOp("up", X, INT, INT), "mode"),
        (gpu.SubgroupMmaLoadMatrixOp(A_TYPE, BUFFER, [INDEX], 16), "lead_dimension"),
        (gpu.SubgroupMmaElementwiseOp("negatef", [C]), "op"),
        (vector.MultiReductionOp("add", TILE, ROW, [1]), "reduction_dims"),
        (vector.ReductionOp("add", ROW), "kind"),
        (vector.ScanOp("add", TILE, ROW, 1, inclusive=False), "inclusive"),
    ],
)
def test_required_attribute_cannot_be_removed(operation, name):
    with pytest.raises(TypeError, match=f"cannot do without its attribute '{name}'"):
        delattr(operation, name)
    with pytest.raises(TypeError, match=f"cannot do without its attribute '{name}'"):
        setattr(operation, name, None)
    verify(function_of(operation))


def test_classes_can_be_inspected():
    load_dialects()
    for cls in set(OPERATIONS.values()):
        for field in (*cls.operand_fields, *cls.result_fields, *cls.region_fields):
            assert getattr(cls, field.name) is field
    assert "uniform" in pydoc.render_doc(gpu.AllReduceOp)


@needs_mlir
def test_built_ops_print_as_text_that_both_parsers_read():
    text = str(function_of(*(cls(**operands, **rest) for cls, operands, rest in OPS)))
    flag = "--allow-unregistered-dialect"
    assert mlir_opt(str(parse(text)), flag) == mlir_opt(text, flag)
