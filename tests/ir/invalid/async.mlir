func.func @broken(%x: f32) {
  // error: needs an !async.value, not f32
  async.await %x : f32
  return
}

// -----

func.func @broken(%v: !async.value<f32>) {
  // error: must have a result of type f32
  %0 = "async.await"(%v) : (!async.value<f32>) -> i32
  return
}

// -----

func.func @broken(%x: f32) {
  // error: needs an !async.value, not f32
  %t = async.execute (%x as %y: f32) { async.yield }
  return
}

// -----

func.func @broken(%x: f32) {
  // error: needs an !async.value, not f32
  %t, %r = async.execute -> f32 { async.yield %x : f32 }
  return
}

// -----

func.func @broken(%x: f32) {
  // error: needs an !async.value, not f32
  %t = "async.execute"(%x) ({ ^body(%y: f32): async.yield }) {operandSegmentSizes = array<i32: 0, 1>} : (f32) -> !async.token
  return
}

// -----

func.func @broken(%v: !async.value<f32>) {
  // error: needs a block argument for what each
  %t = "async.execute"(%v) ({ async.yield }) {operandSegmentSizes = array<i32: 0, 1>} : (!async.value<f32>) -> !async.token
  return
}

// -----

func.func @broken(%x: f32) {
  // error: must give (i32), not (f32)
  %t, %r = async.execute -> !async.value<i32> { async.yield %x : f32 }
  return
}
