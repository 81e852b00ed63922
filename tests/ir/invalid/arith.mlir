func.func @broken() {
  // error: needs a value of its result type
  %0 = "arith.constant"() <{value = 1 : i32}> : () -> i64
  return
}

// -----

func.func @broken() {
  // error: needs a signless type
  %0 = arith.constant 1 : si8
  return
}

// -----

func.func @broken() {
  // error: attribute 'value' must be a number or dense<...>
  %0 = arith.constant "one"
  return
}

// -----

func.func @broken(%f: f32) {
  // error: takes 2 operands
  %0 = arith.addf %f : f32
  return
}

// -----

func.func @broken(%f: f32, %d: f64) {
  // error: needs operands of one type
  %0 = arith.addf %f, %d : f32
  return
}

// -----

func.func @broken(%i: i32) {
  // error: needs float operands
  %0 = math.sqrt %i : i32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs signless integer operands
  %0 = arith.andi %f, %f : f32
  return
}

// -----

func.func @broken(%s: si8) {
  // error: needs signless integer operands
  %0 = arith.addi %s, %s : si8
  return
}

// -----

func.func @broken(%i: i32) {
  // error: takes no fastmath flags
  %0 = arith.addi %i, %i fastmath<fast> : i32
  return
}

// -----

func.func @broken(%i: i32) {
  // error: cannot overflow
  %0 = arith.andi %i, %i overflow<nsw> : i32
  return
}

// -----

func.func @broken(%i: i32) {
  // error: cannot be exact
  %0 = arith.addi %i, %i exact : i32
  return
}

// -----

func.func @broken(%i: i32) {
  // error: needs float operands
  %0 = arith.cmpf olt, %i, %i : i32
  return
}

// -----

func.func @broken(%f: f32, %d: f64) {
  // error: needs operands of one type
  %0 = arith.cmpf olt, %f, %d : f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must have a result of type vector<4xi1>
  %0 = "arith.cmpf"(%v, %v) <{predicate = 1}> : (vector<4xf32>, vector<4xf32>) -> i1
  return
}

// -----

func.func @broken(%f: f32, %d: f64, %bit: i1) {
  // error: needs choices and a result of one type
  %0 = arith.select %bit, %f, %d : f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %mask2: vector<2xi1>) {
  // error: needs an i1 condition, scalar or of the result's shape
  %0 = arith.select %mask2, %v, %v : vector<2xi1>, vector<4xf32>
  return
}

// -----

func.func @broken(%d: f64) {
  // error: cannot cast f64 to f32
  %0 = arith.extf %d : f64 to f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: cannot cast f32 to f64
  %0 = arith.bitcast %f : f32 to f64
  return
}

// -----

func.func @broken(%n: index) {
  // error: cannot cast index to f32
  %0 = arith.sitofp %n : index to f32
  return
}

// -----

func.func @broken(%i: i32) {
  // error: cannot cast i32 to i64
  %0 = arith.index_cast %i : i32 to i64
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must keep the shape
  %0 = arith.extf %v : vector<4xf32> to vector<2xf64>
  return
}
