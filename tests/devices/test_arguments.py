"""What the one launch path makes of the arrays that a kernel is given."""

import numpy as np
import pytest
from support.gpus import open_for_test

import warpfold as wf
from warpfold import gpu, ir


@pytest.fixture
def device():
    return open_for_test("fiber-cuda")


def program(parameters, body, definitions=""):
    return ir.parse(f"""{definitions}
    func.func @main({parameters}) {{
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%i, %j, %k) in (%sx = %c2, %sy = %c2, %sz = %c1) {{
        {body}
        gpu.terminator
      }}
      return
    }}""")


def test_read_only_arrays_may_be_chosen_between(device):
    @gpu.kernel
    def either(a, b, out):
        me = gpu.thread_id()
        out[me] = (a if me % 2 else b)[me]

    a, b = np.frombuffer(bytes(range(8)), np.uint8).reshape(2, 4)
    out = np.zeros(4, np.uint8)
    either(a, b, out, block=4, device=device)
    assert out.tolist() == [4, 1, 6, 3]
    with pytest.raises(ValueError, match="writes to argument 2, which is read-only"):
        either(a, b, a, block=4, device=device)


def test_a_function_reads_a_large_constant(device):
    table = f"""
    memref.global "private" constant @table : memref<100xi32> = dense<{list(range(1, 101))}>
    func.func @look_up(%at: index) -> i32 {{
      %table = memref.get_global @table : memref<100xi32>
      %found = memref.load %table[%at] : memref<100xi32>
      return %found : i32
    }}"""
    body = """
        %found = func.call @look_up(%i) : (index) -> i32
        memref.store %found, %out[%i, %j] : memref<2x2xi32>"""
    out = np.zeros((2, 2), np.int32)
    gpu.run(program("%out: memref<2x2xi32>", body, table), out, device=device)
    assert out.tolist() == [[1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("layout", "fits"), [("", False), (", strided<[?, 1]>", False), (", strided<[1, ?]>", True)]
)
def test_strides_must_be_those_of_the_type(device, layout, fits):
    type_ = f"memref<2x2xindex{layout}>"
    module = program(f"%out: {type_}", f"memref.store %i, %out[%i, %j] : {type_}")
    out = np.full((2, 2), 7, np.int64).T
    if fits:
        gpu.run(module, out, device=device)
    else:
        with pytest.raises(wf.DeviceError, match=r"strides of \(8, 16\) bytes is not a memref<2x2"):
            gpu.run(module, out, device=device)
    assert out.tolist() == ([[0, 0], [1, 1]] if fits else [[7, 7], [7, 7]])
