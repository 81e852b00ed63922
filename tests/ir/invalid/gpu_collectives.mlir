func.func @broken(%f: f32) {
  // error: needs either a kind or a region
  %0 = gpu.all_reduce %f {} : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs either a kind or a region
  %0 = gpu.all_reduce add %f {
^join(%x: f32, %y: f32):
    gpu.yield %x : f32
  } : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: has no kind 'xor' for f32
  %0 = gpu.all_reduce xor %f {} : (f32) -> f32
  return
}

// -----

func.func @broken(%i: i32) {
  // error: has no kind 'minnumf' for i32
  %0 = gpu.all_reduce minf %i {} : (i32) -> i32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: attribute 'op' must be one of add, mul
  %0 = gpu.all_reduce sum %f {} : (f32) -> f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: operand 'value' must be a scalar, not vector<4xf32>
  %0 = gpu.all_reduce add %v {} : (vector<4xf32>) -> vector<4xf32>
  return
}

// -----

func.func @broken(%n: index) {
  // error: needs signless integers or floats, not index
  %0 = gpu.all_reduce add %n {} : (index) -> index
  return
}

// -----

func.func @broken(%f: f32) {
  // error: must have a result of type f32
  %0 = gpu.all_reduce add %f {} : (f32) -> f64
  return
}

// -----

func.func @broken(%f: f32) {
  // error: has 0 values for result 'res'
  gpu.all_reduce add %f {} : (f32) -> ()
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs region arguments of types (f32, f32)
  %0 = gpu.all_reduce %f {
^join(%x: f32):
    gpu.yield %x : f32
  } : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs a gpu.yield in its region
  %0 = gpu.all_reduce %f {
^join(%x: f32, %y: f32):
    cf.br ^forever
^forever:
    cf.br ^forever
  } : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  %0 = gpu.all_reduce %f {
^join(%x: f32, %y: f32):
    // error: must give (f32), not (f32, f32)
    gpu.yield %x, %y : f32, f32
  } : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  %0 = gpu.all_reduce %f {
^join(%x: f32, %y: f32):
    // error: uses %f from outside its region
    gpu.yield %f : f32
  } : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs the attribute 'op'
  %0 = "gpu.subgroup_reduce"(%f) : (f32) -> f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: has no kind 'maxsi' for f32
  %0 = gpu.subgroup_reduce maxsi %v : (vector<4xf32>) -> vector<4xf32>
  return
}

// -----

func.func @broken(%tile: vector<2x4xf32>) {
  // error: needs a scalar or a 1-D vector, not vector<2x4xf32>
  %0 = gpu.subgroup_reduce add %tile : (vector<2x4xf32>) -> vector<2x4xf32>
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs a cluster size that is a power of two, not 3
  %0 = gpu.subgroup_reduce add %f cluster(size = 3) : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs a cluster stride that is a power of two, not 0
  %0 = gpu.subgroup_reduce add %f cluster(size = 4, stride = 0) : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs a cluster size beside its stride
  %0 = gpu.subgroup_reduce add %f {cluster_stride = 2 : i32} : (f32) -> f32
  return
}

// -----

func.func @broken(%f: f32, %i: i32) {
  // error: attribute 'mode' must be one of xor, up, down, idx
  %0:2 = gpu.shuffle around %f, %i, %i : f32
  return
}

// -----

func.func @broken(%f: f32, %i: i32, %n: index) {
  // error: operand 'offset' must be of type i32, not index
  %0:2 = gpu.shuffle xor %f, %n, %i : f32
  return
}

// -----

func.func @broken(%i: i32, %s: si8) {
  // error: needs signless integers or floats, not si8
  %0:2 = gpu.shuffle xor %s, %i, %i : si8
  return
}

// -----

func.func @broken(%f: f32, %i: i32) {
  // error: must have a result of type f32, i1
  %0:2 = "gpu.shuffle"(%f, %i, %i) <{mode = #gpu<shuffle_mode up>}> : (f32, i32, i32) -> (f64, i1)
  return
}

// -----

func.func @broken(%x: f32) {
  // error: needs a width that is a power of two, not 6
  %0:2 = gpu.rotate %x, 1, 6 : f32
  return
}

// -----

func.func @broken(%x: f32) {
  // error: needs an offset from 0 to 3
  %0:2 = gpu.rotate %x, 4, 4 : f32
  return
}

// -----

func.func @broken(%i: index) {
  // error: needs signless integers or floats
  %0:2 = gpu.rotate %i, 1, 4 : index
  return
}

// -----

func.func @broken(%x: f32) {
  // error: must have a result of type f32, i1
  %0:2 = "gpu.rotate"(%x) {offset = 1 : i32, width = 4 : i32} : (f32) -> (i32, i1)
  return
}

// -----

func.func @broken(%x: f32) {
  // error: takes a lane with specific_lane
  %0 = gpu.subgroup_broadcast %x, specific_lane : f32
  return
}

// -----

// MLIR accepts: it takes any type
func.func @broken(%x: ui8) {
  // error: needs signless integers or floats
  %0 = gpu.subgroup_broadcast %x, first_active_lane : ui8
  return
}

// -----

func.func @broken(%x: f32) {
  // error: must have a result of type f32
  %0 = "gpu.subgroup_broadcast"(%x) {broadcast_type = #gpu<broadcast first_active_lane>} : (f32) -> i32
  return
}
