func.func @broken(%k: i32) {
  // error: needs a float operand
  %0 = math.isnan %k : i32
  return
}

// -----

func.func @broken(%x: f32) {
  // error: must have a result of type i1
  %0 = "math.isinf"(%x) : (f32) -> f32
  return
}

// -----

func.func @broken(%k: i32, %v: vector<4xf32>) {
  // error: needs a signless integer power
  %0 = math.fpowi %v, %k : vector<4xf32>, i32
  return
}

// -----

func.func @broken(%x: f32, %d: f64) {
  // error: needs operands of one type
  %0 = math.clampf %x to [%x, %d] : f32
  return
}

// -----

func.func @broken(%x: f32) {
  // error: needs signless integer operands of one type
  %0:2 = arith.mului_extended %x, %x : f32
  return
}

// -----

func.func @broken(%k: i32) {
  // error: must have a result of type i32, i1
  %0:2 = arith.addui_extended %k, %k : i32, i32
  return
}
