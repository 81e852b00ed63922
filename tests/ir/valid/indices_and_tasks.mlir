#tile = affine_map<(i)[n] -> (i * 4 + n floordiv 2 - (i mod 3) ceildiv n)>

func.func @indices(%i: index, %n: index) {
  %0 = affine.apply #tile(%i)[%n]
  %1 = affine.apply affine_map<() -> (7)>() {note = "constant"}
  %2 = affine.min affine_map<(i)[n] -> (16, -i + n)>(%i)[%n]
  %3 = affine.max affine_map<()[a, b] -> (a * b, 0)>()[%i, %n]
  return
}

func.func @poison() {
  %0 = ub.poison : f32
  %1 = ub.poison <#ub.poison> : vector<2x3xindex>
  return
}

func.func @resizes(%fixed: memref<4xf32>, %n: index) {
  %0 = memref.realloc %fixed(%n) {alignment = 16} : memref<4xf32> to memref<?xf32>
  %1 = memref.realloc %0 : memref<?xf32> to memref<2xf32>
  return
}

func.func @tasks(%x: f32, %row: memref<4xf32>) {
  %idle = async.execute {
    async.yield
  }
  %done, %made:2 = async.execute [%idle] -> (!async.value<f32>, !async.value<memref<4xf32>>) {
    async.yield %x, %row : f32, memref<4xf32>
  }
  %last, %sum = async.execute [%idle, %done] (%made#0 as %y: !async.value<f32>) -> !async.value<f32> {
    %0 = arith.addf %x, %y : f32
    async.yield %0 : f32
  }
  async.await %last : !async.token
  %1 = async.await %sum : !async.value<f32>
  return
}
