func.func @floats(%x: f32, %v: vector<4xf32>, %k: vector<4xi32>) {
  %nan = math.isnan %v : vector<4xf32>
  %normal = math.isnormal %x {fastmath = #arith.fastmath<nnan>} : f32
  %power = math.fpowi %v, %k : vector<4xf32>, vector<4xi32>
  %clamped = math.clampf %x to [%x, %x] fastmath<fast> : f32
  %sin, %cos = math.sincos %x : f32
  return
}

func.func @integers(%k: i32, %v: vector<4xi8>) {
  %power = math.ipowi %k, %k : i32
  %sum, %carry = arith.addui_extended %v, %v : vector<4xi8>, vector<4xi1>
  %signed:2 = arith.mulsi_extended %k, %k : i32
  %unsigned:2 = arith.mului_extended %v, %v : vector<4xi8>
  return
}
