func.func @broken() {
  // error: uses %0, whose definition does not dominate it
  %0 = arith.negf %0 : f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: uses %late, whose definition does not dominate it
  vector.print %late : f32
  %late = arith.negf %f : f32
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  cf.cond_br %bit, ^side, ^join
^side:
  %one_side = arith.negf %f : f32
  cf.br ^join
^join:
  // error: uses %one_side, whose definition does not dominate it
  vector.print %one_side : f32
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  cf.cond_br %bit, ^left(%f : f32), ^right
^left(%passed: f32):
  cf.br ^right
^right:
  // error: uses %passed, whose definition does not dominate it
  cf.br ^left(%passed : f32)
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  %0 = scf.if %bit -> f32 {
    // error: uses %0, whose definition does not dominate it
    scf.yield %0 : f32
  } else {
    scf.yield %f : f32
  }
  return
}

// -----

// MLIR accepts: its modules have no order.
// error: uses %late, whose definition does not dominate it
vector.print %late : i32
%late = arith.constant 1 : i32

// -----

%outer = arith.constant 1 : i32
func.func @broken() {
  // error: uses %outer from outside its region
  vector.print %outer : i32
  return
}

// -----

func.func @broken() {
  // error: must be the last op of its block
  return
  return
}

// -----

func.func @broken() {
  // error: ends a block of 'func.func', which must end in func.return
  gpu.barrier
}

// -----

func.func @broken() {
  // error: ends a block of 'func.func', which must end in func.return
  gpu.return
}

// -----

// error: has an empty block, which must end in func.return
func.func @broken() {
}

// -----

func.func @broken() {
^entry:
  // error: must branch within its region, and not to the entry
  cf.br ^entry
}

// -----

func.func @broken() {
  // error: has the wrong number of successors
  "func.return"()[^next] : () -> ()
^next:
  return
}

// -----

func.func @broken() {
  // error: has no results
  %0 = "gpu.barrier"() : () -> f32
  return
}

// -----

func.func @broken() {
  // error: takes 0 regions
  "gpu.barrier"() ({}) : () -> ()
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: needs a block in region 'then_body'
  "scf.if"(%bit) ({}, {}) : (i1) -> ()
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: takes one block in region 'then_body'
  scf.if %bit {
    cf.br ^next
^next:
    scf.yield
  }
  return
}

// -----

// error: takes no terminator in region 'body'
module {
  func.return
}

// -----

func.func @broken(%f: f32) {
  // error: has 1 operands, which do not fit those it takes: none
  "gpu.barrier"(%f) : (f32) -> ()
  return
}

// -----

func.func @broken(%n: index) {
  // error: needs the attribute 'operandSegmentSizes'
  %0 = "memref.alloc"(%n) : (index) -> memref<?xf32>
  return
}

// -----

func.func @broken(%n: index) {
  // error: has 1 operands, which do not fit those it takes: sizes, symbols
  %0 = "memref.alloc"(%n) <{operandSegmentSizes = array<i32: 2, -1>}> : (index) -> memref<?xf32>
  return
}

// -----

func.func @broken(%f: f32) {
  // error: has 2 values for operand 'source'
  "vector.print"(%f, %f) : (f32, f32) -> ()
  return
}

// -----

func.func @broken(%f: f32) {
  // error: has 0 values for result 'res'
  "arith.negf"(%f) : (f32) -> ()
  return
}

// -----

func.func @broken(%f: f32) {
  // error: has 2 values for result 'res'
  %0:2 = "arith.negf"(%f) : (f32) -> (f32, f32)
  return
}

// -----

func.func @broken(%i: i32) {
  // error: operand 'condition' must be of type i1, not i32
  "cf.assert"(%i) <{msg = "no"}> : (i32) -> ()
  return
}

// -----

func.func @broken(%n: index, %v: vector<4xf32>) {
  // error: operand 'base' must be a memref, not vector<4xf32>
  %0 = memref.load %v[%n] : vector<4xf32>
  return
}

// -----

func.func @broken(%i: i32, %m: memref<4xf32>) {
  // error: operand 'indices' must be of type index, not i32
  %0 = memref.load %m[%i] : memref<4xf32>
  return
}

// -----

func.func @broken() {
  // error: result 'res' must be of type index, not i32
  %0 = "gpu.lane_id"() : () -> i32
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: needs the attribute 'msg'
  "cf.assert"(%bit) : (i1) -> ()
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: attribute 'msg' must be a string, not 1 : i64
  "cf.assert"(%bit) <{msg = 1}> : (i1) -> ()
  return
}

// -----

func.func @broken(%f: f32) {
  // error: attribute 'uniform' must be a unit attribute
  %0 = gpu.all_reduce add %f {} {uniform = 3} : (f32) -> f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %point: vector<f32>) {
  // error: attribute 'inclusive' must be true or false
  %0:2 = vector.scan <add>, %v, %point {inclusive = "yes", reduction_dim = 0} : vector<4xf32>, vector<f32>
  return
}

// -----

func.func @broken() {
  // error: attribute 'upper_bound' must be an integer
  %0 = gpu.lane_id {upper_bound = 1.5}
  return
}

// -----

func.func @broken(%f: f32) {
  // error: attribute 'cluster_size' must be an integer
  %0 = gpu.subgroup_reduce add %f cluster(size = 4294967296) : (f32) -> f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: attribute 'mask' must be a list of integers
  %0 = "vector.shuffle"(%v, %v) <{mask = ["x"]}> : (vector<4xf32>, vector<4xf32>) -> vector<1xf32>
  return
}

// -----

func.func @broken() {
  // error: attribute 'dimension' must be one of x, y, z, not w
  %0 = gpu.thread_id w
  return
}

// -----

func.func @broken(%i: i32) {
  // error: attribute 'predicate' must be one of
  %0 = "arith.cmpi"(%i, %i) <{predicate = 10}> : (i32, i32) -> i1
  return
}

// -----

func.func @broken(%f: f32) {
  // error: attribute 'fastmath' must be flags among
  %0 = arith.negf %f fastmath<reckless> : f32
  return
}

// -----

func.func @broken() {
  // error: attribute 'callee' must be a symbol such as @name, not
  func.call @outer::@inner() : () -> ()
  return
}

// -----

// error: attribute 'function_type' must be a function type, not f32
"func.func"() <{sym_name = "broken", function_type = f32}> ({}) : () -> ()

// -----

// MLIR accepts: it cannot read back what it prints for this.
// error: attribute 'sym_name' must be a name that is not empty
func.func private @""()

// -----

// error: attribute 'sym_visibility' must be one of public, private, nested
module @inner attributes {sym_visibility = "secret"} {}

// -----

// error: takes no block arguments
module {
^entry(%x: f32):
}

// -----

// error: needs a dialect's prefix on the attribute 'note'
module attributes {note} {}

// -----

func.func private @twice()
// error: redefines the symbol @twice
func.func private @twice()

// -----

func.func @broken() {
  // error: is a symbol, so it must be directly in a module
  builtin.module @inner {}
  return
}

// -----

func.func @broken() {
  // error: names @absent, which is not defined
  call @absent() : () -> ()
  return
}

// -----

func.func private @outer()
module {
  func.func @broken() {
    // error: names @outer, which is not defined
    call @outer() : () -> ()
    return
  }
}
