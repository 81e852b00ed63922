"""Exchanges between lanes, and ops that only MLIR text has, give what they do on the simulator."""

import numpy as np
from support.exact import assert_same

from warpfold import gpu, ir


@gpu.kernel
def exchanges(x, out, *, parts):
    i, tile = gpu.thread_id(), gpu.shared(gpu.block_dim(), np.int32)
    turned, is_valid = gpu.rotate(x[i], 1, 4)
    out[0, i] = turned if is_valid else -1
    out[1, i] = gpu.subgroup_broadcast(x[i], 2)
    mask = gpu.ballot(x[i] > 4)
    out[2, i], out[3, i] = mask, mask >> 32
    if x[i] % 2:
        out[4, i], out[5, i] = gpu.subgroup_broadcast(i), gpu.ballot(x[i] > 2)
    if not parts or gpu.subgroup_id() > 0:
        tile[i] = x[i]
        gpu.subgroup_barrier()
        out[6, i] = tile[i ^ 3]


def test_exchanges(device, name):
    x = np.random.default_rng(0).integers(0, 9, 76, np.int32)
    expected, out = np.zeros((2, 7, len(x)), np.int32)
    options = {"block": len(x), "parts": not name.startswith("wgpu")}
    exchanges(x, expected, device="sim", warp_size=device.traits.warp_size, **options)
    exchanges(x, out, **options)
    assert_same(out, expected)


PROGRAM = """
func.func @main(%x: memref<8x3xf32>, %out: memref<4x2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %task = async.execute {
    %start = gpu.wait async
    %launched = gpu.launch async [%start]
        blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%t, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {
      %row = affine.min affine_map<(t) -> (((t - 2) mod 4) * 2, 5)>(%t)
      %six = vector.load %x[%row, %c0] : memref<8x3xf32>, vector<6xf32>
      %even, %odd = vector.deinterleave %six : vector<6xf32> -> vector<3xf32>
      %blank = ub.poison : vector<2x3xf32>
      %half = vector.insert %even, %blank[0] : vector<3xf32> into vector<2x3xf32>
      %both = vector.insert %odd, %half[1] : vector<3xf32> into vector<2x3xf32>
      %ones = arith.constant dense<1.0> : vector<2xf32>
      %sums = vector.contract {
        indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>,
                         affine_map<(i, k) -> (i)>],
        iterator_types = ["parallel", "reduction"]
      } %both, %odd, %ones : vector<2x3xf32>, vector<3xf32> into vector<2xf32>
      vector.store %sums, %out[%t, %c0] : memref<4x2xf32>, vector<2xf32>
      gpu.terminator
    }
    gpu.wait [%launched]
    async.yield
  }
  async.await %task : !async.token
  return
}"""


def test_a_task_that_launches_a_contraction():
    x, out = np.arange(24, dtype=np.float32).reshape(8, 3), np.zeros((4, 2), np.float32)
    gpu.run(ir.parse(PROGRAM), x, out)
    pairs = [x[row : row + 2].reshape(3, 2) for row in (4, 5, 0, 2)]
    assert_same(out, np.array([1 + pair.T @ pair[:, 1] for pair in pairs]))
