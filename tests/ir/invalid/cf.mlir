func.func @broken(%i: i32) {
  // error: must pass (f32) to its block
  cf.br ^next(%i : i32)
^next(%x: f32):
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  // error: must pass () to its block
  cf.cond_br %bit, ^next, ^next(%f : f32)
^next:
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: needs one weight for each block
  cf.cond_br %bit weights([1, 2, 3]), ^next, ^next
^next:
  return
}
