// MLIR accepts: it does not know the op.
func.func @broken() {
  // error: needs at least one value
  "wf.all_reduce"() ({}) {op = #gpu<all_reduce_op add>} : () -> ()
  return
}

// -----

// MLIR accepts: it does not know the op.
func.func @broken(%f: f32, %n: index) {
  // error: needs signless integers or floats, not index
  %0:2 = "wf.all_reduce"(%f, %n) ({}) {op = #gpu<all_reduce_op add>} : (f32, index) -> (f32, index)
  return
}

// -----

// MLIR accepts: it does not know the op.
func.func @broken(%f: f32, %i: i32) {
  // error: has no kind 'xor' for f32
  %0:2 = "wf.all_reduce"(%i, %f) ({}) {op = #gpu<all_reduce_op xor>} : (i32, f32) -> (i32, f32)
  return
}

// -----

// MLIR accepts: it does not know the op.
func.func @broken(%f: f32, %i: i32) {
  // error: must have a result of type i32, f32
  %0 = "wf.all_reduce"(%i, %f) ({}) {op = #gpu<all_reduce_op add>} : (i32, f32) -> i32
  return
}

// -----

// MLIR accepts: it does not know the op.
func.func @broken(%f: f32, %i: i32) {
  // error: needs region arguments of types (i32, f32, i32, f32)
  %0:2 = "wf.subgroup_reduce"(%i, %f) ({
^join(%i0: i32, %i1: i32, %f0: f32, %f1: f32):
    gpu.yield %i0, %f0 : i32, f32
  }) : (i32, f32) -> (i32, f32)
  return
}

// -----

// MLIR accepts: it does not know the op.
func.func @broken(%f: f32) {
  // error: needs a cluster size that is a power of two, not 6
  %0 = "wf.subgroup_reduce"(%f) ({}) {op = #gpu<all_reduce_op add>, cluster_size = 6 : i32} : (f32) -> f32
  return
}

// -----

// MLIR accepts: it does not know the op.
func.func @broken(%f: f32, %d: f64) {
  // error: needs a first state of its values' types
  %0 = "wf.subgroup_scan"(%f, %d) ({})
      {op = #gpu<all_reduce_op add>, operandSegmentSizes = array<i32: 1, 1>} : (f32, f64) -> f32
  return
}
