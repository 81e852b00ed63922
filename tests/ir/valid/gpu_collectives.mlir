func.func @by_kind(%a: i32, %x: f32) {
  %add = gpu.all_reduce add %a {} : (i32) -> (i32)
  %mul = gpu.all_reduce mul %a {} : (i32) -> (i32)
  %and = gpu.all_reduce and %a {} : (i32) -> (i32)
  %or = gpu.all_reduce or %a {} : (i32) -> (i32)
  %xor = gpu.all_reduce xor %a {} : (i32) -> (i32)
  %minsi = gpu.all_reduce minsi %a {} : (i32) -> (i32)
  %maxsi = gpu.all_reduce maxsi %a {} : (i32) -> (i32)
  %minui = gpu.all_reduce minui %a {} : (i32) -> (i32)
  %maxui = gpu.all_reduce maxui %a {} : (i32) -> (i32)
  %minimumf = gpu.all_reduce minimumf %x uniform {} : (f32) -> f32
  %maximumf = gpu.all_reduce maximumf %x uniform {} : (f32) -> f32
  %minnumf = gpu.all_reduce minnumf %x uniform {} : (f32) -> f32
  %maxnumf = gpu.all_reduce maxnumf %x uniform {} : (f32) -> f32
  return
}

func.func @by_region(%x: f32) {
  %0 = gpu.all_reduce %x uniform {
  ^bb(%left: f32, %right: f32):
    %sum = arith.addf %left, %right : f32
    "gpu.yield"(%sum) : (f32) -> ()
  } : (f32) -> (f32)
  %1 = gpu.all_reduce %x {
  ^entry(%left: f32, %right: f32):
    %is_less = arith.cmpf olt, %left, %right : f32
    cf.cond_br %is_less, ^keep, ^replace
  ^keep:
    gpu.yield %left : f32
  ^replace:
    gpu.yield %right : f32
  } {note} : (f32) -> f32
  return
}

func.func @subgroups(%x: f32, %row: vector<4xi16>, %offset: i32, %width: i32) {
  %0 = gpu.subgroup_reduce add %x : (f32) -> f32
  %1 = gpu.subgroup_reduce maxui %row uniform : (vector<4xi16>) -> (vector<4xi16>)
  %2 = gpu.subgroup_reduce mul %x cluster(size = 4) : (f32) -> f32
  %3 = gpu.subgroup_reduce add %x uniform cluster(size = 4, stride = 2) : (f32) -> f32
  %4, %valid = gpu.shuffle xor %x, %offset, %width : f32
  %5:2 = gpu.shuffle up %row, %offset, %width : vector<4xi16>
  %6:2 = gpu.shuffle down %offset, %offset, %width : i32
  %7:2 = gpu.shuffle idx %x, %offset, %width {note} : f32
  gpu.barrier
  return
}

func.func @exchanges(%x: f32, %row: vector<4xi8>, %tile: vector<2x2xindex>, %lane: i32) {
  %0, %valid = gpu.rotate %x, 1, 16 : f32
  %1:2 = gpu.rotate %row, 0, 1 : vector<4xi8>
  %2 = gpu.subgroup_broadcast %x, first_active_lane : f32
  %3 = gpu.subgroup_broadcast %tile, specific_lane %lane : vector<2x2xindex>
  return
}
